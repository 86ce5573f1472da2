//! Tells a policy of the tags that it left on a group that it no longer selects.

use std::collections::BTreeMap;

use crate::{
    api::{RELEASE_RETAINED, StateSpec},
    inventory::PRIORITY_KEY,
    policy::{Policies, StoredPolicy},
    report::{Problem, Reason, Report, ShellCommand, some_of},
};

pub(super) fn report(policies: &Policies, state: &StateSpec, report: &mut Report) {
    let of_tags = state
        .ledger
        .iter()
        .map(|(key, it)| (key.as_str(), &it.owner));
    let of_priority = state.priority_owner.iter().map(|it| (PRIORITY_KEY, it));
    let mut keys_by_policy = BTreeMap::<&str, Vec<&str>>::new();
    for (key, owner) in of_tags.chain(of_priority) {
        if owner.dormant {
            keys_by_policy.entry(&owner.policy).or_default().push(key);
        }
    }

    for (key, entry) in &state.ledger {
        if let Some(retained) = entry.retained_value_kept_up() {
            keys_by_policy
                .entry(&retained.policy)
                .or_default()
                .push(key);
        }
    }

    for (policy, keys) in keys_by_policy {
        if policies
            .0
            .get(policy)
            .and_then(StoredPolicy::active)
            .is_none()
        {
            continue;
        }
        let message = format!(
            "the policy no longer selects this group, but its changes there stay: {}. To put \
             back the earlier tags on every group that it no longer selects, run",
            some_of(keys)
        );
        let annotation = format!("{RELEASE_RETAINED}=true");
        let command = ShellCommand::new(["kubectl", "annotate", "ngtp", policy, &annotation]);
        let finding = Problem::new(Reason::Retained, message).with_command(command);
        report.add_finding(policy, finding);
    }
}
