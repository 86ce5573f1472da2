//! The labels that a node gets from where it runs, and on what.

use super::{
    image,
    names::{ARCH, GPU_PRESENT, HOSTNAME, REGION_LABELS, ZONE_ID, ZONE_LABELS},
    rules,
};
use crate::inventory::{GroupFacts, INSTANCE_TYPE_LABELS};

/// Stands for the host name of a node that does not exist yet. No selector can match it.
pub(super) const NEW_HOSTNAME: &str = "(a new name)";

/// The labels of a node of the assumed instance type in the assumed zone.
pub(super) fn from_ec2(facts: GroupFacts<'_>) -> Vec<(&'static str, &str)> {
    let mut labels = vec![(HOSTNAME, NEW_HOSTNAME)];
    labels.extend(REGION_LABELS.map(|name| (name, facts.snapshot.cluster.region())));
    if let Some(zone) = rules::assumed_zone(facts.asg) {
        labels.extend(ZONE_LABELS.map(|name| (name, zone)));
    }
    if let Some(instance_type) = facts.assumed_type_name() {
        labels.extend(INSTANCE_TYPE_LABELS.map(|name| (name, instance_type)));
    }
    if let Some(architecture) = architecture(facts) {
        labels.push((ARCH, architecture));
    }
    labels
}

/// The labels that a node is expected to have, and that the autoscaler does not work out.
pub(super) fn unknown_to_autoscaler(facts: GroupFacts<'_>) -> Vec<(&'static str, &str)> {
    let mut labels = Vec::new();
    labels.extend(only_zone_id(facts).map(|id| (ZONE_ID, id)));
    if is_labelled_by_nodeadm_for_its_gpu(facts) {
        labels.push((GPU_PRESENT, "true"));
    }
    labels
}

/// A zone's id differs from account to account, so it must come from Auto Scaling or from a node.
fn only_zone_id(facts: GroupFacts<'_>) -> Option<&str> {
    match (&facts.asg.zones[..], &facts.asg.zone_ids[..]) {
        ([_], [id]) => Some(id),
        ([zone], _) => facts.learned()?.zone_ids.get(zone).map(String::as_str),
        _ => None,
    }
}

fn is_labelled_by_nodeadm_for_its_gpu(facts: GroupFacts) -> bool {
    let minor = facts.group.minor.or(facts.snapshot.cluster.minor);
    facts.group.ami_type.starts_with("AL2023_")
        && minor.is_some_and(|minor| minor >= 35)
        && matches!(facts.assumed_type(), Ok(Some(it)) if it.nvidia_gpus > 0)
}

fn architecture(facts: GroupFacts) -> Option<&'static str> {
    match facts.assumed_type() {
        Ok(Some(instance_type)) if instance_type.is_arm => Some("arm64"),
        Ok(Some(_)) => Some("amd64"),
        Ok(None) | Err(_) => image::architecture(facts.group),
    }
}
