//! The `explain` command: why no node comes for a pod.

mod json;
mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use kube::Client;
use nodegroup_tagger_core::{
    explain::{Activities, Question, SchedulingObjects, Workload},
    report::{Problem, Reason},
};

use self::text::Answers;
use super::{
    flags::{ReadFlags, TextOrJson},
    fleet::{Connection, Scope},
    input::{
        files::Files,
        workloads::{self, Manifests},
    },
    output::print,
    values,
};
use crate::{
    kubernetes::{self, placed_pods, refusals::Refusals, scheduling},
    snapshot::activities,
};

/// This many ASGs' activities are read at a time.
const CALLS_AT_ONCE: usize = 16;

pub const EXAMPLES: &str = "\
Only reads. Exits with 0 if each pod would get a node that takes it, 1 if not, and 2 for an error.

Examples:
  nodegroup-tagger explain -n ml train-0
  nodegroup-tagger explain -A
  helm template . | nodegroup-tagger explain -f -";

#[derive(Args)]
pub struct Options {
    /// The pod's name [default: every pod that has no node]
    #[arg(value_parser = values::pod_name, conflicts_with_all = ["files", "all_namespaces"])]
    pod: Option<String>,

    /// The pods' namespace [default: the context's namespace]
    #[arg(short, long, value_parser = values::namespace)]
    namespace: Option<String>,

    /// Explain the pending pods of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "files"])]
    all_namespaces: bool,

    /// Explain the workloads in this file or folder, which need not be deployed yet. Use - for
    /// standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Also read the subfolders of each folder
    #[arg(short = 'R', long)]
    recursive: bool,

    /// The format of the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: TextOrJson,

    #[command(flatten)]
    read: ReadFlags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let connection = Connection::open(&options.read).await?;
    let client = connection.client.as_ref();
    let namespace = match &options.namespace {
        Some(namespace) => namespace,
        None => client.map_or("default", Client::default_namespace),
    };
    let Manifests {
        pods,
        mut objects,
        mut notes,
    } = if options.files.is_empty() {
        pods_from_cluster(&options, client, namespace).await?
    } else {
        workloads::read(Files::find(&options.files, options.recursive), namespace)?
    };
    notes.extend(notes_on_placed_pods(&pods));

    let (fleet, notes_on_objects) = tokio::join!(
        connection.read(Scope::Survey),
        read_objects(client, &pods, &mut objects)
    );
    let mut fleet = fleet.map_err(point_to_the_event)?;
    let settings = connection.autoscaler(&mut fleet).await;
    let mut activities = Activities::new();
    if !pods.is_empty() {
        activities = activities::read(&fleet.aws, &fleet.snapshot, CALLS_AT_ONCE).await;
    }
    notes.extend(notes_on_objects);
    notes.append(&mut fleet.notes);
    if let Some(problem) = activities::first_problem(&activities) {
        notes.push(format!(
            "Scaling activities could not be read, so a failed launch looks like one that is \
             under way: {problem}"
        ));
    }

    let question = Question {
        plan: fleet.plan(),
        objects: &objects,
        settings: &settings,
        activities: &activities,
    };
    question.with_judge(|judge| match options.output {
        TextOrJson::Json => Ok(exit_code(json::print(judge, &pods, notes)?)),
        TextOrJson::Text => {
            // The pods of a manifest are few, and each is to be seen by its name.
            let mut answers = Answers::new(judge, &pods, options.files.is_empty());
            answers.notes.extend(notes);
            answers.namespace = (!options.all_namespaces).then_some(namespace);
            print(&answers.to_string(), exit_code(answers.are_all_served()))
        }
    })
}

fn exit_code(are_all_served: bool) -> ExitCode {
    if are_all_served {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

async fn pods_from_cluster(
    options: &Options,
    client: Option<&Client>,
    namespace: &str,
) -> Result<Manifests> {
    let client = client.context("with --no-cluster, --filename is required")?;
    let searched = (!options.all_namespaces).then_some(namespace);
    let mut found = Manifests::default();
    let refusals = Refusals::read(client, searched)
        .await
        .unwrap_or_else(|problem| {
            found.notes.push(format!(
                "Whether the autoscaler has refused a pod is not known: {problem}"
            ));
            Refusals::default()
        });
    found.pods = match &options.pod {
        Some(name) => vec![kubernetes::workloads::named(client, namespace, name, &refusals).await?],
        None => kubernetes::workloads::waiting(client, searched, &refusals).await?,
    };
    Ok(found)
}

/// Returns notes on what could not be read.
async fn read_objects(
    client: Option<&Client>,
    pods: &[Workload],
    objects: &mut SchedulingObjects,
) -> Vec<String> {
    if pods.is_empty() {
        return Vec::new();
    }
    let pods: Vec<_> = pods.iter().collect();
    let mut problems = scheduling::read_objects(client, &pods, objects).await;
    if let Some(client) = client {
        objects.placed_pods = placed_pods::read_all(client, &pods).await;
        problems.extend(objects.placed_pods.problem().cloned());
    }
    let notes = problems
        .iter()
        .map(|problem| format!("Some verdicts may be Unknown: {problem}"));
    notes.collect()
}

/// The person whose pod is pending often has no access to AWS.
fn point_to_the_event(error: anyhow::Error) -> anyhow::Error {
    let reason = error
        .downcast_ref::<Problem>()
        .map(|problem| problem.reason);
    if !matches!(
        reason,
        Some(Reason::NoCredentials | Reason::NoRegion | Reason::AccessDenied)
    ) {
        return error;
    }
    anyhow!(
        "{error:#} Without access to AWS, run kubectl describe pod. If no node group would serve \
         the pod, the controller's answer is there, in the Event NoNodeGroup."
    )
}

fn notes_on_placed_pods(pods: &[Workload]) -> Vec<String> {
    let mut notes = Vec::new();
    for pod in pods {
        if let Some(node) = &pod.state.node {
            notes.push(format!("{} is on the node {node} already.", pod.name));
        }
    }
    notes
}
