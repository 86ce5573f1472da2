//! Keys that AWS refused when they were sent alone. They stay out of other calls, and are tried again by themselves.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::backoff::{Backoff, Timing};
use crate::{
    api::Tag,
    report::{Change, Problem, Report, named},
};

/// If every key is refused, each back-off still costs only this many calls.
const RETRIES_AT_ONCE: usize = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Refusals {
    /// What was wanted, and what AWS said. Another value gets a fresh try.
    by_key: BTreeMap<String, (Option<Tag>, Problem)>,
    /// Kept apart, since a plan that cannot make room by a deletion wants something else of the key instead.
    undeletable: BTreeSet<String>,
    backoff: Option<Backoff>,
    /// The keys take turns.
    retries: usize,
}

impl Refusals {
    pub fn holds(&self, change: &Change) -> bool {
        self.by_key
            .get(&change.key)
            .is_some_and(|(want, _)| *want == change.want)
    }

    pub fn undeletable(&self) -> BTreeSet<&str> {
        self.undeletable.iter().map(String::as_str).collect()
    }

    /// Forgets the refusals of what is no longer wanted, and tells each policy of its own.
    pub fn review<'a>(
        &mut self,
        wanted: impl Iterator<Item = &'a Change>,
        report: &mut Report,
        now: Instant,
        timing: Timing,
    ) {
        if self.backoff.is_none() {
            return;
        }
        let held = wanted
            .filter(|change| self.holds(change))
            .map(|it| (&it.key, &it.policy))
            .collect::<BTreeMap<_, _>>();
        self.by_key.retain(|key, _| held.contains_key(key));
        if self.by_key.is_empty() && self.undeletable.is_empty() && self.retry_is_due(now) {
            self.backoff = None;
        } else if self.retry_is_due(now) {
            self.undeletable
                .retain(|key| self.by_key.get(key).is_some_and(|(want, _)| want.is_none()));
            if held.is_empty() {
                self.take_retries(now, timing);
            }
        }
        let mut findings = BTreeMap::new();
        for (key, (_, problem)) in &self.by_key {
            findings
                .entry((held[key], problem.reason))
                .or_insert((problem, Vec::new()))
                .1
                .push(key);
        }
        for ((policy, reason), (problem, keys)) in findings {
            report.add_finding(
                policy,
                Problem::new(reason, format!("{}: {problem}", named("tag", &keys))),
            );
        }
    }

    pub fn retry_is_due(&self, now: Instant) -> bool {
        self.backoff
            .as_ref()
            .is_some_and(|backoff| backoff.is_over(now))
    }

    /// The keys to try again now, which starts the next wait.
    pub fn take_retries(&mut self, now: Instant, timing: Timing) -> BTreeSet<String> {
        let Some(earlier) = self.backoff.take_if(|backoff| backoff.is_over(now)) else {
            return BTreeSet::new();
        };
        self.backoff = Some(Backoff::after(
            Some(&earlier),
            earlier.problem.clone(),
            now,
            timing,
        ));
        let first = self.retries % self.by_key.len().max(1);
        self.retries = first + RETRIES_AT_ONCE;
        self.by_key
            .keys()
            .cycle()
            .skip(first)
            .take(RETRIES_AT_ONCE)
            .cloned()
            .collect()
    }

    pub fn refused(&mut self, change: &Change, problem: Problem, now: Instant, timing: Timing) {
        self.backoff
            .get_or_insert_with(|| Backoff::after(None, problem.clone(), now, timing));
        self.undeletable
            .extend(change.want.is_none().then(|| change.key.clone()));
        self.by_key
            .insert(change.key.clone(), (change.want.clone(), problem));
    }

    /// If a refused key gets through, the cause may be gone for all.
    pub fn accepted(&mut self, change: &Change) {
        if self.holds(change) {
            *self = Self::default();
        }
    }

    pub fn retry_now(&mut self, now: Instant) {
        for backoff in &mut self.backoff {
            backoff.cut_short(now);
        }
    }
}

/// AWS does not say which key or id failed a call, so halving finds it: at most two calls for each.
pub(super) fn halves<T>(mut items: Vec<T>) -> [Vec<T>; 2] {
    let second = items.split_off(items.len().div_ceil(2));
    [items, second]
}
