//! A plan with each distinct change once, and the number of groups that get it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nodegroup_tagger_core::{
    api::Tag,
    inventory::PRIORITY_CONFIG_MAP,
    report::{counted, plain_or_quoted},
};
use serde::Serialize;

use super::{
    text,
    view::{Action, Entry, View},
};
use crate::commands::output::WARNING;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Target {
    #[serde(rename = "ASG")]
    Asg,
    /// Instances, volumes and network interfaces.
    Resources,
    Priorities,
}

/// Serialized, this is an item of `summary`, whose fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DistinctChange<'a> {
    action: Action,
    on: Target,
    key: &'a str,
    before: &'a Option<Tag>,
    after: &'a Option<Tag>,
    policy: &'a str,
    audited: bool,
    node_groups: usize,
    #[serde(skip)]
    text: String,
}

/// The JSON of `--summary`.
#[derive(Serialize)]
pub struct WithSummary<'a> {
    #[serde(flatten)]
    view: &'a View,
    summary: Vec<DistinctChange<'a>>,
}

impl<'a> WithSummary<'a> {
    pub fn of(view: &'a View) -> Self {
        Self {
            view,
            summary: distinct_changes(view),
        }
    }
}

fn target_of(entry: &Entry) -> Target {
    match entry.resource.as_deref() {
        None => Target::Asg,
        Some(PRIORITY_CONFIG_MAP) => Target::Priorities,
        Some(_) => Target::Resources,
    }
}

/// The changes that are made come first, and among those the most widespread.
fn distinct_changes(view: &View) -> Vec<DistinctChange<'_>> {
    let mut by_change = BTreeMap::new();
    for group in &view.node_groups {
        for (entries, audited) in [(&group.changes, false), (&group.audited, true)] {
            for entry in entries {
                let change = (
                    audited,
                    target_of(entry),
                    &entry.key,
                    text::entry_text(entry),
                );
                let (_, groups) = by_change.entry(change).or_insert((entry, BTreeSet::new()));
                groups.insert(&group.name);
            }
        }
    }
    let mut changes = Vec::new();
    for ((audited, on, key, text), (entry, groups)) in by_change {
        changes.push(DistinctChange {
            action: entry.action,
            on,
            key,
            before: &entry.before,
            after: &entry.after,
            policy: &entry.policy,
            audited,
            node_groups: groups.len(),
            text,
        });
    }
    changes.sort_by_key(|change| (change.audited, Reverse(change.node_groups)));
    changes
}

/// A line for each distinct change, and then one for each reason that a policy's findings have.
pub fn lines(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    for change in distinct_changes(view) {
        let place = match change.on {
            Target::Asg => "on",
            Target::Resources => "on resources of",
            Target::Priorities => "in the priority ConfigMap, for",
        };
        let groups = counted(change.node_groups, "node group");
        let remark = if change.audited {
            ", in Audit, so not written"
        } else {
            ""
        };
        lines.push(format!("{}  ({place} {groups}{remark})", change.text));
    }

    let mut by_reason = BTreeMap::new();
    for group in &view.node_groups {
        for finding in group.findings_to_show() {
            let first = (&group.name, &finding.message);
            let (_, groups) = by_reason
                .entry((finding.reason, &finding.policy))
                .or_insert((first, BTreeSet::new()));
            groups.insert(&group.name);
        }
    }
    for ((reason, policy), ((group, message), groups)) in by_reason {
        lines.push(format!(
            "{WARNING}! {reason}{WARNING:#} ({policy}) on {}. On {}: {message}",
            counted(groups.len(), "node group"),
            plain_or_quoted(group)
        ));
    }
    lines
}

pub fn text(view: &View) -> String {
    let lines = lines(view);
    if lines.is_empty() {
        return text::ending(view);
    }
    format!("{}\n\n{}", lines.join("\n"), text::ending(view))
}
