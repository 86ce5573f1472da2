//! What the planner asks about one group's node.

use std::collections::BTreeMap;

use super::{
    advice,
    evidence::{self, Evidence},
};
use crate::{
    inventory::{GroupFacts, Tags},
    policy::{Claim, Policy, Wants},
    report::{Problem, Report},
};

/// The planner makes one for each group that it plans, whether or not a policy needs it.
pub(crate) struct NodeModel<'a> {
    facts: GroupFacts<'a>,
}

impl<'a> NodeModel<'a> {
    pub fn new(facts: GroupFacts<'a>) -> Self {
        Self { facts }
    }

    /// The discovery and node-template tags that `policy` wants, the better source first.
    pub fn wanted_tags(&self, policy: &Policy) -> Wants {
        super::wants(policy, self.facts)
    }

    pub fn evidence_on(&self, key: &str, value: &str) -> Evidence {
        evidence::evidence_on(self.facts, key, value)
    }

    pub fn kept_instead_of_estimate(&self, key: &str, theirs: &str, ours: &str) -> Option<Problem> {
        advice::kept_instead_of_estimate(self.facts, key, theirs, ours)
    }

    pub fn advise(
        &self,
        policies: &[&Policy],
        winners: &BTreeMap<String, Claim>,
        unowned: &Tags,
        report: &mut Report,
    ) {
        advice::advise(self.facts, policies, winners, unowned, report);
    }
}
