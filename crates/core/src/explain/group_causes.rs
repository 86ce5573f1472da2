//! Causes that keep a group from scaling up for any pod.

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    remedy::Remedy,
};
use crate::{autoscaler::AutoscalerSettings, inventory::GroupStatus, report::named};

pub(super) fn no_asg_yet() -> Cause {
    Cause {
        reason: CauseReason::NotDiscovered,
        name: String::new(),
        at_fault: AtFault::NodeGroup,
        message: "EKS has not made the group's ASG yet.".to_owned(),
        remedy: Remedy::new("Wait."),
        summary: "there is no ASG yet".to_owned(),
    }
}

impl GroupModel<'_> {
    pub(super) fn group_causes(&self, settings: &AutoscalerSettings) -> Vec<Cause> {
        let mut causes = Vec::new();
        causes.extend(self.not_discovered(settings));
        causes.extend(self.group_at_max_size(settings));
        causes.extend(self.cluster_at_max_size(settings));
        causes.extend(self.health_causes(settings));
        causes
    }

    fn not_discovered(&self, settings: &AutoscalerSettings) -> Option<Cause> {
        let asg = self.facts.asg;
        if settings.finds(asg) {
            return None;
        }
        let missing = settings.missing_discovery_tags(asg);
        let why = if missing.is_empty() {
            "the autoscaler's flags name other ASGs, and discover none".to_owned()
        } else {
            let tags: Vec<_> = missing.iter().map(ToString::to_string).collect();
            format!("the ASG lacks the {}", named("tag", &tags))
        };
        Some(Cause {
            reason: CauseReason::NotDiscovered,
            name: asg.name.clone(),
            at_fault: AtFault::NodeGroup,
            message: format!("The autoscaler does not find the group's ASG: {why}."),
            remedy: self.discovery_remedy(&missing),
            summary: "the autoscaler does not know the group".to_owned(),
        })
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
        Some(Cause {
            reason: CauseReason::AtMaxSize,
            name: asg.name.clone(),
            at_fault: AtFault::NodeGroup,
            message: format!("The group is at its maximum size of {max_size}."),
            remedy: Remedy::new(advice),
            summary: "the group is at its maximum size".to_owned(),
        })
    }

    fn cluster_at_max_size(&self, settings: &AutoscalerSettings) -> Option<Cause> {
        let max_nodes = settings.max_nodes_total?;
        if self.facts.snapshot.nodes.value()?.count() < max_nodes {
            return None;
        }
        Some(Cause {
            reason: CauseReason::AtMaxSize,
            name: self.facts.asg.name.clone(),
            at_fault: AtFault::NodeGroup,
            message: format!("The cluster has the {max_nodes} nodes that the autoscaler allows."),
            remedy: Remedy::new("Raise the autoscaler's --max-nodes-total."),
            summary: "the cluster is at its maximum size".to_owned(),
        })
    }

    fn health_causes(&self, settings: &AutoscalerSettings) -> Vec<Cause> {
        let asg = self.facts.asg;
        let mut causes = Vec::new();
        if let GroupStatus::Degraded(words) = &self.facts.group.status {
            causes.push(self.unhealthy(
                format!("EKS reports the group as degraded: {words}"),
                "Fix what EKS names.",
            ));
        }
        if let Some(words) = &asg.launch_suspended {
            causes.push(self.unhealthy(
                format!("The group's ASG has the process Launch suspended: {words}"),
                "Resume that process.",
            ));
        }
        if let Some(words) = settings.troubled_asgs.get(&asg.name) {
            causes.push(self.unhealthy(
                format!("The autoscaler has given up on the group for now: {words}"),
                "Fix the cause, which the ASG's activity history also shows. \
                 The autoscaler then tries again.",
            ));
        }
        causes
    }

    fn unhealthy(&self, message: String, advice: &str) -> Cause {
        Cause {
            reason: CauseReason::Unhealthy,
            name: self.facts.asg.name.clone(),
            at_fault: AtFault::NodeGroup,
            message,
            remedy: Remedy::new(advice),
            summary: "the group is unhealthy".to_owned(),
        }
    }
}
