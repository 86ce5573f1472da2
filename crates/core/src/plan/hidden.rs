//! Warns of a group that is hidden from Cluster Autoscaler by a policy that no longer looks after
//! it. No other finding would say so, and nothing will bring its discovery tags back by itself.

use super::roles::{Ownership, Roles};
use crate::{
    api::{Discovery, Entry, Source},
    inventory::GroupFacts,
    policy::Policy,
    report::{Problem, Reason, Report},
};

pub(super) fn report(roles: &Roles, facts: GroupFacts, report: &mut Report) {
    for (key, entry) in &facts.state.ledger {
        if !has_removed_a_discovery_tag(key, entry, facts) {
            continue;
        }
        let owner = &entry.owner.policy;
        let ownership = roles.ownership(&entry.owner);
        let is_still_meant = roles.selection.policy(owner).is_some_and(hides_groups);
        if ownership == Ownership::Active || is_still_meant {
            continue;
        }
        let remedy = match ownership {
            Ownership::Frozen(why) => {
                let remedy = why
                    .remedy_while_waiting()
                    .unwrap_or("Make it enforce without autoscaler.discovery: Disabled.");
                format!("That policy {why}. {remedy}")
            }
            _ => {
                // Another policy that sets `discovery` takes the key over.
                if roles.competing.iter().any(|it| discovery_of(it).is_some()) {
                    continue;
                }
                "That policy no longer applies to the group. Select only this group with a \
                 policy that has autoscaler.discovery: Enabled."
                    .to_owned()
            }
        };
        let message = format!(
            "policy {owner} removed this group's discovery tags, so Cluster Autoscaler does not \
             find it. {remedy}"
        );
        let finding = Problem::new(Reason::NotDiscovered, message);
        // The owner may be gone, so those who care about scaling from zero are told too.
        for policy in roles.selection.in_any_mode() {
            if policy.node_template.is_some() {
                report.add_finding(&policy.name, finding.clone());
            }
        }
        report.add_finding(owner, finding);
    }
}

fn has_removed_a_discovery_tag(key: &str, entry: &Entry, facts: GroupFacts) -> bool {
    entry.source == Source::Discovery
        && entry.previous.is_some()
        && entry.is_ours(None)
        && !facts.tags.contains_key(key)
}

fn hides_groups(policy: &Policy) -> bool {
    policy.enforces() && discovery_of(policy) == Some(Discovery::Disabled)
}

fn discovery_of(policy: &Policy) -> Option<Discovery> {
    policy.spec.autoscaler.as_ref()?.discovery
}
