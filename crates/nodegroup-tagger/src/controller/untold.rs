//! What passes have found out about each policy, kept until the controller has told users.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nodegroup_tagger_core::{
    api::{PolicyStatus, Repair, limits::REPAIRS},
    plan::Summary,
    report::Purpose,
};

use super::{
    events::{self, Notice},
    outcome::Outcome,
};
use crate::kubernetes::{
    calls::Complaint,
    policies::{Edition, PolicySet},
};

#[derive(Default)]
pub struct News {
    /// With the edition that the pass saw.
    summary: Option<(Edition, Summary)>,
    /// That pass saw the policy deleted, and no state holds anything of it.
    released: bool,
    /// Not yet in the status; oldest first.
    repairs: Vec<Repair>,
    pub notices: Vec<Notice>,
    pub complaint: Complaint,
}

/// Adds the outcome of a pass over `set`, and returns the policies that have something new to be told.
pub fn take_in(
    all: &mut BTreeMap<String, News>,
    set: &PolicySet,
    summaries: BTreeMap<String, Summary>,
    outcome: &Outcome,
) -> Vec<String> {
    all.retain(|name, news| {
        set.editions.get(name).is_some_and(|now| news.summary.as_ref().is_none_or(|(before, _)| before.uid == now.uid))
    });
    let time = Time(Timestamp::now());
    for write in &outcome.writes {
        for (policy, changes) in events::by_policy(&write.changes) {
            let news = all.entry(policy.to_owned()).or_default();
            news.notices.push(Notice::of_changes(&write.node_group, &changes));
            let repairs = changes.iter().filter(|change| change.purpose == Purpose::Repair);
            news.repairs.extend(repairs.map(|it| Repair { time: time.clone(), drift: it.as_drift(&write.node_group) }));
            news.repairs.drain(..news.repairs.len().saturating_sub(REPAIRS));
        }
    }
    let mut changed = Vec::new();
    for (name, summary) in summaries {
        let news = all.entry(name.clone()).or_default();
        let owns_nothing = outcome.owners.as_ref().is_some_and(|owners| !owners.contains(&name));
        let released = set.policies.0[&name].deleting && owns_nothing;
        let summary = Some((set.editions[&name].clone(), summary));
        if news.summary != summary || news.released != released || !news.notices.is_empty() {
            (news.summary, news.released) = (summary, released);
            changed.push(name);
        }
    }
    changed
}

impl News {
    fn summary_of(&self, edition: &Edition) -> Option<&Summary> {
        self.summary.as_ref().filter(|(seen, _)| seen == edition).map(|(_, summary)| summary)
    }

    pub fn has_released(&self, edition: &Edition) -> bool {
        self.released && self.summary_of(edition).is_some()
    }

    /// `None` until a pass has seen this edition.
    pub fn status(&self, edition: &Edition, before: &PolicyStatus) -> Option<PolicyStatus> {
        let mut after = self.summary_of(edition)?.status(before, edition.generation, Timestamp::now());
        after.last_handled_reconcile_at = edition.requested_at.clone().or(after.last_handled_reconcile_at);
        after.recent_repairs = self.repairs.iter().rev().chain(&before.recent_repairs).take(REPAIRS).cloned().collect();
        Some(after)
    }

    pub fn status_was_written(&mut self, policy: &str, before: &PolicyStatus, after: &PolicyStatus) {
        self.repairs.retain(|repair| !after.recent_repairs.contains(repair));
        self.notices.extend(Notice::of_new_problems(policy, before, after));
    }
}
