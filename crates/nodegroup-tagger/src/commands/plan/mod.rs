//! The `plan` command: the controller's snapshot and planner, stopping before anything is written.

mod cluster;
mod text;
mod view;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use nodegroup_tagger_aws::{Aws, Needs, Reader};
use nodegroup_tagger_core::{
    policy::Stored,
    report::counted,
    sync::{Recent, Timing},
};

use self::{cluster::InCluster, view::View};
use super::{
    cli::Target,
    input::{
        files,
        manifest::{self, Found},
    },
};
use crate::{
    ERROR, print,
    snapshot::{Snapshot, asgs_with_state},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. AWS is found as the AWS CLI finds it: AWS_PROFILE, AWS_REGION.
Exits with 0 for no change, 1 for changes and 2 for an error.

Examples:
  nodegroup-tagger plan --cluster-name prod -f policy.yaml --no-cluster
  nodegroup-tagger plan --cluster-name prod -f policies/ -o json
  kustomize build . | nodegroup-tagger plan --cluster-name prod -f -";

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies, or - for standard input. They replace the cluster's of the same name. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The format of the plan
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,

    /// Read only AWS and the files, not Kubernetes
    #[arg(long, requires = "files")]
    no_cluster: bool,

    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let from_files = manifest::policies(files::read(&options.files))?;
    let calls = Arc::new(AtomicUsize::new(0));
    let progress = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            anstream::eprintln!("Still reading: {} so far", counted(calls.load(Relaxed), "AWS call"));
        }
    };
    let view = tokio::select! {
        view = preview(&options, from_files, calls.clone()) => view?,
        never = progress => never,
    };
    let code = ExitCode::from(if view.complete { u8::from(view.total.any()) } else { ERROR });
    match options.output {
        Format::Text => print(&text::Diff(&view).to_string(), code),
        Format::Json => print(&format!("{}\n", serde_json::to_string_pretty(&view)?), code),
    }
}

async fn preview(options: &Options, from_files: Vec<Found>, calls: Arc<AtomicUsize>) -> Result<View> {
    let target = &options.target;
    let aws = Aws::from_environment(target.budget(), Arc::new(move |_, _| _ = calls.fetch_add(1, Relaxed))).await?;
    let mut reader = Reader::new(&target.cluster_name, Timing::new(Duration::ZERO, Duration::ZERO));
    let cluster = aws.describe_cluster(&target.cluster_name).await?;

    let mut known = if options.no_cluster { InCluster::unread() } else { InCluster::read(&cluster).await? };
    for Found { policy, notes, .. } in from_files {
        known.notes.extend(notes);
        known.policies.0.insert(
            policy.name.clone(),
            Stored { policy: Ok(Arc::new(policy)), deleting: false, has_finalizer: false },
        );
    }
    // The controller would put the finalizer on before anything else.
    known.policies.0.values_mut().for_each(|stored| stored.has_finalizer |= stored.awaits_finalizer());
    let priorities = known.priorities(&target.autoscaler_namespace).await;
    let InCluster { policies, states, nodes, notes, .. } = known;

    let needs = Needs { cluster: cluster.clone(), asgs_with_state: asgs_with_state(&states) };
    let fleet = reader.read(&aws, &policies, async { Ok(needs) }).await?;
    let snapshot = Snapshot::new(&policies, fleet, &nodes, priorities);
    let (subjects, unplanned) = snapshot.sort(&states);
    let plans = subjects.iter().map(|subject| snapshot.plan(subject, &subject.asg.tags, &states, &Recent::default()));
    Ok(View::new(&cluster.name, &policies, plans, unplanned, notes))
}
