//! The `explain` command: why no node comes for a pod.

mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use kube::Client;
use nodegroup_tagger_core::explain::{
    GroupVerdict, PodVerdicts, SchedulingObjects, Workload, explain,
};
use serde::Serialize;

use self::text::Answer;
use super::{
    flags::{ReadFlags, TextOrJson},
    fleet::{Connection, Scope},
    input::{files, workloads},
    output::{print, print_json},
    values,
};
use crate::kubernetes::scheduling;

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

    /// The pods' namespace [default: that of the kubeconfig context]
    #[arg(short, long, value_parser = values::namespace)]
    namespace: Option<String>,

    /// Take the pods of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "files"])]
    all_namespaces: bool,

    /// A file or folder of workloads that need not be deployed yet, or - for standard input.
    /// Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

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
    let (pods, mut objects) = if options.files.is_empty() {
        let pods = pods_from_cluster(&options, client, namespace).await?;
        (pods, SchedulingObjects::default())
    } else {
        workloads::read(files::read(&options.files), namespace)?
    };

    let (fleet, notes_on_objects) = tokio::join!(
        connection.read(Scope::Survey),
        scheduling::read_objects(client, &pods, &mut objects)
    );
    let mut fleet = fleet?;
    let settings = connection.autoscaler(&mut fleet).await;
    let explanation = explain(fleet.plan(), &pods, &objects, &settings);

    let mut notes = notes_on_placed_pods(&pods);
    notes.extend(explanation.notes);
    notes.extend(notes_on_objects);
    notes.extend(fleet.notes);

    let code = if explanation.pods.iter().all(PodVerdicts::is_served) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    };
    match options.output {
        TextOrJson::Text => {
            let answer = Answer {
                pods: &explanation.pods,
                notes: &notes,
                namespace: (!options.all_namespaces).then_some(namespace),
            };
            print(&answer.to_string(), code)
        }
        TextOrJson::Json => {
            let view = View {
                format_version: 1,
                notes: &notes,
                pods: explanation.pods.iter().map(PodView::new).collect(),
            };
            print_json(&view, code)
        }
    }
}

async fn pods_from_cluster(
    options: &Options,
    client: Option<&Client>,
    namespace: &str,
) -> Result<Vec<Workload>> {
    let client = client.context("with --no-cluster, --filename is required")?;
    if let Some(name) = &options.pod {
        return Ok(vec![scheduling::pod(client, namespace, name).await?]);
    }
    let namespace = (!options.all_namespaces).then_some(namespace);
    Ok(scheduling::waiting_pods(client, namespace).await?)
}

fn notes_on_placed_pods(pods: &[Workload]) -> Vec<String> {
    let mut notes = Vec::new();
    for pod in pods {
        if let Some(node) = &pod.spec.node_name {
            notes.push(format!("{} is on the node {node} already.", pod.name));
        }
    }
    notes
}

/// This is `-o json`, whose fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View<'a> {
    format_version: u32,
    notes: &'a [String],
    pods: Vec<PodView<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodView<'a> {
    namespace: &'a str,
    name: &'a str,
    node_groups: &'a [GroupVerdict],
}

impl<'a> PodView<'a> {
    fn new(pod: &'a PodVerdicts) -> Self {
        Self {
            namespace: &pod.namespace,
            name: &pod.name,
            node_groups: &pod.node_groups,
        }
    }
}
