//! The `init` command: first policies that fit the fleet, and change no value in it.

mod draft;
mod spellings;

use std::{fmt::Write, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Args;
use nodegroup_tagger_core::{
    api::GroupKind,
    plan::FleetPlan,
    report::{Change, counted},
};

use self::draft::{Draft, Subject};
use super::{
    flags::ReadFlags,
    fleet::{Connection, Fleet, Scope},
    output::{print, print_notes_to_stderr},
};
use crate::kubernetes::policies;

pub const EXAMPLES: &str = "\
Only reads. The policies that it prints only add tags: they change and remove none.

Example:
  nodegroup-tagger init > policy.yaml";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    read: ReadFlags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let connection = Connection::open(&options.read).await?;
    let fleet = connection.read(Scope::Survey).await?;
    print_notes_to_stderr(&fleet.notes);

    let self_managed = count_self_managed(&fleet);
    let groups = counted(fleet.snapshot.groups.len() - self_managed, "node group");
    let cluster = &fleet.snapshot.cluster.name;
    let mut yaml = format!(
        "# Policies for the {groups} of {cluster}. To see which tags they would add, use \
         `nodegroup-tagger plan -f`.\n"
    );
    if self_managed > 0 {
        writeln!(
            yaml,
            "# They leave out {}. To select those too, add to a selector: kinds: [Managed, SelfManaged]",
            counted(self_managed, "self-managed group")
        )?;
    }
    let cost_tags = spellings::of_cost_tags(&fleet.snapshot);
    for subject in [Subject::CostTags(cost_tags), Subject::ScaleFromZero] {
        let mut draft = Draft {
            name: unused_name(&fleet, subject.usual_name()),
            node_groups: &options.read.node_groups,
            subject,
            is_audit: false,
        };
        draft.is_audit = would_change_a_value(&fleet, &draft)?;
        write!(yaml, "{draft}")?;
    }
    print(&yaml, ExitCode::SUCCESS)
}

fn count_self_managed(fleet: &Fleet) -> usize {
    let plan = fleet.plan();
    let groups = plan.asgs();
    groups
        .filter(|(_, group, _)| group.kind == GroupKind::SelfManaged)
        .count()
}

/// Under the name of an installed policy, the draft would replace that policy.
fn unused_name(fleet: &Fleet, usual_name: &str) -> String {
    let mut name = usual_name.to_owned();
    let mut number = 1;
    while fleet.policies.0.contains_key(&name) {
        number += 1;
        name = format!("{usual_name}-{number}");
    }
    name
}

/// `existingTags: Keep` spares the tags of other tools, but not those that another policy wrote.
/// So this plans the fleet with the draft added.
fn would_change_a_value(fleet: &Fleet, draft: &Draft) -> Result<bool> {
    let policy = policies::parse(&draft.name, &draft.spec())?;
    let with_draft = fleet.policies.clone().with(Arc::new(policy));
    let plan = FleetPlan {
        policies: &with_draft,
        ..fleet.plan()
    };
    for (_, group, asg) in plan.asgs() {
        // The draft's `exclude` list can make another policy take back a tag that it has copied.
        let without_draft: Vec<_> = fleet.plan().for_asg(group, asg).changes.all().collect();
        for change in plan.for_asg(group, asg).changes.all() {
            let is_due_to_draft = change.policy == draft.name || !without_draft.contains(&change);
            if is_due_to_draft && loses_a_value(&change) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn loses_a_value(change: &Change) -> bool {
    match (&change.found, &change.want) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(found), Some(want)) => found.value != want.value,
    }
}
