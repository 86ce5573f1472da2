//! A plan as a diff. Colours are always written; printing strips them where they are not wanted.

use std::{collections::BTreeMap, fmt};

use anstyle::AnsiColor;
use nodegroup_tagger_core::{
    api::Source,
    inventory::PRIORITY_CONFIG_MAP,
    report::{counted, plain_or_quoted, printable, some_of},
};

use super::view::{Action, Entry, Finding, Total, View};
use crate::commands::output::{BOLD, DIM, WARNING};

pub struct Diff<'a>(pub &'a View);

impl fmt::Display for Diff<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let View {
            node_groups,
            notes,
            total,
            complete,
            ..
        } = self.0;
        for group in node_groups
            .iter()
            .filter(|it| it.changes.len() + it.audited.len() + it.findings.len() > 0)
        {
            let asg = group
                .asg
                .as_ref()
                .map(|asg| format!(" (ASG {})", plain_or_quoted(asg)))
                .unwrap_or_default();
            writeln!(
                f,
                "{BOLD}node group {}{BOLD:#}{asg}",
                plain_or_quoted(&group.name)
            )?;
            entries(f, &group.changes, "  ")?;
            if !group.audited.is_empty() {
                writeln!(f, "  in Audit, so not written:")?;
                entries(f, &group.audited, "    ")?;
            }
            for Finding {
                policy,
                reason,
                message,
            } in &group.findings
            {
                writeln!(f, "  {WARNING}! {reason}{WARNING:#} ({policy}): {message}")?;
            }
            writeln!(f)?;
        }
        notes
            .iter()
            .try_for_each(|note| writeln!(f, "Note: {}\n", printable(note)))?;

        let Total {
            add,
            change,
            remove,
            audited,
            blocked,
        } = total;
        let (changed, all) = (
            node_groups
                .iter()
                .filter(|it| !it.changes.is_empty())
                .count(),
            counted(node_groups.len(), "node group"),
        );
        if total.any() {
            write!(
                f,
                "{BOLD}Plan:{BOLD:#} {add} to add, {change} to change, {remove} to remove, in {changed} of {all}."
            )?;
        } else {
            write!(f, "{BOLD}No changes{BOLD:#} in {all}.")?
        }
        if *blocked > 0 {
            write!(
                f,
                " Wanted tags cannot be written: see {}.",
                counted(*blocked, "finding")
            )?;
        }
        if *audited > 0 {
            write!(f, " Audit holds back {}.", counted(*audited, "change"))?;
        }
        writeln!(
            f,
            "{}",
            if *complete {
                ""
            } else {
                " The plan is incomplete: see the findings."
            }
        )
    }
}

/// The ASG's own first. Resources that get the very same changes are shown together.
fn entries(f: &mut fmt::Formatter<'_>, entries: &[Entry], indent: &str) -> fmt::Result {
    let mut alike: BTreeMap<Vec<String>, Vec<&str>> = BTreeMap::new();
    for entries in entries.chunk_by(|a, b| a.resource == b.resource) {
        let lines: Vec<_> = entries.iter().map(line).collect();
        match &entries[0].resource {
            None => lines
                .iter()
                .try_for_each(|line| writeln!(f, "{indent}{line}"))?,
            Some(resource) => alike.entry(lines).or_default().push(resource),
        }
    }
    for (lines, resources) in alike {
        match resources[..] {
            [PRIORITY_CONFIG_MAP] => writeln!(f, "{indent}in ConfigMap {PRIORITY_CONFIG_MAP}:")?,
            _ => writeln!(f, "{indent}on {}:", some_of(resources))?,
        }
        lines
            .iter()
            .try_for_each(|line| writeln!(f, "{indent}  {line}"))?;
    }
    Ok(())
}

fn line(
    Entry {
        action,
        resource,
        key,
        before,
        after,
        policy,
        source,
        release,
    }: &Entry,
) -> String {
    let (sign, colour) = match action {
        Action::Add => ('+', AnsiColor::Green),
        Action::Change => ('~', AnsiColor::Yellow),
        Action::Remove => ('-', AnsiColor::Red),
    };
    let mut values: Vec<_> = before
        .iter()
        .chain(after)
        .map(|tag| format!("{:?}", tag.value))
        .collect();
    values.dedup();
    let propagation = match (
        before.as_ref().map(|tag| tag.propagate),
        after.as_ref().map(|tag| tag.propagate),
    ) {
        _ if resource.is_some() => "",
        (Some(false), Some(true)) => ", now propagated",
        (Some(true), Some(false)) => ", no longer propagated",
        (_, Some(true)) => ", propagated",
        _ => "",
    };
    let source = match source {
        _ if *release && after.is_some() => "no longer wanted, so the earlier tag is put back",
        _ if *release => "no longer wanted",
        Source::Tags => "tags",
        Source::GroupOnlyTags => "groupOnlyTags",
        Source::NodeGroupTags => "the node group's tags",
        Source::LaunchTemplateTags => "the launch template's tags",
        Source::Discovery => "discovery",
        Source::Declared => "declared",
        Source::Eks => "from EKS",
        Source::Misplaced => "a template tag on the node group",
        Source::Learned => "learned from nodes",
        Source::UserData => "from user data",
        Source::Shared => "shared by a like group or another type",
        Source::Derived => "derived",
        Source::Required => "required",
        Source::Default => "a required tag's default",
        Source::Removed => "removeTags",
        Source::Pruned => "stale, so pruned",
    };
    let (colour, key, values) = (
        colour.on_default(),
        plain_or_quoted(key),
        values.join(" -> "),
    );
    format!(
        "{colour}{sign} {key} = {values}{colour:#}  {DIM}# {policy}: {source}{propagation}{DIM:#}"
    )
}
