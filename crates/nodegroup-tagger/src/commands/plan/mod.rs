//! The `plan` command. It reads and plans as the controller does, and prints the changes instead
//! of making them.

mod comment;
mod summary;
mod text;
mod view;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Args, ValueEnum};
use nodegroup_tagger_core::policy::Globs;

use self::view::View;
use super::{
    flags::ReadFlags,
    fleet::{Connection, Fleet, Scope},
    output::{ERROR, print, print_json},
    policy_files::PolicyFiles,
    values,
};

pub const EXAMPLES: &str = "\
Only reads. Exits with 0 if nothing would change, 1 if something would, and 2 for an error.

Examples:
  nodegroup-tagger plan -f policy.yaml
  nodegroup-tagger plan --cluster-name prod -f policy.yaml --no-cluster -o json
  nodegroup-tagger plan -f policy.yaml --max-changed-groups 3
  kustomize build . | nodegroup-tagger plan -f - --prune -o markdown";

#[derive(Args)]
pub struct Options {
    /// Plan as if the policies in this file or folder were applied. Use - for standard input. May
    /// be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Also read the subfolders of each folder
    #[arg(short = 'R', long)]
    recursive: bool,

    /// Plan as if each policy that is in the cluster, but not in the files, were deleted
    #[arg(long, requires = "files", conflicts_with = "no_cluster")]
    prune: bool,

    /// Say which policies a controller with this limit would hold, and print their approval codes
    #[arg(
        long,
        value_name = "N",
        value_parser = values::group_count,
        allow_negative_numbers = true,
        conflicts_with = "node_groups"
    )]
    max_changed_groups: Option<usize>,

    /// Print one line for each distinct change, with the number of groups that get it
    #[arg(long)]
    summary: bool,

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
    let files = PolicyFiles::read(&options.files, options.recursive, &options.read)?;
    let connection = Connection::open(&options.read).await?;
    let mut fleet = connection.read(Scope::Policies(files.policies)).await?;
    fleet.notes.splice(..0, files.note);
    if options.prune {
        count_others_as_deleted(&mut fleet, &files.names);
    }

    let chosen_groups = Globs::new(&options.read.node_groups);
    let mut view = View::new(fleet.plan(), fleet.notes.clone(), &chosen_groups);
    // The changes above are those that follow once every policy is approved.
    for stored in fleet.policies.0.values_mut() {
        stored.max_changed_groups = options.max_changed_groups;
    }
    view.add_holds(fleet.plan());
    let code = exit_code(&view);
    match options.output {
        Format::Text if options.summary => print(&summary::text(&view), code),
        Format::Text => print(&text::diff(&view), code),
        Format::Markdown => print(&comment::comment(&view, options.summary), code),
        Format::Json if options.summary => print_json(&summary::WithSummary::of(&view), code),
        Format::Json => print_json(&view, code),
    }
}

/// Does `--prune`: the plan goes on as if each policy that the files lack were being deleted.
fn count_others_as_deleted(fleet: &mut Fleet, names_in_files: &BTreeSet<String>) {
    for (name, stored) in &mut fleet.policies.0 {
        if names_in_files.contains(name) {
            continue;
        }
        stored.deleting = true;
        let outcome = if stored.is_releasing() {
            "go back to what they were before that policy"
        } else {
            "stay, and are no longer repaired"
        };
        fleet.notes.push(format!(
            "Policy {name} is not in the files, so it counts as deleted. Its tags {outcome}."
        ));
    }
}

fn exit_code(view: &View) -> ExitCode {
    if !view.complete {
        ExitCode::from(ERROR)
    } else if view.total.has_changes() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
