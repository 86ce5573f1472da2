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
    learned_names::{learn_labels, learn_taints, newest, predates},
    names::{CPU, KUBERNETES_ZONE_LABELS, STORAGE, ZONE_ID, is_of_the_size},
    plausibility::implausibility,
    similar_groups::{self, SimilarGroups},
    sources::StoredAmounts,
};
use crate::{
    api::{Learned, Source, StateSpec, limits},
    inventory::{Amount, CpuOptions, GroupFacts, Node, TemplateTagKind, UserData},
    policy::{NodeTemplate, Policy},
};

/// A group remembers the amounts of this many instance types, besides those that it lists.
const MOST_TYPES: usize = 30;

/// Brings up to date all that the state holds about nodes.
///
/// `policies` are those that select the group. What they declare is checked against the nodes, and
/// what they list is kept when a node has more labels or taints than a state may hold.
pub(crate) fn remember(
    policies: &[&Policy],
    similar: &SimilarGroups,
    facts: GroupFacts,
) -> StateSpec {
    // The API server stores whole seconds. A finer time would look like a change at every pass.
    let now = Time(Timestamp::from_second(facts.snapshot.now.as_second()).unwrap_or_default());

    // Each step sees what the steps before it have put in the state.
    let mut state = facts.state.clone();
    forget_labels_that_left_the_user_data(&mut state, facts, &now);
    note_what_left_the_group(&mut state, facts, &now);
    let templates: Vec<_> = policies
        .iter()
        .filter_map(|it| it.node_template.as_ref())
        .collect();
    state.learned = learn(&templates, with_state(facts, &state), &now);
    state.shared = similar_groups::copy_to_store(with_state(facts, &state), similar);
    state
}

fn with_state<'a>(facts: GroupFacts<'a>, state: &'a StateSpec) -> GroupFacts<'a> {
    GroupFacts { state, ..facts }
}

/// A label that new user data no longer sets is forgotten at once, like one that leaves EKS.
fn forget_labels_that_left_the_user_data(state: &mut StateSpec, facts: GroupFacts, now: &Time) {
    let (Ok(user_data), Some(learned)) = (facts.own_user_data(), &mut state.learned) else {
        return;
    };
    if learned
        .user_data
        .as_deref()
        .is_none_or(|hash| hash == stored_hash(user_data))
    {
        return;
    }
    for (key, entry) in &state.ledger {
        if matches!(entry.source, Source::UserData | Source::Script)
            && let Some((TemplateTagKind::Label, name)) = TemplateTagKind::of(key)
            && let Some(value) = learned.labels.get(name)
            && user_data
                .labels
                .get(name)
                .or(user_data.script_labels.get(name))
                != Some(value)
        {
            learned.labels.remove(name);
            state.left_group.insert(key.clone(), now.clone());
        }
    }
}

fn stored_hash(user_data: &UserData) -> &str {
    user_data.hash.as_deref().unwrap_or("none")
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
    forget_if_cpu_options_changed(&mut learned, facts, now);
    let mut with_current_user_data = settled.clone();
    with_current_user_data.retain(|it| !predates(it, learned.user_data_changed_at.as_ref()));

    learn_labels(&mut learned.labels, &settled, templates, facts);
    learn_zone_ids(&mut learned, &settled, facts);
    learn_taints(
        &mut learned.taints,
        &with_current_user_data,
        templates,
        facts,
    );
    learn_resources(&mut learned, &settled, facts);
    contradictions::update(
        &mut learned.contradicted,
        facts,
        &with_current_user_data,
        templates,
    );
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

fn forget_if_cpu_options_changed(learned: &mut Learned, facts: GroupFacts, now: &Time) {
    let Some(options) = facts.cpu_options() else {
        return;
    };
    let before = std::mem::replace(&mut learned.cpu_options, options.describe());
    if before == learned.cpu_options || facts.learned().is_none() {
        return;
    }
    // Earlier releases stored no options, so their states may have been learned with these.
    if before.is_none() && !has_learned_more_cpus_than(options, facts) {
        return;
    }
    for amounts in learned.resources.values_mut() {
        amounts.remove(CPU);
    }
    learned.cpu_options_changed_at = Some(now.clone());
}

fn has_learned_more_cpus_than(options: CpuOptions, facts: GroupFacts) -> bool {
    let (Some(name), Ok(Some(instance_type))) = (facts.assumed_type_name(), facts.assumed_type())
    else {
        return false;
    };
    let stored = facts
        .learned()
        .and_then(|it| it.resources.get(name)?.get(CPU));
    let learned = stored.and_then(|amount| Amount::parse(amount));
    learned.is_some_and(|amount| amount > Amount::whole(options.cpus_of(instance_type)))
}

fn forget_if_user_data_changed(learned: &mut Learned, facts: GroupFacts, now: &Time) {
    let Ok(user_data) = facts.own_user_data() else {
        return;
    };
    if !store_and_compare(&mut learned.user_data, stored_hash(user_data).to_owned()) {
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

fn learn_zone_ids(learned: &mut Learned, nodes: &[&Node], facts: GroupFacts) {
    for node in nodes {
        if let Some(zone) = node.labels.get(KUBERNETES_ZONE_LABELS[0])
            && let Some(id) = node.labels.get(ZONE_ID)
            && !learned.zone_ids.contains_key(zone)
        {
            learned.zone_ids.insert(zone.to_owned(), id.to_owned());
        }
    }
    learned
        .zone_ids
        .retain(|zone, _| facts.asg.zones.contains(zone));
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
    let has_old_cpus = predates(newest, learned.cpu_options_changed_at.as_ref());
    let known = learned
        .resources
        .entry(instance_type.to_owned())
        .or_default();
    for (resource, amount) in newest.amounts() {
        let is_outdated = (has_old_disks && resource == STORAGE)
            || (has_old_cpus && resource == CPU)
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
