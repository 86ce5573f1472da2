//! Decides when the controller explains the pods that have waited long.
//!
//! A **round** judges all of those pods on a copy of the fleet as tagging last read it. Tagging
//! reads only what the policies need. Once none of those groups would serve a pod, its reads must
//! cover every group, and the round is repeated on such a read.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::waiting_pods::WaitingPod;

/// A pod that has just become overdue starts a round once the last one is this old.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(3);
/// The pause after a round is also at least this many times as long as the round.
const PAUSE_FACTOR: u32 = 10;
/// A round waits this long at most for writes to show in a read, since they may serve the pod.
const LONGEST_WAIT_FOR_WRITES: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoundStep {
    Wait,
    /// Have the fleet read before the next poll.
    ReadEarly,
    /// Begin a round if the last read is whole, and then report [`Rounds::round_began`].
    Begin,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Idle,
    Due {
        since: Instant,
    },
    Running {
        began: Instant,
        covers_every_group: bool,
    },
    Pausing {
        for_new_pods_until: Instant,
        for_known_pods_until: Instant,
    },
}

#[derive(Default)]
pub struct Rounds {
    phase: Phase,
    /// The uids of the pods of the last round.
    explained: HashSet<String>,
    wants_every_group: bool,
    last_read_covers_every_group: bool,
}

impl Rounds {
    /// Returns whether the read that is about to begin must cover every group.
    pub fn read_begins(&mut self) -> bool {
        self.last_read_covers_every_group = self.wants_every_group;
        self.wants_every_group
    }

    /// `is_writing` says whether tags may have changed since the last read, or are about to.
    pub fn next_step(
        &mut self,
        overdue: &[Arc<WaitingPod>],
        is_writing: bool,
        now: Instant,
    ) -> RoundStep {
        let due_since = match self.phase {
            Phase::Running { .. } => return RoundStep::Wait,
            _ if overdue.is_empty() => {
                self.wants_every_group = false;
                self.explained = HashSet::new();
                self.phase = match self.phase {
                    Phase::Due { .. } => Phase::Idle,
                    other => other,
                };
                return RoundStep::Wait;
            }
            Phase::Pausing {
                for_new_pods_until,
                for_known_pods_until,
            } => {
                let has_new_pods = overdue.iter().any(|pod| !self.explained.contains(&pod.uid));
                let until = if has_new_pods {
                    for_new_pods_until
                } else {
                    for_known_pods_until
                };
                if now < until {
                    return RoundStep::Wait;
                }
                now
            }
            Phase::Idle => now,
            Phase::Due { since } => since,
        };
        self.phase = Phase::Due { since: due_since };
        if self.wants_every_group && !self.last_read_covers_every_group {
            RoundStep::ReadEarly
        } else if is_writing && now - due_since < LONGEST_WAIT_FOR_WRITES {
            RoundStep::Wait
        } else {
            RoundStep::Begin
        }
    }

    pub fn round_began(&mut self, pods: &[Arc<WaitingPod>], now: Instant) {
        self.explained = pods.iter().map(|pod| pod.uid.clone()).collect();
        self.phase = Phase::Running {
            began: now,
            covers_every_group: self.last_read_covers_every_group,
        };
    }

    /// Returns whether the round's answers may be told. The same pods are judged again after `poll`.
    pub fn round_ended(&mut self, are_all_served: bool, poll: Duration, now: Instant) -> bool {
        let Phase::Running {
            began,
            covers_every_group,
        } = self.phase
        else {
            return false;
        };
        self.wants_every_group = !are_all_served;
        if self.wants_every_group && !covers_every_group {
            self.phase = Phase::Idle;
            return false;
        }
        let shortest = BETWEEN_ROUNDS.max(PAUSE_FACTOR * (now - began));
        self.phase = Phase::Pausing {
            for_new_pods_until: now + shortest,
            for_known_pods_until: now + shortest.max(poll),
        };
        true
    }
}
