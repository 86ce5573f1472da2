//! Finds a group's value for a required key. An empty value counts as no value.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::Source,
    inventory::GroupFacts,
    policy::{Policy, RequiredTag},
};

/// Where a value was found. The variants are in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// Someone else put it in the launch template, on the node group or on the ASG.
    Outside,
    /// A `Retain` policy left it under the key.
    Retained,
    /// The controller wrote it under an alias, where it still is.
    Alias,
    Remembered,
    Default,
}

impl Origin {
    pub fn source(self) -> Source {
        match self {
            Self::Default => Source::Default,
            _ => Source::Required,
        }
    }
}

pub(crate) struct Found {
    pub value: String,
    pub origin: Origin,
}

impl Found {
    pub fn new(value: &str, origin: Origin) -> Self {
        Self {
            value: value.to_owned(),
            origin,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ValueSearch<'a> {
    pub facts: GroupFacts<'a>,
    /// The policies that enforce on the group.
    pub policies: &'a [&'a Policy],
}

impl<'a> ValueSearch<'a> {
    /// Looks in each place in turn, and returns the first value, whether it is allowed or not.
    pub fn find(self, required: &RequiredTag) -> Option<Found> {
        let to_remember = self.find_value_to_remember(required);
        if to_remember
            .as_ref()
            .is_some_and(|it| it.origin == Origin::Outside)
        {
            return to_remember;
        }
        if let Some(value) = self.retained_value(&required.key) {
            return Some(Found::new(value, Origin::Retained));
        }
        to_remember.or_else(|| {
            let default = default_value(required, self.facts)?;
            Some(Found::new(&default, Origin::Default))
        })
    }

    /// The same, but it passes over a retained value and the default, which are never remembered.
    pub fn find_value_to_remember(self, required: &RequiredTag) -> Option<Found> {
        // Another policy may require the same key with other aliases.
        let outside = from_outside(required, self.facts)
            .or_else(|| self.allowed_value_from_outside(&required.key));
        if let Some(value) = outside {
            return Some(Found::new(value, Origin::Outside));
        }
        for alias in &required.aliases {
            if let Some(value) = self.written_under_alias(&required.key, alias) {
                return Some(Found::new(value, Origin::Alias));
            }
        }
        let is_usable = |value: &&str| {
            // Users cannot correct a value that is only in the state, so it must not stand in the
            // default's way once it is no longer allowed.
            let live = self.facts.tags.get(&required.key);
            required.allows(value) || live.is_some_and(|tag| tag.value == *value)
        };
        let remembered = |key: &str| self.remembered_value(key).filter(is_usable);
        let value = under_key_or_alias(required, remembered)?;
        Some(Found::new(value, Origin::Remembered))
    }

    /// The policies whose requirements have a say in which value is found for `key`: through its
    /// aliases or allowed values, or by requiring one of its aliases.
    pub fn policies_with_a_say_in(self, key: &str) -> Vec<&'a Policy> {
        let aliases: BTreeSet<_> = self
            .requirements_of(key)
            .flat_map(|it| &it.aliases)
            .collect();
        let has_a_say = |required: &RequiredTag| {
            if required.key == key {
                !required.aliases.is_empty() || required.limits_values()
            } else {
                aliases.contains(&required.key)
            }
        };
        let policies = self.policies.iter().copied();
        policies
            .filter(|policy| policy.required_tags.iter().any(has_a_say))
            .collect()
    }

