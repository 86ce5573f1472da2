//! Keeps up what a state remembers about each key, beyond the key's ledger entry.
//!
//! The history is what lets a mistake be withdrawn. It has the value that a required key goes back
//! to, the values that `alsoTag` may correct, and the tags that policies chose to leave alone.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    key_plan::{Goal, KeyPlan},
    roles::{Ownership, Roles},
    winners::Winners,
};
use crate::{
    api::{KeyHistory, Source, StateSpec},
    inventory::{GroupFacts, keys},
    policy::{Claim, Policy, RequiredTag, Want},
    tags::{self, Origin, ValueSearch},
};

const MOST_EARLIER_VALUES: usize = 8;
/// Each mistyped required key can leave a remembered value behind. Past this many keys, those that
/// are no longer required are forgotten.
const MOST_KEYS: usize = 200;

pub(super) type History = BTreeMap<String, KeyHistory>;

/// Remembers the value of each required key. This comes before the policies make their claims, so
/// that all of them go by the same value.
pub(super) fn remember_required_values(
    state: &mut Cow<StateSpec>,
    facts: GroupFacts,
    roles: &Roles,
) {
    for (_, required) in roles.requirements_to_enforce() {
        if !state
            .history
            .get(&required.key)
            .is_some_and(|it| it.required)
        {
            begin_requiring(&required.key, state.to_mut(), facts, roles);
        }
    }
    // The launch template's value would win, so no other is remembered until the template is read.
    if facts.group.launch_template_problem().is_some() {
        return;
    }

    for (key, requirements) in requirements_by_key(roles) {
        let search = ValueSearch {
            facts: GroupFacts { state, ..facts },
            policies: &roles.competing,
        };
        let allowed_value = |required: &&RequiredTag| {
            let found = search.find_value_to_remember(required)?;
            required.allows(&found.value).then_some(found)
        };
        let values = requirements.iter().filter_map(allowed_value);
        let Some(best) = values.min_by_key(|found| found.origin) else {
            continue;
        };
        let remembered = search.remembered_value(key);
        // One policy may allow a value that another does not. The value on the ASG then stays.
        let live = facts.tags.get(key).map(|tag| tag.value.as_str());
        let is_staying = |value: &str| {
            requirements
                .iter()
                .any(|it| it.allows(value) && !it.allows(&best.value))
        };
        let is_new = remembered != Some(&best.value)
            && !(live == remembered && live.is_some_and(is_staying));
        if best.origin == Origin::Outside && search.retained_value(key).is_some() {
            supersede_retained_value(key, state.to_mut());
        }
        if is_new {
            let history = state.to_mut().history.entry(key.to_owned());
            history.or_default().remembered = Some(best.value);
        }
    }
}

/// Each key's requirements are in the order in which their policies win.
fn requirements_by_key<'a>(roles: &Roles<'a>) -> BTreeMap<&'a str, Vec<&'a RequiredTag>> {
    let mut policies = roles.competing.clone();
    policies.sort_by_key(|policy| Reverse(policy.spec.precedence));
    let mut by_key = BTreeMap::<&str, Vec<&RequiredTag>>::new();
    for required in policies.iter().flat_map(|policy| &policy.required_tags) {
        by_key.entry(&required.key).or_default().push(required);
    }
    by_key
}

/// A value of ours that is on the ASG when its key is first required is remembered. That lets users
/// move a key from `tags` to `requiredTags`, and reads the states of releases that had no history.
fn begin_requiring(key: &str, state: &mut StateSpec, facts: GroupFacts, roles: &Roles) {
    // A policy that left the tag, and selects the group again, takes it back once it may write.
    let owner = state.ledger.get(key).map(|entry| &entry.owner);
    let is_to_be_taken_back = owner.is_some_and(|it| it.dormant && roles.will_enforce(&it.policy));
    let search = ValueSearch {
        facts: GroupFacts { state, ..facts },
        policies: &[],
    };
    let value = tags::our_value(key, search.facts)
        .filter(|value| is_to_be_taken_back || search.retained_value(key) != Some(value))
        .or_else(|| value_under_repair(key, search))
        .map(str::to_owned);
    let history = state.history.entry(key.to_owned()).or_default();
    history.required = true;
    if value.is_some() {
        history.remembered = value;
        supersede_retained_value(key, state);
    }
}

/// The value of a required key that someone has just deleted. This matters only for a state that
/// has no history yet, because an earlier release wrote it.
fn value_under_repair<'a>(key: &str, search: ValueSearch<'a>) -> Option<&'a str> {
    let entry = search.facts.state.ledger.get(key)?;
    let is_active_and_required = entry.source == Source::Required && !entry.owner.dormant;
    if !is_active_and_required || entry.retained.is_some() || search.facts.tags.contains_key(key) {
        return None;
    }
    let written = entry.confirmed.as_ref().or(entry.unconfirmed.last())?;
    Some(&written.tag.as_ref()?.value)
}

/// Otherwise the retained value would come back if the better one lost its source.
fn supersede_retained_value(key: &str, state: &mut StateSpec) {
    let entry = state.ledger.get_mut(key);
    if let Some(retained) = entry.and_then(|entry| entry.retained.as_mut()) {
        retained.superseded = true;
    }
}

