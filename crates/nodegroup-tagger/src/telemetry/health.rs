//! Whether the process is stuck. A failing AWS or API server does not count: a restart would not mend it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const BEAT: Duration = Duration::from_secs(10);
const LONGEST_WITHOUT_BEAT: Duration = Duration::from_secs(60);
/// Far above the time limit of any one call.
const LONGEST_WITHOUT_PROGRESS: Duration = Duration::from_secs(600);

pub struct Health(Mutex<Signs>);

struct Signs {
    ready: bool,
    beat: Instant,
    /// When the running pass, if there is one, last got anywhere.
    progress: Option<Instant>,
}

/// Marks a pass as running until it is dropped.
pub struct Busy<'a>(&'a Health);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.signs().progress = None;
    }
}

impl Health {
    pub fn new() -> Self {
        Self(Mutex::new(Signs {
            ready: false,
            beat: Instant::now(),
            progress: None,
        }))
    }

    fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Shows, for as long as it is polled, that the main thread turns.
    pub async fn beat(&self) {
        loop {
            self.signs().beat = Instant::now();
            tokio::time::sleep(BEAT).await;
        }
    }

    pub fn busy(&self) -> Busy<'_> {
        self.signs().progress = Some(Instant::now());
        Busy(self)
    }

    pub fn progress(&self) {
        for progress in &mut self.signs().progress {
            *progress = Instant::now();
        }
    }

    pub fn mark_ready(&self) {
        self.signs().ready = true;
    }

    pub fn live(&self, now: Instant) -> Result<(), &'static str> {
        let signs = self.signs();
        if now.duration_since(signs.beat) > LONGEST_WITHOUT_BEAT {
            Err("the main thread is stuck")
        } else if signs
            .progress
            .is_some_and(|progress| now.duration_since(progress) > LONGEST_WITHOUT_PROGRESS)
        {
            Err("a pass is stuck")
        } else {
            Ok(())
        }
    }

    /// A standby is ready too, or a rolling update would never finish.
    pub fn ready(&self) -> Result<(), &'static str> {
        if self.signs().ready {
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
    fn a_main_thread_that_stops_turning_is_not_live() {
        let health = Health::new();
        assert_eq!(health.live(Instant::now() + BEAT), Ok(()));
        assert_eq!(
            health.live(Instant::now() + 2 * LONGEST_WITHOUT_BEAT),
            Err("the main thread is stuck")
        );
    }

    #[test]
    fn a_pass_that_gets_nowhere_is_not_live_but_the_wait_between_passes_is() {
        let (health, later) = (Health::new(), Instant::now() + 2 * LONGEST_WITHOUT_PROGRESS);
        health.signs().beat = later;
        let busy = health.busy();
        assert_eq!(health.live(later), Err("a pass is stuck"));
        drop(busy);
        health.progress();
        assert_eq!(health.live(later), Ok(()));
    }
}
