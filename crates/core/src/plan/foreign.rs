//! Someone else's tags: those that count as absent or are removed, and those that an estimate must not replace.

use std::{cmp::Reverse, collections::BTreeMap};

use super::stance::{Stances, Tenure};
use crate::{
    api::{ExistingTags, Owner, Source},
    autoscaler::{self, Evidence},
    inventory::{GroupFacts, keys::Facet},
    policy::{Claim, Policy, Want, is_estimate},
    report::{Change, Purpose, Report},
    tags,
};

/// The stale tags under `prune`, each with the policy on whose word it counts as absent.
pub(super) fn pruned(stances: &Stances, facts: GroupFacts) -> BTreeMap<String, String> {
    let prunes = |policy: &&Policy| {
        policy
            .node_template
            .as_ref()
            .is_some_and(|it| it.spec.prune)
    };
    let pruner = stances
        .competing()
        .filter(prunes)
        .min_by_key(|policy| Reverse(policy.spec.precedence));
    let judged = facts.foreign_tags.iter().filter_map(|(key, tag)| {
        let earlier = facts
            .state
            .ledger
            .get(key)
            .and_then(|entry| entry.pruned_by.as_ref());
        // A policy that is paused, or gone under `Retain`, has not taken its word back.
        let still_by = earlier.filter(|it| {
            stances.tenure(&Owner {
                policy: (*it).clone(),
                dormant: false,
            }) != Tenure::Open
        });
        let name = Facet::of(key)?.1;
        let excludes = |by: &&Policy| {
            stances.competing().any(|it| {
                it.spec.precedence >= by.spec.precedence
                    && it.exclusions.node_template.matches(name)
            })
        };
        let pruner = pruner.filter(|by| !excludes(by)).map(|policy| &policy.name);
        let by = pruner.or(still_by)?;
        match autoscaler::NodeModel::new(facts).evidence_on(key, &tag.value) {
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
    let Some(theirs) = facts.foreign_tags.get(&claim.key) else {
        return;
    };
    let was_pruned = facts
        .state
        .ledger
        .get(&claim.key)
        .is_some_and(|entry| entry.pruned_by.is_some());
    if is_estimate(claim.source) {
        if let Want::Tag(ours) = &claim.want {
            let finding = autoscaler::NodeModel::new(facts).kept_instead_of_estimate(
                &claim.key,
                &theirs.value,
                &ours.value,
            );
            for finding in finding {
                report.add_finding(&claim.policy.name, finding);
            }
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
    wants_are_incomplete: bool,
    stances: &Stances<'a>,
    facts: GroupFacts,
) {
    let by_prune = pruned.iter().filter_map(|(key, by)| {
        Some((
            key,
            stances.competing().find(|policy| policy.name == *by)?,
            Source::Pruned,
        ))
    });
    let mut removers = stances
        .competing()
        .filter(|policy| !policy.spec.remove_tags.is_empty())
        .collect::<Vec<_>>();
    removers.sort_by_key(|policy| Reverse(policy.spec.precedence));
    let by_glob = facts
        .tags
        .keys()
        .chain(facts.foreign_tags.keys())
        .filter_map(|key| {
            let policy = removers.iter().find(|policy| policy.removes(key))?;
            // Doubt stops a removal from starting, and brings no tag back.
            let has_begun = facts
                .state
                .ledger
                .get(key)
                .is_some_and(|entry| entry.source == Source::Removed);
            let may_begin =
                || !wants_are_incomplete && !is_still_needed(key, claims, stances, facts);
            (has_begun || may_begin()).then_some((key, *policy, Source::Removed))
        });
    for (key, policy, source) in by_prune.chain(by_glob).collect::<Vec<_>>() {
        claims.entry(key.clone()).or_insert(Claim {
            key: key.clone(),
            policy,
            source,
            want: Want::Absent,
        });
    }
}

/// The aliases that can go once `changes` are made.
pub(super) fn later_removals<'a>(
    changes: &[Change],
    claims: &BTreeMap<String, Claim<'a>>,
    wants_are_incomplete: bool,
    stances: &Stances<'a>,
    facts: GroupFacts,
) -> Vec<Change> {
    if changes.is_empty()
        || stances
            .competing()
            .all(|policy| policy.spec.remove_tags.is_empty())
    {
        return Vec::new();
    }
    let (mut tags, mut later) = (facts.tags.clone(), claims.clone());
    for change in changes {
        tags.set(&change.key, change.want.clone());
    }
    add_removals(
        &mut later,
        &BTreeMap::new(),
        wants_are_incomplete,
        stances,
        GroupFacts {
            tags: &tags,
            ..facts
        },
    );
    let is_frozen = |key| {
        facts
            .state
            .ledger
            .get(key)
            .is_some_and(|it| matches!(stances.tenure(&it.owner), Tenure::Frozen(_)))
    };
    let new = later
        .values()
        .filter(|it| !claims.contains_key(&it.key) && !is_frozen(&it.key));
    let removal = |Claim {
                       key,
                       policy,
                       source,
                       ..
                   }: &Claim| {
        let (key, policy, found) = (
            key.clone(),
            policy.name.clone(),
            Some(tags.get(key)?.clone()),
        );
        Some(Change {
            resource: None,
            key,
            policy,
            source: *source,
            found,
            want: None,
            purpose: Purpose::Apply,
        })
    };
    new.filter_map(removal).collect()
}

/// By a policy in any mode: it names the key, or the key is an alias whose value is not yet safe on the ASG.
fn is_still_needed(
    key: &String,
    claims: &BTreeMap<String, Claim>,
    stances: &Stances,
    facts: GroupFacts,
) -> bool {
    let is_safe = |required| {
        tags::judge(required, facts, claims)
            .is_some_and(|it| it.verdict.is_met() && it.value == it.want)
    };
    stances.that_may_select(facts.group).any(|policy| {
        policy.spec.tags.contains_key(key)
            || policy.spec.group_only_tags.contains_key(key)
            || policy
                .required_tags
                .iter()
                .any(|it| it.key == *key || (it.aliases.contains(key) && !is_safe(it)))
    })
}
