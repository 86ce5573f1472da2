//! Tries pods on one group.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use super::{
    cause::{AtFault, Cause, CauseReason, Verdict},
    daemon_sets::Residents,
    fleet_wide::FleetWide,
    group::GroupModel,
    group_causes::ClusterSize,
    needs::Needs,
    neighbour_causes::NewNode,
    objects::DaemonSetPod,
    requested_nodes::Activities,
    resources::Request,
    verdict::Misfit,
};
use crate::{
    autoscaler::{AutoscalerSettings, Origin, TemplateNode},
    inventory::{
        GroupFacts,
        pod::selection::{Constraint, Requirement},
    },
    report::{Problem, Reason, clip},
};

const MOST_QUOTED_BYTES: usize = 500;

/// What holds for all the groups.
pub(super) struct Surroundings<'a> {
    pub settings: &'a AutoscalerSettings,
    pub activities: &'a Activities,
    pub daemon_sets: &'a [&'a DaemonSetPod],
    pub fleet: FleetWide<'a>,
    pub cluster_size: Option<ClusterSize>,
    /// How many causes for labels each group may keep for the next pod.
    pub label_causes_kept: usize,
}

/// A group, with what is worked out for it once and holds for every pod.
pub(super) struct Candidate<'a> {
    pub group: &'a GroupModel<'a>,
    pub template_without_eks: TemplateNode,
    around: &'a Surroundings<'a>,
    on_template: Residents<'a>,
    on_real: Residents<'a>,
    group_causes: Vec<Rc<Cause>>,
    requested_node: Option<Rc<Cause>>,
    /// One for each taint of the template node, for a pod that does not tolerate it.
    taint_causes: Vec<Rc<Cause>>,
    /// Pods that differ in much else select the same few labels.
    label_causes: RefCell<BTreeMap<Requirement, Option<Rc<Cause>>>>,
}

impl<'a> Candidate<'a> {
    pub fn new(group: &'a GroupModel<'a>, around: &'a Surroundings<'a>) -> Self {
        let settings = around.settings;
        let mut group_causes = group.group_causes(settings, around.cluster_size.as_ref());
        let has_a_limit = settings.max_nodes_total.is_some()
            || settings.max_cores_total.is_some()
            || settings.max_memory_total.is_some();
        if has_a_limit && around.cluster_size.is_none() {
            group_causes.push(nodes_not_read("the nodes", group.facts));
        }
        let taints = group.template.taints.iter();
        Self {
            group,
            template_without_eks: TemplateNode::without_eks(group.facts, settings),
            around,
            on_template: Residents::of_template_node(group, around.daemon_sets),
            on_real: Residents::of_real_node(group, around.daemon_sets),
            group_causes: group_causes.into_iter().map(Rc::new).collect(),
            requested_node: group
                .requested_node_cause(around.activities, settings)
                .map(Rc::new),
            taint_causes: taints.map(|it| Rc::new(group.taint_cause(it))).collect(),
            label_causes: RefCell::default(),
        }
    }

    /// `common` are the causes that hold for every group, and `written` are the labels that get a
    /// tag once the pod is pending.
    pub fn causes(
        &self,
        needs: &Needs,
        common: &[Rc<Cause>],
        written: &[String],
    ) -> Vec<Rc<Cause>> {
        let facts = self.group.facts;
        let on_template = if facts.nodes.is_none() && facts.asg.desired_size > 0 {
            // The autoscaler would copy a running node, whatever the tags say.
            vec![Rc::new(nodes_not_read("the group's running nodes", facts))]
        } else {
            self.template_node_causes(needs, written)
        };
        let fits_template = !on_template
            .iter()
            .any(|it| it.verdict() == Verdict::WouldNotWake);
        let may_fit_real_node = on_template
            .iter()
            .all(|it| it.at_fault == AtFault::Autoscaler);

        let mut causes = common.to_vec();
        match &self.requested_node {
            Some(requested) if fits_template => {
                causes.push(requested.clone());
                // The node that has been asked for is within the limits.
                let others = self.group_causes.iter();
                causes.extend(
                    others
                        .filter(|it| it.reason != CauseReason::AtMaxSize)
                        .cloned(),
                );
            }
            _ => causes.extend_from_slice(&self.group_causes),
        }
        causes.extend(on_template);

        if may_fit_real_node {
            self.add_real_node_causes(needs, &mut causes);
        }
        if causes.is_empty()
            && let Some(refusal) = &needs.refusal
        {
            causes.push(Rc::new(self.disagreement(refusal)));
        }
        causes
    }

