//! A Kubernetes node, cut down to what can be learned from it.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::pairs::Pairs;
use crate::api::Taint;

/// The labels that name a node's instance type, the current one first.
pub const INSTANCE_TYPE_LABELS: [&str; 2] = [
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
];

const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// No clock is this far ahead by accident.
const MOST_CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: Box<str>,
    pub instance_id: Option<Box<str>>,
    pub created: Timestamp,
    /// The Ready condition's own timestamp. It is `None` for a node that is not Ready, is cordoned
    /// or is being deleted.
    pub ready_since: Option<Timestamp>,
    /// Unlike `ready_since`, this also holds for a node that is cordoned or is being deleted.
    pub is_ready: bool,
    pub labels: Pairs,
    /// One for each key, as [`strictest_taints`](super::taint::strictest_taints) picks them.
    pub taints: Vec<Taint>,
    pub allocatable: Pairs,
    pub capacity: Pairs,
    /// The time at which the node became Ready could not be parsed.
    pub has_invalid_ready_time: bool,
}

impl Node {
    pub(crate) fn instance_type(&self) -> Option<&str> {
        INSTANCE_TYPE_LABELS
            .iter()
            .find_map(|name| self.labels.get(name))
    }

    pub(crate) fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }

    pub(crate) fn has_been_ready(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.ready_since
            .is_some_and(|since| now.duration_since(since) >= duration)
    }

    /// Whether the node has been Ready for long enough to be learned from.
    pub(crate) fn is_settled(&self, now: Timestamp) -> bool {
        self.has_been_ready(SETTLED_AFTER, now)
    }

    pub(crate) fn has_an_impossible_time(&self, now: Timestamp) -> bool {
        let is_far_ahead = |since: Timestamp| since.duration_since(now) >= MOST_CLOCK_SKEW;
        self.has_invalid_ready_time || self.ready_since.is_some_and(is_far_ahead)
    }

    /// Whether the node has the resource at all.
    pub(crate) fn offers(&self, resource: &str) -> bool {
        let allocatable = self.allocatable.get(resource);
        match allocatable.or(self.capacity.get(resource)) {
            // Every kubelet reports huge pages, even if it has none. Zero of any other resource
            // means that a device plugin is down.
            Some("0") => !resource.starts_with("hugepages-"),
            Some(_) => true,
            None => false,
        }
    }

    /// Each resource with its amount. A device plugin lowers `allocatable` for an unhealthy device,
    /// so devices are taken from `capacity`.
    pub(crate) fn amounts(&self) -> impl Iterator<Item = (&str, &str)> {
        let devices = self.capacity.iter().filter(|(name, _)| is_device(name));
        let others = self
            .allocatable
            .iter()
            .filter(|(name, _)| !is_device(name) || self.capacity.get(name).is_none());
        others.chain(devices)
    }
}

/// Only the resources that plugins add have a domain in their name.
fn is_device(resource: &str) -> bool {
    resource.contains('/')
}

/// The cluster's nodes.
///
/// A node is matched to its group by its instance, and not by its labels. Any kubelet can give
/// itself a group's label, but none can put itself in an ASG.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    by_instance: HashMap<Box<str>, Arc<Node>>,
    /// The nodes that name no instance, or one that a later node names too.
    others: Vec<Arc<Node>>,
}

impl FromIterator<Arc<Node>> for Nodes {
    fn from_iter<T: IntoIterator<Item = Arc<Node>>>(listed: T) -> Self {
        let mut nodes = Self::default();
        for node in listed {
            let without_instance = match node.instance_id.clone() {
                Some(id) => nodes.by_instance.insert(id, node),
                None => Some(node),
            };
            nodes.others.extend(without_instance);
        }
        nodes
    }
}

impl Nodes {
    /// Every node, in no particular order.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Node> {
        self.by_instance
            .values()
            .chain(&self.others)
            .map(Arc::as_ref)
    }

    /// The nodes that run on these instances. They are sorted by name, so that no result depends
    /// on the order in which AWS lists instances.
    pub(crate) fn on(&self, instance_ids: &[String]) -> Vec<&Node> {
        let mut nodes: Vec<&Node> = instance_ids
            .iter()
            .filter_map(|id| self.by_instance.get(id.as_str()))
            .map(Arc::as_ref)
            .collect();
        nodes.sort_by_key(|node| &node.name);
        nodes
    }
}
