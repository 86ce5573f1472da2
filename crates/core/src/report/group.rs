//! What a pass has to say about one group, policy by policy.

use std::collections::BTreeMap;

use super::{
    change::Change,
    compliance::Judgement,
    problem::Problem,
    reason::{Reason, Severity},
};
use crate::api::{Drift, Finding, GroupState, OfPolicy, StateStatus, Wanted, limits};

/// Keeps a state far below the size that etcd takes, however many policies disagree.
const MOST_IN_A_STATE: usize = 250;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub node_group: String,
    /// `None` for a group that could not be planned.
    pub asg: Option<String>,
    pub parts: BTreeMap<String, Part>,
    pub wanted: BTreeMap<String, Wanted>,
    pub tags_used: usize,
    pub node_seen: bool,
}

/// One policy's share of a report. A policy that no longer matches has one while it releases its keys.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub matched: bool,
    pub enforced: bool,
    /// All of the ASG's, and the first of `drift_elsewhere`.
    pub drift: Vec<Drift>,
    drift_elsewhere: usize,
    pub problems: Vec<Problem>,
    /// Empty if the policy requires no tag, or the group could not be judged.
    pub required: Vec<Judgement>,
}

impl Part {
    pub fn drift_count(&self) -> usize {
        self.drift.len() + self.drift_elsewhere.saturating_sub(limits::REPORTED)
    }

    /// The problems that keep the policy from being Ready.
    pub fn blockers(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(
            |problem| match (problem.reason, problem.reason.severity()) {
                (Reason::Contested, _) => self.enforced && !self.drift.is_empty(),
                (Reason::Pending, _) | (_, Severity::Blocked) => self.enforced,
                (_, Severity::Fault | Severity::Waiting) => true,
                (_, Severity::Warning | Severity::Advice | Severity::Ready) => false,
            },
        )
    }

    pub fn state(&self) -> GroupState {
        let has = |reason| self.problems.iter().any(|problem| problem.reason == reason);
        if self
            .blockers()
            .any(|it| it.reason != Reason::Contested && it.reason.severity() != Severity::Waiting)
        {
            GroupState::Failed
        } else if has(Reason::Pending) {
            GroupState::Pending
        } else if self.drift.is_empty() && !has(Reason::Progressing) {
            GroupState::InSync
        } else {
            GroupState::Drifted
        }
    }
}

impl Report {
    pub(crate) fn new(node_group: &str) -> Self {
        Self {
            node_group: node_group.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn part(&mut self, policy: &str) -> &mut Part {
        self.parts.entry(policy.to_owned()).or_default()
    }

    pub(crate) fn add_finding(&mut self, policy: &str, problem: Problem) {
        let problems = &mut self.part(policy).problems;
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// Unless the policy has a finding of the reason `told`, which says as much.
    pub(crate) fn add_finding_unless(&mut self, policy: &str, problem: Problem, told: Reason) {
        if self
            .part(policy)
            .problems
            .iter()
            .all(|it| it.reason != told)
        {
            self.add_finding(policy, problem);
        }
    }

    pub(crate) fn add_drift(&mut self, change: &Change) {
        self.add_drift_on(change.resource.as_deref(), change);
    }

    /// For a change that many resources share.
    pub(crate) fn add_drift_on(&mut self, resource: Option<&str>, change: &Change) {
        let part = self.parts.entry(change.policy.clone()).or_default();
        part.drift_elsewhere += usize::from(resource.is_some());
        if resource.is_none() || part.drift_elsewhere <= limits::REPORTED {
            part.drift.push(Drift {
                resource: resource.map(str::to_owned),
                ..change.as_drift(&self.node_group)
            });
        }
    }

    /// Tells each policy whose changes are still to be made why they are not.
    pub(crate) fn held_up<'a>(
        &mut self,
        changes: impl IntoIterator<Item = &'a Change>,
        problem: &Problem,
    ) {
        for change in changes {
            self.add_finding(&change.policy, problem.clone());
        }
    }

    pub(crate) fn tell_all(&mut self, problem: &Problem) {
        let untold = self
            .parts
            .values_mut()
            .filter(|part| !part.problems.contains(problem));
        for part in untold {
            part.problems.push(problem.clone());
        }
    }

    /// A policy selects the group, or still has work there.
    pub fn is_selected(&self) -> bool {
        let only_retains = |it: &Part| {
            it.drift.is_empty() && matches!(&it.problems[..], [it] if it.reason == Reason::Retained)
        };
        self.parts
            .values()
            .any(|part| part.matched || !only_retains(part))
    }

    pub fn state(&self) -> GroupState {
        self.parts
            .values()
            .map(Part::state)
            .max()
            .unwrap_or(GroupState::InSync)
    }

    pub fn finding(&self, problem: &Problem) -> Finding {
        let (reason, message) = (problem.reason.to_string(), problem.message());
        Finding {
            node_group: self.node_group.clone(),
            reason,
            message,
        }
    }

    pub fn status(&self) -> StateStatus {
        let mut problems: Vec<_> = self
            .parts
            .iter()
            .flat_map(|(policy, part)| part.problems.iter().map(move |p| (p, policy)))
            .collect();
        problems.sort();
        let findings = problems.into_iter().map(|(p, policy)| OfPolicy {
            policy: policy.clone(),
            item: self.finding(p),
        });
        let drift = self.parts.iter().flat_map(|(policy, part)| {
            part.drift.iter().map(|drift| OfPolicy {
                policy: policy.clone(),
                item: drift.clone(),
            })
        });
        StateStatus {
            state: self.state(),
            tags_used: format!("{}/{}", self.tags_used, limits::TAGS),
            node_seen: self.node_seen,
            tags: self
                .wanted
                .clone()
                .into_iter()
                .take(MOST_IN_A_STATE)
                .collect(),
            drift: drift.take(MOST_IN_A_STATE).collect(),
            findings: findings.take(MOST_IN_A_STATE).collect(),
        }
    }
}
