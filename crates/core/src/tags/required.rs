//! What a policy wants of each key under `requiredTags`.

use super::required_value::{Found, Origin, ValueSearch, default_value, template_tags};
use crate::{
    api::{Entry, Source, Tag},
    inventory::GroupFacts,
    policy::{Policy, RequiredTag, Want, WantedTag, Wants},
    report::Report,
};

pub(super) fn wants(policy: &Policy, search: ValueSearch, report: &mut Report) -> Wants {
    let facts = search.facts;
    let mut wants = Wants::new();
    for required in &policy.required_tags {
        let key = required.key.clone();
        // The launch template's value would win, so nothing changes until the template is read.
        if let Some(problem) = facts.group.launch_template_problem() {
            report.add_finding(&policy.name, problem.clone());
            wants.push(WantedTag::new(key, Source::Required, Want::AsIs));
        } else if let Some(found) = search.find(required) {
            wants.push(wanted_tag(required, found, search));
        } else if let Some(default) = &required.default
            && let Err(missing) = default.expand(&facts.snapshot.cluster.name, facts.group)
        {
            report.add_finding(&policy.name, missing.problem(&key));
        }
    }
    wants
}

fn wanted_tag(required: &RequiredTag, found: Found, search: ValueSearch) -> WantedTag {
    let key = required.key.clone();
    if required.allows(&found.value) {
        let want = Want::tag(found.value, propagates(&key, search.facts));
        return WantedTag::new(key, found.origin.source(), want);
    }

    // The value is not written, and the key stays as it is. But a policy that had set the key may
    // have withdrawn its value, and then the key must go back to what it had.
    let Some(entry) = search.facts.state.ledger.get(&key) else {
        return WantedTag::new(key, found.origin.source(), Want::AsIs);
    };
    let live = search.facts.tags.get(&key);
    if let Some(live) = live.filter(|live| entry.is_ours(Some(live)))
        && let Some(before) = value_before(required, entry, live, search)
    {
        let want = Want::tag(before.value, live.propagate);
        return WantedTag::new(key, before.origin.source(), want);
    }
    WantedTag::new(key, Source::Required, Want::YieldToExisting)
}

/// The value that the key had before the one that is not allowed was found. `live` is the tag on
/// the ASG, which the controller wrote. Returns `None` if the key had no value of ours.
fn value_before(
    required: &RequiredTag,
    entry: &Entry,
    live: &Tag,
    search: ValueSearch,
) -> Option<Found> {
    let key = &required.key;
    let may_be_there = |value: &&str| *value == live.value || required.allows(value);
    let retained = search.retained_value(key);
    let mut ours = retained.into_iter().chain(search.remembered_value(key));
    if let Some(value) = ours.find(may_be_there) {
        return Some(Found::new(value, Origin::Remembered));
    }

    let is_latest = entry.latest_tag() == Some(live);
    if entry.source == Source::Default && is_latest {
        return Some(Found::new(&live.value, Origin::Default));
    }
    if entry.source == Source::Required && is_latest && required.allows(&live.value) {
        return Some(Found::new(&live.value, Origin::Remembered));
    }
    let default = default_value(required, search.facts)?;
    let was_written = search
        .facts
        .state
        .history
        .get(key)?
        .earlier
        .contains(&default);
    let is_being_written = entry.source == Source::Default;
    let may_be_written = required.allows(&default) && entry.previous.is_none();
    ((was_written || is_being_written) && may_be_written)
        .then(|| Found::new(&default, Origin::Default))
}

/// A key that the launch template sets is not propagated. On new instances, the copy would
/// override the value in the template's next version.
fn propagates(key: &str, facts: GroupFacts) -> bool {
    let in_template = template_tags(facts).and_then(|tags| tags.get(key));
    in_template.is_none_or(String::is_empty)
}
