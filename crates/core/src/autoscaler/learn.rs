//! What a group's settled nodes really had. It is kept at zero, and node churn does not change it.

use std::{collections::BTreeMap, sync::LazyLock};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    derive,
    names::{STORAGE, could_strand},
};
use crate::{
    api::{Learned, limits},
    inventory::{Amount, Group, GroupFacts, Node, Pairs, keys::Facet},
    policy::{Globs, Policies},
};

/// By then any driver or device plugin has had its time.
const SURE_AFTER: SignedDuration = SignedDuration::from_mins(30);

/// Labels that differ from node to node, or over a node's life.
const OF_ONE_NODE: [&str; 9] = [
    "kubernetes.io/hostname",
    "*/zone",
    "topology.k8s.aws/*",
    "*/instance-id",
    "*kubernetes.io/instance-type",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "aws-node-termination-handler/*",
    "*cluster-autoscaler.kubernetes.io/*",
    "eks.amazonaws.com/nodegroup-image",
];

/// Taints that mark a moment in a node's life.
const OF_ONE_MOMENT: [&str; 7] = [
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "*ClusterAutoscaler",
    "*cluster-autoscaler.kubernetes.io/*",
    "aws-node-termination-handler/*",
    "karpenter.sh/*",
    "eks.amazonaws.com/nodegroup",
];

pub(crate) fn learn(policies: &Policies, facts: GroupFacts) -> Option<Learned> {
    let (GroupFacts { group, .. }, now, before) = (facts, facts.snapshot.now, facts.state.learned.clone());
    let nodes = &Vec::from_iter(facts.nodes.iter().copied().filter(|node| node.is_believable(now)));
    let selecting = policies
        .active()
        .filter(|policy| policy.node_template.is_some() && policy.selector.matches(group) == Some(true));
    let templates: Vec<_> = selecting.filter_map(|policy| policy.node_template.as_ref()).collect();
    let settled: Vec<_> = nodes.iter().copied().filter(|node| node.is_settled(now)).collect();
    if templates.is_empty() || (before.is_none() && settled.is_empty()) {
        return before;
    }
    let mut learned = before.unwrap_or_default();
    follow_the_disks(&mut learned, group, now);
    learn_resources(&mut learned, group, nodes, now);

    static NEVER: LazyLock<[Globs; 2]> = LazyLock::new(|| [Globs::new(&OF_ONE_NODE), Globs::new(&OF_ONE_MOMENT)]);
    if !settled.is_empty() {
        let label = |name: &str| templates.iter().any(|it| it.learn_labels.matches(name)) && !NEVER[0].matches(name);
        let taint = |name: &str| templates.iter().any(|it| it.learn_taints.matches(name)) && !NEVER[1].matches(name);
        agree(&mut learned.labels, settled.iter().map(|node| &node.labels), label);
        agree(&mut learned.taints, settled.iter().map(|node| &node.taints), taint);
    }
    // A remembered copy of what EKS reports would outlive its removal from the node group.
    learned.labels.retain(|name, _| group.label(name).is_none() && !could_strand(Facet::Label, name));
    learned.taints.retain(|key, _| group.taints.iter().all(|it| it.key != *key) && !could_strand(Facet::Taint, key));
    Some(learned)
}

/// Leaves in `known` what every node agrees on. What no policy lists any more stays, as one may be invalid just now.
fn agree<'a>(
    known: &mut BTreeMap<String, String>,
    nodes: impl Iterator<Item = &'a Pairs> + Clone,
    listed: impl Fn(&str) -> bool,
) {
    let of_first = nodes.clone().take(1).flat_map(Pairs::iter);
    let shared = of_first
        .filter(|(name, _)| known.contains_key(*name) || listed(name))
        .filter(|(name, value)| nodes.clone().all(|node| node.get(name) == Some(value)));
    *known = shared.take(limits::LIST).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
}

fn follow_the_disks(learned: &mut Learned, group: &Group, now: Timestamp) {
    let Some(disks) = derive::fingerprint(group) else { return };
    if learned.disks.replace(disks.clone()).is_some_and(|before| before != disks) {
        learned.resources.values_mut().for_each(|resources| drop(resources.remove(STORAGE)));
        // Whole seconds, as the API server stores it.
        learned.disks_changed_at = Timestamp::from_second(now.as_second()).ok().map(Time);
    }
}

fn learn_resources(learned: &mut Learned, group: &Group, nodes: &[&Node], now: Timestamp) {
    let types = group.known_instance_types().unwrap_or_default();
    let is_listed = |name: &str| types.is_empty() || types.iter().any(|listed| listed == name);
    let mut by_type: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
    for (name, node) in nodes.iter().filter_map(|node| Some((node.instance_type().filter(|it| is_listed(it))?, node))) {
        by_type.entry(name).or_default().push(node);
    }
    for (name, nodes) in by_type {
        let Some(newest) = nodes.iter().filter(|node| node.is_settled(now)).max_by_key(|node| node.created) else {
            continue;
        };
        let has_todays_disks = learned.disks_changed_at.as_ref().is_none_or(|Time(changed)| newest.created >= *changed);
        let known = learned.resources.entry(name.to_owned()).or_default();
        for (resource, amount) in newest.allocatable.iter().filter(|(it, _)| *it != STORAGE || has_todays_disks) {
            remember(known, resource, amount);
        }
        if nodes.iter().any(|node| node.has_been_ready(SURE_AFTER, now)) {
            known.retain(|resource, _| nodes.iter().any(|node| offers(node, resource)));
        }
    }
    if learned.resources.keys().any(|name| is_listed(name)) {
        learned.resources.retain(|name, _| is_listed(name));
    } else {
        let follows_the_size = |resource: &str| matches!(resource, "cpu" | "memory" | "pods");
        learned.resources.values_mut().for_each(|known| known.retain(|resource, _| !follows_the_size(resource)));
    }
}

fn remember(known: &mut BTreeMap<String, String>, resource: &str, amount: &str) {
    let Some(amount) = Amount::parse(amount).filter(|amount| !amount.is_zero()) else { return };
    let differs = match known.get(resource).and_then(|old| Amount::parse(old)) {
        Some(old) => !amount.is_within_two_percent_of(old),
        None => known.len() < limits::LIST,
    };
    if differs {
        known.insert(resource.to_owned(), amount.format(resource));
    }
}

/// Zero means that a device plugin is down, except of huge pages, which every kubelet reports.
fn offers(node: &Node, resource: &str) -> bool {
    node.allocatable.get(resource).is_some_and(|amount| amount != "0" || !resource.starts_with("hugepages-"))
}

/// Each resource's smallest amount, over the instance types that have it.
pub fn smallest(learned: &Learned) -> BTreeMap<String, String> {
    let mut smallest = BTreeMap::new();
    for (resource, amount) in learned.resources.values().flatten() {
        let least = smallest.entry(resource.clone()).or_insert_with(|| amount.clone());
        if least != amount && Amount::parse(amount) < Amount::parse(least) {
            least.clone_from(amount);
        }
    }
    smallest
}
