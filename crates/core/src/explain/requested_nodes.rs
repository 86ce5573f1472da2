//! What has become of the nodes that a group was asked for.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    cause::{Cause, CauseReason},
    group::GroupModel,
};
use crate::{
    autoscaler::AutoscalerSettings,
    inventory::{Activity, Asg, Node, Observed, Snapshot},
    report::{Read, clip, counted},
};

const MOST_QUOTED_BYTES: usize = 500;

/// The latest activities of each ASG that is waiting for a node, newest first, by the ASG's name.
pub type Activities = BTreeMap<String, Read<Vec<Activity>>>;

/// The ASGs that want more instances than they have Ready nodes.
pub fn asgs_waiting_for_a_node(snapshot: &Snapshot) -> Vec<&Asg> {
    let mut waiting = Vec::new();
    for observed in &snapshot.groups {
        if let Observed::Read { asg, .. } = observed
            && let Some(nodes) = snapshot.nodes.value()
            && let Some(instance_ids) = asg.instance_ids.value()
            && missing_nodes(asg, &nodes.on(instance_ids)) > 0
        {
            waiting.push(asg);
        }
    }
    waiting
}

fn missing_nodes(asg: &Asg, nodes: &[&Node]) -> usize {
    let ready = nodes.iter().filter(|node| node.is_ready).count();
    (asg.desired_size as usize).saturating_sub(ready)
}

impl GroupModel<'_> {
    /// If the group is waiting for a node, this says how that is going.
    pub(super) fn requested_node_cause(
        &self,
        activities: &Activities,
        settings: &AutoscalerSettings,
    ) -> Option<Cause> {
        let nodes = self.facts.nodes?;
        let missing = missing_nodes(self.facts.asg, nodes);
        if missing == 0 {
            return None;
        }
        let read = activities.get(&self.facts.asg.name);
        let history = match read {
            Some(Ok(history)) => history.as_slice(),
            _ => &[],
        };
        if let Some(failure) = history.first().and_then(|it| it.failure.as_ref()) {
            return Some(self.launch_failed(failure));
        }

        let overdue = self.overdue_instances(nodes, history, settings);
        // Where other nodes work, one broken node says nothing of the node that is on its way.
        let expects_a_good_node = missing > overdue.len() && nodes.iter().any(|it| it.is_ready);
        if let Some(instance) = overdue.first().filter(|_| !expects_a_good_node) {
            return Some(self.not_joined(instance, settings));
        }

        let cause = self
            .cause_in_group(CauseReason::NodeRequested)
            .saying(format!(
                "The group has asked for {} that {} not Ready yet.",
                counted(missing, "node"),
                if missing == 1 { "is" } else { "are" }
            ));
        let not_read = read.and_then(|read| read.as_ref().err());
        let doubt =
            not_read.map(|problem| format!("Whether the launch failed is not known: {problem}"));
        Some(
            cause
                .saying_if_any(doubt)
                .advising("Wait. A node usually takes a few minutes."),
        )
    }

    fn launch_failed(&self, failure: &str) -> Cause {
        self.cause_in_group(CauseReason::LaunchFailed)
            .saying(format!(
                "The group's last launch failed. AWS says: {}",
                clip(failure, MOST_QUOTED_BYTES)
            ))
            .advising(
                "Fix what AWS names. If it lacks capacity, add instance types or zones. If a quota \
                 is used up, ask AWS to raise it.",
            )
    }

    fn not_joined(&self, instance: &str, settings: &AutoscalerSettings) -> Cause {
        self.cause_in_group(CauseReason::NotJoined)
            .saying(format!(
                "The instance {instance} was launched over {} minutes ago, and has no Ready node.",
                settings.provision_time.as_mins()
            ))
            .advising(
                "Read the instance's console output and its kubelet's log. The usual causes are the \
                 user data, the node role's access to the cluster, and the network.",
            )
    }

    /// The instances that have had all the time that the autoscaler allows, and have no Ready node.
    fn overdue_instances(
        &self,
        nodes: &[&Node],
        history: &[Activity],
        settings: &AutoscalerSettings,
    ) -> Vec<&str> {
        let now = self.facts.snapshot.now;
        let mut overdue = Vec::new();
        for id in self.facts.asg.instance_ids.value().into_iter().flatten() {
            let mut nodes = nodes.iter().copied();
            let node = nodes.find(|node| node.instance_id.as_deref() == Some(id));
            if !node.is_some_and(|node| node.is_ready)
                && let Some(launched) = launched_by(id, node, history)
                && now.duration_since(launched) > settings.provision_time
            {
                overdue.push(id.as_str());
            }
        }
        overdue.sort_unstable();
        overdue
    }
}

/// The latest time at which the instance can have been launched.
fn launched_by(instance: &str, node: Option<&Node>, history: &[Activity]) -> Option<Timestamp> {
    let names_it = |it: &&Activity| {
        it.description
            .split_whitespace()
            .any(|word| word == instance)
    };
    // An instance that no activity names is older than the latest activity.
    let activity = history.iter().find(names_it).or(history.first());
    let times = [activity.map(|it| it.began), node.map(|it| it.created)];
    times.into_iter().flatten().min()
}
