//! Runs reads side by side, and decides how long each is waited for.
//!
//! A read is **awaited** until it is answered or given up on. One that is given up on goes on in
//! the background. If its answer changes anything, that is **late news**, and calls for a new pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    mem,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodegroup_tagger_core::{policy::Need, report::Read, sync::Timing};

use super::cached::{Cached, ReadId};

/// How long a read is awaited if an earlier answer can stand in for it.
pub const PATIENCE: Duration = Duration::from_millis(600);
/// First reads have nothing to stand in for them. They are awaited for as long as one of them is
/// answered this often, which is longer than the rate limit ever pauses.
const BETWEEN_FIRST_ANSWERS: Duration = Duration::from_millis(1250);

struct Answer {
    id: ReadId,
    has_changed: bool,
    /// The value was outdated while it was being read, so it must be read again.
    is_outdated: bool,
}

pub struct InFlight<'a> {
    timing: Timing,
    /// The longest that one wait may last. With `None`, no read is ever given up on.
    longest_wait: Option<Duration>,
    wait_began: Instant,
    reads: FuturesUnordered<LocalBoxFuture<'a, Answer>>,
    reads_started: u64,
    /// The reads of what has never been answered, whether or not they are awaited.
    first_reads: BTreeSet<ReadId>,
    /// When a first read last began or was answered.
    first_reads_progressed_at: Instant,
    awaited_first_reads: BTreeSet<ReadId>,
    /// The other awaited reads, each with the time at which it began.
    awaited_repeats: BTreeMap<ReadId, Instant>,
    has_late_news: bool,
}

impl<'a> InFlight<'a> {
    pub fn new(timing: Timing, longest_wait: Option<Duration>) -> Self {
        Self {
            timing,
            longest_wait,
            wait_began: Instant::now(),
            reads: FuturesUnordered::new(),
            reads_started: 0,
            first_reads: BTreeSet::new(),
            first_reads_progressed_at: Instant::now(),
            awaited_first_reads: BTreeSet::new(),
            awaited_repeats: BTreeMap::new(),
            has_late_news: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    pub fn has_late_news(&self) -> bool {
        self.has_late_news
    }

    /// Call this when a pass is about to take in every answer so far.
    pub fn clear_late_news(&mut self) {
        self.has_late_news = false;
    }

    /// Starts `read` if the cached answer is outdated, or is a failure whose back-off is over.
    pub fn start_if_due<T, F>(
        &mut self,
        cached: &Cached<T>,
        need: Need,
        read: impl FnOnce() -> F,
    ) -> Option<ReadId>
    where
        T: Clone + PartialEq + 'a,
        F: Future<Output = Read<T>> + 'a,
    {
        if !cached.is_due(need) {
            return None;
        }
        self.reads_started += 1;
        let id = ReadId(self.reads_started);
        let began = Instant::now();
        if cached.began().is_none() {
            self.first_reads.insert(id);
            self.awaited_first_reads.insert(id);
            self.first_reads_progressed_at = began;
        } else {
            self.awaited_repeats.insert(id, began);
        }

        cached.read_began(id);
        let cached = cached.clone();
        let timing = self.timing;
        let answer = read();
        self.reads.push(Box::pin(async move {
            let has_changed = cached.read_ended(answer.await, began, timing);
            Answer {
                id,
                has_changed,
                is_outdated: cached.is_outdated(),
            }
        }));
        Some(id)
    }

    /// Drives the reads until one is answered. It is safe to cancel, and never returns while
    /// nothing is in flight.
    pub async fn next_answer(&mut self) -> ReadId {
        let Some(answer) = self.reads.next().await else {
            return pending().await;
        };
        let id = answer.id;
        if answer.is_outdated || (answer.has_changed && !self.awaits(id)) {
            self.has_late_news = true;
        }
        if self.first_reads.remove(&id) {
            self.first_reads_progressed_at = Instant::now();
        }
        self.awaited_first_reads.remove(&id);
        self.awaited_repeats.remove(&id);
        id
    }

    /// Begins a pass's wait. First reads that an earlier pass left behind are awaited again, if
    /// they are still being answered.
    pub fn begin_wait(&mut self) {
        self.wait_began = Instant::now();
        self.awaited_first_reads.clone_from(&self.first_reads);
        self.give_up_on_overdue();
    }

    pub fn awaits(&self, id: ReadId) -> bool {
        self.awaited_first_reads.contains(&id) || self.awaited_repeats.contains_key(&id)
    }

    pub fn awaits_any(&self) -> bool {
        !self.awaited_first_reads.is_empty() || !self.awaited_repeats.is_empty()
    }

    pub fn ever_gives_up(&self) -> bool {
        self.longest_wait.is_some()
    }

    /// When the next read will be overdue.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.first_reads_deadline(), self.oldest_repeat_deadline()];
        deadlines.into_iter().flatten().min()
    }

    /// Returns the reads that are now no longer awaited.
    pub fn give_up_on_overdue(&mut self) -> Vec<ReadId> {
        let now = Instant::now();
        let mut given_up = Vec::new();
        if self.first_reads_deadline().is_some_and(|at| now >= at) {
            given_up.extend(mem::take(&mut self.awaited_first_reads));
        }
        while self.oldest_repeat_deadline().is_some_and(|at| now >= at)
            && let Some((id, _)) = self.awaited_repeats.pop_first()
        {
            given_up.push(id);
        }
        given_up
    }

    fn first_reads_deadline(&self) -> Option<Instant> {
        if self.awaited_first_reads.is_empty() {
            return None;
        }
        let wait_ends_at = self.wait_began + self.longest_wait?;
        Some(wait_ends_at.min(self.first_reads_progressed_at + BETWEEN_FIRST_ANSWERS))
    }

    fn oldest_repeat_deadline(&self) -> Option<Instant> {
        if !self.ever_gives_up() {
            return None;
        }
        let (_, &began) = self.awaited_repeats.first_key_value()?;
        Some(began + PATIENCE)
    }
}
