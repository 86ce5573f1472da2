//! A plan as a diff. Colours are always written, and printing strips them where they are unwanted.

use std::{collections::BTreeMap, fmt};

use anstyle::AnsiColor;
use nodegroup_tagger_core::{
    api::{APPROVE, Source},
    inventory::PRIORITY_CONFIG_MAP,
    report::{counted, plain_or_quoted, printable, some_of},
};

use super::view::{Action, Entry, Group, HeldPolicy, View};
use crate::commands::output::{BOLD, DIM, WARNING};

/// One line of the diff. It is displayed with two spaces for each level of depth.
pub struct Line {
    pub depth: usize,
    text: String,
}

impl Line {
    fn new(depth: usize, text: impl Into<String>) -> Self {
        Self {
            depth,
            text: text.into(),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", "  ".repeat(self.depth), self.text)
    }
}

pub fn diff(view: &View) -> String {
    let mut text = String::new();
    for group in &view.node_groups {
        let lines = group_lines(group);
        for line in &lines {
            text += &format!("{line}\n");
        }
        if !lines.is_empty() {
            text += "\n";
        }
    }
    text + &ending(view)
}

/// What follows the changes: the notes, the approvals and the total.
pub fn ending(view: &View) -> String {
    let mut text = String::new();
    for note in &view.notes {
        text += &format!("{}\n\n", note_line(note));
    }
    for held in &view.needs_approval {
        text += &format!("{}\n\n", approval_lines(held).join("\n"));
    }
    format!("{text}{}\n", total_line(view))
}

/// The code is quoted, because YAML would read some codes as numbers.
pub fn approval_lines(held: &HeldPolicy) -> [String; 3] {
    [
        format!(
            "{WARNING}! NeedsApproval{WARNING:#} ({}): {}",
            held.policy,
            printable(&held.explanation)
        ),
        "  To approve it, add this to the policy's metadata.annotations:".to_owned(),
        format!("    {APPROVE}: {:?}", held.code),
    ]
}

pub fn note_line(note: &str) -> String {
    format!("Note: {}", printable(note))
}

pub fn total_line(view: &View) -> String {
    let total = &view.total;
    let all_groups = counted(view.node_groups.len(), "node group");
    let mut line = if total.has_changes() {
        let changed_groups = view.node_groups.iter().filter(|it| !it.changes.is_empty());
        format!(
            "{BOLD}Plan:{BOLD:#} {} to add, {} to change, {} to remove, in {} of {all_groups}.",
            total.add,
            total.change,
            total.remove,
            changed_groups.count()
        )
    } else {
        format!("{BOLD}No changes{BOLD:#} in {all_groups}.")
    };
    if total.blocked > 0 {
        let findings = counted(total.blocked, "finding");
        line += &format!(" Some tags cannot be written: see {findings} above.");
    }
    if total.audited > 0 {
        line += &format!(" Audit holds back {}.", counted(total.audited, "change"));
    }
    match view.needs_approval.len() {
        0 => {}
        1 => line += " 1 policy needs approval.",
        count => line += &format!(" {count} policies need approval."),
    }
    if !view.complete {
        line += " The plan is incomplete: see the findings.";
    }
    line
}

/// A group with no change and no finding has no lines, not even a heading.
pub fn group_lines(group: &Group) -> Vec<Line> {
    if group.changes.is_empty() && group.audited.is_empty() && group.findings.is_empty() {
        return Vec::new();
    }
    let mut heading = format!("{BOLD}node group {}{BOLD:#}", plain_or_quoted(&group.name));
    if let Some(asg) = &group.asg {
        heading += &format!(" (ASG {})", plain_or_quoted(asg));
    }

    let mut lines = vec![Line::new(0, heading)];
    lines.extend(entry_lines(&group.changes, 1));
    if !group.audited.is_empty() {
        lines.push(Line::new(1, "in Audit, so not written:"));
        lines.extend(entry_lines(&group.audited, 2));
    }
    for finding in group.findings_to_show() {
        let text = format!(
            "{WARNING}! {}{WARNING:#} ({}): {}",
            finding.reason, finding.policy, finding.message
        );
        lines.push(Line::new(1, text));
    }
    lines
}

/// The ASG's own changes come first. Resources that get the very same changes are shown together.
fn entry_lines(entries: &[Entry], depth: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut resources_by_changes: BTreeMap<Vec<String>, Vec<&str>> = BTreeMap::new();
    for of_one_resource in entries.chunk_by(|a, b| a.resource == b.resource) {
        let changes: Vec<String> = of_one_resource.iter().map(entry_text).collect();
        match &of_one_resource[0].resource {
            None => lines.extend(changes.into_iter().map(|text| Line::new(depth, text))),
            Some(id) => resources_by_changes.entry(changes).or_default().push(id),
        }
    }
    for (changes, resources) in resources_by_changes {
        let heading = if resources == [PRIORITY_CONFIG_MAP] {
            format!("in ConfigMap {PRIORITY_CONFIG_MAP}:")
        } else {
            format!("on {}:", some_of(resources))
        };
        lines.push(Line::new(depth, heading));
        lines.extend(changes.into_iter().map(|text| Line::new(depth + 1, text)));
    }
    lines
}

/// For example, `~ Team = "old" -> "ml"  # cost: tags, now propagated`.
pub fn entry_text(entry: &Entry) -> String {
    let (sign, colour) = match entry.action {
        Action::Add => ('+', AnsiColor::Green.on_default()),
        Action::Change => ('~', AnsiColor::Yellow.on_default()),
        Action::Remove => ('-', AnsiColor::Red.on_default()),
    };
    let change = format!("{sign} {} = {}", plain_or_quoted(&entry.key), values(entry));
    let comment = format!("# {}: {}{}", entry.policy, cause(entry), propagation(entry));
    format!("{colour}{change}{colour:#}  {DIM}{comment}{DIM:#}")
}

fn values(entry: &Entry) -> String {
    match (&entry.before, &entry.after) {
        (Some(before), Some(after)) if before.value != after.value => {
            format!("{:?} -> {:?}", before.value, after.value)
        }
        (Some(tag), _) | (None, Some(tag)) => format!("{:?}", tag.value),
        (None, None) => String::new(),
    }
}

fn propagation(entry: &Entry) -> &'static str {
    // Only an ASG's tags can propagate.
    if entry.resource.is_some() {
        return "";
    }
    let before = entry.before.as_ref().map(|tag| tag.propagate);
    let after = entry.after.as_ref().map(|tag| tag.propagate);
    match (before, after) {
        (Some(false), Some(true)) => ", now propagated",
        (Some(true), Some(false)) => ", no longer propagated",
        (_, Some(true)) => ", propagated",
        _ => "",
    }
}

/// Why the policy makes this change.
fn cause(entry: &Entry) -> &'static str {
    if entry.release {
        return match entry.after {
            Some(_) => "no longer wanted, so the earlier tag is put back",
            None => "no longer wanted",
        };
    }
    if entry.requested {
        return "a pending pod asks for it";
    }
    match entry.source {
        Source::Tags => "tags",
        Source::GroupOnlyTags => "groupOnlyTags",
        Source::NodeGroupTags => "the node group's tags",
        Source::LaunchTemplateTags => "the launch template's tags",
        Source::Discovery => "discovery",
        Source::Declared => "declared",
        Source::Eks => "from EKS",
        Source::Misplaced => "a node-template tag on the node group",
        Source::Learned => "learned from nodes",
        Source::UserData => "from user data",
        Source::Shared => "estimated from a similar group or another instance type",
        Source::Derived => "derived",
        Source::Script => "from a script in user data",
        Source::Required => "required",
        Source::Default => "a required tag's default",
        Source::Removed => "removeTags",
        Source::Pruned => "stale, so pruned",
    }
}
