//! When the next poll is due, and how much it reads.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::timing::Timing;
use crate::policy::Policies;

/// Even a pass that outlasts the poll interval is followed by a pause.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(super) struct Schedule {
    timing: Timing,
    policies_at_last_poll: Option<Arc<Policies>>,
    poll_at: Instant,
    resync_at: Instant,
    /// A policy was edited since the node groups were last described.
    has_undescribed_edit: bool,
    /// Edits cause at most one describe of every node group per poll interval.
    edits_describe_at: Instant,
}

/// What a poll does besides reading the ASGs.
pub(super) struct Poll {
    pub describes_every_group: bool,
    pub retry: Retry,
}

/// How soon to try again what failed or was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retry {
    WhenDue,
    /// Someone edited a policy, perhaps after removing the cause.
    WithoutBackoff,
    /// Someone asked for a pass. Each ASG tries one of its refused keys, without waiting its turn.
    EveryAsg,
}

impl Schedule {
    pub fn new(timing: Timing, now: Instant) -> Self {
        Self {
            timing,
            policies_at_last_poll: None,
            poll_at: now,
            resync_at: now,
            has_undescribed_edit: false,
            edits_describe_at: now,
        }
    }

    /// While `is_describing`, the last describe of every group has not ended, and only a user's
    /// request starts another.
    pub fn begin_poll(
        &mut self,
        policies: &Arc<Policies>,
        is_describing: bool,
        now: Instant,
    ) -> Poll {
        let retry = match self.policies_at_last_poll.replace(policies.clone()) {
            Some(before) => retry_for_changes(&before, policies),
            None => Retry::WhenDue,
        };
        if retry != Retry::WhenDue {
            self.has_undescribed_edit = true;
        }
        let is_describe_due = !is_describing && now >= self.next_describe_at();
        let describes_every_group = is_describe_due || retry == Retry::EveryAsg;
        if describes_every_group {
            if self.has_undescribed_edit {
                self.edits_describe_at = now + self.timing.poll;
            }
            self.has_undescribed_edit = false;
            self.resync_at = now + self.timing.resync;
        }
        self.poll_at = now + self.timing.poll;
        Poll {
            describes_every_group,
            retry,
        }
    }

    fn next_describe_at(&self) -> Instant {
        if self.has_undescribed_edit {
            self.resync_at.min(self.edits_describe_at)
        } else {
            self.resync_at
        }
    }

    /// A poll comes early to confirm writes once they have settled, and to describe the groups.
    pub fn next_poll_at(
        &self,
        settles_at: Option<Instant>,
        is_describing: bool,
        last_read_ended: Instant,
    ) -> Instant {
        let mut poll_at = self.poll_at;
        if let Some(settles_at) = settles_at {
            poll_at = poll_at.min(settles_at);
        }
        if !is_describing {
            poll_at = poll_at.min(self.next_describe_at());
        }
        poll_at.max(last_read_ended + LEAST_PAUSE)
    }
}

fn retry_for_changes(before: &Policies, after: &Policies) -> Retry {
    let mut retry = Retry::WhenDue;
    for (name, stored) in &after.0 {
        match before.0.get(name) {
            Some(old) if old.revision.requested_at != stored.revision.requested_at => {
                return Retry::EveryAsg;
            }
            Some(old) if old.revision == stored.revision => {}
            _ => retry = Retry::WithoutBackoff,
        }
    }
    retry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Policy, StoredPolicy};

    #[test]
    fn edits_every_two_seconds_cause_one_full_describe_a_poll_and_a_request_always_causes_one() {
        let start = Instant::now();
        let timing = Timing::new(Duration::from_secs(30), Duration::from_secs(300));
        let mut schedule = Schedule::new(timing, start);
        let mut describes = |second: u64, requested_at: Option<&str>| {
            let policy = Policy::new("p", Default::default()).unwrap();
            let mut stored = StoredPolicy::from(Arc::new(policy));
            stored.revision.generation = second as i64;
            stored.revision.requested_at = requested_at.map(Into::into);
            let policies = Arc::new(Policies([("p".to_owned(), stored)].into()));
            let now = start + Duration::from_secs(second);
            schedule
                .begin_poll(&policies, false, now)
                .describes_every_group
        };
        let mut seconds: Vec<_> = (0..70).step_by(2).collect();
        seconds.retain(|second| describes(*second, None));
        assert_eq!(seconds, [0, 2, 32, 62]);
        assert!(describes(71, Some("now")));
    }
}
