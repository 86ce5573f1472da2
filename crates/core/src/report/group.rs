//! What a pass has to say about one group, policy by policy.

use std::collections::BTreeMap;

use super::{
    change::Change,
    reason::{Problem, Reason},
};
use crate::{
    api::{Drift, Finding, GroupKind, GroupState, OfPolicy, StateStatus, Wanted, limits},
    inventory::{Group, Template},
    policy::Policies,
};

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
}

impl Part {
    pub fn drift_count(&self) -> usize {
        self.drift.len() + self.drift_elsewhere.saturating_sub(limits::REPORTED)
    }

    /// The problems that keep the policy from being Ready.
    pub fn blockers(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| match problem.reason {
            Reason::Contested => self.enforced && !self.drift.is_empty(),
            reason => reason.is_fault() || (self.enforced && reason.blocks_a_tag()),
        })
    }

    pub fn state(&self) -> GroupState {
        if self.blockers().any(|problem| problem.reason != Reason::Contested) {
            GroupState::Failed
        } else if self.problems.iter().any(|problem| problem.reason == Reason::Pending) {
            GroupState::Pending
        } else if self.drift.is_empty() {
            GroupState::InSync
        } else {
            GroupState::Drifted
        }
    }
}

impl Report {
    pub(crate) fn new(node_group: &str) -> Self {
        Self { node_group: node_group.to_owned(), ..Self::default() }
    }

    pub fn pending(policies: &Policies, group: &Group) -> Self {
        let problem = Problem::new(Reason::Pending, "EKS has not made the ASG yet. It is tagged once it appears.");
        Self::unplanned(policies, &group.name, Some(group), &problem)
    }

    /// For a group that cannot be planned. Every policy that may select it is told why.
    pub fn unplanned(policies: &Policies, name: &str, known: Option<&Group>, problem: &Problem) -> Self {
        let mut report = Self::new(name);
        for policy in policies.active() {
            let matched = match known {
                Some(group) => policy.selector.matches(group) != Some(false),
                None => policy.selector.may_match(GroupKind::Managed, name),
            };
            if matched {
                let part =
                    Part { matched, enforced: policy.enforces(), problems: vec![problem.clone()], ..Part::default() };
                report.parts.insert(policy.name.clone(), part);
            }
        }
        report
    }

    pub(crate) fn mark_matches(&mut self, policies: &Policies, group: &Group) {
        for policy in policies.active() {
            match policy.selector.matches(group) {
                Some(false) => continue,
                Some(true) => {}
                None => self.needs_template(&policy.name, group),
            }
            self.part(&policy.name).matched = true;
        }
        for (name, part) in &mut self.parts {
            part.enforced =
                policies.0.get(name).is_some_and(|stored| stored.policy.as_ref().is_ok_and(|p| p.enforces()));
        }
    }

    pub(crate) fn part(&mut self, policy: &str) -> &mut Part {
        self.parts.entry(policy.to_owned()).or_default()
    }

    pub fn find(&mut self, policy: &str, problem: Problem) {
        let problems = &mut self.part(policy).problems;
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    pub(crate) fn needs_template(&mut self, policy: &str, group: &Group) {
        if let Template::Unreadable(problem) = &group.template {
            self.find(policy, problem.clone());
        }
    }

    pub(crate) fn drift(&mut self, change: &Change) {
        let drift = change.as_drift(&self.node_group);
        let part = self.part(&change.policy);
        if change.resource.is_some() {
            part.drift_elsewhere += 1;
        }
        if change.resource.is_none() || part.drift_elsewhere <= limits::REPORTED {
            part.drift.push(drift);
        }
    }

    /// Tells each policy whose changes are still to be made why they are not.
    pub fn held_up<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>, problem: &Problem) {
        changes.into_iter().for_each(|change| self.find(&change.policy, problem.clone()));
    }

    pub fn tell_all(&mut self, problem: &Problem) {
        let untold = self.parts.values_mut().filter(|part| !part.problems.contains(problem));
        untold.for_each(|part| part.problems.push(problem.clone()));
    }

    pub fn state(&self) -> GroupState {
        self.parts.values().map(Part::state).max().unwrap_or(GroupState::InSync)
    }

    pub fn finding(&self, problem: &Problem) -> Finding {
        let (reason, message) = (problem.reason.to_string(), problem.message.clone());
        Finding { node_group: self.node_group.clone(), reason, message }
    }

    pub fn status(&self) -> StateStatus {
        let mut problems: Vec<_> =
            self.parts.iter().flat_map(|(policy, part)| part.problems.iter().map(move |p| (p, policy))).collect();
        problems.sort();
        let findings =
            problems.into_iter().map(|(p, policy)| OfPolicy { policy: policy.clone(), item: self.finding(p) });
        let drift = self.parts.iter().flat_map(|(policy, part)| {
            part.drift.iter().map(|drift| OfPolicy { policy: policy.clone(), item: drift.clone() })
        });
        StateStatus {
            state: self.state(),
            tags_used: format!("{}/{}", self.tags_used, limits::TAGS),
            node_seen: self.node_seen,
            tags: self.wanted.clone().into_iter().take(MOST_IN_A_STATE).collect(),
            drift: drift.take(MOST_IN_A_STATE).collect(),
            findings: findings.take(MOST_IN_A_STATE).collect(),
        }
    }
}
