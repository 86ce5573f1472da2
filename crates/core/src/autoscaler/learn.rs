//! Learns what a group's settled nodes really had.
//!
//! The result is stored in the group's state. It is kept at zero, and nodes that come and go do not
//! change it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    contradictions::{self, FULLY_STARTED_AFTER},
    disks,
    names::{
        STORAGE, is_of_the_size, is_per_node_label, is_startup_taint, is_temporary_taint,
        is_windows_label,
    },
    plausibility::implausibility,
    rules::misleads_autoscaler,
    similar_groups::{self, SimilarGroups},
    sources::StoredAmounts,
};
use crate::{
    api::{Learned, StateSpec, limits},
    inventory::{Amount, GroupFacts, Node, TemplateTagKind, format_taint},
    policy::NodeTemplate,
};

/// A group remembers the amounts of this many instance types, besides those that it lists.
const MOST_TYPES: usize = 30;

/// Brings up to date all that the state holds about nodes.
///
/// `templates` are those of the policies that select the group. They decide only what is kept when
/// a node has more labels or taints than a state may hold.
pub(crate) fn remember(
    templates: &[&NodeTemplate],
    similar: &SimilarGroups,
    facts: GroupFacts,
) -> StateSpec {
    // The API server stores whole seconds. A finer time would look like a change at every pass.
    let now = Time(Timestamp::from_second(facts.snapshot.now.as_second()).unwrap_or_default());

    // Each step sees what the steps before it have put in the state.
    let mut state = facts.state.clone();
    note_what_left_the_group(&mut state, facts, &now);
    state.learned = learn(templates, with_state(facts, &state), &now);
    state.shared = similar_groups::copy_to_store(with_state(facts, &state), similar);
    state
}

fn with_state<'a>(facts: GroupFacts<'a>, state: &'a StateSpec) -> GroupFacts<'a> {
    GroupFacts { state, ..facts }
}

/// Notes when a label or taint left the node group. Older nodes still have it, and it must not be
/// learned back from them.
fn note_what_left_the_group(state: &mut StateSpec, facts: GroupFacts, now: &Time) {
    for (key, entry) in &state.ledger {
        let has_left = entry.on_node_group && !facts.group.has_label_or_taint_of(key);
        if has_left && !state.left_group.contains_key(key) {
            state.left_group.insert(key.clone(), now.clone());
        }
    }
    state.left_group.retain(|key, left_at| {
        if facts.group.has_label_or_taint_of(key) {
            return false;
        }
        let is_still_tagged = state.ledger.get(key).is_some_and(|it| it.on_node_group);
        is_still_tagged || may_have_nodes_from_before(left_at, facts)
    });
}

fn may_have_nodes_from_before(time: &Time, facts: GroupFacts) -> bool {
    match facts.nodes {
        Some(nodes) => nodes.iter().any(|node| node.created < time.0),
        None => true,
    }
}

fn predates(node: &Node, change: Option<&Time>) -> bool {
    change.is_some_and(|time| node.created < time.0)
}

fn newest<'a>(nodes: &[&'a Node]) -> Option<&'a Node> {
    nodes.iter().copied().max_by_key(|node| node.created)
}

/// Returns `None` for a group that has never had a settled node.
fn learn(templates: &[&NodeTemplate], facts: GroupFacts, now: &Time) -> Option<Learned> {
    // Nothing is learned from nodes that were not read, and nothing is forgotten for lack of them.
    let mut settled = facts.nodes.unwrap_or_default().to_vec();
    settled.retain(|it| it.is_settled(facts.snapshot.now) && implausibility(facts, it).is_none());
    let mut learned = match facts.learned() {
        Some(learned) => learned.clone(),
        None if settled.is_empty() => return None,
        None => Learned::default(),
    };

    forget_if_disks_changed(&mut learned, facts, now);
    forget_if_user_data_changed(&mut learned, facts, now);
    let mut with_current_user_data = settled.clone();
    with_current_user_data.retain(|it| !predates(it, learned.user_data_changed_at.as_ref()));

    learn_labels(&mut learned.labels, &settled, templates, facts);
    learn_taints(
        &mut learned.taints,
        &with_current_user_data,
        templates,
        facts,
    );
    learn_resources(&mut learned, &settled, facts);
    contradictions::update(&mut learned.contradicted, facts, &with_current_user_data);
    update_fingerprint(&mut learned, &with_current_user_data, facts);
    Some(learned)
}

