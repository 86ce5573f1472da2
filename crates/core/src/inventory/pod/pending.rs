//! The unschedulable pods that may ask for a label, each kind of them kept once.
//!
//! Anyone who can create a pod decides what is in here, so its size is bounded.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::needs::PodNeeds;

/// A pod whose needs take more memory than this asks for nothing.
const MOST_BYTES_OF_A_KIND: usize = 64 << 10;
/// Once the kinds take this much together, a pod of a new kind asks for nothing.
const MOST_BYTES: usize = 16 << 20;

/// Each kind of pending pod, in an order that does not depend on when the pods came.
pub type PendingPods = Vec<Arc<PodNeeds>>;

#[derive(Default)]
pub struct PendingPodIndex {
    /// By the pod's uid.
    kind_of_pod: HashMap<String, Arc<PodNeeds>>,
    pods_of_kind: BTreeMap<Arc<PodNeeds>, usize>,
    bytes: usize,
}

impl PendingPodIndex {
    /// Adds or replaces a pod. Returns its kind if no other pod is of that kind.
    pub fn put(&mut self, uid: String, needs: PodNeeds) -> Option<Arc<PodNeeds>> {
        if self.kind_of_pod.get(&uid).is_some_and(|it| **it == needs) {
            return None;
        }
        self.remove(&uid);
        if let Some((kind, pods)) = self.pods_of_kind.remove_entry(&needs) {
            self.kind_of_pod.insert(uid, kind.clone());
            self.pods_of_kind.insert(kind, pods + 1);
            return None;
        }

        let bytes = needs.bytes();
        let has_room = bytes <= MOST_BYTES_OF_A_KIND && self.bytes + bytes <= MOST_BYTES;
        if !has_room || !needs.needs_a_label() {
            return None;
        }
        let kind = Arc::new(needs);
        self.bytes += bytes;
        self.kind_of_pod.insert(uid, kind.clone());
        self.pods_of_kind.insert(kind.clone(), 1);
        Some(kind)
    }

    pub fn remove(&mut self, uid: &str) {
        let Some(kind) = self.kind_of_pod.remove(uid) else {
            return;
        };
        match self.pods_of_kind.get_mut(&kind) {
            Some(pods) if *pods > 1 => *pods -= 1,
            _ => {
                self.pods_of_kind.remove(&kind);
                self.bytes -= kind.bytes();
            }
        }
    }

    /// Removes each pod whose uid `is_kept` says no to.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        let uids = self.kind_of_pod.keys();
        let gone: Vec<_> = uids.filter(|uid| !is_kept(uid)).cloned().collect();
        for uid in gone {
            self.remove(&uid);
        }
    }

    pub fn kinds(&self) -> PendingPods {
        self.pods_of_kind.keys().cloned().collect()
    }
}
