//! The little that learning needs to know of a node.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{group::Group, keys, pairs::Pairs};
use crate::api::{GroupKind, Taint};

const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// No clock is this far ahead by accident.
const MOST_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// Taints as `value:Effect` by key. A tag holds one effect, so the stricter stays.
pub fn taint_values(taints: &[Taint]) -> BTreeMap<String, String> {
    let mut taints: Vec<_> = taints.iter().collect();
    taints.sort_by_key(|taint| (taint.effect, &taint.value));
    taints.into_iter().map(|taint| (taint.key.clone(), format!("{}:{:?}", taint.value, taint.effect))).collect()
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
    /// Part of it could not be parsed.
    pub is_garbled: bool,
}

impl Node {
    pub(crate) fn instance_type(&self) -> Option<&str> {
        self.labels.get("node.kubernetes.io/instance-type").or(self.labels.get("beta.kubernetes.io/instance-type"))
    }

    pub(crate) fn has_been_ready(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.ready_since.is_some_and(|since| now.duration_since(since) >= duration)
    }

    pub(crate) fn is_settled(&self, now: Timestamp) -> bool {
        self.has_been_ready(SETTLED_AFTER, now)
    }

    pub(crate) fn is_believable(&self, now: Timestamp) -> bool {
        !self.is_garbled && self.ready_since.is_none_or(|since| since.duration_since(now) < MOST_SKEW)
    }
}

/// The cluster's nodes, to be found by their group.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    by_group: HashMap<String, Vec<Arc<Node>>>,
    by_instance: HashMap<Box<str>, Arc<Node>>,
}

impl FromIterator<Arc<Node>> for Nodes {
    fn from_iter<T: IntoIterator<Item = Arc<Node>>>(nodes: T) -> Self {
        let mut all = Self::default();
        for node in nodes {
            if let Some(group) = node.labels.get(keys::NODE_GROUP_LABEL) {
                all.by_group.entry(group.to_owned()).or_default().push(node.clone());
            }
            all.by_instance.extend(node.instance_id.clone().map(|id| (id, node)));
        }
        all
    }
}

impl Nodes {
    pub(crate) fn of(&self, group: &Group, instance_ids: &[String]) -> Vec<&Node> {
        match group.kind {
            GroupKind::Managed => self.by_group.get(&group.name).into_iter().flatten().map(Arc::as_ref).collect(),
            GroupKind::SelfManaged => {
                instance_ids.iter().filter_map(|id| self.by_instance.get(id.as_str())).map(Arc::as_ref).collect()
            }
        }
    }
}
