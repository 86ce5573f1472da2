//! The fleet as a table, and one group in full.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use nodegroup_tagger_core::{
    api::limits,
    report::{clip, named, plain_or_quoted},
};
use serde_json::json;

use super::view::{AsgView, GroupView, NodeView, View};
use crate::commands::{
    output::{WARNING, write_notes},
    table::table,
};

pub struct Listing<'a> {
    pub view: &'a View,
    pub in_full: bool,
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let View {
            cluster,
            node_groups,
            notes,
            ..
        } = self.view;
        if node_groups.is_empty() {
            writeln!(f, "The cluster {cluster} has no node group.")?;
            return write_notes(f, notes);
        }
        let heading = [
            "NODE GROUP",
            "ASG",
            "TYPES",
            "MIN/NOW/MAX",
            "TAGS",
            "DISCOVERED",
            "PROBLEMS",
        ]
        .map(str::to_owned);
        write!(
            f,
            "{}",
            table([heading].into_iter().chain(node_groups.iter().map(row)))
        )?;
        for group in node_groups.iter().filter(|_| self.in_full) {
            group
                .details
                .iter()
                .try_for_each(|details| write!(f, "\n{}\n{}", tags(details), nodes(details)))?;
            group.problems.iter().try_for_each(|it| {
                writeln!(f, "\n{WARNING}! {}{WARNING:#}: {}", it.reason, it.message)
            })?;
        }
        if !self.in_full {
            retained(f, node_groups)?;
            if let Some(group) = node_groups.iter().find(|group| !group.problems.is_empty()) {
                writeln!(
                    f,
                    "\nFor a problem's cause and remedy, name its group: nodegroup-tagger show {}",
                    plain_or_quoted(&group.name)
                )?;
            }
        }
        write_notes(f, notes)
    }
}

fn row(
    GroupView {
        name,
        asg,
        problems,
        details,
        ..
    }: &GroupView,
) -> [String; 7] {
    let of_asg = |show: fn(&AsgView) -> String| details.as_ref().map(show).unwrap_or_default();
    let mut reasons = problems
        .iter()
        .map(|problem| problem.reason)
        .collect::<Vec<_>>();
    reasons.dedup();
    [
        name.clone(),
        asg.clone().unwrap_or_default(),
        of_asg(|it| clip(&it.instance_types.join(","), 30)),
        of_asg(|it| format!("{}/{}/{}", it.min_size, it.desired_size, it.max_size)),
        of_asg(|it| format!("{}/{}", it.tags_used, limits::TAGS)),
        of_asg(|it| if it.discovered { "yes" } else { "no" }.to_owned()),
        reasons.join(","),
    ]
}

fn retained(f: &mut fmt::Formatter<'_>, groups: &[GroupView]) -> fmt::Result {
    let mut by_policy = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for (group, tag) in groups.iter().flat_map(|group| {
        group
            .details
            .iter()
            .flat_map(|it| &it.tags)
            .map(move |tag| (group, tag))
    }) {
        if let Some(policy) = tag.policy.as_ref().filter(|_| tag.retained) {
            let (keys, groups) = by_policy.entry(policy).or_default();
            keys.insert(&tag.key);
            groups.insert(&group.name);
        }
    }
    for (policy, (keys, groups)) in by_policy {
        let (keys, groups) = (
            named("tag", &Vec::from_iter(keys)),
            named("group", &Vec::from_iter(groups)),
        );
        writeln!(
            f,
            "\nRetained: the policy {policy:?} left the {keys} on the {groups}, and nothing repairs or removes them."
        )?;
    }
    Ok(())
}

fn tags(asg: &AsgView) -> String {
    let rows = asg.tags.iter().map(|it| {
        let owner = it
            .policy
            .as_ref()
            .map(|policy| format!("{policy}{}", if it.retained { " (retained)" } else { "" }));
        let source = it
            .source
            .and_then(|source| json!(source).as_str().map(str::to_owned));
        let propagated = if it.tag.propagate { "yes" } else { "no" }.to_owned();
        [
            it.key.clone(),
            plain_or_quoted(&it.tag.value),
            propagated,
            owner.unwrap_or_default(),
            source.unwrap_or_default(),
        ]
    });
    table(
        [["TAG", "VALUE", "PROPAGATED", "POLICY", "SOURCE"].map(str::to_owned)]
            .into_iter()
            .chain(rows),
    )
}

fn nodes(
    AsgView {
        imagined_node,
        real_node,
        node_seen,
        ..
    }: &AsgView,
) -> String {
    let all = |node: &NodeView| {
        let kinds = [
            ("resource", &node.resources),
            ("taint", &node.taints),
            ("label", &node.labels),
        ]
        .into_iter()
        .enumerate();
        kinds
            .flat_map(|(n, (kind, all))| {
                all.iter()
                    .map(move |(name, value)| ((n, format!("{kind} {name}")), value.clone()))
            })
            .collect::<BTreeMap<_, _>>()
    };
    let (imagined, real) = (all(imagined_node), all(real_node));
    let names = imagined.keys().chain(real.keys()).collect::<BTreeSet<_>>();
    let rows = names.into_iter().map(|name| {
        [
            name.1.clone(),
            imagined.get(name).cloned().unwrap_or_default(),
            real.get(name).cloned().unwrap_or_default(),
        ]
    });
    let heading = [
        "NODE",
        "AS THE AUTOSCALER IMAGINES IT",
        if *node_seen {
            "AS IT LAST WAS"
        } else {
            "AS EXPECTED: NONE HAS RUN"
        },
    ];
    table([heading.map(str::to_owned)].into_iter().chain(rows))
}
