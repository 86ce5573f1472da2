//! Tries each pod on each group.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use serde::Serialize;

use super::{
    cause::{AtFault, Cause, CauseReason, Verdict},
    group::GroupModel,
    labels::FleetLabels,
    needs::{Needs, Workload},
    objects::SchedulingObjects,
    resources::Taken,
    settings::AutoscalerSettings,
};
use crate::{
    inventory::{GroupStatus, Observed, Snapshot},
    plan::FleetPlan,
    report::named,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupVerdict {
    pub name: String,
    pub verdict: Verdict,
    pub causes: Vec<Cause>,
}

impl GroupVerdict {
    fn new(name: &str, mut causes: Vec<Cause>) -> Self {
        let verdict = causes
            .iter()
            .map(Cause::verdict)
            .max()
            .unwrap_or(Verdict::WouldWake);
        causes.retain(|cause| cause.verdict() == verdict);
        causes.dedup();
        Self {
            name: name.to_owned(),
            verdict,
            causes,
        }
    }

    /// It would wake, and the node would take the pod.
    pub fn serves(&self) -> bool {
        self.causes.is_empty()
    }
}

pub struct PodVerdicts {
    pub namespace: String,
    pub name: String,
    /// By name. Pods that need the same share them.
    pub node_groups: Rc<[GroupVerdict]>,
}

pub struct Explanation {
    pub pods: Vec<PodVerdicts>,
    pub notes: Vec<String>,
}

/// A group, and what holds for it whichever the pod.
struct Candidate<'a> {
    model: &'a GroupModel<'a>,
    taken: Taken,
    causes: Vec<Cause>,
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    objects: &'a SchedulingObjects,
    settings: &'a AutoscalerSettings,
    labels: FleetLabels<'a>,
}

