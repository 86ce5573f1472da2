//! Writing one ASG's tags: the record first, then one call after another, then a wait before any read is trusted.

use std::{
    borrow::Cow,
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use super::{
    backoff::{Backoff, Timing},
    call::{Failure, Outcome},
    refusals::{Refusals, halves},
    repairs::Repairs,
};
use crate::{
    api::{Written, limits},
    plan::{AsgPlan, RecentWrites},
    report::{Change, Problem, Purpose},
};

/// Auto Scaling takes this many tags in one call.
const TAGS_PER_CALL: usize = 25;

#[derive(Clone, Debug, Default)]
pub(super) struct TagSync {
    /// A read that began before this may not show our last write.
    pub settles_at: Option<Instant>,
    /// Writes that AWS acknowledged since the ledger was last stored.
    arrived: BTreeMap<String, Written>,
    repairs: Repairs,
    refusals: Refusals,
    backoff: Option<Backoff>,
    writing: Option<Writing>,
}

#[derive(Clone, Debug)]
struct Writing {
    calls: VecDeque<Vec<Change>>,
    /// The record, or a call to AWS, has not ended yet.
    in_flight: bool,
    free_slots: usize,
}

impl TagSync {
    /// For an ASG that the last leader may have written to until `took_over`.
    pub fn inherited(
        state: Option<&crate::inventory::StoredSpec>,
        took_over: Instant,
        timing: Timing,
    ) -> Self {
        let in_flight = state.is_some_and(|it| it.has_unconfirmed_writes());
        Self {
            settles_at: in_flight.then(|| took_over + timing.settle),
            ..Self::default()
        }
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub fn recent(&self, read_began: Instant, now: Instant, timing: Timing) -> RecentWrites<'_> {
        let mut contested = Default::default();
        self.repairs
            .add_contested(None, &mut contested, now, timing);
        RecentWrites {
            acknowledged: Cow::Borrowed(&self.arrived),
            snapshot_may_be_stale: self.is_writing()
                || self
                    .settles_at
                    .is_some_and(|settles_at| read_began < settles_at),
            contested,
            undeletable: self.refusals.undeletable(),
            ..RecentWrites::default()
        }
    }

    /// Says in the report why changes are not made.
    pub fn review(&mut self, plan: &mut AsgPlan, now: Instant, timing: Timing) {
        self.refusals
            .review(plan.changes.on_asg.iter(), &mut plan.report, now, timing);
        if plan.changes.on_asg.is_empty() {
            self.backoff = None;
        }
        if let Some(backoff) = &self.backoff {
            plan.report.held_up(&plan.changes.on_asg, &backoff.problem);
        }
    }

    pub fn has_work(&self, changes: &[Change], now: Instant) -> bool {
        self.backoff
            .as_ref()
            .is_none_or(|backoff| backoff.is_over(now))
            && changes
                .iter()
                .any(|change| !self.refusals.holds(change) || self.refusals.retry_is_due(now))
    }

    pub fn has_repair(&self, changes: &[Change]) -> bool {
        changes
            .iter()
            .any(|change| change.purpose == Purpose::Repair && !self.refusals.holds(change))
    }

    /// Call it as the plan's state is sent to be stored.
    pub fn begin(&mut self, changes: Vec<Change>, tags_used: usize, now: Instant, timing: Timing) {
        let (refused, others): (Vec<_>, Vec<_>) = changes
            .into_iter()
            .partition(|change| self.refusals.holds(change));
        let together = others
            .chunk_by(|a, b| a.want.is_some() == b.want.is_some())
            .flat_map(|it| it.chunks(TAGS_PER_CALL));
        let retries = self.refusals.take_retries(now, timing);
        let alone = refused
            .into_iter()
            .filter(|change| retries.contains(&change.key))
            .map(|change| vec![change]);
        let calls = together.map(<[_]>::to_vec).chain(alone).collect();
        self.writing = Some(Writing {
            calls,
            in_flight: true,
            free_slots: limits::TAGS.saturating_sub(tags_used),
        });
    }

    /// The ledger of a plan that knew of every arrived write is stored.
    pub fn ledger_stored(&mut self) {
        self.arrived.clear();
    }

    /// No record, no write.
    pub fn record_ended(&mut self, failure: Option<Problem>, now: Instant, timing: Timing) {
        match failure {
            None => self
                .writing
                .iter_mut()
                .for_each(|writing| writing.in_flight = false),
            Some(problem) => self.fail(problem, now, timing),
        }
    }

    fn fail(&mut self, problem: Problem, now: Instant, timing: Timing) {
        (self.writing, self.backoff) = (
            None,
            Some(Backoff::after(self.backoff.as_ref(), problem, now, timing)),
        );
    }

    /// Nothing more is written once a policy no longer `stands` as it was planned.
    pub fn stop_unless(&mut self, stands: impl Fn(&Change) -> bool) {
        if let Some(writing) = self
            .writing
            .as_mut()
            .filter(|it| !it.calls.iter().flatten().all(stands))
        {
            writing.calls.clear();
        }
    }

    pub fn next_call(&mut self) -> Option<Vec<Change>> {
        let writing = self.writing.as_mut().filter(|writing| !writing.in_flight)?;
        while let Some(mut changes) = writing.calls.pop_front() {
            // A deletion that was refused has not made the room that the plan counted on.
            let mut added = 0;
            changes.retain(|change| {
                added += usize::from(change.found.is_none());
                change.found.is_some() || added <= writing.free_slots
            });
            if !changes.is_empty() {
                writing.in_flight = true;
                return Some(changes);
            }
        }
        (self.writing, self.backoff) = (None, None);
        None
    }

    /// Returns the changes that were made.
    pub fn call_ended(
        &mut self,
        changes: Vec<Change>,
        outcome: Outcome,
        now: Instant,
        timing: Timing,
    ) -> Vec<Change> {
        let Some(writing) = &mut self.writing else {
            return Vec::new();
        };
        writing.in_flight = false;
        if !matches!(outcome, Err(Failure::Refused(_))) {
            self.settles_at = Some(now + timing.settle);
        }
        match (outcome, &changes[..]) {
            (Err(Failure::Refused(problem)), [change]) => {
                self.refusals.refused(change, problem, now, timing);
            }
            (Err(Failure::Refused(_)), _) => {
                for it in halves(changes).into_iter().rev() {
                    writing.calls.push_front(it);
                }
            }
            (Err(failure), _) => self.fail(failure.problem(), now, timing),
            (Ok(_), _) => {
                for change in &changes {
                    writing.free_slots += usize::from(change.want.is_none());
                    writing.free_slots -= usize::from(change.found.is_none());
                    self.arrived.insert(
                        change.key.clone(),
                        Written {
                            tag: change.want.clone(),
                        },
                    );
                    self.refusals.accepted(change);
                    if change.purpose == Purpose::Repair {
                        self.repairs.add(&change.key, now);
                    }
                }
                return changes;
            }
        }
        Vec::new()
    }

    pub fn retry_now(&mut self, now: Instant) {
        for backoff in &mut self.backoff {
            backoff.cut_short(now);
        }
        self.refusals.retry_now(now);
    }
}
