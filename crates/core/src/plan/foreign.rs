//! Tags that someone else wrote: those that `prune` finds to be wrong, and those that a claim must
//! not replace.

use std::{cmp::Reverse, collections::BTreeMap};

use super::roles::{Ownership, Roles};
use crate::{
    api::Owner,
    autoscaler::{Evidence, NodeModel},
    inventory::{GroupFacts, keys::TemplateTagKind},
    policy::{Claim, Policy, Want, is_estimate},
    report::Report,
};

/// The keys of the node-template tags that count as absent, each with the policy that prunes it.
pub(super) fn pruned_keys(
    roles: &Roles,
    facts: GroupFacts,
    node: &NodeModel,
) -> BTreeMap<String, String> {
    let pruner = roles
        .competing
        .iter()
        .filter(|policy| prunes(policy))
        .min_by_key(|policy| Reverse(policy.spec.precedence));

    let mut pruned = BTreeMap::new();
    for (key, tag) in facts.foreign_tags.iter() {
        let Some((_, name)) = TemplateTagKind::of(key) else {
            continue;
        };
        let entry = facts.state.ledger.get(key);
        let earlier_pruner = entry.and_then(|entry| entry.pruned_by.as_ref());
        let policy = match (pruner, earlier_pruner) {
            (Some(pruner), _) if !is_excluded(name, pruner, roles) => &pruner.name,
            (_, Some(earlier)) if is_frozen_or_retained(earlier, roles) => earlier,
            _ => continue,
        };
        let is_wrong = match node.evidence_on(key, &tag.value) {
            Evidence::Against(_) => true,
            Evidence::For => false,
            // A pruned tag does not come back just because the evidence against it has lapsed.
            Evidence::None => earlier_pruner.is_some(),
        };
        if is_wrong {
            pruned.insert(key.clone(), policy.clone());
        }
    }
    pruned
}

fn prunes(policy: &Policy) -> bool {
    let template = policy.node_template.as_ref();
    template.is_some_and(|template| template.spec.prune)
}

fn is_excluded(name: &str, pruner: &Policy, roles: &Roles) -> bool {
    roles.competing.iter().any(|policy| {
        policy.spec.precedence >= pruner.spec.precedence
            && policy.exclusions.node_template.matches(name)
    })
}

/// A policy that is paused, or gone under `Retain`, has not asked for what it pruned to come back.
fn is_frozen_or_retained(policy: &str, roles: &Roles) -> bool {
    let owner = Owner {
        policy: policy.to_owned(),
        dormant: false,
    };
    roles.ownership(&owner) != Ownership::Active
}

/// Turns a claim that may not replace someone else's tag into one that leaves that tag, or puts it
/// back.
pub(super) fn give_way_if_it_must(
    claim: &mut Claim,
    facts: GroupFacts,
    node: &NodeModel,
    report: &mut Report,
) {
    let Some(theirs) = facts.foreign_tags.get(&claim.key) else {
        return;
    };
    if is_estimate(claim.source) {
        if let Want::Tag(ours) = &claim.want
            && let Some(finding) =
                node.kept_instead_of_estimate(&claim.key, &theirs.value, &ours.value)
        {
            report.add_finding(&claim.policy.name, finding);
        }
        claim.want = Want::YieldToExisting;
        return;
    }
    // Under `Keep`, the tag was replaced only because it was pruned, which it no longer is.
    let entry = facts.state.ledger.get(&claim.key);
    let was_pruned = entry.is_some_and(|entry| entry.pruned_by.is_some());
    if was_pruned && claim.policy.keeps_existing_tags() {
        claim.want = Want::YieldToExisting;
    }
}
