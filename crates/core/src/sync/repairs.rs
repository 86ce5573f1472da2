//! Notices another tool fighting over a key. This lives in memory: a new leader starts afresh.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::backoff::Timing;
use crate::plan::CONTESTED_AFTER;

const WINDOW: Duration = Duration::from_secs(3600);

/// The latest repairs of each key.
#[derive(Clone, Debug, Default)]
pub(super) struct Repairs(BTreeMap<String, Vec<Instant>>);

impl Repairs {
    pub fn add(&mut self, key: &str, now: Instant) {
        self.0
            .retain(|_, times| times.iter().any(|time| now.duration_since(*time) < WINDOW));
        let times = self.0.entry(key.to_owned()).or_default();
        times.push(now);
        times.drain(..times.len().saturating_sub(CONTESTED_AFTER));
    }

    pub fn add_contested<'a>(
        &'a self,
        resource: Option<&'a str>,
        all: &mut crate::plan::ContestedTags<'a>,
        now: Instant,
        timing: Timing,
    ) {
        for (key, times) in &self.0 {
            if times
                .iter()
                .filter(|time| now.duration_since(**time) < WINDOW)
                .count()
                >= CONTESTED_AFTER
            {
                all.insert(
                    resource,
                    key,
                    now.duration_since(times[times.len() - 1]) >= timing.resync,
                );
            }
        }
    }
}