pub fn explain(
    plan: FleetPlan,
    pods: &[Workload],
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Explanation {
    let (mut models, mut unmodelled) = (Vec::new(), Vec::new());
    for observed in &plan.snapshot.groups {
        match observed {
            Observed::Read { group, asg } => {
                models.push(GroupModel::new(plan, group, asg, settings));
            }
            Observed::Unreadable { name, problem, .. } => unmodelled.push(GroupVerdict::new(
                name,
                vec![Cause::unreadable("the node group", problem)],
            )),
            Observed::NoAsgYet(group) => {
                let cause = Cause::new(
                    CauseReason::NotDiscovered,
                    "",
                    AtFault::NodeGroup,
                    "there is no ASG yet",
                    "EKS has not made its ASG yet.",
                    "Wait.",
                );
                unmodelled.push(GroupVerdict::new(&group.name, vec![cause]));
            }
        }
    }
    let judge = Judge {
        snapshot: plan.snapshot,
        objects,
        settings,
        labels: FleetLabels::new(models.iter()),
    };
    let daemon_sets = objects
        .daemon_sets
        .by_name
        .values()
        .map(Needs::of_spec)
        .collect::<Vec<_>>();
    let candidates = models
        .iter()
        .map(|model| Candidate {
            model,
            taken: Taken::new(model, &daemon_sets),
            causes: judge.causes_of(model),
        })
        .collect::<Vec<_>>();

    let (mut judged, mut rest_on_eks) = (
        HashMap::<String, Rc<[GroupVerdict]>>::new(),
        BTreeSet::new(),
    );
    let mut verdicts_for = |needs: Needs| {
        let mut verdicts = unmodelled.clone();
        for candidate in &candidates {
            let verdict = verdicts.push_mut(judge.verdict(&needs, candidate));
            let without_eks = &candidate.model.imagined_without_eks.labels;
            if verdict.verdict == Verdict::WouldWake
                && !needs.constraints.iter().all(|it| it.holds(without_eks))
            {
                rest_on_eks.insert(verdict.name.clone());
            }
        }
        verdicts.sort_by(|a, b| a.name.cmp(&b.name));
        Rc::from(verdicts)
    };
    let pods = pods
        .iter()
        .map(|pod| {
            let needs = Needs::of(pod, objects, settings);
            let node_groups = judged
                .entry(format!("{needs:?}"))
                .or_insert_with(|| verdicts_for(needs))
                .clone();
            PodVerdicts {
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                node_groups,
            }
        })
        .collect::<Vec<_>>();
    let note = format!(
        "The {} would wake only if the autoscaler can read labels from EKS, for which its role needs eks:DescribeNodegroup. \
         A policy with nodeTemplate: {{}} removes that need.",
        named("group", &Vec::from_iter(&rest_on_eks))
    );
    Explanation {
        pods,
        notes: Vec::from_iter((!rest_on_eks.is_empty()).then_some(note)),
    }
}

impl Judge<'_> {
    fn causes_of(&self, model: &GroupModel) -> Vec<Cause> {
        let (GroupModel { group, asg, .. }, settings, mut causes) =
            (model, self.settings, Vec::new());
        let mut add = |reason, brief: &str, message: String, remedy: &str| {
            causes.push(Cause::new(
                reason,
                &asg.name,
                AtFault::NodeGroup,
                brief,
                &message,
                remedy,
            ));
        };
        if let Some(lacking) = settings.lacks_for_discovery(asg) {
            let cause = if lacking.is_empty() {
                "its flags name other ASGs, and discover none".to_owned()
            } else {
                format!("it lacks the {}", named("tag", &lacking))
            };
            add(
                CauseReason::NotDiscovered,
                "the autoscaler does not know the group",
                format!("The autoscaler does not find its ASG: {cause}."),
                &model.discovery_remedy(&lacking),
            );
        }
        let most = settings
            .named_asgs
            .get(&asg.name)
            .copied()
            .unwrap_or(asg.max_size);
        if asg.desired_size >= most {
            let remedy = if most == asg.max_size {
                "Raise the node group's maxSize."
            } else {
                "Raise the maximum in the autoscaler's --nodes flag."
            };
            add(
                CauseReason::AtMaxSize,
                "the group is at its maximum size",
                format!("It is at its maximum size of {most}."),
                remedy,
            );
        }
        if let Some(most) = settings.most_nodes.filter(|most| {
            self.snapshot
                .nodes
                .value()
                .is_some_and(|nodes| nodes.count() >= *most)
        }) {
            add(
                CauseReason::AtMaxSize,
                "the cluster is at its maximum size",
                format!("The cluster has the {most} nodes that the autoscaler may have."),
                "Raise its --max-nodes-total.",
            );
        }
        let degraded = if let GroupStatus::Degraded(words) = &group.status {
            Some(words)
        } else {
            None
        };
        for (words, said, remedy) in [
            (
                degraded,
                "EKS reports it as degraded",
                "Mend what EKS names.",
            ),
            (
                asg.launch_suspended.as_ref(),
                "Its ASG has the process Launch suspended",
                "Resume that process.",
            ),
            (
                settings.troubled_asgs.get(&asg.name),
                "The autoscaler has given up on it for now",
                "Mend the cause, which the ASG's activity history has too. The autoscaler then tries again.",
            ),
        ] {
            words.inspect(|words| {
                add(
                    CauseReason::Unhealthy,
                    "the group is unhealthy",
                    format!("{said}: {words}"),
                    remedy,
                );
            });
        }
        causes
    }

    fn verdict(
        &self,
        needs: &Needs,
        Candidate {
            model,
            taken,
            causes,
        }: &Candidate,
    ) -> GroupVerdict {
        let requests = || {
            needs
                .requests
                .iter()
                .map(|(name, amount)| (name.as_str(), *amount))
        };
        let mut of_node = needs
            .constraints
            .iter()
            .flat_map(|it| model.label_causes(it, &self.labels))
            .collect::<Vec<_>>();
        of_node.extend(model.taint_causes(&needs.tolerations));
        of_node.extend(
            requests().filter_map(|(name, amount)| model.resource_cause(name, amount, taken)),
        );
        if let (Some(problem), true) = (self.snapshot.nodes.problem(), model.asg.desired_size > 0) {
            // The autoscaler would copy a running node, whatever the tags say.
            of_node = vec![Cause::unreadable("the group's running nodes", problem)];
        }
        of_node.extend(
            self.snapshot
                .nodes
                .problem()
                .filter(|_| self.settings.most_nodes.is_some())
                .map(|it| Cause::unreadable("the nodes", it)),
        );
        let daemon_sets = self
            .objects
            .daemon_sets
            .problem
            .as_ref()
            .filter(|_| needs.requests.len() > 1);
        of_node.extend(daemon_sets.map(|problem| Cause::unreadable("the DaemonSets", problem)));

        let mut all = [&needs.causes[..], causes, &of_node].concat();
        if all.is_empty() && model.imagined.copy_of.is_none() {
            all.extend(
                needs
                    .constraints
                    .iter()
                    .filter_map(|it| model.labels_in_vain(it)),
            );
            all.extend(model.taints_in_vain(&needs.tolerations, self.settings));
            all.extend(
                requests().filter_map(|(name, amount)| model.resource_in_vain(name, amount, taken)),
            );
        }
        GroupVerdict::new(&model.group.name, all)
    }
}
