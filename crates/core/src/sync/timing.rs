//! How long to wait between reads, after a write, and after a failure.

use std::time::{Duration, Instant};

/// A write to AWS is given up after this long. It is taken to have arrived by then, or never to.
pub const WRITE_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How often the ASGs are read.
    pub poll: Duration,
    /// How long after a write a read may still miss it.
    pub settle: Duration,
    /// How often every node group is described afresh. No back-off is longer than this.
    pub resync: Duration,
}

impl Timing {
    pub fn new(poll: Duration, resync: Duration) -> Self {
        Self {
            poll,
            settle: poll.min(Duration::from_secs(5)),
            resync,
        }
    }
}

/// How long to leave alone something that failed. The wait doubles with each further failure.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    wait: Duration,
    until: Instant,
}

impl Backoff {
    /// The back-off for a failure at `now`. `earlier` is that of the failure before it, if any.
    pub fn after(earlier: Option<Self>, now: Instant, timing: Timing) -> Self {
        let wait = match earlier {
            Some(earlier) => earlier.wait * 2,
            None => timing.settle,
        };
        let wait = wait.min(timing.resync);
        Self {
            wait,
            until: now + wait,
        }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.until
    }

    /// Ends the wait. If the next attempt fails too, the wait still doubles.
    pub(super) fn cut_short(&mut self, now: Instant) {
        self.until = now;
    }
}
