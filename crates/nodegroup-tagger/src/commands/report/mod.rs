//! The `report` command: the verdict on each group's required tags.

mod formats;
mod view;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::{
    flags::ReadFlags,
    fleet::{Connection, Scope},
    input::{files, manifest},
    output::{ERROR, print, print_json, write_notes},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. Exits with 0 if all comply, 1 if not and 2 for an error.

Examples:
  nodegroup-tagger report
  nodegroup-tagger report -f policy.yaml -o csv > tags.csv";

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies to report on instead of the cluster's, or - for standard input. Repeatable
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
    let from_files = manifest::policies(files::read(&options.files))?;
    ensure!(
        !options.read.no_cluster || !from_files.is_empty(),
        "with --no-cluster, --filename is required"
    );
    let in_files = from_files
        .iter()
        .map(|found| found.policy.name.clone())
        .collect::<BTreeSet<_>>();
    let fleet = Connection::open(&options.read)
        .await?
        .read(Scope::Policies(from_files))
        .await?;
    let view = view::view(&fleet, |name| {
        in_files.is_empty() || in_files.contains(name)
    })?;
    let code = if view.complete {
        u8::from(view.rows.iter().any(|row| !row.verdict.is_met()))
    } else {
        ERROR
    };
    match options.output {
        Format::Table => print(&formats::table(&view)?, code.into()),
        Format::Markdown => print(&formats::markdown(&view), code.into()),
        Format::Json => print_json(&view, code.into()),
        Format::Csv => {
            let mut notes = String::new();
            write_notes(&mut notes, &view.notes)?;
            anstream::eprint!("{}", notes.trim_start());
            print(&formats::csv(&view)?, code.into())
        }
    }
}
