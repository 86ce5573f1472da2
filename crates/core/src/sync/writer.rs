//! Makes the calls that write tags to one target, and deals with their refusals and failures. The
//! target is an ASG, or one kind of its resources.
//!
//! The calls that follow from one plan are a **round**. They are made one after another. A target
//! gets at most one round for each time that it is read, and one more to search for refused keys,
//! so no mistake in a plan can make it call in a loop.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use super::{
    call::{Failure, Outcome, Target},
    fleet_refusals::FleetRefusals,
    places::Lane,
    refusals::{Refusals, Standing},
    timing::{Backoff, Timing},
};
use crate::{
    plan::ResourceChanges,
    policy::Policies,
    report::{Change, Problem, Purpose, Reason, Report},
};

/// What one call writes.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub changes: Vec<Change>,
    /// The resources that get those tags. It is empty for the ASG's own tags.
    pub resources: Vec<ResourceChanges>,
}

/// What a call did.
pub(super) enum CallResult {
    Written(Batch),
    /// Nothing was written, because this resource no longer exists.
    ResourceIsGone(String),
    NothingWritten,
}

/// The best that has come of a round so far, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Progress {
    None,
    /// A policy was edited, or a resource is gone. Either makes the next plan a different one.
    PlanIsOutdated,
    Refused,
    Accepted,
}

#[derive(Clone, Debug)]
struct Round {
    batches: VecDeque<Batch>,
    in_flight: Option<Batch>,
    /// The policies that the round was planned from.
    policies: Arc<Policies>,
    is_search: bool,
    progress: Progress,
    failure: Option<Problem>,
}

