//! The `plan` command: the controller's snapshot and planner, stopping before anything is written.

mod comment;
mod text;
mod view;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use nodegroup_tagger_core::policy::Globs;

use self::view::View;
use super::{
    flags::ReadFlags,
    fleet::{Connection, Scope},
    input::{files, manifest},
    output::{ERROR, print, print_json},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. 
Exits with 0 for no change, 1 for changes and 2 for an error.

Examples:
  nodegroup-tagger plan -f policy.yaml
  nodegroup-tagger plan --cluster-name prod -f policy.yaml --no-cluster -o json
  kustomize build . | nodegroup-tagger plan -f - --prune -o markdown";

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies, or - for standard input. They replace the cluster's of the same name. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Count the cluster's policies that the files lack as deleted
    #[arg(long, requires = "files", conflicts_with = "no_cluster")]
    prune: bool,

    /// The format of the plan
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    read: ReadFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let from_files = manifest::policies(files::read(&options.files))?;
    ensure!(
        !options.read.no_cluster || !from_files.is_empty(),
        "with --no-cluster, --filename is required"
    );
    let in_files = from_files
        .iter()
        .map(|found| found.policy.name.clone())
        .collect::<Vec<_>>();
    let mut fleet = Connection::open(&options.read)
        .await?
        .read(Scope::Policies(from_files))
        .await?;
    for (name, stored) in fleet
        .policies
        .0
        .iter_mut()
        .filter(|(name, _)| options.prune && !in_files.contains(name))
    {
        stored.deleting = true;
        let outcome = if stored.is_releasing() {
            "are released"
        } else {
            "stay, and are no longer repaired"
        };
        fleet.notes.push(format!(
            "Policy {name} is not in the files, so it counts as deleted. Its tags {outcome}."
        ));
    }
    let view = View::new(
        fleet.plan(),
        fleet.notes.clone(),
        &Globs::new(&options.read.node_groups),
    );
    let code = ExitCode::from(if view.complete {
        u8::from(view.total.any())
    } else {
        ERROR
    });
    match options.output {
        Format::Text => print(&text::Diff(&view).to_string(), code),
        Format::Markdown => print(&comment::comment(&view), code),
        Format::Json => print_json(&view, code),
    }
}
