//! All that `explain` and `show` know of one group: its two nodes, and what policies do to it.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    api::{Entry, Source},
    autoscaler::{
        self, AutoscalerSettings, Evidence, LabelRequests, Origin, RealNode, TemplateNode,
    },
    inventory::{GroupFacts, TemplateTagKind, pod::PodNeeds},
    plan::{AsgPlan, FleetPlan, GatheredFacts},
    policy::Policy,
    report::Problem,
};

pub struct GroupModel<'a> {
    pub facts: GroupFacts<'a>,
    pub real: RealNode<'a>,
    pub template: TemplateNode,
    /// The problems that the policies report for this group.
    policy_problems: BTreeSet<Problem>,
    /// Of the policies that give the group a node template, the one that a remedy should name.
    pub(super) template_policy: Option<&'a Policy>,
    /// The policies that give the group a node template.
    pub(super) template_policies: Vec<&'a Policy>,
    /// What the pods that are pending now ask of the group.
    pending_requests: OnceCell<LabelRequests<'a>>,
    /// One of `template_policies` enforces, and its status shows that the controller watches pods.
    pub(super) takes_label_requests: bool,
    /// The changes that policies want and have not made yet, by the tag's key.
    pub(super) planned_changes: BTreeMap<String, PlannedChange>,
}

pub(super) struct PlannedChange {
    pub policy: String,
    /// The policy is in Audit, so it will not make the change.
    pub is_audited: bool,
}

impl<'a> GroupModel<'a> {
    /// `gathered` must come from [`FleetPlan::survey`].
    pub fn new(
        plan: FleetPlan<'a>,
        gathered: &'a GatheredFacts,
        settings: &AutoscalerSettings,
    ) -> Self {
        let facts = gathered.facts();
        let asg_plan = plan.for_asg(facts.group, facts.asg);
        let with_template = plan.policies.with_node_template_for(facts.group);
        let template_policies: Vec<_> = with_template.map(|(policy, _)| policy).collect();
        let template_policy = template_policies
            .iter()
            .copied()
            .min_by_key(|policy| (!policy.enforces(), Reverse(policy.spec.precedence)));
        let takes_label_requests = template_policies.iter().any(|policy| {
            let stored = &plan.policies.0[&policy.name];
            stored.enforces() && stored.reports_watching_pods == Some(true)
        });
        let planned_changes = planned_changes(&asg_plan);
        let parts = asg_plan.report.parts.into_values();
        Self {
            facts,
            real: RealNode::new(facts),
            template: TemplateNode::new(facts, settings),
            policy_problems: parts.flat_map(|part| part.problems).collect(),
            template_policy,
            template_policies,
            pending_requests: OnceCell::new(),
            takes_label_requests,
            planned_changes,
        }
    }

    /// The labels that a controller which watches pods would write for a pod with these needs.
    pub(super) fn labels_written_on_request(&self, pod: &PodNeeds) -> Vec<String> {
        LabelRequests::new(&self.real, &self.template_policies, [pod])
            .labels_to_be_written(self.pending_requests(), &self.real)
    }

    pub(super) fn pending_requests(&self) -> &LabelRequests<'a> {
        self.pending_requests
            .get_or_init(|| LabelRequests::of_pending_pods(&self.real, &self.template_policies))
    }

    /// What the policies report. If none gives the group a node template, this also has what can
    /// leave the group stuck at zero.
    pub fn problems(&self) -> BTreeSet<Problem> {
        let mut problems = self.policy_problems.clone();
        if self.template_policy.is_none() {
            problems.extend(autoscaler::findings_without_policy(&self.real));
        }
        problems
    }

    /// The ledger's entry for a tag of the ASG, if the controller wrote that tag.
    pub fn entry_of(&self, key: &str) -> Option<&'a Entry> {
        let tag = self.facts.tags.get(key)?;
        let entry = self.facts.state.ledger.get(key)?;
        entry.is_ours(Some(tag)).then_some(entry)
    }

    /// The policy that has removed the group's discovery tags.
    pub(super) fn hiding_policy(&self) -> Option<&'a str> {
        for entry in self.facts.state.ledger.values() {
            if entry.source == Source::Discovery && !entry.owner.dormant && entry.is_ours(None) {
                return Some(&entry.owner.policy);
            }
        }
        None
    }

    /// The evidence that the ASG's tag for this label, taint or resource is false, if any.
    pub(super) fn evidence_against_tag(
        &self,
        tag_kind: TemplateTagKind,
        name: &str,
    ) -> Option<String> {
        let key = tag_kind.key(name);
        let tag = self.facts.tags.get(&key)?;
        match autoscaler::evidence_on_asg_tag(&self.real, &key, &tag.value) {
            Evidence::Against(cause) => Some(cause),
            Evidence::For | Evidence::None => None,
        }
    }

    /// The words ", from ..." that tell where the autoscaler has a value from. A default gets none.
    pub(super) fn describe_origin(
        &self,
        tag_kind: TemplateTagKind,
        name: &str,
        origin: Origin,
    ) -> String {
        let short_key = || match tag_kind {
            TemplateTagKind::Label => format!("…/label/{name}"),
            TemplateTagKind::Taint => format!("…/taint/{name}"),
            TemplateTagKind::Resource => format!("…/resources/{name}"),
        };
        match origin {
            Origin::Default => String::new(),
            Origin::AsgTag => format!(", from the ASG's tag {}", short_key()),
            Origin::NodeGroupTag => format!(", from the node group's own tag {}", short_key()),
            Origin::Eks => ", from EKS".to_owned(),
            Origin::RunningNode => {
                let node = self.template.copy_of.as_deref().unwrap_or_default();
                format!(", from the running node {node}")
            }
        }
    }
}

fn planned_changes(plan: &AsgPlan) -> BTreeMap<String, PlannedChange> {
    let mut changes = BTreeMap::new();
    for change in plan.audited() {
        let planned = PlannedChange {
            policy: change.policy,
            is_audited: true,
        };
        changes.insert(change.key, planned);
    }
    for change in &plan.changes.on_asg {
        let planned = PlannedChange {
            policy: change.policy.clone(),
            is_audited: false,
        };
        changes.insert(change.key.clone(), planned);
    }
    changes
}
