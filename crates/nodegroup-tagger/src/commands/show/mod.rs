//! The `show` command: what is there, with no policy needed.

mod text;
mod view;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use nodegroup_tagger_core::report::{near, some_of};

use self::{
    text::Listing,
    view::{GroupView, View},
};
use super::{
    flags::{ReadFlags, TextOrJson},
    fleet::{Connection, Scope},
    output::{ERROR, print, print_json},
};

pub const EXAMPLES: &str = "\
Only reads. Exits with 0, or with 2 for an error, such as a group that cannot be read.

Examples:
  nodegroup-tagger show
  nodegroup-tagger show gpu -o json";

#[derive(Args)]
pub struct Options {
    /// The node group to show in full [default: list them all]
    #[arg(conflicts_with = "node_groups")]
    group: Option<String>,

    /// The format of the output
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: TextOrJson,

    #[command(flatten)]
    read: ReadFlags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let connection = Connection::open(&options.read).await?;
    let mut fleet = connection.read(Scope::Survey).await?;
    let settings = connection.autoscaler(&mut fleet).await;
    if settings.is_stopped {
        let note =
            "Cluster Autoscaler's Deployment has no ready replica, so no group scales up now.";
        fleet.notes.push(note.to_owned());
    }

    let knows_policies = connection.client.is_some();
    let mut node_groups = Vec::new();
    for observed in &fleet.snapshot.groups {
        let group = GroupView::new(fleet.plan(), observed, &settings, knows_policies);
        node_groups.push(group);
    }
    node_groups.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some(name) = &options.group {
        keep_only(name, &mut node_groups)?;
    }

    let code = if node_groups.iter().any(|group| group.is_unreadable) {
        ExitCode::from(ERROR)
    } else {
        ExitCode::SUCCESS
    };
    let view = View {
        format_version: 1,
        cluster: fleet.snapshot.cluster.name.clone(),
        node_groups,
        notes: fleet.notes,
    };
    match options.output {
        TextOrJson::Text => {
            let listing = Listing {
                view: &view,
                in_full: options.group.is_some(),
            };
            print(&listing.to_string(), code)
        }
        TextOrJson::Json => print_json(&view, code),
    }
}

fn keep_only(name: &str, groups: &mut Vec<GroupView>) -> Result<()> {
    let names: Vec<_> = groups.iter().map(|group| group.name.as_str()).collect();
    if !names.contains(&name) {
        let mut suggestions = near(name, names.iter().copied());
        if suggestions.is_empty() {
            suggestions = names;
        }
        bail!(
            "the cluster has no node group {name:?}. It has {}.",
            some_of(suggestions)
        );
    }
    groups.retain(|group| group.name == name);
    Ok(())
}
