//! Answers the liveness and readiness probes.
//!
//! The process is live unless it is stuck. Failures of AWS or of the API server do not count,
//! because a restart would not fix them.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const BEAT_EVERY: Duration = Duration::from_secs(10);
const LONGEST_WITHOUT_BEAT: Duration = Duration::from_secs(60);

/// This is far above the time limit of any one call, so a slow pass is not taken for a stuck one.
const LONGEST_WITHOUT_PROGRESS: Duration = Duration::from_secs(600);

pub struct Health(Mutex<State>);

struct State {
    is_ready: bool,
    last_beat: Instant,
    /// When the running pass last made progress. It is `None` between passes.
    last_progress: Option<Instant>,
}

/// Marks a pass as running until it is dropped.
pub struct RunningPass<'a>(&'a Health);

impl Drop for RunningPass<'_> {
    fn drop(&mut self) {
        self.0.state().last_progress = None;
    }
}

impl Health {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            is_ready: false,
            last_beat: Instant::now(),
            last_progress: None,
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a heartbeat for ever. Run it on the main thread, so that the beats stop if that
    /// thread is blocked.
    pub async fn beat(&self) {
        loop {
            self.state().last_beat = Instant::now();
            tokio::time::sleep(BEAT_EVERY).await;
        }
    }

    /// Records that a pass has begun. It must make progress until the result is dropped.
    pub fn busy(&self) -> RunningPass<'_> {
        self.state().last_progress = Some(Instant::now());
        RunningPass(self)
    }

    /// Records that the running pass, if there is one, has made progress.
    pub fn progress(&self) {
        if let Some(last_progress) = &mut self.state().last_progress {
            *last_progress = Instant::now();
        }
    }

    pub fn mark_ready(&self) {
        self.state().is_ready = true;
    }

    pub fn live(&self, now: Instant) -> Result<(), &'static str> {
        let state = self.state();
        if now.duration_since(state.last_beat) > LONGEST_WITHOUT_BEAT {
            return Err("the main thread is stuck");
        }
        if let Some(last_progress) = state.last_progress
            && now.duration_since(last_progress) > LONGEST_WITHOUT_PROGRESS
        {
            return Err("a pass is stuck");
        }
        Ok(())
    }

    /// A standby is ready too, because a rolling update would otherwise never finish.
    pub fn ready(&self) -> Result<(), &'static str> {
        if self.state().is_ready {
            Ok(())
        } else {
            Err("the Lease has not been read yet")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_main_thread_that_is_blocked_is_not_live() {
        let health = Health::new();
        assert_eq!(health.live(Instant::now() + BEAT_EVERY), Ok(()));
        assert_eq!(
            health.live(Instant::now() + 2 * LONGEST_WITHOUT_BEAT),
            Err("the main thread is stuck")
        );
    }

    #[test]
    fn a_pass_that_gets_nowhere_is_not_live_but_the_wait_between_passes_is() {
        let health = Health::new();
        let later = Instant::now() + 2 * LONGEST_WITHOUT_PROGRESS;
        health.state().last_beat = later;
        let busy = health.busy();
        assert_eq!(health.live(later), Err("a pass is stuck"));
        drop(busy);
        health.progress();
        assert_eq!(health.live(later), Ok(()));
    }
}