/// Stores `current`, and says whether it replaced another value. A state of the first release has
/// no value, and that is not a change.
fn store_and_compare(stored: &mut Option<String>, current: String) -> bool {
    let has_changed = stored.as_ref().is_some_and(|before| *before != current);
    *stored = Some(current);
    has_changed
}

fn forget_if_disks_changed(learned: &mut Learned, facts: GroupFacts, now: &Time) {
    let Some(disks) = disks::describe(facts.group) else {
        return;
    };
    if !store_and_compare(&mut learned.disks, disks) {
        return;
    }
    for amounts in learned.resources.values_mut() {
        amounts.remove(STORAGE);
    }
    learned.disks_changed_at = Some(now.clone());
}

fn forget_if_user_data_changed(learned: &mut Learned, facts: GroupFacts, now: &Time) {
    let Ok(user_data) = facts.own_user_data() else {
        return;
    };
    let hash = user_data.hash.as_deref().unwrap_or("none");
    if !store_and_compare(&mut learned.user_data, hash.to_owned()) {
        return;
    }
    for amounts in learned.resources.values_mut() {
        amounts.retain(|name, _| !depends_on_user_data(name));
    }
    learned.taints.clear();
    learned.contradicted.retain(|it| {
        matches!(
            TemplateTagKind::of(&it.key),
            Some((TemplateTagKind::Taint, _))
        )
    });
    learned.user_data_changed_at = Some(now.clone());
}

fn depends_on_user_data(resource: &str) -> bool {
    is_of_the_size(resource) || resource == STORAGE
}

/// The fingerprint tells similar groups what the amounts were learned with. So after an edit of the
/// group, it changes only once a node runs with the new settings.
fn update_fingerprint(learned: &mut Learned, nodes: &[&Node], facts: GroupFacts) {
    let Some(assumed_type) = facts.assumed_type_name() else {
        return;
    };
    if !learned.resources.contains_key(assumed_type) {
        return;
    }
    let is_running = nodes
        .iter()
        .any(|it| it.instance_type() == Some(assumed_type));
    if (is_running || learned.likeness.is_none())
        && let Some(fingerprint) = similar_groups::fingerprint(facts)
    {
        learned.likeness = Some(fingerprint);
    }
}

fn learn_labels(
    known: &mut BTreeMap<String, String>,
    nodes: &[&Node],
    templates: &[&NodeTemplate],
    facts: GroupFacts,
) {
    if let Some(newest) = newest(nodes) {
        let mut agreed = Vec::new();
        for (name, value) in newest.labels.iter() {
            let left_at = left_the_group_at(facts, TemplateTagKind::Label, name);
            let has_it = |node: &Node| node.labels.get(name) == Some(value);
            if !is_per_node_label(name) && all_agree(nodes, left_at, has_it) {
                agreed.push((name, value.to_owned()));
            }
        }
        let is_listed = |name: &str| templates.iter().any(|it| it.learn_labels.matches(name));
        replace_known(known, agreed, |it| is_windows_label(it) || is_listed(it));
    }
    // A remembered copy of a label from EKS would outlive its removal from the node group.
    let is_from_eks = |it: &str| facts.group.label(it).is_some();
    known.retain(|name, _| !is_from_eks(name) && !misleads_autoscaler(name));
}