    fn requirements_of(self, key: &str) -> impl Iterator<Item = &'a RequiredTag> {
        let all = self.policies.iter().flat_map(|it| &it.required_tags);
        all.filter(move |required| required.key == key)
    }

    fn allowed_value_from_outside(self, key: &str) -> Option<&'a str> {
        self.requirements_of(key).find_map(|required| {
            from_outside(required, self.facts).filter(|value| required.allows(value))
        })
    }

    pub fn retained_value(self, key: &str) -> Option<&'a str> {
        let entry = self.facts.state.ledger.get(key)?;
        let live = self.facts.tags.get(key);
        let retained = entry.left_behind(live)?;
        if retained.superseded || retained.source == Source::Default {
            return None;
        }
        let tag = if entry.owner.dormant {
            live
        } else {
            entry.retained.as_ref()?.tag.as_ref()
        };
        not_empty(&tag?.value)
    }

    pub fn remembered_value(self, key: &str) -> Option<&'a str> {
        self.facts.state.history.get(key)?.remembered.as_deref()
    }

    fn written_under_alias(self, key: &str, alias: &str) -> Option<&'a str> {
        let entry = self.facts.state.ledger.get(alias)?;
        // Once its removal has begun, the entry no longer says whether the tag is a default. Any
        // other value was taken before that.
        if entry.succeeded_by.iter().any(|successor| successor == key) {
            return None;
        }
        // Two required keys that are each other's aliases would swap their values for ever.
        let alias_has_only_what_we_remember = entry.source == Source::Required
            && self.requirements_of(alias).next().is_some()
            && self.allowed_value_from_outside(alias).is_none();
        if alias_has_only_what_we_remember && self.remembered_value(key).is_some() {
            return None;
        }
        our_value(alias, self.facts)
    }
}

/// The value that the ASG has under `key`, if the controller wrote it and it is not a default.
pub(crate) fn our_value<'a>(key: &str, facts: GroupFacts<'a>) -> Option<&'a str> {
    let entry = facts.state.ledger.get(key)?;
    let live = facts.tags.get(key)?;
    if !entry.is_ours(Some(live)) || entry.source_of(Some(live)) == Source::Default {
        return None;
    }
    not_empty(&live.value)
}

/// Whether the ASG's tag under `key` is a default that the controller wrote.
pub(crate) fn has_our_default(key: &str, facts: GroupFacts) -> bool {
    let entry = facts.state.ledger.get(key);
    let live = facts.tags.get(key);
    entry.is_some_and(|it| it.is_ours(live) && it.source_of(live) == Source::Default)
}

fn from_outside<'a>(required: &RequiredTag, facts: GroupFacts<'a>) -> Option<&'a str> {
    let set_by_others = |key: &str| Some(facts.foreign_tags.get(key)?.value.as_str());
    in_launch_template(required, facts)
        .or_else(|| on_node_group(required, facts))
        .or_else(|| under_key_or_alias(required, set_by_others))
}

pub(super) fn in_launch_template<'a>(
    required: &RequiredTag,
    facts: GroupFacts<'a>,
) -> Option<&'a str> {
    let tags = template_tags(facts)?;
    under_key_or_alias(required, |key| tags.get(key).map(String::as_str))
}

pub(super) fn on_node_group<'a>(required: &RequiredTag, facts: GroupFacts<'a>) -> Option<&'a str> {
    under_key_or_alias(required, |key| {
        facts.group.tags.get(key).map(String::as_str)
    })
}

pub(super) fn default_value(required: &RequiredTag, facts: GroupFacts) -> Option<String> {
    let default = required.default.as_ref()?;
    let expanded = default.expand(&facts.snapshot.cluster.name, facts.group);
    expanded.ok().filter(|value| !value.is_empty())
}

/// The key is tried first, and then each alias in order.
fn under_key_or_alias<'a>(
    required: &RequiredTag,
    value_at: impl Fn(&str) -> Option<&'a str>,
) -> Option<&'a str> {
    let mut keys = std::iter::once(&required.key).chain(&required.aliases);
    keys.find_map(|key| not_empty(value_at(key)?))
}

fn not_empty(value: &str) -> Option<&str> {
    (!value.is_empty()).then_some(value)
}

pub(super) fn template_tags<'a>(facts: GroupFacts<'a>) -> Option<&'a BTreeMap<String, String>> {
    match &facts.group.launch_template {
        Some(Ok(template)) => Some(&template.instance_tags),
        Some(Err(_)) | None => None,
    }
}
