//! Which policy wins each key.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{foreign, instance_metadata, removals, roles::Roles, winners::Winners};
use crate::{
    api::Source,
    autoscaler::{self, NodeModel},
    inventory::{
        GroupFacts,
        keys::{self, TemplateTagKind},
    },
    policy::{Claim, Policy, Want, is_explicit, is_inherited, is_required},
    report::{Problem, Reason, Report, named},
    tags::{self, ValueSearch},
};

pub(super) fn winners<'a>(
    roles: &Roles<'a>,
    facts: GroupFacts,
    node: &NodeModel,
    report: &mut Report,
) -> Winners<'a> {
    let mut claims = all_claims(roles, facts, node, report);
    let protected = drop_excluded(&mut claims, roles, facts);
    drop_needless_required(&mut claims);

    let mut winners = Winners {
        claims: choose_one_for_each_key(claims, facts, report),
        inherited_keys_are_unknown: false,
        pruned: foreign::pruned_keys(roles, facts, node),
        protected,
        needed_aliases: BTreeMap::new(),
    };
    for claim in winners.claims.values_mut() {
        if !winners.pruned.contains_key(&claim.key) {
            foreign::give_way_if_it_must(claim, facts, node, report);
        }
    }
    if let Some(problem) = facts.group.launch_template_problem() {
        for policy in roles.competing.iter().filter(|policy| policy.inherits()) {
            report.add_finding(&policy.name, problem.clone());
            winners.inherited_keys_are_unknown = true;
        }
    }
    protect_dependent_values(&mut winners, roles, facts);
    removals::claim_pruned_keys(&mut winners, roles);
    removals::claim_removed_keys(&mut winners, roles, facts, report);
    winners
}

/// A required key's value may depend on what is required by a policy that does not own it. The key
/// must then stay as it is while an edit to that policy waits for approval.
fn protect_dependent_values(winners: &mut Winners, roles: &Roles, facts: GroupFacts) {
    let search = ValueSearch {
        facts,
        policies: &roles.competing,
    };
    for (key, claim) in &winners.claims {
        if !is_required(claim.source) {
            continue;
        }
        for other in search.policies_with_a_say_in(key) {
            if other.name != claim.policy.name {
                winners.protected.insert((key.clone(), other.name.clone()));
            }
        }
    }
}

fn all_claims<'a>(
    roles: &Roles<'a>,
    facts: GroupFacts,
    node: &NodeModel,
    report: &mut Report,
) -> Vec<Claim<'a>> {
    let search = ValueSearch {
        facts,
        policies: &roles.competing,
    };
    let mut claims = Vec::new();
    for &policy in &roles.competing {
        let for_autoscaler = node.wanted_tags(policy);
        let for_cost = tags::wants(policy, search, report);
        for wanted in for_autoscaler.into_iter().chain(for_cost) {
            claims.push(Claim {
                key: wanted.key,
                policy,
                source: wanted.source,
                want: wanted.want,
                request: wanted.request,
            });
        }
    }
    claims
}

/// Returns the keys that one policy has kept another from copying, each with the first policy.
fn drop_excluded(
    claims: &mut Vec<Claim>,
    roles: &Roles,
    facts: GroupFacts,
) -> BTreeSet<(String, String)> {
    let mut protected = BTreeSet::new();
    for exclude in roles.exclude_lists() {
        let is_dropped = |claim: &mut Claim| {
            // A frozen policy stops new copies, but causes no release.
            let stays = || exclude.policy_is_frozen && is_copied_already(&claim.key, facts);
            claim.is_excluded_by(exclude.lists) && !stays()
        };
        for claim in claims.extract_if(.., is_dropped) {
            if claim.policy.name != exclude.policy {
                protected.insert((claim.key, exclude.policy.to_owned()));
            }
        }
    }
    protected
}

fn is_copied_already(key: &str, facts: GroupFacts) -> bool {
    let Some(entry) = facts.state.ledger.get(key) else {
        return false;
    };
    let live = facts.tags.get(key);
    let has_arrived = entry.confirmed.is_some() || (live.is_some() && entry.is_ours(live));
    has_arrived && !is_explicit(entry.source)
}

/// A required key gives way to a policy that sets the key, and a default gives way to a value that
/// was found. Both hold at any precedence.
fn drop_needless_required(claims: &mut Vec<Claim>) {
    if !claims.iter().any(|claim| is_required(claim.source)) {
        return;
    }
    let mut set_keys = BTreeSet::new();
    let mut found_keys = BTreeSet::new();
    for claim in claims.iter() {
        if claim.is_explicit() {
            set_keys.insert(claim.key.clone());
        } else if claim.source == Source::Required {
            found_keys.insert(claim.key.clone());
        }
    }
    claims.retain(|claim| match claim.source {
        Source::Required => !set_keys.contains(&claim.key),
        Source::Default => !set_keys.contains(&claim.key) && !found_keys.contains(&claim.key),
        _ => true,
    });
}

