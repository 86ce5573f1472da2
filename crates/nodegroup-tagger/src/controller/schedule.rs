//! When the next pass is due, and whether it describes every node group afresh.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use nodegroup_tagger_core::policy::{Edition, Policies};

/// Even a pass that outlasts the poll interval is followed by a pause.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

pub struct Schedule {
    poll_interval: Duration,
    resync_interval: Duration,
    editions: Option<BTreeMap<String, Edition>>,
    poll_at: Instant,
    resync_at: Instant,
    /// A policy was edited since the node groups were last described.
    owes_edit: bool,
    /// Edits cause at most one full describe per poll interval.
    edits_wait_until: Instant,
}

/// What is new about a pass that begins.
pub struct PassKind {
    /// Someone applied a policy or asked for a pass, or a resync is due.
    pub retries: bool,
    pub describes_all: bool,
}

impl Schedule {
    pub fn new(poll_interval: Duration, resync_interval: Duration, now: Instant) -> Self {
        Self {
            poll_interval,
            resync_interval,
            editions: None,
            poll_at: now,
            resync_at: now,
            owes_edit: false,
            edits_wait_until: now,
        }
    }

    /// `is_describing`: the last full describe has not ended, so that only a request starts another.
    pub fn begin_poll(
        &mut self,
        policies: &Policies,
        is_describing: bool,
        now: Instant,
    ) -> PassKind {
        let editions = policies
            .0
            .iter()
            .map(|(name, it)| (name.clone(), it.edition.clone()))
            .collect::<BTreeMap<_, _>>();
        let before = self.editions.as_ref().unwrap_or(&editions);
        let edited = editions
            .iter()
            .filter(|(name, it)| before.get(*name) != Some(it))
            .collect::<Vec<_>>();
        let is_requested = edited.iter().any(|(name, it)| {
            before
                .get(*name)
                .is_some_and(|old| old.requested_at != it.requested_at)
        });
        self.owes_edit |= !edited.is_empty();

        let for_edit = self.owes_edit && now >= self.edits_wait_until;
        let describes_all = is_requested || (!is_describing && (for_edit || now >= self.resync_at));
        if describes_all {
            if std::mem::take(&mut self.owes_edit) {
                self.edits_wait_until = now + self.poll_interval;
            }
            self.resync_at = now + self.resync_interval;
        }
        let retries = describes_all || !edited.is_empty();
        (self.poll_at, self.editions) = (now + self.poll_interval, Some(editions));
        PassKind {
            retries,
            describes_all,
        }
    }

    /// `settles_at` is when a write can be confirmed.
    pub fn next_poll(
        &self,
        settles_at: Option<Instant>,
        is_describing: bool,
        read_ended: Instant,
    ) -> Instant {
        let describes = [
            Some(self.resync_at),
            self.owes_edit.then_some(self.edits_wait_until),
        ];
        let sooner = describes
            .into_iter()
            .filter(|_| !is_describing)
            .chain([settles_at])
            .flatten();
        sooner
            .fold(self.poll_at, Instant::min)
            .max(read_ended + LEAST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use nodegroup_tagger_core::policy::{Policy, StoredPolicy};

    use super::*;

    #[test]
    fn edits_every_two_seconds_cause_one_full_describe_a_poll_and_a_request_always_causes_one() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut schedule = Schedule::new(seconds(30), seconds(300), start);
        let mut describes = |second: u64, requested_at: Option<&str>| {
            let mut stored = StoredPolicy::from(std::sync::Arc::new(
                Policy::new("p", Default::default()).unwrap(),
            ));
            (stored.edition.generation, stored.edition.requested_at) =
                (second as i64, requested_at.map(Into::into));
            schedule
                .begin_poll(
                    &Policies([("p".to_owned(), stored)].into()),
                    false,
                    start + seconds(second),
                )
                .describes_all
        };
        assert_eq!(
            (0..70)
                .step_by(2)
                .filter(|second| describes(*second, None))
                .collect::<Vec<_>>(),
            [0, 2, 32, 62]
        );
        assert!(describes(71, Some("now")));
    }
}
