//! Tries each pod on each group.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::Serialize;

use super::{
    cause::{Cause, Verdict},
    group::GroupModel,
    group_causes::no_asg_yet,
    label_hints::LabelHints,
    needs::{Needs, Workload},
    objects::SchedulingObjects,
    resources::Overhead,
};
use crate::{
    autoscaler::{AutoscalerSettings, TemplateNode},
    inventory::{GroupFacts, Observed},
    plan::FleetPlan,
    report::{Problem, Reason, named},
};

pub struct Explanation {
    pub pods: Vec<PodVerdicts>,
    pub notes: Vec<String>,
}

pub struct PodVerdicts {
    pub namespace: String,
    pub name: String,
    /// They are sorted by name. Pods that have the same needs share them.
    pub node_groups: Rc<[GroupVerdict]>,
}

impl PodVerdicts {
    /// Whether some group would add a node that takes the pod.
    pub fn is_served(&self) -> bool {
        self.node_groups.iter().any(GroupVerdict::serves)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupVerdict {
    pub name: String,
    pub verdict: Verdict,
    pub causes: Vec<Cause>,
}

impl GroupVerdict {
    /// The worst cause decides, and milder ones are left out.
    fn new(name: &str, mut causes: Vec<Cause>) -> Self {
        let worst = causes.iter().map(Cause::verdict).max();
        let verdict = worst.unwrap_or(Verdict::WouldWake);
        causes.retain(|cause| cause.verdict() == verdict);
        causes.dedup();
        for cause in &mut causes {
            cause.escape_unprintable();
        }
        Self {
            name: name.to_owned(),
            verdict,
            causes,
        }
    }

    /// Whether the group would scale up, and its node would take the pod.
    pub fn serves(&self) -> bool {
        self.causes.is_empty()
    }

    /// The group with the lowest distance is the one that the pod was most likely meant for.
    pub fn distance(&self) -> usize {
        self.causes.iter().map(Cause::distance).sum()
    }
}

pub fn explain(
    plan: FleetPlan,
    pods: &[Workload],
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Explanation {
    let mut surveyed = Vec::new();
    let mut without_asg = Vec::new();
    for observed in &plan.snapshot.groups {
        match observed {
            Observed::Read { group, asg } => surveyed.push(plan.survey(group, asg)),
            Observed::NoAsgYet(group) => {
                without_asg.push(GroupVerdict::new(&group.name, vec![no_asg_yet()]));
            }
            Observed::Unreadable { name, problem, .. } => {
                let cause = Cause::unreadable("the node group", problem);
                without_asg.push(GroupVerdict::new(name, vec![cause]));
            }
        }
    }
    let groups: Vec<_> = surveyed
        .iter()
        .map(|gathered| GroupModel::new(plan, gathered, settings))
        .collect();

    let mut judge = Judge::new(&groups, without_asg, objects, settings);
    let pods = pods.iter().map(|pod| judge.judge(pod)).collect();
    Explanation {
        pods,
        notes: judge.notes(),
    }
}

/// A group, with what is worked out for it once and holds for every pod.
struct Candidate<'a> {
    group: &'a GroupModel<'a>,
    overhead: Overhead,
    causes: Vec<Cause>,
    template_without_eks: TemplateNode,
}

struct Judge<'a> {
    objects: &'a SchedulingObjects,
    settings: &'a AutoscalerSettings,
    candidates: Vec<Candidate<'a>>,
    /// The verdicts of the groups whose ASG is not known. They are the same for every pod.
    without_asg: Vec<GroupVerdict>,
    label_hints: LabelHints<'a>,
    judged: BTreeMap<Needs, Rc<[GroupVerdict]>>,
    /// The groups that would scale up for some pod only because of a label that EKS tells the
    /// autoscaler.
    relying_on_eks: BTreeSet<&'a str>,
    /// The labels that a manifest's pod would ask for, each with the groups that would get its tag.
    requested: BTreeMap<String, BTreeSet<&'a str>>,
}

impl<'a> Judge<'a> {
    fn new(
        groups: &'a [GroupModel<'a>],
        without_asg: Vec<GroupVerdict>,
        objects: &'a SchedulingObjects,
        settings: &'a AutoscalerSettings,
    ) -> Self {
        let daemon_set_pods = objects.daemon_sets.by_name.values();
        let daemon_sets: Vec<_> = daemon_set_pods.map(Needs::of_spec).collect();
        let mut candidates = Vec::new();
        for group in groups {
            candidates.push(Candidate {
                group,
                overhead: Overhead::new(group, &daemon_sets),
                causes: group.group_causes(settings),
                template_without_eks: TemplateNode::without_eks(group.facts, settings),
            });
        }
        Self {
            objects,
            settings,
            candidates,
            without_asg,
            label_hints: LabelHints::new(groups),
            judged: BTreeMap::new(),
            relying_on_eks: BTreeSet::new(),
            requested: BTreeMap::new(),
        }
    }