impl Round {
    fn note(&mut self, progress: Progress) {
        if progress > self.progress {
            self.progress = progress;
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Writer {
    target: Target,
    timing: Timing,
    round: Option<Round>,
    has_had_a_round_since_read: bool,
    /// Why the last round failed, and how long to wait before the next.
    failure: Option<(Problem, Backoff)>,
    pub refusals: Refusals,
}

impl Writer {
    pub fn new(target: Target, timing: Timing) -> Self {
        Self {
            target,
            timing,
            round: None,
            has_had_a_round_since_read: false,
            failure: None,
            refusals: Refusals::default(),
        }
    }

    pub fn is_in_a_round(&self) -> bool {
        self.round.is_some()
    }

    /// Whether it is searching for refused keys, and has had nothing accepted so far.
    pub fn is_searching_without_success(&self) -> bool {
        let round = self.round.as_ref();
        round.is_some_and(|round| round.is_search && round.progress != Progress::Accepted)
    }

    pub fn target_was_read(&mut self) {
        self.has_had_a_round_since_read = false;
    }

    pub fn cut_backoff_short(&mut self, now: Instant) {
        if let Some((_, backoff)) = &mut self.failure {
            backoff.cut_short(now);
        }
    }

    /// Forgets what is no longer `wanted`, and says in the report why the rest is not written.
    pub fn review<'a>(
        &mut self,
        wanted: impl Iterator<Item = &'a Change> + Clone,
        report: &mut Report,
    ) {
        self.refusals.review(wanted.clone(), report);
        if wanted.clone().next().is_none() {
            self.failure = None;
        }
        if let Some((problem, _)) = &self.failure {
            for change in wanted {
                report.add_finding(&change.policy, problem.clone());
            }
        }
    }

    /// The lane in which a round for the `wanted` changes belongs, if one may begin now.
    pub fn lane_for<'a>(
        &self,
        wanted: impl Iterator<Item = &'a Change>,
        fleet: &FleetRefusals,
        now: Instant,
    ) -> Option<Lane> {
        let is_backing_off = self
            .failure
            .as_ref()
            .is_some_and(|(_, it)| !it.is_over(now));
        if self.is_in_a_round() || is_backing_off {
            return None;
        }
        let lane_of = |change: &Change| match self.refusals.standing(change) {
            Standing::Suspected if fleet.searches_left() > 0 => Some(Lane::Search(self.target)),
            Standing::Suspected | Standing::Refused => None,
            _ if self.has_had_a_round_since_read => None,
            Standing::DueForRetry => Some(Lane::Retries),
            Standing::Untried => Some(self.lane_for_untried(change)),
        };
        // The most urgent change decides.
        wanted.filter_map(lane_of).min()
    }

    fn lane_for_untried(&self, change: &Change) -> Lane {
        if self.failure.is_some() {
            Lane::Retries
        } else if self.target != Target::Asg {
            Lane::Resources
        } else if change.purpose == Purpose::Repair {
            Lane::Repairs
        } else {
            Lane::Tags
        }
    }

    /// Begins a round. `batches` hold every wanted change, as they would be sent if AWS had never
    /// refused one.
    pub fn begin(&mut self, batches: Vec<Batch>, lane: Lane, policies: &Arc<Policies>) {
        let is_search = matches!(lane, Lane::Search(_));
        let mut untried = VecDeque::new();
        let mut tried_before = VecDeque::new();
        for batch in batches {
            let with_standing = |standing| {
                let mut changes = batch.changes.clone();
                changes.retain(|change| self.refusals.standing(change) == standing);
                changes
            };
            untried.push_back(batch.with_changes(with_standing(Standing::Untried)));
            if is_search {
                for half in halves(with_standing(Standing::Suspected)) {
                    tried_before.push_back(batch.with_changes(half));
                }
            }
            for change in with_standing(Standing::DueForRetry) {
                tried_before.push_back(batch.with_changes(vec![change]));
            }
        }
        untried.append(&mut tried_before);
        self.round = Some(Round {
            batches: untried,
            in_flight: None,
            policies: policies.clone(),
            is_search,
            progress: Progress::None,
            failure: None,
        });
        self.has_had_a_round_since_read = true;
    }

    /// The batch to send next, or `None` if a call is in flight or the round has nothing left.
    ///
    /// `trim` may take changes out of a batch just before it is sent.
    pub fn next_batch(
        &mut self,
        latest_policies: &Policies,
        mut trim: impl FnMut(&mut Vec<Change>),
    ) -> Option<&Batch> {
        let round = self
            .round
            .as_mut()
            .filter(|round| round.in_flight.is_none())?;
        // A round may have waited, and must not write for a policy that was edited meanwhile.
        let is_outdated = round
            .batches
            .iter()
            .flat_map(|batch| &batch.changes)
            .any(|change| {
                !round
                    .policies
                    .is_unchanged_in(latest_policies, &change.policy)
            });
        if is_outdated {
            round.batches.clear();
            round.note(Progress::PlanIsOutdated);
        }
        while let Some(mut batch) = round.batches.pop_front() {
            trim(&mut batch.changes);
            if !batch.changes.is_empty() {
                return Some(round.in_flight.insert(batch));
            }
        }
        None
    }

    pub fn call_ended(
        &mut self,
        outcome: Outcome,
        fleet: &mut FleetRefusals,
        now: Instant,
    ) -> CallResult {
        let Some(round) = &mut self.round else {
            return CallResult::NothingWritten;
        };
        let Some(batch) = round.in_flight.take() else {
            return CallResult::NothingWritten;
        };
        match outcome {
            Ok(_) => {
                round.note(Progress::Accepted);
                fleet.write_was_accepted();
                for change in &batch.changes {
                    if self.refusals.accepted(change) {
                        fleet.retry_was_accepted(&change.key, now, self.timing);
                    }
                }
                return CallResult::Written(batch);
            }
            Err(Failure::Refused(problem)) => self.batch_was_refused(batch, &problem, fleet, now),
            // AWS does not say which resource is the bad one, so splitting the batch finds it.
            Err(Failure::BadResource(_)) if batch.resources.len() > 1 => {
                for resources in halves(batch.resources) {
                    let changes = batch.changes.clone();
                    round.batches.push_front(Batch { changes, resources });
                }
            }
            Err(Failure::BadResource(problem)) => {
                let id = batch.resources.first().map_or("", |resource| &resource.id);
                let Some(is_full) = problem else {
                    round.note(Progress::PlanIsOutdated);
                    return CallResult::ResourceIsGone(id.to_owned());
                };
                round.failure = Some(is_full.prefixed(id));
            }
            Err(Failure::Failed(problem)) => self.fail_round(problem),
        }
        CallResult::NothingWritten
    }

    fn batch_was_refused(
        &mut self,
        batch: Batch,
        problem: &Problem,
        fleet: &mut FleetRefusals,
        now: Instant,
    ) {
        let Some(round) = &mut self.round else {
            return;
        };
        round.note(Progress::Refused);
        // An accepted write shows that the role may write here, so a search needs no permission.
        let may_search = round.is_search || round.progress == Progress::Accepted;
        if may_search && batch.changes.len() > 1 {
            for half in halves(batch.changes.clone()).into_iter().rev() {
                round.batches.push_front(batch.with_changes(half));
            }
            return;
        }
        self.refusals.add(&batch.changes, problem);
        for refused in &batch.changes {
            fleet.refused(&refused.key, now, self.timing);
            // Other batches may hold the same key, for other resources.
            for other in &mut round.batches {
                other.changes.retain(|change| change.key != refused.key);
            }
        }
    }

    /// Drops the rest of the round, which then ends with a back-off.
    pub fn fail_round(&mut self, problem: Problem) {
        if let Some(round) = &mut self.round {
            round.batches.clear();
            round.failure = Some(problem);
        }
    }

    /// Ends the round if it has no call left. Returns how it ended, if it did.
    pub fn end_round_if_done(&mut self, now: Instant) -> Option<RoundEnd> {
        let round = self
            .round
            .take_if(|round| round.in_flight.is_none() && round.batches.is_empty())?;
        let is_fruitless_search =
            round.is_search && round.progress == Progress::Refused && round.failure.is_none();
        let problem = match round.failure {
            None if round.progress == Progress::None => Some(no_room_after_all()),
            failure => failure,
        };
        let earlier = self.failure.take().map(|(_, backoff)| backoff);
        self.failure = problem.map(|problem| (problem, Backoff::after(earlier, now, self.timing)));
        Some(RoundEnd {
            is_fruitless_search,
        })
    }
}

pub(super) struct RoundEnd {
    /// It was a search, and AWS refused every call of it.
    pub is_fruitless_search: bool,
}

impl Batch {
    fn with_changes(&self, changes: Vec<Change>) -> Self {
        let resources = if changes.is_empty() {
            Vec::new()
        } else {
            self.resources.clone()
        };
        Self { changes, resources }
    }
}

/// A round makes no call at all only if every change in it was trimmed for lack of a slot.
fn no_room_after_all() -> Problem {
    let message = "no room for the tag: the ASG is at its tag limit, and a tag that was to be \
                   removed first is still there. Remove another tag from the ASG.";
    Problem::new(Reason::TagLimit, message)
}

/// Halving finds the bad items of a batch in at most two calls for each item.
fn halves<T>(mut items: Vec<T>) -> [Vec<T>; 2] {
    let second = items.split_off(items.len().div_ceil(2));
    [items, second]
}
