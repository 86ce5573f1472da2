//! Limits how often pending pods can make the controller read and write.
//!
//! A pod that asks for a label should not wait for the next poll. But anyone who can create a pod
//! can ask, so each group is served early at most once in a poll interval.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::inventory::pod::{PendingPods, PodNeeds};

/// The pods of one commit come closer together than this, and so are looked at together.
const BETWEEN_PODS: Duration = Duration::from_millis(250);
/// Trying pods on every group takes CPU time, so it is not done more often than this.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// The kinds of pod that no read has seen.
#[derive(Clone, Debug, Default)]
pub(super) struct NewPods {
    kinds: BTreeSet<Arc<PodNeeds>>,
    look_at: Option<Instant>,
    looked_at: Option<Instant>,
}

impl NewPods {
    pub fn add(&mut self, kind: Arc<PodNeeds>, now: Instant) {
        self.kinds.insert(kind);
        let earliest = self.looked_at.map_or(now, |last| last + BETWEEN_LOOKS);
        self.look_at.get_or_insert(earliest.max(now + BETWEEN_PODS));
    }

    pub fn look_at(&self) -> Option<Instant> {
        self.look_at
    }

    pub fn take_if_due(&mut self, now: Instant) -> Option<PendingPods> {
        self.look_at.take_if(|at| now >= *at)?;
        self.looked_at = Some(now);
        Some(std::mem::take(&mut self.kinds).into_iter().collect())
    }

    /// A read sees all the pods that are pending as it begins.
    pub fn read_began(&mut self) {
        self.kinds.clear();
        self.look_at = None;
    }
}

/// What pods have lately caused for one group.
#[derive(Clone, Debug, Default)]
pub(super) struct RecentRequests {
    /// The state's list of requested labels, as it was last seen.
    names: Option<Vec<String>>,
    names_stay_until: Option<Instant>,
    no_early_read_until: Option<Instant>,
}

impl RecentRequests {
    /// Takes in the state's list. Once that has changed, it stays as it is for one `poll`.
    pub fn take_in(&mut self, stored: &[String], now: Instant, poll: Duration) {
        if self.names.as_deref() != Some(stored) && self.names.replace(stored.to_vec()).is_some() {
            self.names_stay_until = Some(now + poll);
        }
    }

    pub fn names_must_stay(&self, now: Instant) -> bool {
        self.names_stay_until.is_some_and(|until| now < until)
    }

    pub fn may_cause_a_read(&self, now: Instant) -> bool {
        !self.names_must_stay(now) && self.no_early_read_until.is_none_or(|until| now >= until)
    }

    pub fn caused_a_read(&mut self, now: Instant, poll: Duration) {
        self.no_early_read_until = Some(now + poll);
    }
}