    fn judge(&mut self, pod: &Workload) -> PodVerdicts {
        let needs = Needs::of(pod, self.objects, self.settings);
        let node_groups = match self.judged.get(&needs) {
            Some(verdicts) => verdicts.clone(),
            None => {
                let verdicts = self.try_every_group(&needs);
                self.judged.insert(needs, verdicts.clone());
                verdicts
            }
        };
        PodVerdicts {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            node_groups,
        }
    }

    fn try_every_group(&mut self, needs: &Needs) -> Rc<[GroupVerdict]> {
        let mut verdicts = self.without_asg.clone();
        for candidate in &self.candidates {
            let name = &candidate.group.facts.group.name;
            let group = candidate.group;
            let written = match &needs.once_pending {
                Some(pod) if group.takes_label_requests => group.labels_written_on_request(pod),
                _ => Vec::new(),
            };
            let verdict = GroupVerdict::new(name, self.causes(needs, candidate, &written));
            let label_without_eks = |label: &str| {
                let assumed = candidate.template_without_eks.label(label);
                assumed.or_else(|| group.value_if_among(&written, label))
            };
            if verdict.verdict == Verdict::WouldWake && !needs.accepts_labels(label_without_eks) {
                self.relying_on_eks.insert(name);
            }
            for label in written {
                self.requested.entry(label).or_default().insert(name);
            }
            verdicts.push(verdict);
        }
        verdicts.sort_by(|a, b| a.name.cmp(&b.name));
        verdicts.into()
    }

    /// `written` are the labels that get a tag once the pod is pending.
    fn causes(&self, needs: &Needs, candidate: &Candidate, written: &[String]) -> Vec<Cause> {
        let facts = candidate.group.facts;
        let mut causes = needs.causes.clone();
        causes.extend_from_slice(&candidate.causes);

        if facts.nodes.is_none() && facts.asg.desired_size > 0 {
            // The autoscaler would copy a running node, whatever the tags say.
            causes.push(nodes_not_read("the group's running nodes", facts));
        } else {
            causes.extend(self.template_node_causes(needs, candidate, written));
        }
        if self.settings.max_nodes_total.is_some() && facts.snapshot.nodes.value().is_none() {
            causes.push(nodes_not_read("the nodes", facts));
        }
        if let Some(problem) = &self.objects.daemon_sets.problem
            && needs.has_requests()
        {
            causes.push(Cause::unreadable("the DaemonSets", problem));
        }

        // A copy of a running node is as good as the real node, so that scale-up is never wasted.
        if causes.is_empty() && candidate.group.template.copy_of.is_none() {
            return self.real_node_causes(needs, candidate);
        }
        causes
    }

    /// Why the autoscaler thinks that the pod does not fit.
    fn template_node_causes(
        &self,
        needs: &Needs,
        candidate: &Candidate,
        written: &[String],
    ) -> Vec<Cause> {
        let group = candidate.group;
        let mut causes = Vec::new();
        for constraint in &needs.constraints {
            causes.extend(group.label_causes(constraint, written, &self.label_hints));
        }
        causes.extend(group.taint_causes(&needs.tolerations));
        for (name, amount) in &needs.requests {
            causes.extend(group.resource_cause(name, *amount, &candidate.overhead));
        }
        causes
    }

    /// Why the node that the autoscaler adds would not take the pod.
    fn real_node_causes(&self, needs: &Needs, candidate: &Candidate) -> Vec<Cause> {
        let group = candidate.group;
        let mut causes = Vec::new();
        for constraint in &needs.constraints {
            causes.extend(group.wasted_by_label(constraint));
        }
        causes.extend(group.wasted_by_taints(&needs.tolerations, self.settings));
        for (name, amount) in &needs.requests {
            causes.extend(group.wasted_by_resource(name, *amount, &candidate.overhead));
        }
        causes
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (label, groups) in &self.requested {
            let groups: Vec<_> = groups.iter().collect();
            notes.push(format!(
                "The label {label:?} has no tag yet on the {}. The controller will write it once \
                 the pod exists and is unschedulable.",
                named("group", &groups)
            ));
        }
        if !self.relying_on_eks.is_empty() {
            let groups: Vec<_> = self.relying_on_eks.iter().collect();
            notes.push(format!(
                "The {} would scale up only if the autoscaler can read labels from EKS, for which its \
                 role needs eks:DescribeNodegroup. A policy with nodeTemplate: {{}} removes that need.",
                named("group", &groups)
            ));
        }
        notes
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
