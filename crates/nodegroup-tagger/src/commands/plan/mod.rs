//! The `plan` command: the controller's snapshot and planner, stopping before anything is written.

mod text;
mod view;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use self::view::View;
use super::{
    flags::ReadFlags,
    fleet::{Connection, Scope},
    input::{files, manifest},
    output::{ERROR, print, print_json},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. AWS is found as the AWS CLI finds it: AWS_PROFILE, AWS_REGION.
Exits with 0 for no change, 1 for changes and 2 for an error.

Examples:
  nodegroup-tagger plan --cluster-name prod -f policy.yaml --no-cluster
  nodegroup-tagger plan --cluster-name prod -f policies/ -o json
  kustomize build . | nodegroup-tagger plan --cluster-name prod -f -";

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies, or - for standard input. They replace the cluster's of the same name. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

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
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let from_files = manifest::policies(files::read(&options.files))?;
    ensure!(!options.read.no_cluster || !from_files.is_empty(), "with --no-cluster, --filename is required");
    let fleet = Connection::open(&options.read).await?.read(Scope::Policies(from_files)).await?;
    let view = View::new(fleet.plan(), fleet.notes.clone());
    let code = ExitCode::from(if view.complete { u8::from(view.total.any()) } else { ERROR });
    match options.output {
        Format::Text => print(&text::Diff(&view).to_string(), code),
        Format::Json => print_json(&view, code),
    }
}
