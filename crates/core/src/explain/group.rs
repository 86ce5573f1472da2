//! All that `explain` and `show` know of one group: its two nodes, and what policies do to it.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    api::Entry,
    autoscaler::{
        self, AutoscalerSettings, Evidence, LabelRequests, Origin, RealNode, TemplateNode,
    },
    inventory::{GroupFacts, TemplateTagKind, pod::PodNeeds},
    plan::{AsgPlan, FleetPlan, GatheredFacts},
    policy::{Policies, Policy},
    report::Problem,
};

pub struct GroupModel<'a> {
    pub facts: GroupFacts<'a>,
    pub real: RealNode<'a>,
    pub template: TemplateNode,
    /// The problems that the policies report for this group.
    policy_problems: BTreeSet<Problem>,
    pub(super) policies: &'a Policies,
    /// Of the enforcing policies that give the group a node template, the one that wins.
    pub(super) enforcing_template_policy: Option<&'a Policy>,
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
    /// The value that the tag would get. It is `None` if the tag would be removed.
    pub value: Option<String>,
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
        let enforcing = template_policies.iter().copied().filter(|it| it.enforces());
        let enforcing_template_policy = enforcing.min_by_key(|it| Reverse(it.spec.precedence));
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
            policies: plan.policies,
            enforcing_template_policy,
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
        if self.template_policies.is_empty() {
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

    pub(super) fn name(&self) -> &'a str {
        &self.facts.group.name
    }

    /// The value that a policy wants to give the tag of this label, and has not given it yet.
    pub(super) fn planned_label(&self, name: &str) -> Option<&str> {
        let change = self
            .planned_changes
            .get(&TemplateTagKind::Label.key(name))?;
        change.value.as_deref()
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

    /// Says where the autoscaler has a value from, without a full stop. A default needs no words.
    pub(super) fn describe_origin(
        &self,
        tag_kind: TemplateTagKind,
        name: &str,
        origin: Origin,
    ) -> Option<String> {
        let short_key = || match tag_kind {
            TemplateTagKind::Label => format!("…/label/{name}"),
            TemplateTagKind::Taint => format!("…/taint/{name}"),
            TemplateTagKind::Resource => format!("…/resources/{name}"),
        };
        let source = match origin {
            Origin::Default => return None,
            Origin::AsgTag => format!("the ASG tag {}", short_key()),
            Origin::NodeGroupTag => format!("the node group's own tag {}", short_key()),
            Origin::Eks => "the node group in EKS".to_owned(),
            Origin::RunningNode => format!("the running node {}", self.template.copy_of.as_ref()?),
        };
        Some(format!("It takes that from {source}"))
    }

    /// The same as a sentence.
    pub(super) fn origin_sentence(
        &self,
        tag_kind: TemplateTagKind,
        name: &str,
        origin: Origin,
    ) -> Option<String> {
        Some(self.describe_origin(tag_kind, name, origin)? + ".")
    }

    /// The sentence that blames a wrong or missing tag. `evidence` says what is true.
    pub(super) fn blame_tag(
        &self,
        tag_kind: TemplateTagKind,
        name: &str,
        origin: Origin,
        evidence: &str,
    ) -> String {
        match self.describe_origin(tag_kind, name, origin) {
            Some(origin) => format!("{origin}, which is wrong: {evidence}."),
            None => format!("A tag is missing: {evidence}."),
        }
    }
}

fn planned_changes(plan: &AsgPlan) -> BTreeMap<String, PlannedChange> {
    let mut changes = BTreeMap::new();
    for change in plan.audited() {
        let planned = PlannedChange {
            policy: change.policy,
            is_audited: true,
            value: change.want.map(|tag| tag.value),
        };
        changes.insert(change.key, planned);
    }
    for change in &plan.changes.on_asg {
        let planned = PlannedChange {
            policy: change.policy.clone(),
            is_audited: false,
            value: change.want.as_ref().map(|tag| tag.value.clone()),
        };
        changes.insert(change.key.clone(), planned);
    }
    changes
}
