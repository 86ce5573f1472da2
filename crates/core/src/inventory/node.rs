//! The little that learning needs to know of a node.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::keys;
use crate::{api::Taint, autoscaler};

const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// Names with their values. Thousands of nodes say mostly the same, so the texts are shared.
#[derive(Clone, Debug, Default)]
pub struct Pairs(Box<[(Arc<str>, Arc<str>)]>);

impl Pairs {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(it, _)| *it == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

/// The texts that nodes share.
#[derive(Default)]
pub struct Texts {
    known: HashSet<Arc<str>>,
    tidy_at: usize,
}

impl Texts {
    fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.known.get(text) {
            return known.clone();
        }
        if self.known.len() >= self.tidy_at {
            self.known.retain(|text| Arc::strong_count(text) > 1);
            self.tidy_at = 2 * self.known.len() + 100;
        }
        let text = Arc::<str>::from(text);
        self.known.insert(text.clone());
        text
    }

    pub fn pairs(&mut self, map: &BTreeMap<String, String>) -> Pairs {
        Pairs(map.iter().map(|(name, value)| (self.share(name), self.share(value))).collect())
    }

    /// As `value:Effect` by key.
    pub fn taints(&mut self, taints: &[Taint]) -> Pairs {
        self.pairs(&autoscaler::taint_values(taints))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub instance_id: Option<Box<str>>,
    pub created: Timestamp,
    /// By the Ready condition's own timestamp. `None` for a node that is not Ready, is cordoned or is being deleted.
    pub ready_since: Option<Timestamp>,
    pub labels: Pairs,
    pub taints: Pairs,
    pub allocatable: Pairs,
}

impl Node {
    pub fn node_group(&self) -> Option<&str> {
        self.labels.get(keys::NODE_GROUP_LABEL)
    }

    pub(crate) fn instance_type(&self) -> Option<&str> {
        self.labels.get("node.kubernetes.io/instance-type").or(self.labels.get("beta.kubernetes.io/instance-type"))
    }

    pub(crate) fn has_been_ready(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.ready_since.is_some_and(|since| now.duration_since(since) >= duration)
    }

    pub(crate) fn is_settled(&self, now: Timestamp) -> bool {
        self.has_been_ready(SETTLED_AFTER, now)
    }
}
