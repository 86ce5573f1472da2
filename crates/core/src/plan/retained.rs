//! Tells a policy of the tags that it left on a group.

use std::collections::BTreeMap;

use crate::{
    api::{RELEASE_RETAINED, StateSpec},
    policy::{Policies, StoredPolicy},
    report::{Problem, Reason, Report, some_of},
};

pub(super) fn report(policies: &Policies, state: &StateSpec, report: &mut Report) {
    let owners = state
        .ledger
        .iter()
        .map(|(key, entry)| (key.as_str(), &entry.owner));
    let mut by_policy = BTreeMap::<_, Vec<_>>::new();
    for (key, owner) in owners.chain(
        state
            .priority_owner
            .iter()
            .map(|owner| ("priorities", owner)),
    ) {
        if owner.dormant
            && policies
                .0
                .get(&owner.policy)
                .and_then(StoredPolicy::active)
                .is_some()
        {
            by_policy.entry(&owner.policy).or_default().push(key);
        }
    }
    for (policy, keys) in by_policy {
        let message = format!(
            "the policy no longer selects this group, and its changes there stay: {}. To put back what was there \
             before on every such group, run: kubectl annotate ngtp {policy} {RELEASE_RETAINED}=true",
            some_of(keys)
        );
        report.add_finding(policy, Problem::new(Reason::Retained, message));
    }
}
