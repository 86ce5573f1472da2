//! The unschedulable pods that the controller may have to explain.
//!
//! Anyone who can create a pod decides what is in here, so its size is bounded.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::workload::Workload;
use crate::inventory::pod::SchedulingSpec;

/// Most pods get a node, or the autoscaler's attention, well within this time.
const EXPLAINED_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// A pod that takes more memory than this is not kept.
const MOST_BYTES_OF_A_POD: usize = 64 << 10;
/// Once the pods take this much together, no further one is kept.
const MOST_BYTES: usize = 24 << 20;
/// About what a pod takes besides its spec and its labels' text.
const BYTES_PER_POD: usize = 1024;

#[derive(Clone, Debug)]
pub struct WaitingPod {
    pub uid: String,
    /// The uid of the pod's controller, or the pod's own if it has none.
    pub owner: String,
    pub unschedulable_since: Timestamp,
    pub workload: Workload,
}

impl WaitingPod {
    /// About how much memory the pod takes without its spec, which other pods may share.
    fn own_bytes(&self) -> usize {
        let labels = self.workload.labels.iter();
        let of_labels: usize = labels
            .map(|(name, value)| 64 + name.len() + value.len())
            .sum();
        BYTES_PER_POD + of_labels
    }
}

#[derive(Default)]
pub struct WaitingPods {
    by_uid: HashMap<String, Arc<WaitingPod>>,
    /// How many pods have each spec.
    specs: BTreeMap<Arc<SchedulingSpec>, usize>,
    bytes: usize,
}

impl WaitingPods {
    /// Adds or replaces a pod.
    pub fn put(&mut self, mut pod: WaitingPod) {
        self.remove(&pod.uid);
        let mut bytes = pod.own_bytes();
        match self.specs.get_key_value(&pod.workload.spec) {
            Some((shared, _)) => pod.workload.spec = shared.clone(),
            None => bytes += pod.workload.spec.bytes(),
        }
        if bytes > MOST_BYTES_OF_A_POD || self.bytes + bytes > MOST_BYTES {
            return;
        }
        self.bytes += bytes;
        *self.specs.entry(pod.workload.spec.clone()).or_default() += 1;
        self.by_uid.insert(pod.uid.clone(), Arc::new(pod));
    }

    pub fn remove(&mut self, uid: &str) {
        let Some(pod) = self.by_uid.remove(uid) else {
            return;
        };
        self.bytes -= pod.own_bytes();
        let spec = &pod.workload.spec;
        match self.specs.get_mut(spec) {
            Some(pods) if *pods > 1 => *pods -= 1,
            _ => {
                self.specs.remove(spec);
                self.bytes -= spec.bytes();
            }
        }
    }

    /// Removes each pod whose uid `is_kept` says no to.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        let uids = self.by_uid.keys();
        let gone: Vec<_> = uids.filter(|uid| !is_kept(uid)).cloned().collect();
        for uid in gone {
            self.remove(&uid);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_uid.is_empty()
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.by_uid.contains_key(uid)
    }

    /// The pods that have waited long enough to be explained, in no particular order.
    pub fn overdue(&self, now: Timestamp) -> impl Iterator<Item = &Arc<WaitingPod>> {
        let pods = self.by_uid.values();
        pods.filter(move |pod| now.duration_since(pod.unschedulable_since) >= EXPLAINED_AFTER)
    }
}
