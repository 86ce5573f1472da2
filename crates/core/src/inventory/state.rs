//! The name and the lifetime of a `NodeGroupTagState`.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::group::{Asg, Cluster, Fleet, Group, Observed};
use crate::api::{Owner, StateSpec};

/// The hash of the ARN makes a recreated ASG start clean.
pub fn name(node_group: &str, asg_arn: &str) -> String {
    let lower = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = node_group.chars().map(lower).take(50).collect();
    let hash: String = Sha256::digest(asg_arn).iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", stem.trim_end_matches('-')).trim_start_matches('-').to_owned()
}

pub(crate) fn empty(cluster: &Cluster, group: &Group, asg: &Asg) -> StateSpec {
    StateSpec {
        node_group: group.name.clone(),
        cluster_arn: cluster.arn.clone(),
        asg_name: asg.name.clone(),
        asg_arn: asg.arn.clone(),
        ..StateSpec::default()
    }
}

pub(crate) fn holds_nothing(state: &StateSpec) -> bool {
    state.ledger.is_empty() && state.priority_owner.is_none() && state.learned.is_none()
}

/// Only a successful describe can say so.
pub fn asg_is_gone(state: &StateSpec, fleet: &Fleet) -> bool {
    fleet.described.get(&state.asg_name).is_some_and(|arn| arn.as_ref() != Some(&state.asg_arn))
}

/// The policies with something left to release in this state.
pub fn owners(state: &StateSpec) -> impl Iterator<Item = &str> {
    let owners = state.ledger.values().map(|entry| &entry.owner).chain(&state.priority_owner);
    owners.filter(|owner| !owner.dormant).map(|Owner { policy, .. }| policy.as_str())
}

/// Tells whether a state's ASG is, or may be, one that the controller may write to. No finalizer waits for another.
pub fn within_reach(fleet: &Fleet) -> impl Fn(&StateSpec) -> bool {
    let (mut read, mut unreadable) = (BTreeSet::new(), BTreeSet::new());
    for observed in &fleet.groups {
        match observed {
            Observed::Read { asg, .. } => read.insert(&asg.arn),
            Observed::Unreadable { name, .. } => unreadable.insert(name),
            Observed::NoAsgYet(_) => continue,
        };
    }
    move |state| {
        !fleet.described.contains_key(&state.asg_name)
            || read.contains(&state.asg_arn)
            || unreadable.contains(&state.node_group)
    }
}
