//! Reads that a pass waits for only a while. One that is late goes on, and its answer is kept for a later pass.

use std::{
    cell::RefCell,
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodegroup_tagger_core::{
    policy::Need,
    report::{Problem, Read},
    sync::{Backoff, Timing},
};
use tokio::time::timeout_at;

/// How long a read of something that is known already is waited for.
const PATIENCE: Duration = Duration::from_millis(600);
/// First reads are waited for while one is answered this often, which is longer than the rate limit ever pauses.
const PATIENCE_WITH_FIRST_READS: Duration = Duration::from_millis(1250);

/// Something that is read, and kept between passes.
pub struct Cached<T>(Rc<RefCell<Slot<T>>>);

struct Slot<T> {
    value: Option<T>,
    failure: Option<Backoff>,
    /// Of the read that last ended.
    began: Option<Instant>,
    is_outdated: bool,
    is_in_flight: bool,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(Slot {
            value: None,
            failure: None,
            began: None,
            is_outdated: true,
            is_in_flight: false,
        })))
    }
}

impl<T: Clone> Cached<T> {
    /// `what` names it, should it have had no answer yet.
    pub fn get(&self, what: &str) -> Read<T> {
        self.problem().map_or_else(
            || self.last_known().ok_or_else(|| Problem::unread(what)),
            Err,
        )
    }

    pub fn last_known(&self) -> Option<T> {
        self.0.borrow().value.clone()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.0
            .borrow()
            .failure
            .as_ref()
            .map(|failure| failure.problem.clone())
    }

    pub fn began(&self) -> Option<Instant> {
        self.0.borrow().began
    }

    pub fn outdate(&self) {
        self.0.borrow_mut().is_outdated = true;
    }

    pub fn is_current(&self) -> bool {
        !self.0.borrow().is_outdated && !self.0.borrow().is_in_flight
    }

    fn is_due(&self, need: Need) -> bool {
        let slot = self.0.borrow();
        let is_retried = |it: &Backoff| {
            it.is_over(Instant::now()) && (need == Need::Required || !it.problem.is_denial())
        };
        !slot.is_in_flight && (slot.is_outdated || slot.failure.as_ref().is_some_and(is_retried))
    }
}

struct Answer {
    round: u64,
    is_first: bool,
    is_news: bool,
}

pub struct InFlight<'a> {
    timing: Timing,
    /// The longest that one round of reads is waited for. A command has no limit.
    longest_wait: Option<Duration>,
    reads: FuturesUnordered<LocalBoxFuture<'a, Answer>>,
    round: u64,
    of_this_round: usize,
    first_reads: usize,
    first_read_moved: Instant,
    /// An answer that was no longer waited for has changed something.
    pub has_late_news: bool,
}

impl<'a> InFlight<'a> {
    pub fn new(timing: Timing, longest_wait: Option<Duration>) -> Self {
        let (reads, first_read_moved) = (FuturesUnordered::new(), Instant::now());
        Self {
            timing,
            longest_wait,
            reads,
            round: 0,
            of_this_round: 0,
            first_reads: 0,
            first_read_moved,
            has_late_news: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    /// Starts `read` if what is cached is outdated, or failed long enough ago.
    pub fn start_if_due<T: Clone + PartialEq + 'a, F: Future<Output = Read<T>> + 'a>(
        &mut self,
        cached: &Cached<T>,
        need: Need,
        read: impl FnOnce() -> F,
    ) {
        if !cached.is_due(need) {
            return;
        }
        let (slot, read, began, is_first) = (
            cached.0.clone(),
            read(),
            Instant::now(),
            cached.began().is_none(),
        );
        (
            slot.borrow_mut().is_outdated,
            slot.borrow_mut().is_in_flight,
        ) = (false, true);
        self.of_this_round += 1;
        if is_first {
            (self.first_reads, self.first_read_moved) = (self.first_reads + 1, began);
        }
        let Self { timing, round, .. } = *self;
        self.reads.push(Box::pin(async move {
            let answer = read.await;
            let mut slot = slot.borrow_mut();
            let is_same = match (&answer, &slot.failure) {
                (Ok(value), None) => slot.value.as_ref() == Some(value),
                (Err(problem), Some(failure)) => *problem == failure.problem,
                _ => false,
            };
            (slot.is_in_flight, slot.began) = (false, Some(began));
            match answer {
                Ok(value) => (slot.value, slot.failure) = (Some(value), None),
                Err(problem) => {
                    slot.failure = Some(Backoff::after(
                        slot.failure.as_ref(),
                        problem,
                        Instant::now(),
                        timing,
                    ));
                }
            }
            Answer {
                round,
                is_first,
                is_news: !is_same || slot.is_outdated,
            }
        }));
    }

    /// Never returns while nothing is in flight.
    pub async fn next_answer(&mut self) {
        let Some(answer) = self.reads.next().await else {
            return std::future::pending().await;
        };
        if answer.round == self.round {
            self.of_this_round -= 1;
        } else {
            self.has_late_news |= answer.is_news;
        }
        if answer.is_first {
            (self.first_reads, self.first_read_moved) = (self.first_reads - 1, Instant::now());
        }
    }

    /// Ends a round of reads.
    pub async fn wait_a_while(&mut self) {
        let began = Instant::now();
        while !self.is_empty() {
            let Some(longest) = self.longest_wait else {
                self.next_answer().await;
                continue;
            };
            let for_this_round = (self.of_this_round > 0).then_some(began + PATIENCE);
            let for_first_reads =
                (self.first_reads > 0).then_some(self.first_read_moved + PATIENCE_WITH_FIRST_READS);
            let Some(deadline) = for_this_round.max(for_first_reads) else {
                break;
            };
            if timeout_at(deadline.min(began + longest).into(), self.next_answer())
                .await
                .is_err()
            {
                break;
            }
        }
        (self.round, self.of_this_round) = (self.round + 1, 0);
    }

    /// Awaits `work`, while the reads go on.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = self.next_answer() => {}
            }
        }
    }
}
