//! All that `explain` and `show` know of one group.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{imagined::ImaginedNode, real::RealNode, settings::AutoscalerSettings};
use crate::{
    api::{Owner, Source, Tag},
    autoscaler::{Evidence, evidence_on},
    inventory::{Asg, Cluster, Group, GroupFacts},
    plan::{FleetPlan, RecentWrites},
    policy::{Policies, Policy},
    report::{Problem, Reason, Severity},
};

/// One tag of the ASG.
#[derive(Clone, Debug)]
pub struct TagInfo {
    pub tag: Tag,
    pub owner: Option<(Owner, Source)>,
    /// The evidence that it is false.
    pub false_since: Option<String>,
}

pub struct GroupModel<'a> {
    pub group: Group,
    pub asg: &'a Asg,
    pub imagined: ImaginedNode,
    pub real: RealNode,
    pub tags: BTreeMap<String, TagInfo>,
    /// Of its policies, or else those that can keep it at zero.
    pub problems: BTreeSet<Problem>,
    pub(super) cluster: &'a Cluster,
    /// Were the autoscaler's role not allowed to ask EKS.
    pub(super) imagined_without_eks: ImaginedNode,
    /// A policy that gives it a node template, and the labels that it learns.
    pub(super) policy: Option<(String, Vec<String>)>,
    /// The policy that has removed its discovery tags.
    pub(super) hidden_by: Option<String>,
    /// By key: the policy that wants to change the tag, and whether that policy is in Audit.
    pub(super) unmade_changes: BTreeMap<String, (String, bool)>,
}

impl<'a> GroupModel<'a> {
    pub fn new(
        plan: FleetPlan<'a>,
        group: &Group,
        asg: &'a Asg,
        settings: &AutoscalerSettings,
    ) -> Self {
        let (recent, survey) = (
            RecentWrites::default(),
            Policies::default().with(Policy::survey()),
        );
        let (planned, survey) = (
            plan.for_asg(group, asg, &recent),
            FleetPlan {
                policies: &survey,
                ..plan
            },
        );
        survey.with_facts(group, asg, &recent, |facts| {
            let policy = plan
                .policies
                .with_node_template_for(facts.group)
                .min_by_key(|(it, _)| (!it.enforces(), Reverse(it.spec.precedence)));
            let is_of_the_group = |it: &Problem| {
                it.reason.severity() == Severity::Warning
                    || matches!(it.reason, Reason::MixedSizes | Reason::OddNode)
            };
            let surveyed = policy.is_none().then(|| {
                survey
                    .for_asg(group, asg, &recent)
                    .report
                    .parts
                    .into_values()
            });
            let surveyed = surveyed
                .into_iter()
                .flatten()
                .flat_map(|part| part.problems)
                .filter(is_of_the_group);
            let unmade = planned
                .audited()
                .map(|it| (it, true))
                .chain(planned.changes.on_asg.iter().map(|it| (it.clone(), false)));
            Self {
                group: facts.group.clone(),
                asg,
                imagined: ImaginedNode::new(facts, settings, true),
                real: RealNode::new(facts),
                tags: asg
                    .tags
                    .iter()
                    .map(|(key, tag)| (key.clone(), TagInfo::new(facts, key, tag)))
                    .collect(),
                problems: planned
                    .report
                    .parts
                    .values()
                    .flat_map(|part| part.problems.clone())
                    .chain(surveyed)
                    .collect(),
                cluster: &plan.snapshot.cluster,
                imagined_without_eks: ImaginedNode::new(facts, settings, false),
                policy: policy.map(|(policy, template)| {
                    (policy.name.clone(), template.spec.learn.labels.clone())
                }),
                hidden_by: facts
                    .state
                    .ledger
                    .values()
                    .find(|it| {
                        it.source == Source::Discovery && !it.owner.dormant && it.is_ours(None)
                    })
                    .map(|it| it.owner.policy.clone()),
                unmade_changes: unmade
                    .map(|(change, is_audited)| (change.key, (change.policy, is_audited)))
                    .collect(),
            }
        })
    }
}

impl TagInfo {
    fn new(facts: GroupFacts, key: &str, tag: &Tag) -> Self {
        let entry = facts
            .state
            .ledger
            .get(key)
            .filter(|entry| entry.is_ours(Some(tag)));
        let false_since = if let Evidence::Against(cause) = evidence_on(facts, key, &tag.value) {
            Some(cause)
        } else {
            None
        };
        Self {
            tag: tag.clone(),
            owner: entry.map(|entry| (entry.owner.clone(), entry.source)),
            false_since,
        }
    }
}
