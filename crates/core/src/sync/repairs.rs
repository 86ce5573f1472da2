//! Counts repairs, to notice another tool fighting over a tag. The counts live in memory, so a new
//! leader starts afresh.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::timing::Timing;
use crate::plan::{CONTESTED_AFTER, ContestedTags};

const WINDOW: Duration = Duration::from_hours(1);

/// The times of the latest repairs, oldest first, by resource and key. A resource of `None` is the
/// ASG itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Repairs(BTreeMap<(Option<String>, String), Vec<Instant>>);

impl Repairs {
    pub fn add(&mut self, resource: Option<&str>, key: &str, now: Instant) {
        let tag = (resource.map(str::to_owned), key.to_owned());
        let times = self.0.entry(tag).or_default();
        if times.len() == CONTESTED_AFTER {
            times.remove(0);
        }
        times.push(now);
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, times| {
            times.retain(|time| now.duration_since(*time) < WINDOW);
            !times.is_empty()
        });
    }

    pub fn contested(&self, now: Instant, timing: Timing) -> ContestedTags<'_> {
        let mut contested = ContestedTags::default();
        for ((resource, key), times) in &self.0 {
            if times.len() == CONTESTED_AFTER
                && let Some(latest) = times.last()
            {
                let is_repair_due = now.duration_since(*latest) >= timing.resync;
                contested.insert(resource.as_deref(), key, is_repair_due);
            }
        }
        contested
    }
}
