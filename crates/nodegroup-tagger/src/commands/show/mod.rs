//! The `show` command: what is there, with no policy needed.

mod text;
mod view;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use nodegroup_tagger_core::report::{near, some_of};

use self::view::{GroupView, View};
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
    let knows_policies = connection.client.is_some();
    let mut node_groups = fleet
        .snapshot
        .groups
        .iter()
        .map(|it| GroupView::new(fleet.plan(), it, &settings, knows_policies))
        .collect::<Vec<_>>();
    node_groups.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some(name) = &options.group {
        let names = node_groups
            .iter()
            .map(|group| group.name.as_str())
            .collect::<Vec<_>>();
        let near = Some(near(name, names.iter().copied())).filter(|near| !near.is_empty());
        ensure!(
            names.contains(&name.as_str()),
            "the cluster has no node group {name:?}. It has {}.",
            some_of(near.unwrap_or(names))
        );
        node_groups.retain(|group| group.name == *name);
    }
    let code = ExitCode::from(if node_groups.iter().any(|group| group.is_unreadable) {
        ERROR
    } else {
        0
    });
    let view = View {
        format_version: 1,
        cluster: fleet.snapshot.cluster.name.clone(),
        node_groups,
        notes: fleet.notes,
    };
    match options.output {
        TextOrJson::Text => print(
            &text::Listing {
                view: &view,
                in_full: options.group.is_some(),
            }
            .to_string(),
            code,
        ),
        TextOrJson::Json => print_json(&view, code),
    }
}
