//! When an ASG may be planned and written again. This lives in memory: a new leader starts afresh.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    api::Written,
    inventory::Tags,
    plan::ledger::{self, Ledger},
    report::{Change, Problem, Purpose},
};

/// This many repairs of one key within [`CONTEST_WINDOW`] mean that another tool is fighting over it.
pub const CONTESTED_AFTER: usize = 5;
const CONTEST_WINDOW: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long after a write a read may still miss it.
    pub settle: Duration,
    pub resync: Duration,
}

impl Timing {
    pub fn new(poll: Duration, resync: Duration) -> Self {
        Self { settle: poll.min(Duration::from_secs(5)), resync }
    }
}

/// A failure, and how long to leave its subject alone.
#[derive(Clone, Debug)]
pub struct Backoff {
    pub problem: Problem,
    wait: Duration,
    until: Instant,
}

impl Backoff {
    pub fn after(earlier: Option<&Self>, problem: Problem, now: Instant, timing: Timing) -> Self {
        let wait = earlier.map_or(timing.settle, |earlier| earlier.wait * 2).min(timing.resync);
        Self { problem, wait, until: now + wait }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.until
    }
}

/// What a plan needs to know of the recent past.
#[derive(Clone, Debug, Default)]
pub struct Recent {
    /// Writes that AWS acknowledged since the ledger was last stored.
    pub arrived: BTreeMap<String, Written>,
    /// Keys that another tool fights over, each with whether its next repair is due.
    pub contested: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Pacing {
    settles_at: Option<Instant>,
    /// The tags of the last trusted read, with the writes that succeeded since.
    assumed: Option<Tags>,
    arrived: BTreeMap<String, Written>,
    repairs: BTreeMap<String, Vec<Instant>>,
    backoff: Option<Backoff>,
}

impl Pacing {
    /// For an ASG that the last leader may have written to until `took_over`.
    pub fn inherited(ledger: &Ledger, took_over: Instant, timing: Timing) -> Self {
        let in_flight = ledger.values().any(|entry| !entry.unconfirmed.is_empty());
        Self { settles_at: in_flight.then(|| took_over + timing.settle), ..Self::default() }
    }

    /// Whether a read that began then is sure to show our last write. If so, it replaces what was assumed.
    pub fn accept_read(&mut self, began: Instant) -> bool {
        let trusted = self.settles_at.is_none_or(|settles_at| began >= settles_at);
        if trusted {
            (self.settles_at, self.assumed) = (None, None);
        }
        trusted
    }

    pub fn settles_at(&self) -> Option<Instant> {
        self.settles_at
    }

    /// The best guess at the ASG's tags. Good for reports, not for writes.
    pub fn assume<'a>(&'a self, read: &'a Tags) -> &'a Tags {
        self.assumed.as_ref().unwrap_or(read)
    }

    pub fn recent(&self, now: Instant, timing: Timing) -> Recent {
        let contested = self.repairs.iter().filter_map(|(key, times)| {
            let lately = times.iter().filter(|time| now.duration_since(**time) < CONTEST_WINDOW).count();
            let due = now.duration_since(*times.last()?) >= timing.resync;
            (lately >= CONTESTED_AFTER).then(|| (key.clone(), due))
        });
        Recent { arrived: self.arrived.clone(), contested: contested.collect() }
    }

    pub fn may_write(&self, now: Instant) -> bool {
        self.backoff.as_ref().is_none_or(|backoff| backoff.is_over(now))
    }

    /// The ledger that a plan made from [`Self::recent`] is stored.
    pub fn recorded(&mut self) {
        self.arrived.clear();
    }

    /// Call after any attempt to write, with the changes that AWS acknowledged.
    pub fn attempted(&mut self, read: &Tags, done: &[Change], now: Instant, timing: Timing) {
        let mut assumed = read.clone();
        for change in done {
            ledger::set(&mut assumed, &change.key, change.want.clone());
            self.arrived.insert(change.key.clone(), Written { tag: change.want.clone() });
            if change.purpose == Purpose::Repair {
                let times = self.repairs.entry(change.key.clone()).or_default();
                times.push(now);
                times.drain(..times.len().saturating_sub(CONTESTED_AFTER));
            }
        }
        self.repairs.retain(|_, times| times.iter().any(|time| now.duration_since(*time) < CONTEST_WINDOW));
        (self.settles_at, self.assumed) = (Some(now + timing.settle), Some(assumed));
    }

    pub fn ended(&mut self, outcome: Result<(), Problem>, now: Instant, timing: Timing) {
        self.backoff = outcome.err().map(|problem| Backoff::after(self.backoff.as_ref(), problem, now, timing));
    }

    /// Someone changed a policy or asked for a pass, perhaps after removing the cause.
    pub fn retry_now(&mut self, now: Instant) {
        self.backoff.iter_mut().for_each(|backoff| backoff.until = now);
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.backoff.as_ref().map(|backoff| &backoff.problem)
    }
}
