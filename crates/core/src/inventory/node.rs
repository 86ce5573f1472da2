//! The little that learning needs to know of a node.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{keys::Facet, pairs::Pairs};
use crate::api::Taint;

const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// No clock is this far ahead by accident.
const MOST_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// Taints as `value:Effect` by key. A tag holds one effect, so the stricter stays.
pub fn taint_values(taints: &[Taint]) -> BTreeMap<String, String> {
    let mut taints: Vec<_> = taints.iter().collect();
    taints.sort_by_key(|taint| (taint.effect, &taint.value));
    taints
        .into_iter()
        .map(|taint| {
            (
                taint.key.clone(),
                format!("{}:{:?}", taint.value, taint.effect),
            )
        })
        .collect()
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: Box<str>,
    pub instance_id: Option<Box<str>>,
    pub created: Timestamp,
    /// By the Ready condition's own timestamp. `None` for a node that is not Ready, is cordoned or is being deleted.
    pub ready_since: Option<Timestamp>,
    pub labels: Pairs,
    /// As [`taint_values`] gives them.
    pub taints: Pairs,
    pub allocatable: Pairs,
    pub capacity: Pairs,
    /// The time at which it became Ready could not be parsed.
    pub is_garbled: bool,
}

impl Node {
    pub(crate) fn instance_type(&self) -> Option<&str> {
        self.labels
            .get("node.kubernetes.io/instance-type")
            .or(self.labels.get("beta.kubernetes.io/instance-type"))
    }

    pub(crate) fn has_been_ready(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.ready_since
            .is_some_and(|since| now.duration_since(since) >= duration)
    }

    pub(crate) fn is_settled(&self, now: Timestamp) -> bool {
        self.has_been_ready(SETTLED_AFTER, now)
    }

    pub(crate) fn has_an_impossible_time(&self, now: Timestamp) -> bool {
        self.is_garbled
            || self
                .ready_since
                .is_some_and(|since| since.duration_since(now) >= MOST_SKEW)
    }

    /// For a resource, what is allocatable.
    pub(crate) fn pairs(&self, facet: Facet) -> &Pairs {
        match facet {
            Facet::Label => &self.labels,
            Facet::Taint => &self.taints,
            Facet::Resource => &self.allocatable,
        }
    }

    /// Zero means that a device plugin is down, except of huge pages, which every kubelet reports.
    pub(crate) fn offers(&self, resource: &str) -> bool {
        let amount = self
            .allocatable
            .get(resource)
            .or(self.capacity.get(resource));
        amount.is_some_and(|amount| amount != "0" || !resource.starts_with("hugepages-"))
    }

    /// A device plugin lowers `allocatable` for a sick device, so devices are taken from `capacity`.
    pub(crate) fn amounts(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_device = |name: &str| name.contains('/');
        let devices = self
            .capacity
            .iter()
            .filter(move |(name, _)| is_device(name));
        self.allocatable
            .iter()
            .filter(move |(name, _)| !is_device(name) || self.capacity.get(name).is_none())
            .chain(devices)
    }
}

/// The cluster's nodes, by their instances. Any kubelet can give itself a group's label, but not put itself in an ASG.
#[derive(Clone, Debug, Default)]
pub struct Nodes(HashMap<Box<str>, Arc<Node>>);

impl FromIterator<Arc<Node>> for Nodes {
    fn from_iter<T: IntoIterator<Item = Arc<Node>>>(nodes: T) -> Self {
        Self(
            nodes
                .into_iter()
                .filter_map(|node| Some((node.instance_id.clone()?, node)))
                .collect(),
        )
    }
}

impl Nodes {
    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// By name, so that no result depends on the order of a list.
    pub(crate) fn on(&self, instance_ids: &[String]) -> Vec<&Node> {
        let mut nodes = instance_ids
            .iter()
            .filter_map(|id| self.0.get(id.as_str()))
            .map(Arc::as_ref)
            .collect::<Vec<_>>();
        nodes.sort_by_key(|node| &node.name);
        nodes
    }
}
