//! What the passes have found out about each policy. It is kept until it is in the policy's status
//! and Events.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nodegroup_tagger_core::{
    api::{PolicyStatus, Repair, limits::REPAIRS},
    plan::Summary,
    policy::{Policies, Revision},
    report::Problem,
    sync::Publication,
};

use super::events::{self, EventDraft, PolicyChanges};
use crate::telemetry::logs::LoggedProblem;

/// By the name of the policy.
#[derive(Default)]
pub struct PendingUpdates(BTreeMap<String, PendingUpdate>);

#[derive(Default)]
pub struct PendingUpdate {
    result: Option<PassResult>,
    /// The last request for a pass that has been carried out in full.
    handled_request: Option<String>,
    /// The repairs that are not yet in the status, oldest first.
    repairs: Vec<Repair>,
    pub events: Vec<EventDraft>,
    /// Why the last write to the policy failed.
    pub write_problem: LoggedProblem,
}

/// What the last pass found for one policy.
#[derive(PartialEq)]
struct PassResult {
    /// The policy as that pass saw it.
    revision: Revision,
    summary: Summary,
    has_nothing_to_release: bool,
}

/// A status that differs from the stored one.
pub struct NewStatus {
    pub status: PolicyStatus,
    /// The problems that the stored status did not have.
    new_problems: Vec<Problem>,
}

impl PendingUpdates {
    pub fn of(&mut self, policy: &str) -> &mut PendingUpdate {
        self.0.entry(policy.to_owned()).or_default()
    }

    /// Returns the policies that have something new to be told.
    pub fn take_in(
        &mut self,
        publication: Publication,
        changes: Vec<PolicyChanges>,
    ) -> Vec<String> {
        self.forget_policies_that_are_gone(&publication.policies);
        let now = Time(Timestamp::now());
        for changes in changes {
            self.of(&changes.policy).add_changes(changes, &now);
        }

        let mut with_news = Vec::new();
        for (name, summary) in publication.summaries {
            if publication.changed_during_read.contains(&name) {
                continue;
            }
            let result = PassResult {
                revision: publication.policies.0[&name].revision.clone(),
                summary,
                has_nothing_to_release: publication.released.contains(&name),
            };
            if self.of(&name).set_result(result, publication.is_complete) {
                with_news.push(name);
            }
        }
        with_news
    }

    /// A policy that was deleted and made again under its name is another policy.
    fn forget_policies_that_are_gone(&mut self, policies: &Policies) {
        self.0.retain(
            |name, update| match (policies.0.get(name), &update.result) {
                (Some(stored), Some(result)) => stored.revision.uid == result.revision.uid,
                (Some(_), None) => true,
                (None, _) => false,
            },
        );
    }
}

impl PendingUpdate {
    fn add_changes(&mut self, changes: PolicyChanges, now: &Time) {
        self.events.push(changes.event);
        for drift in changes.repairs {
            let time = now.clone();
            self.repairs.push(Repair { time, drift });
        }
        let surplus = self.repairs.len().saturating_sub(REPAIRS);
        self.repairs.drain(..surplus);
    }

    /// Returns whether there is something new to tell.
    fn set_result(&mut self, result: PassResult, is_complete: bool) -> bool {
        let mut has_news = !self.events.is_empty() || self.result.as_ref() != Some(&result);
        if is_complete && self.handled_request != result.revision.requested_at {
            self.handled_request
                .clone_from(&result.revision.requested_at);
            has_news = true;
        }
        self.result = Some(result);
        has_news
    }

    fn result_for(&self, revision: &Revision) -> Option<&PassResult> {
        self.result
            .as_ref()
            .filter(|result| result.revision == *revision)
    }

    pub fn has_nothing_to_release(&self, revision: &Revision) -> bool {
        self.result_for(revision)
            .is_some_and(|result| result.has_nothing_to_release)
    }

    /// `None` if the `stored` status is right, or no pass has seen this revision of the policy yet.
    pub fn new_status(&self, revision: &Revision, stored: &PolicyStatus) -> Option<NewStatus> {
        let summary = &self.result_for(revision)?.summary;
        let mut status = summary.status(stored, revision.generation, Timestamp::now());
        if self.handled_request.is_some() {
            status
                .last_handled_reconcile_at
                .clone_from(&self.handled_request);
        }
        let newest_first = self.repairs.iter().rev().chain(&stored.recent_repairs);
        status.recent_repairs = newest_first.take(REPAIRS).cloned().collect();
        if status == *stored {
            return None;
        }
        let new_problems = summary.problems_not_in(stored);
        Some(NewStatus {
            status,
            new_problems,
        })
    }

    pub fn status_was_written(&mut self, policy: &str, written: &NewStatus) {
        self.repairs
            .retain(|repair| !written.status.recent_repairs.contains(repair));
        self.events
            .extend(events::log_problems(policy, &written.new_problems));
    }
}
