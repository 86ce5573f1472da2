//! Finds a group's value for each key under `requiredTags`. An empty value counts as no value.

use std::collections::BTreeMap;

use crate::{
    api::Source,
    inventory::GroupFacts,
    policy::{Policy, RequiredTag, Want, WantedTag, Wants},
    report::Report,
};

pub(super) fn wants(policy: &Policy, facts: GroupFacts, report: &mut Report) -> Wants {
    let mut wants = Wants::new();
    for required in &policy.required_tags {
        let key = required.key.clone();
        // The launch template's value would win, so nothing changes until the template is read.
        if let Some(problem) = facts.group.launch_template_problem() {
            report.add_finding(&policy.name, problem.clone());
            wants.push(WantedTag::new(key, Source::Required, Want::AsIs));
        } else if let Some((value, source)) = find_value(required, facts) {
            let want = if required.allows(&value) {
                Want::tag(value, propagates(&key, facts))
            } else {
                Want::AsIs
            };
            wants.push(WantedTag::new(key, source, want));
        } else if let Some(default) = &required.default
            && let Err(missing) = default.expand(&facts.snapshot.cluster.name, facts.group)
        {
            report.add_finding(&policy.name, missing.problem(&key));
        }
    }
    wants
}

/// A key that the launch template sets is not propagated. On new instances, the copy would
/// override the value in the template's next version.
fn propagates(key: &str, facts: GroupFacts) -> bool {
    let in_template = template_tags(facts).and_then(|tags| tags.get(key));
    in_template.is_none_or(String::is_empty)
}

/// Looks in each place in turn, and returns the first value, whether it is allowed or not.
pub(super) fn find_value(required: &RequiredTag, facts: GroupFacts) -> Option<(String, Source)> {
    let found = in_launch_template(required, facts)
        .or_else(|| on_node_group(required, facts))
        .or_else(|| set_by_others_on_asg(required, facts));
    if let Some(value) = found {
        return Some((value.clone(), Source::Required));
    }

    let default = default_value(required, facts);
    if let Some(value) = last_written(&required.key, facts)
        && Some(value) != default.as_ref()
    {
        return Some((value.clone(), Source::Required));
    }
    Some((default?, Source::Default))
}

pub(super) fn in_launch_template<'a>(
    required: &RequiredTag,
    facts: GroupFacts<'a>,
) -> Option<&'a String> {
    let tags = template_tags(facts)?;
    under_key_or_alias(required, |key| tags.get(key))
}

pub(super) fn on_node_group<'a>(
    required: &RequiredTag,
    facts: GroupFacts<'a>,
) -> Option<&'a String> {
    under_key_or_alias(required, |key| facts.group.tags.get(key))
}

fn set_by_others_on_asg<'a>(required: &RequiredTag, facts: GroupFacts<'a>) -> Option<&'a String> {
    under_key_or_alias(required, |key| Some(&facts.foreign_tags.get(key)?.value))
}

/// The value that the controller last wrote at `key`, unless that was a default.
fn last_written<'a>(key: &str, facts: GroupFacts<'a>) -> Option<&'a String> {
    let entry = facts.state.ledger.get(key)?;
    if entry.source == Source::Default {
        return None;
    }
    let tag = match facts.tags.get(key) {
        Some(live) if entry.is_ours(Some(live)) => live,
        _ => {
            let write = entry.confirmed.as_ref().or(entry.unconfirmed.last())?;
            write.tag.as_ref()?
        }
    };
    Some(&tag.value).filter(|value| !value.is_empty())
}

pub(super) fn default_value(required: &RequiredTag, facts: GroupFacts) -> Option<String> {
    let default = required.default.as_ref()?;
    let expanded = default.expand(&facts.snapshot.cluster.name, facts.group);
    expanded.ok().filter(|value| !value.is_empty())
}

/// The key is tried first, and then each alias in order.
fn under_key_or_alias<'a>(
    required: &RequiredTag,
    value_at: impl Fn(&str) -> Option<&'a String>,
) -> Option<&'a String> {
    for key in std::iter::once(&required.key).chain(&required.aliases) {
        if let Some(value) = value_at(key)
            && !value.is_empty()
        {
            return Some(value);
        }
    }
    None
}

fn template_tags<'a>(facts: GroupFacts<'a>) -> Option<&'a BTreeMap<String, String>> {
    match &facts.group.launch_template {
        Some(Ok(template)) => Some(&template.instance_tags),
        Some(Err(_)) | None => None,
    }
}