fn learn_taints(
    known: &mut BTreeMap<String, String>,
    nodes: &[&Node],
    templates: &[&NodeTemplate],
    facts: GroupFacts,
) {
    if let Some(newest) = newest(nodes) {
        let mut agreed = Vec::new();
        for taint in &newest.taints {
            let left_at = left_the_group_at(facts, TemplateTagKind::Taint, &taint.key);
            let has_it = |node: &Node| node.taint(&taint.key) == Some(taint);
            if !is_temporary_taint(&taint.key) && all_agree(nodes, left_at, has_it) {
                agreed.push((taint.key.as_str(), format_taint(taint)));
            }
        }
        let is_listed = |key: &str| templates.iter().any(|it| it.learn_taints.matches(key));
        replace_known(known, agreed, is_listed);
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

/// Whether some node was made after `since`, and each such node has the label or taint.
fn all_agree(nodes: &[&Node], since: Option<&Time>, has_it: impl Fn(&Node) -> bool) -> bool {
    let mut witnesses = nodes.iter().filter(|it| !predates(it, since)).peekable();
    witnesses.peek().is_some() && witnesses.all(|node| has_it(node))
}

/// Replaces `known` with as many of `agreed` as a state may hold.
fn replace_known(
    known: &mut BTreeMap<String, String>,
    mut agreed: Vec<(&str, String)>,
    is_needed: impl Fn(&str) -> bool,
) {
    if agreed.len() > limits::LIST {
        // What a policy needs comes first. What is already known comes next, because the policy
        // that lists it may be invalid just now.
        agreed.sort_by_cached_key(|(name, _)| (!is_needed(name), !known.contains_key(*name)));
        agreed.truncate(limits::LIST);
    }
    *known = agreed
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
}

fn learn_resources(learned: &mut Learned, settled: &[&Node], facts: GroupFacts) {
    let listed_types = facts.group.known_instance_types().unwrap_or_default();
    let is_listed = |name: &str| listed_types.iter().any(|listed| listed == name);

    let mut nodes_by_type: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
    for node in settled {
        if let Some(instance_type) = node.instance_type() {
            nodes_by_type.entry(instance_type).or_default().push(node);
        }
    }
    for (instance_type, nodes) in nodes_by_type {
        let has_room = is_listed(instance_type)
            || learned.resources.contains_key(instance_type)
            || learned.resources.len() < MOST_TYPES;
        if has_room {
            learn_resources_of_type(learned, instance_type, &nodes, facts.snapshot.now);
        }
    }

    // The types that the group used to have stand in only until the assumed type has run.
    let assumed_type = facts.assumed_type_name();
    if assumed_type.is_some_and(|name| learned.resources.contains_key(name)) {
        learned.resources.retain(|name, _| is_listed(name));
    }
}

fn learn_resources_of_type(
    learned: &mut Learned,
    instance_type: &str,
    nodes: &[&Node],
    now: Timestamp,
) {
    let Some(newest) = newest(nodes) else {
        return;
    };
    let has_old_disks = predates(newest, learned.disks_changed_at.as_ref());
    let has_old_user_data = predates(newest, learned.user_data_changed_at.as_ref());
    let known = learned
        .resources
        .entry(instance_type.to_owned())
        .or_default();
    for (resource, amount) in newest.amounts() {
        let is_outdated = (has_old_disks && resource == STORAGE)
            || (has_old_user_data && depends_on_user_data(resource));
        if !is_outdated {
            remember_amount(known, resource, amount);
        }
    }
    // A young node may lack a resource only because its device plugin has not started yet.
    if nodes
        .iter()
        .any(|it| it.has_been_ready(FULLY_STARTED_AFTER, now))
    {
        known.retain(|resource, _| nodes.iter().any(|node| node.offers(resource)));
    }
}

/// Nodes of one type differ slightly. So that they do not cause a write each, a fall of under 2%
/// is ignored. A rise is always taken.
fn remember_amount(known: &mut StoredAmounts, resource: &str, text: &str) {
    let Some(amount) = Amount::parse(text).filter(|amount| !amount.is_zero()) else {
        return;
    };
    let is_taken = match known.get(resource).and_then(|old| Amount::parse(old)) {
        Some(old) => amount > old || !amount.is_over_percent_of(98, old),
        None => known.len() < limits::LIST,
    };
    if is_taken {
        known.insert(resource.to_owned(), amount.format(resource));
    }
}
