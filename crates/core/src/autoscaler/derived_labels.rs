//! The labels that a node gets from where it runs.

use super::{
    image,
    names::{ARCH, HOSTNAME, REGION_LABELS, ZONE_LABELS},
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

fn architecture(facts: GroupFacts) -> Option<&'static str> {
    match facts.assumed_type() {
        Ok(Some(instance_type)) if instance_type.is_arm => Some("arm64"),
        Ok(Some(_)) => Some("amd64"),
        Ok(None) | Err(_) => image::architecture(facts.group),
    }
}
