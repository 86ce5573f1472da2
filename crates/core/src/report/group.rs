//! What a pass has to say about one group, policy by policy.

use std::collections::BTreeMap;

use super::{
    change::Change,
    compliance::{Judgement, ResourceCompliance},
    problem::Problem,
    reason::{Reason, Severity},
};
use crate::api::{Drift, Finding, GroupState, OfPolicy, StateStatus, Wanted, limits};

/// Each list in a state's status is cut to this length. That keeps a state far below etcd's limit
/// on size, however many policies disagree.
const MOST_IN_A_STATE: usize = 250;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub node_group: String,
    /// It is `None` for a group that could not be planned.
    pub asg: Option<String>,
    /// Each policy's part, by the policy's name.
    pub parts: BTreeMap<String, PolicyPart>,
    /// The tags that policies want, by key.
    pub wanted: BTreeMap<String, Wanted>,
    pub tags_used: usize,
    pub node_seen: bool,
}

/// One policy's share of a report. A policy that no longer selects the group still has a part
/// while it releases its keys.
#[derive(Clone, Debug, Default)]
pub struct PolicyPart {
    pub matched: bool,
    pub enforced: bool,
    /// All drift on the ASG, and the first few entries of drift on other resources.
    pub drift: Vec<Drift>,
    /// Counts all drift on other resources than the ASG, whether it is in `drift` or not.
    drift_elsewhere: usize,
    pub problems: Vec<Problem>,
    /// It is empty if the policy requires no tag, or the group could not be judged.
    pub required: Vec<Judgement>,
    pub on_resources: ResourceCompliance,
}

impl PolicyPart {
    pub fn drift_count(&self) -> usize {
        let unlisted = self.drift_elsewhere.saturating_sub(limits::REPORTED);
        self.drift.len() + unlisted
    }

    /// The problems that keep the policy from being Ready.
    pub fn blockers(&self) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(|it| self.is_blocked_by(it.reason))
    }

    fn is_blocked_by(&self, reason: Reason) -> bool {
        // A policy in Audit writes nothing, so what only holds up a write does not block it.
        match (reason, reason.severity()) {
            (Reason::Contested, _) => self.enforced && !self.drift.is_empty(),
            (Reason::Pending, _) | (_, Severity::Blocked) => self.enforced,
            (_, Severity::Error | Severity::Waiting) => true,
            (_, Severity::Warning | Severity::Advice | Severity::Ready) => false,
        }
    }

    pub fn state(&self) -> GroupState {
        if self.has_failed() {
            GroupState::Failed
        } else if self.has_finding(Reason::Pending) {
            GroupState::Pending
        } else if self.drift.is_empty() && !self.has_finding(Reason::Progressing) {
            GroupState::InSync
        } else {
            GroupState::Drifted
        }
    }

    fn has_failed(&self) -> bool {
        // A contested key counts as drift, and a wait ends by itself.
        let mut reasons = self.blockers().map(|problem| problem.reason);
        reasons.any(|reason| reason != Reason::Contested && reason.severity() != Severity::Waiting)
    }

    fn has_finding(&self, reason: Reason) -> bool {
        self.problems.iter().any(|problem| problem.reason == reason)
    }

    /// Whether the part says only that the policy has left tags behind under `Retain`.
    fn only_retains(&self) -> bool {
        self.drift.is_empty() && self.problems.len() == 1 && self.has_finding(Reason::Retained)
    }
}

impl Report {
    pub(crate) fn new(node_group: &str) -> Self {
        Self {
            node_group: node_group.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn part(&mut self, policy: &str) -> &mut PolicyPart {
        self.parts.entry(policy.to_owned()).or_default()
    }

    pub(crate) fn add_finding(&mut self, policy: &str, problem: Problem) {
        let problems = &mut self.part(policy).problems;
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// Adds the finding unless the policy has one with the reason `covered_by`, which says as much.
    pub(crate) fn add_finding_unless(
        &mut self,
        policy: &str,
        problem: Problem,
        covered_by: Reason,
    ) {
        if !self.part(policy).has_finding(covered_by) {
            self.add_finding(policy, problem);
        }
    }

    pub(crate) fn add_drift(&mut self, change: &Change) {
        self.add_drift_on(change.resource.as_deref(), change);
    }

    /// The resource is given apart from the change, so that many resources can share one change.
    pub(crate) fn add_drift_on(&mut self, resource: Option<&str>, change: &Change) {
        let part = self.parts.entry(change.policy.clone()).or_default();
        if resource.is_some() {
            part.drift_elsewhere += 1;
        }
        if resource.is_none() || part.drift_elsewhere <= limits::REPORTED {
            part.drift.push(Drift {
                resource: resource.map(str::to_owned),
                ..change.as_drift(&self.node_group)
            });
        }
    }

    /// Adds the finding for every policy that has a part.
    pub(crate) fn tell_all(&mut self, problem: &Problem) {
        for part in self.parts.values_mut() {
            if !part.problems.contains(problem) {
                part.problems.push(problem.clone());
            }
        }
    }

    /// Whether a policy selects the group, or still has work there.
    pub fn is_selected(&self) -> bool {
        let mut parts = self.parts.values();
        parts.any(|part| part.matched || !part.only_retains())
    }

    /// The worst state that any policy's part is in.
    pub fn state(&self) -> GroupState {
        let states = self.parts.values().map(PolicyPart::state);
        states.max().unwrap_or(GroupState::InSync)
    }

    pub fn finding(&self, problem: &Problem) -> Finding {
        Finding {
            node_group: self.node_group.clone(),
            reason: problem.reason.to_string(),
            message: problem.message(),
        }
    }

    pub fn status(&self) -> StateStatus {
        let wanted = self.wanted.clone().into_iter();
        StateStatus {
            state: self.state(),
            tags_used: format!("{}/{}", self.tags_used, limits::TAGS),
            node_seen: self.node_seen,
            tags: wanted.take(MOST_IN_A_STATE).collect(),
            drift: self.first_drift(),
            findings: self.worst_findings(),
        }
    }

    fn first_drift(&self) -> Vec<OfPolicy<Drift>> {
        let mut listed = Vec::new();
        for (policy, part) in &self.parts {
            let room = MOST_IN_A_STATE - listed.len();
            for drift in part.drift.iter().take(room) {
                listed.push(OfPolicy {
                    policy: policy.clone(),
                    item: drift.clone(),
                });
            }
        }
        listed
    }

    fn worst_findings(&self) -> Vec<OfPolicy<Finding>> {
        let mut worst_first = Vec::new();
        for (policy, part) in &self.parts {
            for problem in &part.problems {
                worst_first.push((problem, policy));
            }
        }
        worst_first.sort();
        worst_first.truncate(MOST_IN_A_STATE);

        let mut findings = Vec::new();
        for (problem, policy) in worst_first {
            findings.push(OfPolicy {
                policy: policy.clone(),
                item: self.finding(problem),
            });
        }
        findings
    }
}
