//! How long to wait after a write, and after a failure.

use std::time::{Duration, Instant};

use crate::report::Problem;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long after a write a read may still miss it.
    pub settle: Duration,
    pub resync: Duration,
}

impl Timing {
    pub fn new(poll: Duration, resync: Duration) -> Self {
        Self {
            settle: poll.min(Duration::from_secs(5)),
            resync,
        }
    }
}

/// A failure, and how long to leave alone what failed.
#[derive(Clone, Debug)]
pub struct Backoff {
    pub problem: Problem,
    wait: Duration,
    until: Instant,
}

impl Backoff {
    pub fn after(earlier: Option<&Self>, problem: Problem, now: Instant, timing: Timing) -> Self {
        let wait = earlier
            .map_or(timing.settle, |earlier| earlier.wait * 2)
            .min(timing.resync);
        Self {
            problem,
            wait,
            until: now + wait,
        }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.until
    }

    /// If it fails again, the wait still doubles.
    pub(super) fn cut_short(&mut self, now: Instant) {
        self.until = now;
    }
}
