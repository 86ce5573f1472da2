//! Learns the labels and taints of a group's settled nodes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    contradictions::is_fully_started,
    names::{is_per_node_label, is_startup_taint, is_temporary_taint, is_windows_label},
    rules::misleads_autoscaler,
};
use crate::{
    api::limits,
    inventory::{GroupFacts, Node, TemplateTagKind, format_taint},
    policy::NodeTemplate,
};

/// A GPU node has over a hundred labels.
pub(super) const MOST_LABELS: usize = 256;

type ValuesByName = BTreeMap<String, String>;

pub(super) fn predates(node: &Node, change: Option<&Time>) -> bool {
    change.is_some_and(|time| node.created < time.0)
}

pub(super) fn newest<'a>(nodes: &[&'a Node]) -> Option<&'a Node> {
    nodes.iter().copied().max_by_key(|node| node.created)
}

pub(super) fn learn_labels(
    known: &mut ValuesByName,
    nodes: &[&Node],
    templates: &[&NodeTemplate],
    facts: GroupFacts,
) {
    // Operators have had the most time to label the node that has been Ready the longest.
    let longest_ready = nodes.iter().copied().min_by_key(|node| node.ready_since);
    if let (Some(longest_ready), Some(newest)) = (longest_ready, newest(nodes)) {
        let on_nodes = longest_ready.labels.iter().chain(newest.labels.iter());
        let mut names: BTreeSet<&str> = on_nodes.map(|(name, _)| name).collect();
        names.extend(known.keys().map(String::as_str));

        let mut agreed = Vec::new();
        for name in names.into_iter().filter(|name| !is_per_node_label(name)) {
            if let Some(value) = agreed_label(name, known.get(name), nodes, facts) {
                agreed.push((name.to_owned(), value.to_owned()));
            }
        }
        let is_needed = |name: &str| {
            is_windows_label(name)
                || templates.iter().any(|it| it.learn_labels.matches(name))
                || facts.state.requested_labels.iter().any(|it| it == name)
        };
        replace_known(known, agreed, MOST_LABELS, is_needed);
    }
    // A remembered copy of a label from EKS would outlive its removal from the node group.
    let is_from_eks = |it: &str| facts.group.label(it).is_some();
    known.retain(|name, _| !is_from_eks(name) && !misleads_autoscaler(name));
}

/// The value to remember for a label. A young node that lacks the label says nothing about it,
/// because an operator may have yet to add it.
fn agreed_label<'a>(
    name: &str,
    remembered: Option<&'a String>,
    nodes: &[&'a Node],
    facts: GroupFacts,
) -> Option<&'a str> {
    let left_at = left_the_group_at(facts, TemplateTagKind::Label, name);
    let mut seen = None;
    for node in nodes.iter().filter(|node| !predates(node, left_at)) {
        match node.labels.get(name) {
            Some(value) if seen.is_some_and(|other| other != value) => return None,
            Some(value) => seen = Some(value),
            None if is_fully_started(node, facts) => return None,
            None => {}
        }
    }
    seen.or(remembered.map(String::as_str).filter(|_| left_at.is_none()))
}

pub(super) fn learn_taints(
    known: &mut ValuesByName,
    nodes: &[&Node],
    templates: &[&NodeTemplate],
    facts: GroupFacts,
) {
    if let Some(newest) = newest(nodes) {
        let mut agreed = Vec::new();
        for taint in &newest.taints {
            let left_at = left_the_group_at(facts, TemplateTagKind::Taint, &taint.key);
            let mut witnesses = nodes.iter().filter(|node| !predates(node, left_at));
            let all_have_it = !predates(newest, left_at)
                && witnesses.all(|node| node.taint(&taint.key) == Some(taint));
            if all_have_it && !is_temporary_taint(&taint.key) {
                agreed.push((taint.key.clone(), format_taint(taint)));
            }
        }
        let is_listed = |key: &str| templates.iter().any(|it| it.learn_taints.matches(key));
        replace_known(known, agreed, limits::LIST, is_listed);
    }
    // A remembered copy of a taint from EKS would outlive its removal from the node group.
    let is_from_eks = |key: &str| facts.group.taints.iter().any(|taint| taint.key == key);
    known.retain(|key, _| !is_from_eks(key) && !is_startup_taint(key));
}

fn left_the_group_at<'a>(
    facts: GroupFacts<'a>,
    tag_kind: TemplateTagKind,
    name: &str,
) -> Option<&'a Time> {
    let mut departures = facts.state.left_group.iter();
    let (_, time) =
        departures.find(|(key, _)| TemplateTagKind::of(key) == Some((tag_kind, name)))?;
    Some(time)
}

/// Replaces `known` with at most `most` of `agreed`.
fn replace_known(
    known: &mut ValuesByName,
    mut agreed: Vec<(String, String)>,
    most: usize,
    is_needed: impl Fn(&str) -> bool,
) {
    if agreed.len() > most {
        // What a policy or a pod needs comes first. What is already known comes next, because the
        // policy that lists it may be invalid just now.
        agreed.sort_by_cached_key(|(name, _)| (!is_needed(name), !known.contains_key(name)));
        agreed.truncate(most);
    }
    *known = agreed.into_iter().collect();
}
