//! Checks this at every write: while an enforcing policy requires a key, and the ASG has an
//! allowed value under that key or an alias, no write leaves the ASG with neither, or puts the
//! default in its place.
//!
//! A write is judged by what the controller could know: the policies and the tags of the read that
//! the write was planned from, and its own writes since.

use std::collections::BTreeSet;

use nodegroup_tagger_core::{
    api::{RequiredTag, Source, StateSpec},
    inventory::Tags,
    report::{Change, Purpose},
};

use super::specs::DEFAULT;
use crate::world::World;

#[derive(Clone, Default)]
pub struct RequiredValues {
    required_at_last_read: Vec<RequiredTag>,
    /// What was required when the present round of writes was planned.
    required: Vec<RequiredTag>,
    /// The tags that it was planned from.
    read: Tags,
    /// The same, with its writes so far.
    tags: Tags,
    /// Each key and value that a policy has set, and so may withdraw.
    set_by_a_policy: BTreeSet<(String, String)>,
    /// Once the ledger is lost, a default that is on the ASG is someone else's value like any
    /// other.
    keys_with_a_foreign_default: BTreeSet<String>,
}

/// What the enforcing policies require of the first site.
pub fn required_of(world: &World) -> Vec<RequiredTag> {
    let mut required = Vec::new();
    for stored in world.policies.0.values().filter(|it| it.enforces()) {
        if let Some(policy) = stored.active()
            && world.is_selected_by(policy)
        {
            required.extend(policy.spec.required_tags.clone());
        }
    }
    required
}

/// The lists of allowed values in a history have no wildcards.
pub fn allows(required: &RequiredTag, value: &str) -> bool {
    let allowed = required.allowed.as_ref();
    allowed.is_none_or(|allowed| allowed.iter().any(|it| it == value))
}

/// The allowed values under the key and its aliases, other than the default.
fn real_values<'a>(required: &RequiredTag, tags: &'a Tags) -> Vec<&'a str> {
    let keys = std::iter::once(&required.key).chain(&required.aliases);
    keys.filter_map(|key| Some(tags.get(key)?.value.as_str()))
        .filter(|value| allows(required, value) && *value != DEFAULT)
        .collect()
}

fn is_set_in_tags(source: Source) -> bool {
    matches!(source, Source::Tags | Source::GroupOnlyTags)
}

impl RequiredValues {
    pub fn fleet_is_read(&mut self, world: &World) {
        self.required_at_last_read = required_of(world);
    }

    /// Each round of writes begins with a stored state.
    pub fn state_is_stored(&mut self, read: &Tags, state: &StateSpec) {
        self.required.clone_from(&self.required_at_last_read);
        self.read.clone_from(read);
        self.tags.clone_from(read);
        self.keys_with_a_foreign_default.clear();
        for (key, live) in read.iter() {
            let theirs = state
                .ledger
                .get(key)
                .map_or(Some(live), |it| it.previous.as_ref());
            if theirs.is_some_and(|tag| tag.value == DEFAULT) {
                self.keys_with_a_foreign_default.insert(key.clone());
            }
        }
        for (key, entry) in &state.ledger {
            if is_set_in_tags(entry.source)
                && let Some(tag) = entry.latest_tag()
            {
                self.set_by_a_policy
                    .insert((key.clone(), tag.value.clone()));
            }
        }
    }

    pub fn check_write(&mut self, change: &Change) {
        let before = self.tags.clone();
        self.tags.apply(change);
        // A value in `tags` is written even if it is not allowed.
        if is_set_in_tags(change.source) && change.purpose != Purpose::Release {
            return;
        }
        let replaces_a_set_value = change.found.as_ref().is_some_and(|found| {
            let key_and_value = (change.key.clone(), found.value.clone());
            self.set_by_a_policy.contains(&key_and_value)
        });
        let writes_the_default = change.want.as_ref().is_some_and(|it| it.value == DEFAULT);

        for required in &self.required {
            let mut keys = std::iter::once(&required.key).chain(&required.aliases);
            if keys.any(|key| self.keys_with_a_foreign_default.contains(key)) {
                continue;
            }
            let is_to_the_key = change.key == required.key;
            let values_before = real_values(required, &before);
            let values_after = real_values(required, &self.tags);
            let is_withdrawal = is_to_the_key && replaces_a_set_value;
            // An alias's value may also have lost to a value that is not allowed.
            if is_withdrawal && (values_after.is_empty() || required.allowed.is_some()) {
                continue;
            }
            assert!(
                values_before.is_empty() || !values_after.is_empty(),
                "{values_before:?} is lost for {}: {change}",
                required.key
            );
            let is_its_default = is_to_the_key && change.source == Source::Default;
            // The default may follow a withdrawn value, if the read showed none under an alias.
            let mut read = self.read.clone();
            if is_withdrawal {
                read.remove(&change.key);
            }
            let values_read = real_values(required, &read);
            assert!(
                !(is_its_default && writes_the_default) || values_read.is_empty(),
                "the default takes the place of {values_read:?}: {change}"
            );
        }
    }
}
