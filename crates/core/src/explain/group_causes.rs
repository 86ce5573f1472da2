//! Causes that keep a group from scaling up for any pod.

use super::{
    cause::{AtFault, Cause, CauseReason, Scope},
    group::GroupModel,
    remedy::Remedy,
};
use crate::{
    autoscaler::{AutoscalerSettings, CPU, MEMORY, UnknownType, commands},
    inventory::{Amount, GroupStatus, Nodes},
    report::named,
};

pub(super) fn no_asg_yet() -> Cause {
    Cause::new(CauseReason::NotDiscovered, "", AtFault::NodeGroup)
        .saying("EKS has not created the group's ASG yet.")
        .advising("Wait until the node group is active.")
        // Nothing is known of its nodes, so every group that can be compared with the pod is closer.
        .at_distance(100)
}

pub(super) fn autoscaler_down(settings: &AutoscalerSettings) -> Option<Cause> {
    let cause = Cause::new(
        CauseReason::AutoscalerDown,
        "cluster-autoscaler",
        AtFault::Autoscaler,
    )
    .with_scope(Scope::EveryGroup);
    if settings.is_stopped {
        let cause = cause
            .saying("Cluster Autoscaler's Deployment has no ready replica.")
            .advising("Scale that Deployment up, or find out why its pod is not ready.");
        return Some(cause);
    }
    settings.status.is_cluster_unhealthy.then(|| {
        cause
            .saying(
                "Cluster Autoscaler's status says that the cluster is unhealthy, because too many \
                 nodes are not Ready.",
            )
            .advising("Repair or remove those nodes. The autoscaler then resumes by itself.")
    })
}

pub(super) fn type_is_not_known(why: &UnknownType) -> Cause {
    const WHAT: &str = "the instance type";
    let (reason, advice) = match why {
        UnknownType::NotRead(problem) => return Cause::unreadable(WHAT, problem),
        UnknownType::LaunchConfiguration => (
            "the ASG uses a launch configuration, and those are not read",
            "Move the ASG to a launch template, or ask again while it has a node.",
        ),
        UnknownType::Requirements => (
            "the ASG chooses instance types by their attributes, and lists no type",
            "List the types in the ASG, or ask again while it has a node.",
        ),
        UnknownType::NotInEc2 => (
            "the group names no type that EC2 knows",
            "Check the instance type in the group's settings.",
        ),
    };
    Cause::new(CauseReason::Unreadable, WHAT, AtFault::NotKnown)
        .saying(format!(
            "The answer depends on {WHAT}, which is not known: {reason}."
        ))
        .advising(advice)
}

/// What the cluster's nodes add up to, as the autoscaler's limits count it.
pub(super) struct ClusterSize {
    nodes: usize,
    cores: Amount,
    memory: Amount,
}

impl ClusterSize {
    pub fn of(nodes: &Nodes) -> Self {
        let total = |resource| {
            let texts = nodes.all().filter_map(|node| node.capacity.get(resource));
            texts
                .filter_map(Amount::parse)
                .fold(Amount::default(), Amount::plus)
        };
        Self {
            nodes: nodes.all().count(),
            cores: total(CPU),
            memory: total(MEMORY),
        }
    }
}

