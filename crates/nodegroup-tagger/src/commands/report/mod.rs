//! The `report` command: whether each group has the tags that policies require.

mod formats;
mod view;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Args, ValueEnum};

use self::view::View;
use super::{
    flags::ReadFlags,
    fleet::Scope,
    output::{ERROR, print, print_json, print_notes_to_stderr},
    policy_files::{self, FleetWithFiles},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. Exits with 0 if all comply, 1 if not and 2 for an error.

Examples:
  nodegroup-tagger report
  nodegroup-tagger report -f policy.yaml -o csv > tags.csv";

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies to report on instead of the cluster's, or - for standard
    /// input. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The format of the report
    #[arg(short, long, default_value = "table", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    read: ReadFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Markdown,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let FleetWithFiles {
        fleet,
        names_in_files,
    } = policy_files::read_fleet(&options.files, &options.read, Scope::PoliciesAndInstances)
        .await?;

    // Without files, the report is on all of the cluster's policies.
    let is_reported = |name: &str| names_in_files.is_empty() || names_in_files.contains(name);
    let view = View::new(&fleet, is_reported)?;
    let code = exit_code(&view);
    match options.output {
        Format::Table => print(&formats::table(&view)?, code),
        Format::Markdown => print(&formats::markdown(&view), code),
        Format::Json => print_json(&view, code),
        Format::Csv => {
            print_notes_to_stderr(&view.notes);
            print(&formats::csv(&view)?, code)
        }
    }
}

fn exit_code(view: &View) -> ExitCode {
    if !view.complete {
        ExitCode::from(ERROR)
    } else if view.rows.iter().all(|row| row.verdict.is_met()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
