//! The `report` command: whether ASGs, instances and volumes have the tags that policies require.

mod cluster;
mod contexts;
mod formats;
mod row;
mod view;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{ArgAction, Args, ValueEnum};

use self::{cluster::Request, view::View};
use super::{
    flags::ReadFlags,
    fleet::Connection,
    output::{ERROR, print, print_json, print_notes_to_stderr},
    policy_files::PolicyFiles,
};

pub const EXAMPLES: &str = "\
Only reads. Exits with 0 if everything that was checked complies, 1 if not, and 2 for an error or
if anything could not be read.

Examples:
  nodegroup-tagger report
  nodegroup-tagger report --resources
  nodegroup-tagger report --resources --all-contexts -f policy.yaml -o csv > tags.csv";

#[derive(Args)]
#[command(mut_arg("contexts", |flag| flag.action(ArgAction::Append)))]
pub struct Options {
    /// Report on the policies in this file or folder, and not on those in the cluster. Use - for
    /// standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Also read the subfolders of each folder
    #[arg(short = 'R', long)]
    recursive: bool,

    /// Also check each instance and its volumes. Without this, only the ASGs are checked
    #[arg(long)]
    resources: bool,

    /// Report on every EKS cluster in the kubeconfig
    #[arg(long, conflicts_with = "contexts")]
    all_contexts: bool,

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
    let files = PolicyFiles::read(&options.files, options.recursive, &options.read)?;
    let request = Request {
        files: &files,
        with_resources: options.resources,
    };
    let mut view = if options.all_contexts || options.read.contexts.len() > 1 {
        contexts::report_on_each(&options.read, request).await?
    } else {
        let connection = Connection::open(&options.read).await?;
        let fleet = connection.read(request.scope()).await?;
        View::of_one_cluster(request.report_on(&fleet).await?, options.resources)
    };
    view.notes.extend(files.note.clone());
    view.finish();

    let code = exit_code(&view);
    match options.output {
        Format::Table => print(&formats::table(&view)?, code),
        Format::Markdown => print(&formats::markdown(&view), code),
        Format::Json => print_json(&view, code),
        Format::Csv => {
            print_notes_to_stderr(&view.notes);
            anstream::eprintln!("{}", view.summary);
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
