//! Limits how many ASGs are worked on at once, and queues the rest in the order of their asking.
//!
//! Each kind of work has a lane of its own, so that none holds up another.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use super::call::Target;
use crate::inventory::AsgId;

/// A call that has had no answer for this long gives up its place, so that ASGs whose calls hang do
/// not keep the others waiting until those calls time out.
const UNANSWERED_AFTER: Duration = Duration::from_secs(1);

/// Queued ASGs get their turn in this order of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// Writing an ASG's tags, if one of them is a repair.
    Repairs,
    /// Writing an ASG's tags.
    Tags,
    /// Splitting a refused batch to find the keys that AWS refuses.
    Search(Target),
    /// Writing again after a failure or a refusal.
    Retries,
    Resources,
    /// Storing a state, when there are no tags to write.
    Reports,
    /// Calls that seem to hang. Nothing queues here: a place is moved here from another lane.
    Unanswered,
}

/// What an ASG holds a place for. It can hold one for each of these at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    Writing(Target),
    Reporting,
}

#[derive(Clone, Debug)]
struct Place {
    lane: Lane,
    /// When its call was sent, if one is awaiting an answer.
    sent_at: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
struct Queue {
    in_order: VecDeque<AsgId>,
    members: BTreeSet<AsgId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Places {
    taken: BTreeMap<(AsgId, Work), Place>,
    taken_by_lane: BTreeMap<Lane, usize>,
    queues: BTreeMap<Lane, Queue>,
    /// How many searches the fleet may still make. A target that is not here may make the most.
    search_limits: BTreeMap<Target, usize>,
}

/// How many ASGs may search for refused keys before any has had a write accepted.
pub(super) const MOST_SEARCHES: usize = 2;

impl Places {
    fn taken_in(&self, lane: Lane) -> usize {
        self.taken_by_lane.get(&lane).copied().unwrap_or_default()
    }

    fn has_room(&self, lane: Lane) -> bool {
        let size = match lane {
            // While half of these are being written, the other half are being recorded.
            Lane::Tags | Lane::Repairs => 32,
            Lane::Search(target) => *self.search_limits.get(&target).unwrap_or(&MOST_SEARCHES),
            // Tags come first, and their records need the API server too.
            Lane::Reports if self.taken_in(Lane::Tags) > 8 => 1,
            Lane::Reports | Lane::Retries | Lane::Resources => 16,
            Lane::Unanswered => 200,
        };
        self.taken_in(lane) < size
    }

    pub fn limit_searches(&mut self, target: Target, limit: usize) {
        self.search_limits.insert(target, limit);
    }

    /// Takes a place and returns true, or else joins the lane's queue and returns false.
    pub fn take_or_queue(&mut self, asg: &AsgId, work: Work, lane: Lane) -> bool {
        if self.has_room(lane) {
            self.put(asg, work, lane);
            return true;
        }
        let queue = self.queues.entry(lane).or_default();
        if queue.members.insert(asg.clone()) {
            queue.in_order.push_back(asg.clone());
        }
        false
    }

    /// Gives the work a place in `lane`, even if that is full, in exchange for any that it has.
    pub fn put(&mut self, asg: &AsgId, work: Work, lane: Lane) {
        self.give_up(asg, work);
        let place = Place {
            lane,
            sent_at: None,
        };
        self.taken.insert((asg.clone(), work), place);
        *self.taken_by_lane.entry(lane).or_default() += 1;
    }

    pub fn give_up(&mut self, asg: &AsgId, work: Work) {
        if let Some(place) = self.taken.remove(&(asg.clone(), work)) {
            *self.taken_by_lane.entry(place.lane).or_default() -= 1;
        }
    }

    /// The first ASG that is queued for a lane with room. It must ask for its place again, because
    /// it may no longer need one.
    pub fn next_turn(&mut self) -> Option<AsgId> {
        let (&lane, _) = self
            .queues
            .iter()
            .find(|(lane, queue)| !queue.in_order.is_empty() && self.has_room(**lane))?;
        let queue = self.queues.get_mut(&lane)?;
        let asg = queue.in_order.pop_front()?;
        queue.members.remove(&asg);
        Some(asg)
    }

    pub fn empty_queue(&mut self, lane: Lane) -> VecDeque<AsgId> {
        self.queues.remove(&lane).unwrap_or_default().in_order
    }

    /// `sent_at` is the time at which the work's call was sent, or `None` once it has ended.
    pub fn set_call_sent(&mut self, asg: &AsgId, work: Work, sent_at: Option<Instant>) {
        if let Some(place) = self.taken.get_mut(&(asg.clone(), work)) {
            place.sent_at = sent_at;
        }
    }

    /// When a call will next count as unanswered, if another ASG is waiting for its place.
    pub fn next_unanswered_at(&self) -> Option<Instant> {
        let (_, sent_at) = self.longest_unanswered()?;
        Some(sent_at + UNANSWERED_AFTER)
    }

    pub fn set_aside_unanswered(&mut self, now: Instant) {
        while let Some(((asg, work), sent_at)) = self.longest_unanswered()
            && now >= sent_at + UNANSWERED_AFTER
        {
            let (asg, work) = (asg.clone(), *work);
            self.put(&asg, work, Lane::Unanswered);
        }
    }

    fn longest_unanswered(&self) -> Option<(&(AsgId, Work), Instant)> {
        let is_anyone_waiting = self.queues.values().any(|it| !it.in_order.is_empty());
        if !is_anyone_waiting || !self.has_room(Lane::Unanswered) {
            return None;
        }
        self.taken
            .iter()
            .filter(|(_, place)| place.lane != Lane::Unanswered)
            .filter_map(|(holder, place)| Some((holder, place.sent_at?)))
            .min_by_key(|(_, sent_at)| *sent_at)
    }
}
