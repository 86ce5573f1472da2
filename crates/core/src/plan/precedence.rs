//! Who wins each key.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{foreign, launch, stance::Stances};
use crate::{
    api::{Entry, Source},
    autoscaler,
    inventory::{
        GroupFacts,
        keys::{self, Facet},
    },
    policy::{Claim, Policy, Want, is_inherited, is_required, is_spelled_out},
    report::{Problem, Reason, Report, named},
    tags,
};

pub(super) struct Winners<'a> {
    pub claims: BTreeMap<String, Claim<'a>>,
    /// A policy may want keys that only an unread launch template could name.
    pub incomplete: bool,
    /// Someone else's tags that count as absent, each with the policy that prunes it.
    pub pruned: BTreeMap<String, String>,
}

pub(super) fn winners<'a>(
    stances: &Stances<'a>,
    facts: GroupFacts,
    report: &mut Report,
) -> Winners<'a> {
    let mut all = Vec::new();
    for policy in stances.competing() {
        let wants = autoscaler::NodeModel::new(facts)
            .wanted_tags(policy)
            .into_iter()
            .chain(tags::wants(policy, facts, report));
        all.extend(
            wants.map(|crate::policy::WantedTag { key, source, want }| Claim {
                key,
                policy,
                source,
                want,
            }),
        );
    }
    drop_excluded(&mut all, stances, facts);
    drop_needless_required(&mut all);
    // Stable, so that ties keep the order of policy names, and then of a policy's own sources.
    all.sort_by_key(|claim| {
        (
            Reverse(claim.policy.spec.precedence),
            !claim.is_spelled_out(),
            !is_required(claim.source),
        )
    });

    let (mut won, mut losses) = (BTreeMap::<String, Claim>::new(), BTreeMap::new());
    for mut claim in all {
        if let Some(winner) = won.get(&claim.key) {
            if claim.is_spelled_out() && claim.want != winner.want {
                let (loser, winner) = (claim.policy, winner.policy);
                losses
                    .entry((&loser.name, &winner.name))
                    .or_insert((loser, winner, Vec::new()))
                    .2
                    .push(claim.key);
            }
            continue;
        }
        let fails_launches = launch::fails_with(&claim, facts);
        if let Some(problem) = unwritable(&claim, fails_launches == Ok(true)) {
            report.add_finding(&claim.policy.name, problem);
            continue;
        }
        if let Err(problem) = fails_launches {
            report.add_finding(&claim.policy.name, problem.clone());
            claim.want = Want::AsIs;
        }
        won.insert(claim.key.clone(), claim);
    }
    for (loser, winner, keys) in losses.into_values() {
        report.add_finding(&loser.name, lost(&named("tag", &keys), loser, winner));
    }

    let pruned = foreign::pruned(stances, facts);
    for claim in won
        .values_mut()
        .filter(|claim| !pruned.contains_key(&claim.key))
    {
        foreign::give_way(claim, facts, report);
    }

    let mut incomplete = false;
    if let Some(problem) = facts.group.launch_template_problem() {
        for policy in stances.competing().filter(|policy| policy.inherits()) {
            report.add_finding(&policy.name, problem.clone());
            incomplete = true;
        }
    }
    let mut winners = Winners {
        claims: won,
        incomplete,
        pruned,
    };
    foreign::add_removals(
        &mut winners.claims,
        &winners.pruned,
        incomplete,
        stances,
        facts,
    );
    winners
}

/// At any precedence, a key that is spelled out is only judged, and a default gives way to a value.
fn drop_needless_required(claims: &mut Vec<Claim>) {
    if !claims.iter().any(|claim| is_required(claim.source)) {
        return;
    }
    let keys = |is: fn(Source) -> bool| {
        claims
            .iter()
            .filter(|it| is(it.source))
            .map(|it| it.key.clone())
            .collect::<BTreeSet<_>>()
    };
    let (spelled_out, found) = (
        keys(is_spelled_out),
        keys(|source| source == Source::Required),
    );
    claims.retain(|claim| match claim.source {
        Source::Required => !spelled_out.contains(&claim.key),
        Source::Default => !spelled_out.contains(&claim.key) && !found.contains(&claim.key),
        _ => true,
    });
}

fn drop_excluded(claims: &mut Vec<Claim>, stances: &Stances, facts: GroupFacts) {
    let is_copied_already = |key: &str| {
        let is_there = |entry: &Entry| {
            entry.confirmed.is_some()
                || (facts.tags.contains_key(key) && entry.is_ours(facts.tags.get(key)))
        };
        facts
            .state
            .ledger
            .get(key)
            .is_some_and(|entry| !is_spelled_out(entry.source) && is_there(entry))
    };
    for (exclusions, is_frozen) in stances.exclusions(facts.group) {
        // A frozen policy's word stops new copies, and releases nothing.
        claims.retain(|claim| {
            !claim.is_excluded_by(exclusions) || (is_frozen && is_copied_already(&claim.key))
        });
    }
}

/// For a policy that spelled out another value for `what` than the winner has.
pub(super) fn lost(what: &str, loser: &Policy, winner: &Policy) -> Problem {
    let (name, precedence) = (&winner.name, winner.spec.precedence);
    if precedence == loser.spec.precedence {
        let message = format!(
            "policy {name} spells out {what} differently at the same precedence, and comes first. \
             Remove one of the two, or raise the precedence of the one that should win."
        );
        Problem::new(Reason::Conflict, message)
    } else {
        let message = format!(
            "policy {name} wins {what} with precedence {precedence}. \
             If that is not intended, raise this policy's precedence."
        );
        Problem::new(Reason::Overridden, message)
    }
}

/// A tag that AWS would refuse, or that would break the group.
fn unwritable(claim: &Claim, fails_launches: bool) -> Option<Problem> {
    let (Want::Tag(tag) | Want::Present(tag)) = &claim.want else {
        return None;
    };
    let facet = Facet::of(&claim.key);
    let cause = if fails_launches {
        "the launch template turns on instance metadata tags, so no instance could launch with this key".to_owned()
    } else if matches!(facet, Some((Facet::Label, name)) if autoscaler::misleads_autoscaler(name)) {
        "Cluster Autoscaler would take it for the name of another cluster or node group".to_owned()
    } else {
        keys::refusal(&claim.key, &tag.value)?
    };
    let remedy = match (claim.source, facet) {
        (source, _) if is_inherited(source) => "List the key under inherit.exclude.".to_owned(),
        (Source::Tags, _) if fails_launches => "Rename it, or move it to groupOnlyTags.".to_owned(),
        (_, Some((_, name))) if !claim.is_spelled_out() => {
            format!("List {name:?} under autoscaler.nodeTemplate.exclude.")
        }
        _ => "Change or remove it in the policy.".to_owned(),
    };
    Some(Problem::new(
        Reason::InvalidTag,
        format!("tag {:?} is not written: {cause}. {remedy}", claim.key),
    ))
}
