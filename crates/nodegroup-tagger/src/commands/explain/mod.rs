//! The `explain` command: why no node comes for a pod.

mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use kube::Client;
use nodegroup_tagger_core::explain::{Explanation, GroupVerdict, SchedulingObjects, explain};
use serde::Serialize;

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

    /// A file or folder of workloads that need not be deployed yet, or - for standard input. Repeatable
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
    let namespace = options
        .namespace
        .as_deref()
        .or(client.map(Client::default_namespace))
        .unwrap_or("default");
    let (pods, mut objects) = match (
        &options.pod,
        client.context("with --no-cluster, --filename is required"),
    ) {
        _ if !options.files.is_empty() => workloads::read(files::read(&options.files), namespace)?,
        (Some(name), client) => (
            vec![scheduling::pod(client?, namespace, name).await?],
            SchedulingObjects::default(),
        ),
        (None, client) => (
            scheduling::waiting_pods(client?, Some(namespace).filter(|_| !options.all_namespaces))
                .await?,
            SchedulingObjects::default(),
        ),
    };
    let (fleet, unread) = tokio::join!(
        connection.read(Scope::Survey),
        scheduling::read_objects(client, &pods, &mut objects)
    );
    let mut fleet = fleet?;
    let settings = connection.autoscaler(&mut fleet).await;

    let Explanation {
        pods: verdicts,
        notes,
    } = explain(fleet.plan(), &pods, &objects, &settings);
    let placed = pods.iter().filter_map(|pod| {
        Some(format!(
            "{} is on the node {} already.",
            pod.name,
            pod.spec.node_name.as_ref()?
        ))
    });
    let notes = placed
        .chain(notes)
        .chain(unread)
        .chain(fleet.notes)
        .collect::<Vec<_>>();
    let code = ExitCode::from(u8::from(
        !verdicts
            .iter()
            .all(|pod| pod.node_groups.iter().any(GroupVerdict::serves)),
    ));
    match options.output {
        TextOrJson::Text => print(
            &text::Answer {
                pods: &verdicts,
                notes: &notes,
                namespace: (!options.all_namespaces).then_some(namespace),
            }
            .to_string(),
            code,
        ),
        TextOrJson::Json => {
            let pods = verdicts
                .iter()
                .map(|it| PodView {
                    namespace: &it.namespace,
                    name: &it.name,
                    node_groups: &it.node_groups,
                })
                .collect();
            print_json(
                &View {
                    format_version: 1,
                    notes: &notes,
                    pods,
                },
                code,
            )
        }
    }
}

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
