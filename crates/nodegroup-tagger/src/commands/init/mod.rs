//! The `init` command: first policies that fit the fleet, and change no value in it.

mod spellings;

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Args;
use nodegroup_tagger_core::{
    plan::FleetPlan,
    report::{Change, counted, printable_json},
};
use serde_json::{Value, json};

use self::spellings::Spellings;
use super::{
    flags::ReadFlags,
    fleet::{Connection, Fleet, Scope},
    output::{print, write_notes},
};
use crate::kubernetes::policies;

pub const EXAMPLES: &str = "\
Only reads. Applied as printed, the policies change and remove no tag's value.

Example:
  nodegroup-tagger init > policy.yaml";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    read: ReadFlags,
}

const SCALE_FROM_ZERO: &str =
    "  # Tells Cluster Autoscaler the labels, taints and resources of an empty group's nodes.
  autoscaler:
    nodeTemplate: {}
";

pub async fn run(options: Options) -> Result<ExitCode> {
    let fleet = Connection::open(&options.read)
        .await?
        .read(Scope::Survey)
        .await?;
    let selector = match &options.read.node_groups[..] {
        [] => "{} # every managed node group".to_owned(),
        globs => format!("{{names: {}}}", quoted(json!(globs))),
    };
    let common = format!(
        "  selector: {selector}\n  # A value that someone else set stays, and is reported if it differs.\n  existingTags: Keep\n"
    );
    let documents = [
        ("cost-tags", cost_tags(&fleet)),
        ("scale-from-zero", SCALE_FROM_ZERO.to_owned()),
    ]
    .map(|(name, own)| document(&fleet, name, format!("{common}{own}")));
    let mut notes = String::new();
    write_notes(&mut notes, &fleet.notes)?;
    anstream::eprint!("{}", notes.trim_start());

    let (groups, cluster) = (
        counted(fleet.snapshot.groups.len(), "node group"),
        &fleet.snapshot.cluster.name,
    );
    let heading = format!(
        "# For the {groups} of {cluster}. To see what they would add, use `nodegroup-tagger plan -f`.\n"
    );
    print(
        &(heading + &documents.into_iter().collect::<Result<String>>()?),
        ExitCode::SUCCESS,
    )
}

/// JSON is YAML in which no text can be taken for anything else.
fn quoted(value: Value) -> String {
    printable_json(&value.to_string())
}

fn cost_tags(fleet: &Fleet) -> String {
    let mut text =
        "  # Copies each node group's own tags to its ASG and to new instances.\n  inherit: {nodeGroupTags: true}\n"
            .to_owned();
    let found = spellings::of_cost_tags(&fleet.snapshot);
    text += if found.is_empty() {
        "  # No cost tag was found. To have the groups that lack one reported:\n  # requiredTags: [{key: CostCenter}]\n"
    } else {
        "  # `nodegroup-tagger report` lists the groups that lack one. Each may also have `allowed` and a `default`.\n  requiredTags:\n"
    };
    for Spellings {
        key,
        aliases,
        groups,
    } in found
    {
        text += &format!(
            "    - key: {} # found on {}\n",
            quoted(json!(key)),
            counted(groups, "node group")
        );
        text.extend(
            (!aliases.is_empty()).then(|| format!("      aliases: {}\n", quoted(json!(aliases)))),
        );
    }
    text + "  # To reach running instances and their volumes too, with a role from `iam-policy --also-tag`:\n  # alsoTag: [Instances, Volumes]\n"
}

fn document(fleet: &Fleet, name: &str, mut spec: String) -> Result<String> {
    // Under an installed policy's name, it would replace that policy.
    let mut names = (1..).map(|n| {
        if n == 1 {
            name.to_owned()
        } else {
            format!("{name}-{n}")
        }
    });
    let name = names
        .find(|name| !fleet.policies.0.contains_key(name))
        .unwrap_or_default();

    // `Keep` spares other tools' tags, but not those that another policy wrote.
    let policy = policies::parse(&name, &serde_saphyr::from_str(&spec)?)?;
    let policies = fleet.policies.clone().with(Arc::new(policy));
    let replaces = |it: Change| {
        it.policy == name
            && it
                .found
                .is_some_and(|old| it.want.is_none_or(|new| new.value != old.value))
    };
    let plan = FleetPlan {
        policies: &policies,
        ..fleet.plan()
    };
    if plan
        .for_each_asg()
        .any(|plan| plan.changes.all().any(replaces))
    {
        spec += "  # Enforce would change values that another policy wrote. Read the plan before you remove this.\n  mode: Audit\n";
    }
    Ok(format!(
        "---\napiVersion: nodegroup-tagger.dev/v1alpha1\nkind: NodeGroupTagPolicy\nmetadata:\n  name: {name}\nspec:\n{spec}"
    ))
}
