//! What a group's settled nodes really had. It is kept at zero, and node churn does not change it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    derive,
    launch::Launch,
    names::{STORAGE, could_strand, is_of_one_node, is_of_the_size, is_windows_label},
    share,
    verdicts::{self, SURE_AFTER},
};
use crate::{
    api::{Learned, StateSpec, limits},
    inventory::{Amount, GroupFacts, Node, keys::Facet},
    policy::{Globs, NodeTemplate},
};

/// Instance types whose amounts one group remembers.
const MOST_TYPES: usize = 30;

/// Brings up to date all that the state holds about nodes. `templates` are those of the policies that select the group.
pub(crate) fn remember(
    templates: &[&NodeTemplate],
    similar: &share::SimilarGroups,
    facts: GroupFacts,
) -> StateSpec {
    let mut state = facts.state.clone();
    // Whole seconds, as the API server stores it.
    let now = Time(Timestamp::from_second(facts.snapshot.now.as_second()).unwrap_or_default());
    note_what_left_the_group(&mut state, facts, &now);
    state.learned = learn(
        templates,
        Launch(GroupFacts {
            state: &state,
            ..facts
        }),
        &now,
    );
    state.shared = share::from_like_groups(
        Launch(GroupFacts {
            state: &state,
            ..facts
        }),
        similar,
    );
    state
}

fn note_what_left_the_group(
    StateSpec {
        ledger, left_group, ..
    }: &mut StateSpec,
    facts: GroupFacts,
    now: &Time,
) {
    let was_on_group = |key: &String| ledger.get(key).is_some_and(|entry| entry.on_node_group);
    for key in ledger.keys().filter(|key| was_on_group(key)) {
        left_group.entry(key.clone()).or_insert_with(|| now.clone());
    }
    let may_have_older_nodes = |since: &Time| {
        facts
            .nodes
            .is_none_or(|nodes| nodes.iter().any(|node| node.created < since.0))
    };
    left_group.retain(|key, since| {
        !facts.group.has_label_or_taint_of(key)
            && (was_on_group(key) || may_have_older_nodes(since))
    });
}

fn made_since<'a>(nodes: &[&'a Node], since: Option<&Time>) -> Vec<&'a Node> {
    nodes
        .iter()
        .copied()
        .filter(|node| since.is_none_or(|since| node.created >= since.0))
        .collect()
}

fn learn(templates: &[&NodeTemplate], launch: Launch, now: &Time) -> Option<Learned> {
    let facts = launch.0;
    let teaches =
        |node: &&Node| node.is_settled(facts.snapshot.now) && launch.oddity(node).is_none();
    let settled = facts
        .nodes
        .unwrap_or_default()
        .iter()
        .copied()
        .filter(teaches)
        .collect::<Vec<_>>();
    let mut learned = facts
        .state
        .learned
        .clone()
        .or_else(|| (!settled.is_empty()).then(Learned::default))?;
    follow_the_launch_template(&mut learned, launch, now);
    let of_todays_user_data = made_since(&settled, learned.user_data_changed_at.as_ref());

    let is_listed = |list: fn(&NodeTemplate) -> &Globs, name: &str| {
        templates.iter().any(|it| list(it).matches(name))
    };
    let matters = |name: &str| is_windows_label(name) || is_listed(|it| &it.learn_labels, name);
    agree(&mut learned.labels, Facet::Label, &settled, facts, matters);
    agree(
        &mut learned.taints,
        Facet::Taint,
        &of_todays_user_data,
        facts,
        |name| is_listed(|it| &it.learn_taints, name),
    );
    learn_resources(&mut learned, launch, &settled);
    verdicts::make(&mut learned.contradicted, launch, &of_todays_user_data);

    let has_run = launch
        .type_name()
        .is_some_and(|name| learned.resources.contains_key(name));
    let is_running = of_todays_user_data
        .iter()
        .any(|node| node.instance_type() == launch.type_name());
    if has_run && (is_running || learned.likeness.is_none()) {
        learned.likeness = share::likeness(launch).or(learned.likeness);
    }
    Some(learned)
}