/// The history to store along with `plans`.
pub(super) fn after_planning(
    facts: GroupFacts,
    roles: &Roles,
    winners: &Winners,
    plans: &[KeyPlan],
) -> History {
    let mut history = facts.state.history.clone();
    for plan in plans {
        note_earlier_values(plan, &mut history);
    }
    for (key, of_key) in &mut history {
        forget_what_no_longer_holds(key, of_key, facts, roles, winners);
    }

    let planned: BTreeSet<&str> = plans
        .iter()
        .filter(|it| is_owned(it))
        .map(|it| it.key)
        .collect();
    for claim in winners.claims.values() {
        if !planned.contains(claim.key.as_str()) && roles.may_write(&claim.policy.name) {
            note_tag_left_alone(claim, facts, &mut history);
        }
    }
    for (key, policy) in &winners.protected {
        note_protector(key, policy, &mut history);
    }
    for (alias, required_key) in &winners.needed_aliases {
        if facts.foreign_tags.contains_key(alias) {
            history.entry(alias.clone()).or_default().needed_for = Some(required_key.clone());
        }
    }

    history.retain(|_, of_key| *of_key != KeyHistory::default());
    if history.len() > MOST_KEYS {
        history.retain(|_, of_key| of_key.required || of_key.remembered.is_none());
    }
    history
}

fn is_owned(plan: &KeyPlan) -> bool {
    matches!(plan.goal, Goal::Own(_) | Goal::Leave)
}

/// Any write that the entry records may have reached an instance or a volume.
fn note_earlier_values(plan: &KeyPlan, history: &mut History) {
    if keys::is_for_autoscaler(plan.key) || plan.goal == Goal::Leave {
        return;
    }
    let present = plan.target().map(|tag| &tag.value);
    let writes = plan.entry.confirmed.iter().chain(&plan.entry.unconfirmed);
    for tag in writes.filter_map(|written| written.tag.as_ref()) {
        if Some(&tag.value) == present {
            continue;
        }
        let earlier = &mut history.entry(plan.key.to_owned()).or_default().earlier;
        earlier.retain(|value| *value != tag.value);
        earlier.push(tag.value.clone());
    }
    if let Some(KeyHistory { earlier, .. }) = history.get_mut(plan.key) {
        earlier.retain(|value| Some(value) != present);
        let surplus = earlier.len().saturating_sub(MOST_EARLIER_VALUES);
        earlier.drain(..surplus);
    }
}

fn forget_what_no_longer_holds(
    key: &str,
    history: &mut KeyHistory,
    facts: GroupFacts,
    roles: &Roles,
    winners: &Winners,
) {
    let selection = roles.selection;
    let entry = facts.state.ledger.get(key);
    let ownership = entry.map(|entry| roles.ownership(&entry.owner));
    let is_frozen = matches!(ownership, Some(Ownership::Frozen(_)));
    let is_required = selection.requirements().any(|(_, it)| it.key == key);
    if !is_required && !is_frozen {
        history.required = false;
    }

    // A policy that has stopped selecting the group by mistake finds its values again.
    let may_be_required_again = selection.has_any_policy() || selection.policies.require(key);
    if !may_be_required_again && entry.is_none() {
        history.remembered = None;
    }

    let is_wanted = winners.claims.contains_key(key)
        || is_required
        || selection.in_any_mode().any(|policy| policy.names_key(key));
    let is_left_in_place = ownership.is_some_and(|it| it != Ownership::Active);
    if !is_wanted && !is_left_in_place {
        history.earlier.clear();
    }

    // The policy that kept the tag may be the owner, after an edit to `Overwrite`.
    let may_be_kept_again = selection.in_any_mode().any(Policy::keeps_existing_tags)
        || ownership.map_or(selection.has_any_policy(), |it| it != Ownership::Retained);
    if history.kept.as_ref() != facts.foreign_tags.get(key) || !may_be_kept_again {
        history.kept = None;
    }

    let is_renamed =
        |successor: &mut String| entry.is_some_and(|it| it.succeeded_by.contains(successor));
    history.needed_for.take_if(is_renamed);
    if !facts.foreign_tags.contains_key(key) || (entry.is_none() && !selection.has_any_policy()) {
        history.needed_for = None;
    }

    // An edit that waits for approval must not let other policies at what the old spec protected.
    history
        .protected_by
        .retain(|policy| roles.awaits_approval(policy));
}

/// Records that `policy` keeps other policies from changing `key`. The key then stays frozen if an
/// edit to that policy is held.
pub(super) fn note_protector(key: &str, policy: &str, history: &mut History) {
    let protectors = &mut history.entry(key.to_owned()).or_default().protected_by;
    if !protectors.iter().any(|protector| protector == policy) {
        protectors.push(policy.to_owned());
        protectors.sort();
    }
}

/// `claim` has won its key and does not own it.
fn note_tag_left_alone(claim: &Claim, facts: GroupFacts, history: &mut History) {
    let live = facts.tags.get(&claim.key);
    let is_content = matches!(claim.want, Want::AsIs | Want::YieldToExisting);
    if live.is_none() && !is_content {
        return;
    }
    note_protector(&claim.key, &claim.policy.name, history);
    if claim.policy.keeps_existing_tags() && live == facts.foreign_tags.get(&claim.key) {
        history.entry(claim.key.clone()).or_default().kept = live.cloned();
    }
}
