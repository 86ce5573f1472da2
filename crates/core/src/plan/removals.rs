//! Removing someone else's tags, under `prune` and `removeTags`.
//!
//! A removal is a claim that a key be absent. It is made only on a key that no policy wants.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    roles::{Ownership, Roles},
    winners::Winners,
};
use crate::{
    api::Source,
    inventory::GroupFacts,
    policy::{Claim, Policy, RequiredTag, Want},
    report::{Change, Purpose},
    tags,
};

fn removal<'a>(key: &str, policy: &'a Policy, source: Source) -> Claim<'a> {
    Claim {
        key: key.to_owned(),
        policy,
        source,
        want: Want::Absent,
    }
}

pub(super) fn claim_pruned_keys<'a>(winners: &mut Winners<'a>, roles: &Roles<'a>) {
    for (key, pruner) in &winners.pruned {
        if let Some(policy) = roles.competing.iter().find(|policy| policy.name == *pruner)
            && !winners.claims.contains_key(key)
        {
            let claim = removal(key, policy, Source::Pruned);
            winners.claims.insert(key.clone(), claim);
        }
    }
}

pub(super) fn claim_removed_keys<'a>(
    winners: &mut Winners<'a>,
    roles: &Roles<'a>,
    facts: GroupFacts,
) {
    for claim in new_removals(winners, roles, facts) {
        winners.claims.insert(claim.key.clone(), claim);
    }
}

/// The claims of `removeTags` on the keys that have no winner yet.
fn new_removals<'a>(winners: &Winners, roles: &Roles<'a>, facts: GroupFacts) -> Vec<Claim<'a>> {
    let mut removers = roles.competing.clone();
    removers.retain(|policy| !policy.spec.remove_tags.is_empty());
    if removers.is_empty() {
        return Vec::new();
    }
    removers.sort_by_key(|policy| Reverse(policy.spec.precedence));

    // A tag that is removed already is only among the foreign tags, and its claim must go on.
    let keys: BTreeSet<_> = facts.tags.keys().chain(facts.foreign_tags.keys()).collect();
    let mut claims = Vec::new();
    for key in keys {
        if winners.claims.contains_key(key) {
            continue;
        }
        let Some(policy) = removers.iter().find(|policy| policy.removes(key)) else {
            continue;
        };
        // Doubt stops a removal from starting, but does not bring a removed tag back.
        let entry = facts.state.ledger.get(key);
        let has_begun = entry.is_some_and(|entry| entry.source == Source::Removed);
        if has_begun || !may_still_be_needed(key, winners, roles, facts) {
            claims.push(removal(key, policy, Source::Removed));
        }
    }
    claims
}

/// Whether a policy in any mode names the key, may inherit it, or needs it as an alias.
fn may_still_be_needed(key: &String, winners: &Winners, roles: &Roles, facts: GroupFacts) -> bool {
    if winners.inherited_keys_are_unknown {
        return true;
    }
    for policy in roles.selection.in_any_mode() {
        if policy.spec.tags.contains_key(key) || policy.spec.group_only_tags.contains_key(key) {
            return true;
        }
        for required in &policy.required_tags {
            let is_alias = required.aliases.contains(key);
            if required.key == *key || (is_alias && !has_its_value(required, winners, facts)) {
                return true;
            }
        }
    }
    false
}

/// Whether the ASG has the value under the required key, so that an alias is no longer needed.
fn has_its_value(required: &RequiredTag, winners: &Winners, facts: GroupFacts) -> bool {
    let Some(judgement) = tags::judge(required, facts, &winners.claims) else {
        return false;
    };
    judgement.verdict.is_met() && judgement.value == judgement.want
}

/// The removals of aliases that become possible once `changes` are made. A plan shows these, so
/// that users see both halves of a rename. The controller finds them by itself in a later pass.
pub(super) fn after(
    changes: &[Change],
    winners: &Winners,
    roles: &Roles,
    facts: GroupFacts,
) -> Vec<Change> {
    let mut tags_after = facts.tags.clone();
    for change in changes {
        tags_after.apply(change);
    }
    let facts_after = GroupFacts {
        tags: &tags_after,
        ..facts
    };

    let mut removals = Vec::new();
    for claim in new_removals(winners, roles, facts_after) {
        let Some(found) = tags_after.get(&claim.key) else {
            continue;
        };
        if let Some(entry) = facts.state.ledger.get(&claim.key)
            && let Ownership::Frozen(_) = roles.ownership(&entry.owner)
        {
            continue;
        }
        removals.push(Change {
            resource: None,
            key: claim.key,
            policy: claim.policy.name.clone(),
            source: claim.source,
            found: Some(found.clone()),
            want: None,
            purpose: Purpose::Apply,
        });
    }
    removals
}
