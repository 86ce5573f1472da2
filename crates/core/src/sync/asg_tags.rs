//! What is special about writing an ASG's own tags: each call takes at most 25, the ASG has only so
//! many free slots, and a read just after a write may not show that write.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Instant};

use super::{
    call::{Failure, Outcome, Target},
    fleet_refusals::FleetRefusals,
    places::Lane,
    repairs::Repairs,
    timing::Timing,
    writer::{Batch, CallResult, Writer},
};
use crate::{
    api::{Written, limits},
    plan::RecentWrites,
    policy::Policies,
    report::{Change, Purpose},
};

const TAGS_PER_CALL: usize = 25;

#[derive(Clone, Debug)]
pub(super) struct AsgTags {
    pub writer: Writer,
    timing: Timing,
    /// A read that began before this time may not show the last write.
    pub settles_at: Option<Instant>,
    /// The writes that AWS has accepted since the ledger was last stored.
    acknowledged: BTreeMap<String, Written>,
    /// The ASG's free slots, kept up to date during a round.
    free_slots: usize,
}

impl AsgTags {
    pub fn new(settles_at: Option<Instant>, timing: Timing) -> Self {
        Self {
            writer: Writer::new(Target::Asg, timing),
            timing,
            settles_at,
            acknowledged: BTreeMap::new(),
            free_slots: 0,
        }
    }

    /// What a plan must know besides the tags from a read that began at `read_began`.
    pub fn recent_writes(&self, read_began: Instant) -> RecentWrites<'_> {
        let is_too_early = self.settles_at.is_some_and(|settled| read_began < settled);
        RecentWrites {
            acknowledged: Cow::Borrowed(&self.acknowledged),
            snapshot_may_be_stale: is_too_early || self.writer.is_in_a_round(),
            undeletable: self.writer.refusals.undeletable_keys(),
            ..RecentWrites::default()
        }
    }

    /// A ledger that takes in every acknowledged write is stored.
    pub fn ledger_was_stored(&mut self) {
        self.acknowledged.clear();
    }

    pub fn begin_round(
        &mut self,
        changes: &[Change],
        slots_used: usize,
        lane: Lane,
        policies: &Arc<Policies>,
    ) {
        // Writing and deleting are different calls, and the plan's order must be kept.
        let batches = changes
            .chunk_by(|one, next| one.want.is_some() == next.want.is_some())
            .flat_map(|same_call| same_call.chunks(TAGS_PER_CALL))
            .map(|changes| Batch {
                changes: changes.to_vec(),
                resources: Vec::new(),
            })
            .collect();
        self.writer.begin(batches, lane, policies);
        self.free_slots = limits::TAGS.saturating_sub(slots_used);
    }

    pub fn next_changes(&mut self, latest_policies: &Policies) -> Option<Vec<Change>> {
        let free_slots = self.free_slots;
        let trim = |changes: &mut Vec<Change>| keep_those_that_fit(changes, free_slots);
        let batch = self.writer.next_batch(latest_policies, trim)?;
        Some(batch.changes.clone())
    }

    /// Returns the changes that the call made.
    pub fn call_ended(
        &mut self,
        outcome: Outcome,
        fleet: &mut FleetRefusals,
        repairs: &mut Repairs,
        now: Instant,
    ) -> Vec<Change> {
        let may_have_arrived = !matches!(outcome, Err(Failure::Refused(_)));
        if may_have_arrived {
            self.settles_at = Some(now + self.timing.settle);
        }
        let CallResult::Written(batch) = self.writer.call_ended(outcome, fleet, now) else {
            return Vec::new();
        };
        for change in &batch.changes {
            if change.want.is_none() {
                self.free_slots += 1;
            } else if change.found.is_none() {
                self.free_slots -= 1;
            }
            let written = Written {
                tag: change.want.clone(),
            };
            self.acknowledged.insert(change.key.clone(), written);
            if change.purpose == Purpose::Repair {
                repairs.add(None, &change.key, now);
            }
        }
        batch.changes
    }
}

/// A deletion that was refused has not made the room that the plan counted on. One tag too many
/// would fail the whole call.
fn keep_those_that_fit(changes: &mut Vec<Change>, mut free_slots: usize) {
    changes.retain(|change| {
        let needs_a_slot = change.found.is_none();
        if !needs_a_slot {
            return true;
        }
        let has_a_slot = free_slots > 0;
        free_slots = free_slots.saturating_sub(1);
        has_a_slot
    });
}