impl GroupModel<'_> {
    /// `cluster` is `None` if the nodes were not read.
    pub(super) fn group_causes(
        &self,
        settings: &AutoscalerSettings,
        cluster: Option<&ClusterSize>,
    ) -> Vec<Cause> {
        let mut causes = Vec::new();
        causes.extend(self.not_discovered(settings));
        causes.extend(self.group_at_max_size(settings));
        if let Some(cluster) = cluster {
            causes.extend(self.cluster_at_max_size(settings, cluster));
        }
        causes.extend(self.health_causes(settings));
        causes
    }

    pub(super) fn cause_in_group(&self, reason: CauseReason) -> Cause {
        Cause::new(reason, &self.facts.asg.name, AtFault::NodeGroup)
    }

    fn not_discovered(&self, settings: &AutoscalerSettings) -> Option<Cause> {
        let asg = self.facts.asg;
        if settings.finds(asg) {
            return None;
        }
        let missing = settings.missing_discovery_tags(asg);
        let why = if missing.is_empty() {
            "the autoscaler's --nodes flags name other ASGs, and auto-discovery is off".to_owned()
        } else {
            let tags: Vec<_> = missing.iter().map(ToString::to_string).collect();
            format!("the ASG lacks the {}", named("tag", &tags))
        };
        let cause = self
            .cause_in_group(CauseReason::NotDiscovered)
            .saying(format!("The autoscaler does not find the group: {why}."))
            .with_remedy(self.discovery_remedy(&missing));
        Some(cause)
    }

    fn group_at_max_size(&self, settings: &AutoscalerSettings) -> Option<Cause> {
        let asg = self.facts.asg;
        let max_size = settings.max_size_of(asg);
        if asg.desired_size < max_size {
            return None;
        }
        let advice = if max_size == asg.max_size {
            "Raise the node group's maxSize."
        } else {
            "Raise the maximum in the autoscaler's --nodes flag."
        };
        let cause = self
            .cause_in_group(CauseReason::AtMaxSize)
            .saying(format!("The group is at its maximum size of {max_size}."))
            .advising(advice);
        Some(cause)
    }

    fn cluster_at_max_size(
        &self,
        settings: &AutoscalerSettings,
        cluster: &ClusterSize,
    ) -> Vec<Cause> {
        let at_limit = |sentence: String, flag: &str| {
            self.cause_in_group(CauseReason::AtMaxSize)
                .saying(sentence)
                .advising(format!("Raise the autoscaler's {flag}."))
        };
        let mut causes = Vec::new();
        if let Some(most) = settings
            .max_nodes_total
            .filter(|most| cluster.nodes >= *most)
        {
            let sentence = format!("The cluster has the {most} nodes that the autoscaler allows.");
            causes.push(at_limit(sentence, "--max-nodes-total"));
        }
        for (resource, in_use, most, flag) in [
            (
                CPU,
                cluster.cores,
                settings.max_cores_total,
                "--cores-total",
            ),
            (
                MEMORY,
                cluster.memory,
                settings.max_memory_total,
                "--memory-total",
            ),
        ] {
            if let Some(most) =
                most.filter(|most| in_use.plus(self.template.amount(resource)) > *most)
            {
                let sentence = format!(
                    "One more node would exceed the autoscaler's cluster-wide {resource} limit \
                     of {}.",
                    most.show(resource)
                );
                causes.push(at_limit(sentence, flag));
            }
        }
        causes
    }

    fn health_causes(&self, settings: &AutoscalerSettings) -> Vec<Cause> {
        let asg = self.facts.asg;
        let unhealthy = |sentence: String, advice: &str| {
            self.cause_in_group(CauseReason::Unhealthy)
                .saying(sentence)
                .advising(advice)
        };
        let mut causes = Vec::new();
        if let GroupStatus::Degraded(words) = &self.facts.group.status {
            causes.push(unhealthy(
                format!("EKS reports the group as degraded: {words}"),
                "Fix what EKS names.",
            ));
        }
        if let Some(words) = &asg.launch_suspended {
            let why = (!words.is_empty()).then(|| format!("AWS says: {words}"));
            let resume = commands::resume_launches(&self.facts.snapshot.cluster, asg);
            let remedy = Remedy::new("Unless that is intended, run:").with_command(&resume);
            let cause = self
                .cause_in_group(CauseReason::Unhealthy)
                .saying("The group's ASG has the process Launch suspended.");
            causes.push(cause.saying_if_any(why).with_remedy(remedy));
        }
        if let Some(words) = settings.status.troubled_asgs.get(&asg.name) {
            causes.push(unhealthy(
                format!("The autoscaler is skipping the group for now: {words}"),
                "Fix the cause, which the ASG's activity history also shows. \
                 The autoscaler then tries again.",
            ));
        }
        causes
    }
}