    /// Why the autoscaler thinks that the pod does not fit.
    fn template_node_causes(&self, needs: &Needs, written: &[String]) -> Vec<Rc<Cause>> {
        let group = self.group;
        let mut causes = Vec::new();
        for constraint in needs.constraints() {
            causes.extend(self.constraint_causes(constraint, written));
        }
        for (assumed, cause) in group.template.taints.iter().zip(&self.taint_causes) {
            if !needs.own.tolerations.allow(&assumed.value) {
                causes.push(cause.clone());
            }
        }

        let mut others = Vec::new();
        for request in self.requests(needs) {
            others.extend(group.resource_cause(request, &self.around.fleet));
        }
        for need in &needs.storage {
            others.extend(group.storage_cause(need, self.around.settings));
        }
        others.extend(self.on_template.port_causes(&needs.host_ports));
        others.extend(self.missing_topology_keys(needs, written));
        let label = |name: &str| {
            group
                .value_if_among(written, name)
                .or(group.template.label(name))
        };
        let node = NewNode {
            label: &label,
            residents: &self.on_template,
        };
        others.extend(group.neighbour_causes(&needs.neighbourhood, &node));

        causes.extend(others.into_iter().map(Rc::new));
        causes
    }

    /// A node needs to meet only one of a constraint's terms, so these are the causes of the term
    /// that comes nearest.
    fn constraint_causes(&self, constraint: &Constraint, written: &[String]) -> Vec<Rc<Cause>> {
        let mut causes_by_term = Vec::new();
        for term in &constraint.terms {
            let mut causes = Vec::new();
            for wanted in term {
                let value = self.group.value_if_among(written, &wanted.name);
                if value.is_none() || !wanted.holds(value) {
                    causes.extend(self.label_cause(wanted, constraint.claim.as_deref()));
                }
            }
            causes_by_term.push(causes);
        }
        let rank = |causes: &Vec<Rc<Cause>>| {
            let verdict = causes.iter().map(|it| it.verdict()).max();
            (verdict, causes.iter().map(|it| it.distance).sum::<usize>())
        };
        causes_by_term
            .into_iter()
            .min_by_key(rank)
            .unwrap_or_default()
    }

    fn label_cause(&self, wanted: &Requirement, claim: Option<&str>) -> Option<Rc<Cause>> {
        let work_out = || {
            self.group
                .label_cause(wanted, claim, &self.around.fleet)
                .map(Rc::new)
        };
        // A selector's values can be many, and each would be kept for every group.
        if claim.is_some() || wanted.values.len() > 8 {
            return work_out();
        }
        let mut known = self.label_causes.borrow_mut();
        if let Some(cause) = known.get(wanted) {
            return cause.clone();
        }
        if known.len() >= self.around.label_causes_kept {
            known.clear();
        }
        known.entry(wanted.clone()).or_insert(work_out()).clone()
    }

