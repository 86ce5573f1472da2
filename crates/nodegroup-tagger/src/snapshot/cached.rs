//! The last answer to one read, kept between passes.

use std::{cell::RefCell, rc::Rc, time::Instant};

use nodegroup_tagger_core::{
    policy::Need,
    report::{Problem, Read},
    sync::{Backoff, Timing},
};

/// Names one read while it is in flight. A read that began later has a greater id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadId(pub u64);

/// Clones share one answer, so that a read in flight can store its answer by itself.
#[derive(Clone)]
pub struct Cached<T>(Rc<RefCell<Slot<T>>>);

struct Slot<T> {
    /// The value from the last read that succeeded.
    value: Option<T>,
    /// Set if the last read failed.
    failure: Option<Failure>,
    /// When the read began that ended last.
    began: Option<Instant>,
    /// Another read is wanted, even if one is in flight.
    is_outdated: bool,
    in_flight: Option<ReadId>,
}

struct Failure {
    problem: Problem,
    backoff: Backoff,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(Slot {
            value: None,
            failure: None,
            began: None,
            is_outdated: true,
            in_flight: None,
        })))
    }
}

impl<T: Clone + PartialEq> Cached<T> {
    /// The last answer. If there has been none yet, the problem says that `what` was not read.
    pub fn get(&self, what: &str) -> Read<T> {
        let slot = self.0.borrow();
        match (&slot.failure, &slot.value) {
            (Some(failure), _) => Err(failure.problem.clone()),
            (None, Some(value)) => Ok(value.clone()),
            (None, None) => Err(Problem::unread(what)),
        }
    }

    /// The last value, even if a read has failed since.
    pub fn last_known(&self) -> Option<T> {
        self.0.borrow().value.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.0.borrow().failure.is_some()
    }

    /// When the read began that gave the last answer.
    pub fn began(&self) -> Option<Instant> {
        self.0.borrow().began
    }

    pub fn read_in_flight(&self) -> Option<ReadId> {
        self.0.borrow().in_flight
    }

    /// Asks for a new read. If one is in flight, the new one follows it.
    pub fn outdate(&self) {
        self.0.borrow_mut().is_outdated = true;
    }

    /// Asks for a new read, unless one is in flight.
    pub fn outdate_if_idle(&self) {
        if self.read_in_flight().is_none() {
            self.outdate();
        }
    }

    pub fn is_due(&self, need: Need) -> bool {
        let slot = self.0.borrow();
        if slot.in_flight.is_some() {
            return false;
        }
        if slot.is_outdated {
            return true;
        }
        let Some(failure) = &slot.failure else {
            return false;
        };
        let waits_for_a_resync = need == Need::Optional && failure.problem.is_denial();
        !waits_for_a_resync && failure.backoff.is_over(Instant::now())
    }

    pub fn read_began(&self, id: ReadId) {
        let mut slot = self.0.borrow_mut();
        slot.in_flight = Some(id);
        slot.is_outdated = false;
    }

    /// Stores the answer, and returns whether it differs from the last one.
    pub fn read_ended(&self, answer: Read<T>, began: Instant, timing: Timing) -> bool {
        let mut slot = self.0.borrow_mut();
        slot.in_flight = None;
        slot.began = Some(began);
        let last_failure = slot.failure.take();
        match answer {
            Ok(value) => {
                let is_same = last_failure.is_none() && slot.value.as_ref() == Some(&value);
                slot.value = Some(value);
                !is_same
            }
            Err(problem) => {
                let is_same = last_failure
                    .as_ref()
                    .is_some_and(|it| it.problem == problem);
                let last_backoff = last_failure.map(|failure| failure.backoff);
                let backoff = Backoff::after(last_backoff, Instant::now(), timing);
                slot.failure = Some(Failure { problem, backoff });
                !is_same
            }
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.0.borrow().is_outdated
    }
}
