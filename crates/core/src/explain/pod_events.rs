//! Decides which pods get an Event, and when.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{answer::Answer, cause::CauseReason, waiting_pods::WaitingPod};

/// The API server refuses an Event's note of more bytes.
const LONGEST_NOTE: usize = 1024;
/// The API server drops an Event after an hour, so an answer that still holds is given again.
const REPEATED_AFTER: Duration = Duration::from_mins(30);
const RETRIED_AFTER: Duration = Duration::from_mins(1);
const MOST_PER_MINUTE: usize = 60;
const MINUTE: Duration = Duration::from_mins(1);

/// A pod that no node group would serve.
#[derive(Clone, Debug)]
pub struct UnservedPod {
    pub pod: Arc<WaitingPod>,
    pub reason: CauseReason,
    /// The text of its Event.
    pub note: Arc<str>,
}

impl UnservedPod {
    /// Returns `None` unless it is sure that no group would serve the pod.
    pub fn new(pod: &Arc<WaitingPod>, answer: &Answer) -> Option<Self> {
        if answer.is_served || answer.is_in_doubt {
            return None;
        }
        Some(Self {
            pod: pod.clone(),
            reason: answer.first_reason?,
            note: answer.on_one_line(LONGEST_NOTE).into(),
        })
    }
}

struct LastEvent {
    note: Arc<str>,
    /// When the same note is due again.
    repeat_at: Instant,
}

#[derive(Default)]
pub struct PodEventSchedule {
    unserved: Vec<UnservedPod>,
    /// By the pod's uid. An entry outlives its answer, so that one which comes and goes is not
    /// repeated each time.
    last_events: HashMap<String, LastEvent>,
    /// The times of the Events of the last minute.
    recent: VecDeque<Instant>,
}

impl PodEventSchedule {
    /// Replaces all the answers.
    pub fn take_in(&mut self, mut unserved: Vec<UnservedPod>) {
        let order = |it: &UnservedPod| (it.pod.unschedulable_since, it.pod.workload.name.clone());
        unserved.sort_by_cached_key(order);
        self.unserved = unserved;
    }

    /// Forgets each pod whose uid `is_waiting` says no to.
    pub fn retain(&mut self, is_waiting: impl Fn(&str) -> bool) {
        self.unserved.retain(|it| is_waiting(&it.pod.uid));
        self.last_events.retain(|uid, _| is_waiting(uid));
    }

    pub fn pods_by_reason(&self) -> BTreeMap<CauseReason, usize> {
        let mut counts = BTreeMap::new();
        for unserved in &self.unserved {
            *counts.entry(unserved.reason).or_default() += 1;
        }
        counts
    }

    /// The pods to put an Event on now. Each owner's first pod goes before anyone's second.
    pub fn next_events(&mut self, now: Instant) -> Vec<UnservedPod> {
        self.recent.retain(|at| now - *at < MINUTE);
        let allowed = MOST_PER_MINUTE - self.recent.len();
        if allowed == 0 {
            return Vec::new();
        }

        let (due, told): (Vec<_>, Vec<_>) =
            self.unserved.iter().partition(|it| self.is_due(it, now));
        let mut turns_by_owner: HashMap<&str, usize> = HashMap::new();
        for unserved in told {
            *turns_by_owner.entry(&unserved.pod.owner).or_default() += 1;
        }
        let mut queue = Vec::new();
        for unserved in due {
            let turn = turns_by_owner.entry(&unserved.pod.owner).or_default();
            // Among equals, the pod whose last Event is oldest goes first, so that none is starved.
            let repeat_at = self
                .last_events
                .get(&unserved.pod.uid)
                .map(|it| it.repeat_at);
            queue.push(((*turn, repeat_at), unserved));
            *turn += 1;
        }
        queue.sort_by_key(|(order, _)| *order);

        let chosen: Vec<_> = queue
            .into_iter()
            .take(allowed)
            .map(|(_, it)| it.clone())
            .collect();
        for unserved in &chosen {
            let last = LastEvent {
                note: unserved.note.clone(),
                repeat_at: now + REPEATED_AFTER,
            };
            self.last_events.insert(unserved.pod.uid.clone(), last);
            self.recent.push_back(now);
        }
        chosen
    }

    /// Gives the pod another turn soon. The attempt still counts against the limit.
    pub fn event_failed(&mut self, uid: &str, now: Instant) {
        if let Some(last) = self.last_events.get_mut(uid) {
            last.repeat_at = now + RETRIED_AFTER;
        }
    }

    fn is_due(&self, unserved: &UnservedPod, now: Instant) -> bool {
        let last = self.last_events.get(&unserved.pod.uid);
        last.is_none_or(|last| last.note != unserved.note || now >= last.repeat_at)
    }
}
