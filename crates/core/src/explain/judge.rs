//! Tries each pod on each group.
//!
//! The verdicts of thousands of pods on hundreds of groups would not fit in memory. So the caller
//! asks about one pod at a time, and only the latest verdicts are kept for the pods that follow.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{
    candidate::{Candidate, Surroundings},
    cause::{Cause, CauseReason, Scope, Verdict},
    fleet_wide::FleetWide,
    group::GroupModel,
    group_causes::{ClusterSize, autoscaler_down, no_asg_yet},
    needs::Needs,
    neighbourhood::Census,
    objects::SchedulingObjects,
    requested_nodes::Activities,
    verdict::GroupVerdict,
    workload::Workload,
};
use crate::{autoscaler::AutoscalerSettings, inventory::Observed, plan::FleetPlan, report::named};

/// About this many verdicts are kept, and as many causes. Each takes up to a kilobyte.
const MOST_KEPT: usize = 10_000;

/// All that was read in order to explain some pods.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub plan: FleetPlan<'a>,
    pub objects: &'a SchedulingObjects,
    pub settings: &'a AutoscalerSettings,
    pub activities: &'a Activities,
}

impl Question<'_> {
    /// Builds the models of every group's node, and lends `work` a judge that has them.
    pub fn with_judge<T>(self, work: impl FnOnce(&mut Judge) -> T) -> T {
        let Self {
            plan,
            objects,
            settings,
            activities,
        } = self;
        let mut surveyed = Vec::new();
        let mut without_asg = Vec::new();
        for observed in &plan.snapshot.groups {
            match observed {
                Observed::Read { group, asg } => surveyed.push(plan.survey(group, asg)),
                Observed::NoAsgYet(group) => {
                    without_asg.push((group.name.as_str(), Rc::new(no_asg_yet())));
                }
                Observed::Unreadable { name, problem, .. } => {
                    let cause = Cause::unreadable("the node group", problem);
                    without_asg.push((name.as_str(), Rc::new(cause)));
                }
            }
        }
        let groups: Vec<_> = surveyed
            .iter()
            .map(|it| GroupModel::new(plan, it, settings))
            .collect();

        let daemon_sets: Vec<_> = objects.daemon_sets.by_name.values().collect();
        let pods_kept = (MOST_KEPT / groups.len().max(1)).max(8);
        let surroundings = Surroundings {
            settings,
            activities,
            daemon_sets: &daemon_sets,
            fleet: FleetWide::new(&groups),
            cluster_size: plan.snapshot.nodes.value().map(ClusterSize::of),
            label_causes_kept: pods_kept,
        };
        work(&mut Judge {
            objects,
            settings,
            census: Census::new(plan.snapshot, objects, &daemon_sets),
            candidates: groups
                .iter()
                .map(|it| Candidate::new(it, &surroundings))
                .collect(),
            without_asg,
            autoscaler_down: autoscaler_down(settings).map(Rc::new),
            judged: BTreeMap::new(),
            pods_kept,
            relying_on_eks: BTreeSet::new(),
            requested: BTreeMap::new(),
            doubtful_taints: BTreeSet::new(),
        })
    }
}

pub struct Judge<'a> {
    objects: &'a SchedulingObjects,
    settings: &'a AutoscalerSettings,
    census: Census<'a>,
    candidates: Vec<Candidate<'a>>,
    /// The groups whose ASG is not known, each with the cause that it has for every pod.
    without_asg: Vec<(&'a str, Rc<Cause>)>,
    autoscaler_down: Option<Rc<Cause>>,
    judged: BTreeMap<Needs, Rc<[GroupVerdict]>>,
    pods_kept: usize,
    /// The groups that would scale up for some pod only because of a label that EKS tells the
    /// autoscaler.
    relying_on_eks: BTreeSet<&'a str>,
    /// The labels that a manifest's pod would ask for, each with the groups that would get its tag.
    requested: BTreeMap<String, BTreeSet<&'a str>>,
    /// Each group that would serve some pod unless its nodes keep a taint, with that taint's key.
    doubtful_taints: BTreeSet<(&'a str, &'a str)>,
}

impl Judge<'_> {
    /// The verdicts are sorted by the group's name. Pods with the same needs share them.
    pub fn verdicts(&mut self, pod: &Workload) -> Rc<[GroupVerdict]> {
        let needs = Needs::of(pod, self.objects, &self.census, self.settings);
        if let Some(verdicts) = self.judged.get(&needs) {
            return verdicts.clone();
        }
        if self.judged.len() >= self.pods_kept {
            self.judged.clear();
        }
        let verdicts = self.try_every_group(&needs);
        self.judged.insert(needs, verdicts.clone());
        verdicts
    }

    /// The causes that hold for every group.
    fn common_causes(&self, needs: &Needs) -> Vec<Rc<Cause>> {
        let mut causes = needs.causes.clone();
        if needs.has_its_node {
            causes.retain(|cause| cause.reason == CauseReason::Ignored);
            return causes;
        }
        causes.splice(..0, self.autoscaler_down.clone());
        if let Some(problem) = &self.objects.daemon_sets.problem
            && needs.competes_with_daemon_sets()
        {
            let cause = Cause::unreadable("the DaemonSets", problem);
            causes.push(Rc::new(cause.with_scope(Scope::EveryGroup)));
        }
        causes
    }

    fn try_every_group(&mut self, needs: &Needs) -> Rc<[GroupVerdict]> {
        let common = self.common_causes(needs);
        let mut verdicts = Vec::new();
        for (name, cause) in &self.without_asg {
            let mut causes = common.clone();
            causes.push(cause.clone());
            verdicts.push(GroupVerdict::new(name, causes));
        }
        for candidate in &self.candidates {
            let group = candidate.group;
            if needs.has_its_node {
                verdicts.push(GroupVerdict::new(group.name(), common.clone()));
                continue;
            }
            let written = if needs.is_from_manifest && group.takes_label_requests {
                group.labels_written_on_request(&needs.own)
            } else {
                Vec::new()
            };
            let verdict =
                GroupVerdict::new(group.name(), candidate.causes(needs, &common, &written));
            let label_without_eks = |label: &str| {
                let assumed = candidate.template_without_eks.label(label);
                assumed.or_else(|| group.value_if_among(&written, label))
            };
            if verdict.verdict == Verdict::WouldWake
                && !needs.constraints().all(|it| it.holds(label_without_eks))
            {
                self.relying_on_eks.insert(group.name());
            }
            if verdict.serves() && group.template.copy_of.is_none() {
                for taint in group.real.unconfirmed_taints() {
                    if !needs.own.tolerations.allow(taint)
                        && !self.settings.ignores_taint(&taint.key)
                    {
                        self.doubtful_taints.insert((group.name(), &taint.key));
                    }
                }
            }
            for label in written {
                self.requested
                    .entry(label)
                    .or_default()
                    .insert(group.name());
            }
            verdicts.push(verdict);
        }
        verdicts.sort_by(|a, b| a.name.cmp(&b.name));
        verdicts.into()
    }

    /// What the verdicts so far take for granted.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (group, key) in &self.doubtful_taints {
            notes.push(format!(
                "The user data of the group {group:?} sets the taint {key:?}, which a pod above does \
                 not tolerate. Unless nodes remove it at start-up, that scale-up will be wasted."
            ));
        }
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
                "The {} would scale up only if the autoscaler can read labels from EKS, for \
                 which its role needs eks:DescribeNodegroup. To remove that dependency, apply a \
                 policy with nodeTemplate: {{}}.",
                named("group", &groups)
            ));
        }
        notes
    }
}
