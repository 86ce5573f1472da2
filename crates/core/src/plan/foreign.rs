//! Someone else's tags: those that count as absent, and those that an estimate must not replace.

use std::{cmp::Reverse, collections::BTreeMap};

use super::stance::{Stances, Tenure};
use crate::{
    api::{ExistingTags, Owner, Source},
    autoscaler::{self, Evidence},
    inventory::{GroupFacts, keys::Facet},
    policy::{Claim, Policy, Want, is_estimate},
    report::Report,
};

/// The stale tags under `prune`, each with the policy on whose word it counts as absent.
pub(super) fn pruned(stances: &Stances, facts: GroupFacts) -> BTreeMap<String, String> {
    let prunes = |policy: &&Policy| policy.node_template.as_ref().is_some_and(|it| it.spec.prune);
    let pruner = stances.competing().filter(prunes).min_by_key(|policy| Reverse(policy.spec.precedence));
    let judged = facts.foreign_tags.iter().filter_map(|(key, tag)| {
        let earlier = facts.state.ledger.get(key).and_then(|entry| entry.pruned_by.as_ref());
        // A policy that is paused, or gone under `Retain`, has not taken its word back.
        let still_by =
            earlier.filter(|it| stances.tenure(&Owner { policy: (*it).clone(), dormant: false }) != Tenure::Open);
        let name = Facet::of(key)?.1;
        let excludes = |by: &&Policy| {
            stances
                .competing()
                .any(|it| it.spec.precedence >= by.spec.precedence && it.exclusions.node_template.matches(name))
        };
        let pruner = pruner.filter(|by| !excludes(by)).map(|policy| &policy.name);
        let by = pruner.or(still_by)?;
        match autoscaler::evidence_on(facts, key, &tag.value) {
            Evidence::For => None,
            // Evidence that merely lapses brings no tag back.
            Evidence::None if earlier.is_none() => None,
            Evidence::None | Evidence::Against(_) => Some((key.clone(), by.clone())),
        }
    });
    judged.collect()
}

/// Turns a claim that may not replace someone else's tag into one that leaves it, or puts it back.
pub(super) fn give_way(claim: &mut Claim, facts: GroupFacts, report: &mut Report) {
    let Some(theirs) = facts.foreign_tags.get(&claim.key) else { return };
    let was_pruned = facts.state.ledger.get(&claim.key).is_some_and(|entry| entry.pruned_by.is_some());
    if is_estimate(claim.source) {
        if let Want::Tag(ours) = &claim.want {
            let finding = autoscaler::kept_instead_of_estimate(facts, &claim.key, &theirs.value, &ours.value);
            finding.into_iter().for_each(|finding| report.add_finding(&claim.policy.name, finding));
        }
        claim.want = Want::Theirs;
    } else if was_pruned && claim.policy.spec.existing_tags == ExistingTags::Keep {
        claim.want = Want::Theirs;
    }
}

/// A removal is a claim like any other, but only on a key that no policy wants.
pub(super) fn add_removals<'a>(
    claims: &mut BTreeMap<String, Claim<'a>>,
    pruned: &BTreeMap<String, String>,
    stances: &Stances<'a>,
) {
    for (key, by) in pruned {
        if let Some(policy) = stances.competing().find(|policy| policy.name == *by) {
            claims.entry(key.clone()).or_insert(Claim {
                key: key.clone(),
                policy,
                source: Source::Pruned,
                want: Want::Absent,
            });
        }
    }
}