fn follow_the_launch_template(learned: &mut Learned, launch: Launch, now: &Time) {
    let changes = |known: &mut Option<String>, now: Option<String>| {
        now.is_some_and(|now| {
            known
                .replace(now.clone())
                .is_some_and(|before| before != now)
        })
    };
    if changes(&mut learned.disks, derive::disks(launch.0.group)) {
        for amounts in learned.resources.values_mut() {
            drop(amounts.remove(STORAGE));
        }
        learned.disks_changed_at = Some(now.clone());
    }
    let hash = launch
        .users_user_data()
        .ok()
        .map(|it| it.hash.clone().unwrap_or_else(|| "none".to_owned()));
    if changes(&mut learned.user_data, hash) {
        for amounts in learned.resources.values_mut() {
            amounts.retain(|name, _| !follows_user_data(name));
        }
        learned.taints.clear();
        learned
            .contradicted
            .retain(|it| matches!(Facet::of(&it.key), Some((Facet::Taint, _))));
        learned.user_data_changed_at = Some(now.clone());
    }
}

fn follows_user_data(resource: &str) -> bool {
    is_of_the_size(resource) || resource == STORAGE
}

/// Leaves in `known` what every node agrees on. Past the bound, what `matters` is kept first.
fn agree(
    known: &mut BTreeMap<String, String>,
    facet: Facet,
    nodes: &[&Node],
    facts: GroupFacts,
    matters: impl Fn(&str) -> bool,
) {
    if let Some(newest) = nodes.iter().max_by_key(|node| node.created) {
        let is_agreed = |(name, value): &(&str, &str)| {
            let witnesses = made_since(nodes, facts.state.left_group.get(&facet.key(name)));
            !witnesses.is_empty()
                && witnesses
                    .iter()
                    .all(|node| node.pairs(facet).get(name) == Some(value))
        };
        let mut agreed = newest
            .pairs(facet)
            .iter()
            .filter(|(name, _)| !is_of_one_node(facet, name))
            .filter(is_agreed)
            .collect::<Vec<_>>();
        // What is known comes next, as the policy that lists it may be invalid just now.
        agreed.sort_by_cached_key(|(name, _)| (!matters(name), !known.contains_key(*name)));
        *known = agreed
            .into_iter()
            .take(limits::LIST)
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
    }
    // A remembered copy of what EKS reports would outlive its removal from the node group.
    let is_from_eks = |name: &str| {
        (facet == Facet::Label && facts.group.label(name).is_some())
            || facts.group.has_label_or_taint_of(&facet.key(name))
    };
    known.retain(|name, _| !is_from_eks(name) && !could_strand(facet, name));
}

fn learn_resources(learned: &mut Learned, launch: Launch, settled: &[&Node]) {
    let (listed, now) = (
        launch.0.group.known_instance_types().unwrap_or_default(),
        launch.0.snapshot.now,
    );
    let is_listed = |name: &str| listed.iter().any(|it| it == name);
    let mut by_type: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
    for (name, node) in settled
        .iter()
        .filter_map(|node| Some((node.instance_type()?, *node)))
    {
        by_type.entry(name).or_default().push(node);
    }

    for (name, nodes) in &by_type {
        let has_room = is_listed(name)
            || learned.resources.contains_key(*name)
            || learned.resources.len() < MOST_TYPES;
        let Some(newest) = nodes
            .iter()
            .max_by_key(|node| node.created)
            .filter(|_| has_room)
        else {
            continue;
        };
        let predates =
            |change: &Option<Time>| change.as_ref().is_some_and(|at| newest.created < at.0);
        let (has_old_disks, has_old_user_data) = (
            predates(&learned.disks_changed_at),
            predates(&learned.user_data_changed_at),
        );
        let is_outdated = |resource: &str| {
            (has_old_disks && resource == STORAGE)
                || (has_old_user_data && follows_user_data(resource))
        };
        let known = learned.resources.entry((*name).to_owned()).or_default();
        for (resource, amount) in newest
            .amounts()
            .filter(|(resource, _)| !is_outdated(resource))
        {
            remember_amount(known, resource, amount);
        }
        if nodes
            .iter()
            .any(|node| node.has_been_ready(SURE_AFTER, now))
        {
            known.retain(|resource, _| nodes.iter().any(|node| node.offers(resource)));
        }
    }
    // Former types stand in only until the modelled one has run.
    if listed
        .first()
        .is_some_and(|modelled| learned.resources.contains_key(modelled))
    {
        learned.resources.retain(|name, _| is_listed(name));
    }
}

/// A rise is always taken, and a fall under 2% is ignored.
fn remember_amount(known: &mut BTreeMap<String, String>, resource: &str, amount: &str) {
    let Some(amount) = Amount::parse(amount).filter(|amount| !amount.is_zero()) else {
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
