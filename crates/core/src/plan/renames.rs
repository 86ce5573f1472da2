//! Keeps a required value on the ASG while it moves from one key to another.
//!
//! A rename takes two passes. The first writes the required key, and the second lets the alias go,
//! once a read has shown the value there. Undoing a rename takes two passes in the same way. So
//! whichever write fails, the ASG has the value under one of the keys.
//!
//! This file holds back the writes that would come too early. The start of a removal under
//! `removeTags` has stricter rules, which are in `removals`.

use std::collections::BTreeSet;

use super::{
    key_plan::{Goal, KeyPlan},
    roles::Roles,
    winners::Winners,
};
use crate::{
    api::{Source, Tag, limits},
    inventory::GroupFacts,
    policy::{RequiredTag, is_explicit},
    report::{Change, Problem, Reason},
    tags,
};

#[derive(Default)]
pub(super) struct Safeguards<'a> {
    /// The tags at these keys hold a required value, so they are not evicted to make room.
    pub keep_their_slots: BTreeSet<&'a str>,
    pub held_back: Vec<HeldBack>,
    /// The keys that stay as they are because of a requirement, each with the requiring policy.
    pub protected: Vec<(&'a str, &'a str)>,
}

/// A change that has to wait for another key.
pub(super) struct HeldBack {
    pub change: Change,
    pub why: Problem,
    /// The write that it waits for is in the same plan.
    pub follows_this_plan: bool,
}

pub(super) fn hold_back_early_writes<'a>(
    plans: &mut [KeyPlan],
    facts: GroupFacts,
    roles: &Roles<'a>,
    winners: &Winners,
) -> Safeguards<'a> {
    let mut safeguards = Safeguards::default();
    hold_back_successors(plans, facts, &mut safeguards);
    for (policy, required) in roles.requirements_to_enforce() {
        if winners.claims.contains_key(&required.key) && keep_allowed_value(plans, required, facts)
        {
            safeguards.protected.push((&required.key, policy));
        }
    }
    for (policy, required) in roles.requirements_to_enforce() {
        safeguards.keep_their_slots.insert(&required.key);
        hold_back_aliases(plans, policy, required, facts, &mut safeguards);
    }
    safeguards
}

/// While a removed alias is being put back, the keys that succeeded it stay. On a full ASG they go
/// first, because the alias needs a slot.
fn hold_back_successors(plans: &mut [KeyPlan], facts: GroupFacts, safeguards: &mut Safeguards) {
    let free_slots = limits::TAGS.saturating_sub(facts.tags.slots_used());
    let coming_back: Vec<_> = plans
        .iter()
        .filter(|plan| plan.live.is_none() && plan.target().is_some())
        .filter(|plan| !plan.entry.succeeded_by.is_empty())
        .map(|plan| (plan.key, plan.entry.succeeded_by.clone()))
        .take(free_slots)
        .collect();
    for (alias, successors) in coming_back {
        for plan in plans.iter_mut() {
            if plan.is_let_go() && successors.iter().any(|key| key == plan.key) {
                let why = format!(
                    "tag {:?} stays until {alias:?} is back on the ASG.",
                    plan.key
                );
                safeguards.hold_back(plan, facts, why, true);
            }
        }
    }
}

/// Another policy may copy or find a value that this requirement does not allow. That value does
/// not replace an allowed one, nor cause its release. The finding `ValueNotAllowed` tells users.
/// Returns whether a write was stopped.
fn keep_allowed_value(plans: &mut [KeyPlan], required: &RequiredTag, facts: GroupFacts) -> bool {
    let Some(plan) = plans.iter_mut().find(|plan| plan.key == required.key) else {
        return false;
    };
    let may_lose_the_value = match plan.goal {
        Goal::Own(Some(_)) => !is_explicit(plan.entry.source),
        Goal::Release(_) | Goal::HandBack(_) => plan.entry.source == Source::Required,
        Goal::Own(None) | Goal::Leave => false,
    };
    let loses_the_value = may_lose_the_value
        && has_a_value(plan.key, required, facts)
        && !is_allowed(plan.target(), required);
    if loses_the_value {
        leave(plan, facts);
    }
    loses_the_value
}

/// The value that stays must not be recorded as a default, or the next pass would not protect it.
fn leave(plan: &mut KeyPlan, facts: GroupFacts) {
    plan.goal = Goal::Leave;
    if plan.entry.source == Source::Default
        && let Some(stored) = facts.state.ledger.get(plan.key)
    {
        plan.entry.source = stored.source;
    }
}

fn hold_back_aliases<'a>(
    plans: &mut [KeyPlan],
    policy: &'a str,
    required: &'a RequiredTag,
    facts: GroupFacts,
    safeguards: &mut Safeguards<'a>,
) {
    let key = &required.key;
    let key_plan = plans.iter().find(|plan| plan.key == key);
    let is_being_written =
        key_plan.is_some_and(|plan| matches!(plan.goal, Goal::Own(_)) && plan.changes_the_value());
    let key_keeps_a_value = has_a_value(key, required, facts)
        && key_plan.is_none_or(|plan| will_have_a_value(plan, required));

    for alias in required.aliases.iter().filter(|alias| *alias != key) {
        let value_depends_on_alias = !key_keeps_a_value && has_a_value(alias, required, facts);
        if value_depends_on_alias {
            safeguards.keep_their_slots.insert(alias);
        }
        let Some(plan) = plans.iter_mut().find(|plan| plan.key == alias) else {
            continue;
        };
        // What a policy sets in `tags` is written, whether it is allowed or not.
        let is_set = matches!(plan.goal, Goal::Own(_)) && is_explicit(plan.entry.source);
        if is_set || plan.live.is_none() || !plan.changes_the_value() {
            continue;
        }
        let loses_the_value = value_depends_on_alias && !will_have_a_value(plan, required);
        if loses_the_value || (is_being_written && plan.is_let_go()) {
            let why = if is_being_written {
                format!("tag {alias:?} stays until the required key {key:?} is written.")
            } else {
                format!(
                    "tag {alias:?} stays, because the required key {key:?} has no allowed value. \
                     Give that key a value, or take {alias:?} out of its aliases."
                )
            };
            safeguards.hold_back(plan, facts, why, is_being_written);
            safeguards.protected.push((alias, policy));
        }
    }
}

/// Whether the ASG has an allowed value under `key` that is more than our default.
fn has_a_value(key: &str, required: &RequiredTag, facts: GroupFacts) -> bool {
    is_allowed(facts.tags.get(key), required) && !tags::has_our_default(key, facts)
}

fn will_have_a_value(plan: &KeyPlan, required: &RequiredTag) -> bool {
    let is_default = matches!(plan.goal, Goal::Own(_)) && plan.entry.source == Source::Default;
    is_allowed(plan.target(), required) && !is_default
}

fn is_allowed(tag: Option<&Tag>, required: &RequiredTag) -> bool {
    tag.is_some_and(|tag| required.is_met_by(&tag.value))
}

impl Safeguards<'_> {
    fn hold_back(
        &mut self,
        plan: &mut KeyPlan,
        facts: GroupFacts,
        why: String,
        follows_this_plan: bool,
    ) {
        let Some(change) = plan.change() else {
            return;
        };
        leave(plan, facts);
        self.held_back.push(HeldBack {
            change,
            why: Problem::new(Reason::Progressing, why),
            follows_this_plan,
        });
    }
}