    /// Affinity and spread rule out a node that lacks their topology key.
    fn missing_topology_keys(&self, needs: &Needs, written: &[String]) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (reason, key) in needs.neighbourhood.required_keys() {
            if self.group.value_if_among(written, key).is_some() {
                continue;
            }
            let Some(cause) = self.label_cause(&Requirement::exists(key), None) else {
                continue;
            };
            let mut cause = Cause::clone(&cause);
            if cause.verdict() == Verdict::WouldNotWake {
                cause.reason = reason;
                let rule = if reason == CauseReason::Spread {
                    "topology spread"
                } else {
                    "pod affinity"
                };
                cause = cause.saying(format!(
                    "That label is the topologyKey of the pod's {rule}."
                ));
            }
            causes.push(cause);
        }
        causes
    }

    fn requests<'r>(&'r self, needs: &'r Needs) -> impl Iterator<Item = Request<'r>> {
        needs.own.requests.iter().map(|(name, amount)| Request {
            name,
            amount: *amount,
            on_template: &self.on_template,
            on_real: &self.on_real,
        })
    }

    /// If the group would scale up, a misfit wastes that. If it would not, a misfit is one more
    /// cause, so that nobody corrects a tag only to learn that the pod still does not fit.
    fn add_real_node_causes(&self, needs: &Needs, causes: &mut Vec<Rc<Cause>>) {
        let worst = causes.iter().map(|it| it.verdict()).max();
        match worst {
            None | Some(Verdict::WouldWake) => {
                let misfits = self.misfits(needs).into_iter();
                causes.extend(misfits.map(|it| Rc::new(it.into_wasted_scale_up())));
                for name in needs.own.requests.keys() {
                    causes.extend(
                        self.group
                            .late_device_cause(name, self.around.settings)
                            .map(Rc::new),
                    );
                }
            }
            Some(Verdict::WouldNotWake) => {
                for Misfit { cause, .. } in self.misfits(needs) {
                    if causes.iter().all(|known| known.name != cause.name) {
                        causes.push(Rc::new(cause));
                    }
                }
            }
            Some(Verdict::Unknown) => {}
        }
    }

    /// Why the node that the autoscaler adds would not take the pod.
    fn misfits(&self, needs: &Needs) -> Vec<Misfit> {
        let group = self.group;
        let mut misfits = Vec::new();
        for request in self.requests(needs) {
            let is_from_node = group.template.amount_origin(request.name) == Origin::RunningNode;
            if !is_from_node {
                misfits.extend(group.resource_misfit(request));
            }
        }
        // In all else, a copy of a running node is as good as the real node.
        if group.template.copy_of.is_some() {
            return misfits;
        }

        for constraint in needs.constraints() {
            misfits.extend(group.label_misfit(constraint));
        }
        for taint in group.real.taints() {
            if !needs.own.tolerations.allow(taint)
                && !self.around.settings.ignores_taint(&taint.key)
            {
                misfits.push(group.taint_misfit(taint));
            }
        }
        let mut causes = self.on_real.port_causes(&needs.host_ports);
        let label = |name: &str| group.real.label_value(name);
        let node = NewNode {
            label: &label,
            residents: &self.on_real,
        };
        if group
            .zone_without_causes(&needs.neighbourhood, &node)
            .is_none()
        {
            causes.extend(needs.neighbourhood.causes(&node));
        }
        misfits.extend(causes.into_iter().map(|cause| Misfit {
            cause,
            correction: None,
        }));
        misfits
    }

    fn disagreement(&self, refusal: &str) -> Cause {
        Cause::new(
            CauseReason::Disagrees,
            &self.group.facts.asg.name,
            AtFault::NotKnown,
        )
        .saying(
            "The pod fits this group, but the autoscaler refused it within the last 10 minutes.",
        )
        .saying(format!(
            "Its Event says: {}",
            clip(refusal, MOST_QUOTED_BYTES)
        ))
        .saying(
            "The group's tags may have changed since, or the autoscaler may remember an \
                 earlier node of the group, which it prefers to the tags.",
        )
        .advising("If the pod is still refused in a few minutes, restart the autoscaler.")
    }
}

fn nodes_not_read(what: &str, facts: GroupFacts) -> Cause {
    let failure = facts.snapshot.nodes.problem();
    match failure.or(facts.asg.instance_ids.problem()) {
        Some(problem) => Cause::unreadable(what, problem),
        None => {
            let skipped = Problem::new(Reason::KubernetesError, "Kubernetes was not read.");
            Cause::unreadable(what, &skipped)
        }
    }
}
