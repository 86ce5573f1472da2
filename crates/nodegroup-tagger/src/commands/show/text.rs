//! The fleet as a table, and one group in full.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use nodegroup_tagger_core::{
    api::{Source, limits},
    autoscaler::History,
    report::{clip, named, plain_or_quoted},
};
use serde_json::json;

use super::view::{AsgView, GroupView, TagView, View};
use crate::commands::{
    output::{WARNING, write_notes},
    table::table,
};

const TYPES_COLUMN_WIDTH: usize = 30;

pub struct Listing<'a> {
    pub view: &'a View,
    /// Whether to show each group's tags, nodes and problems too.
    pub in_full: bool,
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = &self.view.node_groups;
        if groups.is_empty() {
            writeln!(f, "The cluster {} has no node group.", self.view.cluster)?;
            return write_notes(f, &self.view.notes);
        }
        f.write_str(&group_table(groups))?;
        if self.in_full {
            for group in groups {
                write_details(f, group)?;
            }
        } else {
            write_retained_tags(f, groups)?;
            write_hint_on_problems(f, groups)?;
        }
        write_notes(f, &self.view.notes)
    }
}

fn group_table(groups: &[GroupView]) -> String {
    let heading = [
        "NODE GROUP",
        "ASG",
        "TYPES",
        "MIN/NOW/MAX",
        "TAGS",
        "DISCOVERED",
        "PROBLEMS",
    ];
    let mut rows = vec![heading.map(str::to_owned)];
    rows.extend(groups.iter().map(group_row));
    table(rows)
}

fn group_row(group: &GroupView) -> [String; 7] {
    let [types, sizes, tags, discovered] = match &group.details {
        Some(asg) => [
            clip(&asg.instance_types.join(","), TYPES_COLUMN_WIDTH),
            format!("{}/{}/{}", asg.min_size, asg.desired_size, asg.max_size),
            format!("{}/{}", asg.tags_used, limits::TAGS),
            yes_or_no(asg.discovered),
        ],
        None => Default::default(),
    };
    let mut reasons: Vec<_> = group.problems.iter().map(|it| it.reason).collect();
    reasons.dedup();
    [
        group.name.clone(),
        group.asg.clone().unwrap_or_default(),
        types,
        sizes,
        tags,
        discovered,
        reasons.join(","),
    ]
}

fn yes_or_no(answer: bool) -> String {
    let word = if answer { "yes" } else { "no" };
    word.to_owned()
}

/// What one policy left behind.
#[derive(Default)]
struct Retained<'a> {
    keys: BTreeSet<&'a str>,
    groups: BTreeSet<&'a str>,
}

fn write_retained_tags(f: &mut fmt::Formatter<'_>, groups: &[GroupView]) -> fmt::Result {
    let mut by_policy: BTreeMap<&str, Retained> = BTreeMap::new();
    for group in groups {
        let Some(asg) = &group.details else {
            continue;
        };
        for tag in &asg.tags {
            if tag.retained
                && let Some(policy) = &tag.policy
            {
                let retained = by_policy.entry(policy).or_default();
                retained.keys.insert(&tag.key);
                retained.groups.insert(&group.name);
            }
        }
    }
    for (policy, retained) in by_policy {
        let keys: Vec<_> = retained.keys.into_iter().collect();
        let groups: Vec<_> = retained.groups.into_iter().collect();
        writeln!(
            f,
            "\nRetained: the policy {policy:?} left the {} on the {}. Such tags are not removed \
             automatically. To remove them, see \"If the policy is already gone\" in the manual's \
             docs/troubleshooting.md.",
            named("tag", &keys),
            named("group", &groups)
        )?;
    }
    Ok(())
}

fn write_hint_on_problems(f: &mut fmt::Formatter<'_>, groups: &[GroupView]) -> fmt::Result {
    let Some(group) = groups.iter().find(|group| !group.problems.is_empty()) else {
        return Ok(());
    };
    writeln!(
        f,
        "\nFor a problem's cause and remedy, name its group: nodegroup-tagger show {}",
        plain_or_quoted(&group.name)
    )
}

fn write_details(f: &mut fmt::Formatter<'_>, group: &GroupView) -> fmt::Result {
    if let Some(asg) = &group.details {
        write!(f, "\n{}\n{}", tag_table(asg), node_table(asg))?;
    }
    for problem in &group.problems {
        let reason = problem.reason;
        writeln!(f, "\n{WARNING}! {reason}{WARNING:#}: {}", problem.message)?;
    }
    Ok(())
}

fn tag_table(asg: &AsgView) -> String {
    let heading = ["TAG", "VALUE", "PROPAGATED", "POLICY", "SOURCE"];
    let mut rows = vec![heading.map(str::to_owned)];
    rows.extend(asg.tags.iter().map(tag_row));
    table(rows)
}

fn tag_row(view: &TagView) -> [String; 5] {
    let mut policy = view.policy.clone().unwrap_or_default();
    if view.retained {
        policy += " (retained)";
    }
    [
        view.key.clone(),
        plain_or_quoted(&view.tag.value),
        yes_or_no(view.tag.propagate),
        policy,
        view.source.map(source_name).unwrap_or_default(),
    ]
}

/// The source as the JSON and the states spell it.
fn source_name(source: Source) -> String {
    json!(source).as_str().unwrap_or_default().to_owned()
}

fn node_table(asg: &AsgView) -> String {
    let real_heading = match asg.history {
        History::Seen => "LAST REAL NODE",
        History::NotSeen => "PREDICTED (NO NODE HAS RUN)",
        History::NotRead => "PREDICTED (NOT ALL WAS READ)",
    };
    let heading = ["NODE", "THE AUTOSCALER ASSUMES", real_heading];
    let template = &asg.template_node;
    let real = &asg.real_node;

    let mut rows = vec![heading.map(str::to_owned)];
    rows.extend(side_by_side(
        "resource",
        &template.resources,
        &real.resources,
    ));
    rows.extend(side_by_side("taint", &template.taints, &real.taints));
    rows.extend(side_by_side("label", &template.labels, &real.labels));
    table(rows)
}

/// A row for each name that either node has.
fn side_by_side(
    kind: &str,
    template: &BTreeMap<String, String>,
    real: &BTreeMap<String, String>,
) -> Vec<[String; 3]> {
    let names: BTreeSet<_> = template.keys().chain(real.keys()).collect();
    let mut rows = Vec::new();
    for name in names {
        rows.push([
            format!("{kind} {name}"),
            template.get(name).cloned().unwrap_or_default(),
            real.get(name).cloned().unwrap_or_default(),
        ]);
    }
    rows
}
