//! What the planner asks about one group's node.

use std::{cell::OnceCell, collections::BTreeMap};

use super::{
    discovery,
    evidence::{Evidence, evidence_on_asg_tag},
    findings,
    label_requests::LabelRequests,
    real_node::RealNode,
    tag_findings, template_tags, wasted_scale_ups,
};
use crate::{
    inventory::{GroupFacts, Tags},
    policy::{Claim, Policy, Wants, is_excluded_for},
    report::{Problem, Report},
};

/// The planner makes one for each group that it plans, whether or not a policy needs it. So the
/// real node is built only when it is first asked for.
pub(crate) struct NodeModel<'a> {
    facts: GroupFacts<'a>,
    /// The policies that select the group and have a node template, whatever their mode.
    policies: Vec<&'a Policy>,
    real_node: OnceCell<RealNode<'a>>,
    requests: OnceCell<LabelRequests<'a>>,
}

impl<'a> NodeModel<'a> {
    pub fn new(facts: GroupFacts<'a>, policies: Vec<&'a Policy>) -> Self {
        Self {
            facts,
            policies,
            real_node: OnceCell::new(),
            requests: OnceCell::new(),
        }
    }

    fn real_node(&self) -> &RealNode<'a> {
        self.real_node.get_or_init(|| RealNode::new(self.facts))
    }

    fn requests(&self) -> &LabelRequests<'a> {
        self.requests
            .get_or_init(|| LabelRequests::of_pending_pods(self.real_node(), &self.policies))
    }

    /// The discovery and node-template tags that `policy` wants, the better source first.
    pub fn wanted_tags(&self, policy: &Policy) -> Wants {
        let mut wants = match &policy.node_template {
            Some(template) => template_tags::wanted(template, self.real_node(), self.requests()),
            None => Wants::new(),
        };
        if let Some(setting) = policy.spec.autoscaler.as_ref().and_then(|it| it.discovery) {
            let cluster = &self.facts.snapshot.cluster.name;
            wants.extend(discovery::wanted_tags(setting, cluster));
        }
        wants
    }

    /// Whether the ASG's tag `key` = `value` is true of the group's nodes.
    pub fn evidence_on(&self, key: &str, value: &str) -> Evidence {
        evidence_on_asg_tag(self.real_node(), key, value)
    }

    /// The finding for someone else's tag that stays in place of our estimate. There is none if
    /// the two agree.
    pub fn kept_instead_of_estimate(&self, key: &str, theirs: &str, ours: &str) -> Option<Problem> {
        tag_findings::kept_instead_of_estimate(self.facts, key, theirs, ours)
    }

    /// Tells the policies what would still stop the group from scaling up.
    ///
    /// `policies` are those that compete on this group, and `winners` is the claim that won each
    /// key. `unowned` are the node-template tags that no policy will own.
    pub fn advise(
        &self,
        policies: &[&Policy],
        winners: &BTreeMap<String, Claim>,
        unowned: &Tags,
        report: &mut Report,
    ) {
        tag_findings::report_ignored_options(self.facts, policies, winners, report);
        if policies.iter().all(|policy| policy.node_template.is_none()) {
            return;
        }
        let is_wanted = |key: &str| winners.contains_key(key);
        let mut findings = findings::of_group(self.real_node(), &is_wanted, unowned);
        findings.extend(wasted_scale_ups::of_group(self.real_node(), &is_wanted));
        let mut problems = findings::failed_reads(self.facts);
        problems.extend(
            self.requests()
                .no_room_in_list(&self.facts.state.requested_labels),
        );

        for policy in policies {
            let Some(template) = &policy.node_template else {
                continue;
            };
            for finding in &findings {
                let is_excluded = |name| is_excluded_for(policy, name, policies);
                if !finding.about.is_some_and(is_excluded) {
                    report.add_finding(&policy.name, finding.problem.clone());
                }
            }
            for problem in &problems {
                report.add_finding(&policy.name, problem.clone());
            }
            let shadowed = tag_findings::shadowed_declarations(template, self.facts.group);
            let absent = wasted_scale_ups::declared_but_absent(template, self.facts);
            for problem in shadowed.into_iter().chain(absent) {
                report.add_finding(&policy.name, problem);
            }
        }
    }
}

/// What can keep a group from scaling up while no policy gives it a node template. Failed reads are
/// left out, because a command names them once for the whole fleet.
pub(crate) fn findings_without_policy(node: &RealNode) -> Vec<Problem> {
    let could_be_tagged = |key: &str| template_tags::has_source_for(node, key);
    let mut problems = tag_findings::low_amounts(node);
    for finding in findings::of_group(node, &could_be_tagged, node.facts.tags) {
        problems.push(finding.problem);
    }
    problems
}