/// The keys that one policy sets and loses to one other policy. They make a single finding.
struct LostKeys<'a> {
    loser: &'a Policy,
    winner: &'a Policy,
    keys: Vec<String>,
}

fn choose_one_for_each_key<'a>(
    mut claims: Vec<Claim<'a>>,
    facts: GroupFacts,
    report: &mut Report,
) -> BTreeMap<String, Claim<'a>> {
    // The sort is stable, so ties keep the order of policy names, and then of a policy's sources.
    claims.sort_by_key(|claim| {
        let precedence = Reverse(claim.policy.spec.precedence);
        (
            precedence,
            !claim.is_explicit(),
            !is_required(claim.source),
            claim.request.is_some(),
        )
    });

    let mut won = BTreeMap::<String, Claim>::new();
    let mut losses = BTreeMap::new();
    for claim in claims {
        let Some(winning) = won.get(&claim.key) else {
            if let Some(claim) = if_writable(claim, facts, report) {
                won.insert(claim.key.clone(), claim);
            }
            continue;
        };
        if claim.is_explicit() && claim.want != winning.want {
            let (loser, winner) = (claim.policy, winning.policy);
            let lost = losses
                .entry((&loser.name, &winner.name))
                .or_insert(LostKeys {
                    loser,
                    winner,
                    keys: Vec::new(),
                });
            lost.keys.push(claim.key);
        }
    }
    for lost in losses.into_values() {
        let finding = lost_to(&named("tag", &lost.keys), lost.loser, lost.winner);
        report.add_finding(&lost.loser.name, finding);
    }
    won
}

/// The finding for a policy that sets `what` to another value than the winner does.
pub(super) fn lost_to(what: &str, loser: &Policy, winner: &Policy) -> Problem {
    let name = &winner.name;
    let precedence = winner.spec.precedence;
    if precedence == loser.spec.precedence {
        let message = format!(
            "policy {name} sets {what} differently at the same precedence, and wins because its \
             name comes first. Remove one of the two settings, or raise the precedence of the one \
             that should win."
        );
        Problem::new(Reason::Conflict, message)
    } else {
        let message = format!(
            "policy {name} also sets {what}, and wins with precedence {precedence}. If that is \
             not intended, raise this policy's precedence."
        );
        Problem::new(Reason::Overridden, message)
    }
}

/// Drops a claim for a tag that AWS would refuse or that would break the group. If a failed read
/// leaves that in doubt, the claim still wins its key, but leaves the tag as it is.
fn if_writable<'a>(
    mut claim: Claim<'a>,
    facts: GroupFacts,
    report: &mut Report,
) -> Option<Claim<'a>> {
    let fails_launches = instance_metadata::would_fail_launches(&claim, facts);
    if let Some(finding) = invalid_tag(&claim, fails_launches == Ok(true)) {
        report.add_finding(&claim.policy.name, finding);
        return None;
    }
    if let Err(problem) = fails_launches {
        report.add_finding(&claim.policy.name, problem.clone());
        claim.want = Want::AsIs;
    }
    Some(claim)
}

fn invalid_tag(claim: &Claim, fails_launches: bool) -> Option<Problem> {
    let (Want::Tag(tag) | Want::Present(tag)) = &claim.want else {
        return None;
    };
    let template_key = TemplateTagKind::of(&claim.key);
    let cause = match template_key {
        _ if fails_launches => "the launch template turns on instance metadata tags, \
                                so no instance could launch with this key"
            .to_owned(),
        Some((TemplateTagKind::Label, name)) if autoscaler::misleads_autoscaler(name) => {
            "Cluster Autoscaler would take it for the name of another cluster or node group"
                .to_owned()
        }
        _ => keys::refusal(&claim.key, &tag.value)?,
    };
    let remedy = if is_inherited(claim.source) {
        "List the key under inherit.exclude.".to_owned()
    } else if claim.source == Source::Tags && fails_launches {
        "Rename it, or move it to groupOnlyTags.".to_owned()
    } else if let Some((_, name)) = template_key
        && !claim.is_explicit()
    {
        format!("List {name:?} under autoscaler.nodeTemplate.exclude.")
    } else {
        "Change or remove it in the policy.".to_owned()
    };
    let message = format!("tag {:?} is not written: {cause}. {remedy}", claim.key);
    Some(Problem::new(Reason::InvalidTag, message))
}
