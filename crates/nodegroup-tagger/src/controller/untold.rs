//! What passes have found out about each policy, kept until users have been told.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nodegroup_tagger_core::{
    api::{PolicyStatus, Repair, limits::REPAIRS},
    plan::Summary,
    policy::{Edition, Policies, StoredPolicy},
};

use super::events::{Notice, PolicyChanges};
use crate::telemetry::logs::LoggedProblem;

pub struct PassResult<'a> {
    pub policies: &'a Policies,
    pub summaries: BTreeMap<String, Summary>,
    pub made: Vec<PolicyChanges>,
    /// The deleted policies that have nothing left to release.
    pub released: BTreeSet<String>,
    /// All that a request for a pass asks for has been done.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Untold {
    /// With the edition that the pass saw.
    summary: Option<(Edition, Summary)>,
    handled_request: Option<String>,
    released: bool,
    /// Not yet in the status; oldest first.
    repairs: Vec<Repair>,
    pub notices: Vec<Notice>,
    pub logged: LoggedProblem,
}

/// Returns the policies that have something new to be told.
pub fn take_in(all: &mut BTreeMap<String, Untold>, result: PassResult) -> Vec<String> {
    let PassResult {
        policies,
        summaries,
        made,
        released,
        is_complete,
    } = result;
    all.retain(|name, untold| {
        let is_same = |now: &StoredPolicy| {
            untold
                .summary
                .as_ref()
                .is_none_or(|(before, _)| before.uid == now.edition.uid)
        };
        policies.0.get(name).is_some_and(is_same)
    });
    let time = Time(Timestamp::now());
    for PolicyChanges {
        policy,
        notice,
        repairs,
    } in made
    {
        let untold = all.entry(policy).or_default();
        untold.notices.push(notice);
        untold
            .repairs
            .extend(repairs.into_iter().map(|drift| Repair {
                time: time.clone(),
                drift,
            }));
        untold
            .repairs
            .drain(..untold.repairs.len().saturating_sub(REPAIRS));
    }
    let mut changed = Vec::new();
    for (name, summary) in summaries {
        let (untold, edition) = (
            all.entry(name.clone()).or_default(),
            &policies.0[&name].edition,
        );
        let handled = if is_complete {
            &edition.requested_at
        } else {
            &untold.handled_request
        };
        let new = (
            Some((edition.clone(), summary)),
            released.contains(&name),
            handled.clone(),
        );
        if (&untold.summary, untold.released, &untold.handled_request) != (&new.0, new.1, &new.2)
            || !untold.notices.is_empty()
        {
            (untold.summary, untold.released, untold.handled_request) = new;
            changed.push(name);
        }
    }
    changed
}

impl Untold {
    fn summary_of(&self, edition: &Edition) -> Option<&Summary> {
        self.summary
            .as_ref()
            .filter(|(seen, _)| seen == edition)
            .map(|(_, summary)| summary)
    }

    pub fn has_released(&self, edition: &Edition) -> bool {
        self.released && self.summary_of(edition).is_some()
    }

    /// `None` until a pass has seen this edition.
    pub fn status(&self, edition: &Edition, before: &PolicyStatus) -> Option<PolicyStatus> {
        let mut after =
            self.summary_of(edition)?
                .status(before, edition.generation, Timestamp::now());
        after.last_handled_reconcile_at = self
            .handled_request
            .clone()
            .or(after.last_handled_reconcile_at);
        after.recent_repairs = self
            .repairs
            .iter()
            .rev()
            .chain(&before.recent_repairs)
            .take(REPAIRS)
            .cloned()
            .collect();
        Some(after)
    }

    pub fn status_was_written(
        &mut self,
        policy: &str,
        before: &PolicyStatus,
        after: &PolicyStatus,
    ) {
        self.repairs
            .retain(|repair| !after.recent_repairs.contains(repair));
        self.notices
            .extend(Notice::of_new_problems(policy, before, after));
    }
}
