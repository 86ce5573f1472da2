//! The exceptions to the promise that a mistake can be taken back. Each is a row of
//! `docs/reference/reverting.md`.

use std::collections::BTreeSet;

use nodegroup_tagger_core::{
    api::{RequiredTag, Source},
    policy::Policy,
    report::Change,
};

use super::required_values::{allows, required_of};
use crate::world::World;

/// A mistake, and the settled world that it is made in.
pub struct Edit<'a> {
    pub before: &'a World,
    /// `None` if the mistake is a new policy.
    pub original: Option<&'a Policy>,
    pub wrong: &'a Policy,
}

impl Edit<'_> {
    fn acts_on_the_group(&self) -> bool {
        self.wrong.enforces() && self.before.is_selected_by(self.wrong)
    }

    pub fn cannot_be_withdrawn(&self) -> bool {
        // A policy in Audit causes no write, so going back to one undoes nothing.
        let goes_back_to_audit = self.original.is_some_and(|it| !it.enforces());
        // Required and inherited keys stay as they are until the launch template can be read.
        let lacks_its_template = self.before.group.launch_template_problem().is_some();
        goes_back_to_audit || lacks_its_template || self.takes_back_what_its_name_left()
    }

    /// A policy that selects a group owns all that a policy of its name left there.
    fn takes_back_what_its_name_left(&self) -> bool {
        let Some(state) = &self.before.state else {
            return false;
        };
        let mut left_by = BTreeSet::new();
        for entry in state.ledger.values() {
            left_by.extend(entry.owner.dormant.then_some(&entry.owner.policy));
            left_by.extend(entry.retained.as_ref().map(|retained| &retained.policy));
        }
        self.acts_on_the_group() && left_by.contains(&self.wrong.name)
    }

    /// A `Retain` policy leaves its tags on a group that it selected by mistake.
    pub fn needs_release_retained(&self) -> bool {
        let leaves_the_group = |policy: &Policy| !self.before.is_selected_by(policy);
        self.acts_on_the_group()
            && self
                .original
                .is_some_and(|it| !it.deletes() && leaves_the_group(it))
    }

    /// Whether one of the exceptions came about, given the world after the withdrawal.
    pub fn has_left_a_known_trace(&self, after: &World) -> bool {
        let changes = after.calls[self.before.calls.len()..].concat();
        let mut all = required_of(self.before);
        if self.acts_on_the_group() {
            all.extend(self.wrong.spec.required_tags.clone());
        }
        let has_left_a_trace = |required: &RequiredTag| {
            self.took_a_value_like_a_migration(required, &changes, after)
                || self.meets_a_value_that_is_not_allowed(required, &all, &changes)
                || self.made_a_key_agree_with_its_alias(required, after)
                || self.lost_a_value_that_was_only_remembered(required, after)
                || self.wrote_an_alias_of_an_unwritable_key(required, &changes)
        };
        self.was_full(&changes)
            || self.put_back_an_outdated_alias(after)
            || self.undid_what_a_paused_policy_now_prevents(after)
            || self.put_back_a_tag_that_is_now_kept(after)
            || all.iter().any(has_left_a_trace)
    }

    /// An alias is not released until its required key is written.
    fn wrote_an_alias_of_an_unwritable_key(
        &self,
        required: &RequiredTag,
        changes: &[Change],
    ) -> bool {
        let entry = self
            .before
            .state
            .as_ref()
            .and_then(|it| it.ledger.get(&required.key));
        let owner = entry.and_then(|it| self.before.policies.0.get(&it.owner.policy));
        let is_frozen = owner.is_some_and(|it| !it.enforces());
        (is_frozen || self.before.denied_keys.contains(&required.key))
            && changes.iter().any(|it| required.aliases.contains(&it.key))
    }

    /// The controller had replaced someone's tag, the mistake put it back, and `Keep` leaves it.
    fn put_back_a_tag_that_is_now_kept(&self, after: &World) -> bool {
        let mut entries = self.before.state.iter().flat_map(|state| &state.ledger);
        entries.any(|(key, entry)| {
            let history = after.state.as_ref().and_then(|it| it.history.get(key));
            let kept = history.and_then(|it| it.kept.as_ref());
            let is_back = entry.previous.is_some()
                && entry.previous.as_ref() != self.before.asg.tags.get(key);
            is_back && kept == entry.previous.as_ref() && kept == after.asg.tags.get(key)
        })
    }

    /// The alias was removed before the key's value changed, or before the key was required. A
    /// policy in Audit keeps an alias too.
    fn put_back_an_outdated_alias(&self, after: &World) -> bool {
        let ledger = self.before.state.iter().flat_map(|state| &state.ledger);
        let mut removed = ledger.filter(|(_, entry)| entry.source == Source::Removed);
        removed.any(|(alias, _)| {
            let value = after.tag(alias);
            let policies = after.policies.active();
            let mut required = policies.flat_map(|it| &it.spec.required_tags);
            value.is_some()
                && required.any(|it| it.aliases.contains(alias) && value != after.tag(&it.key))
        })
    }

    /// A policy in Audit does not undo a removal or a copy, but keeps one from beginning.
    fn undid_what_a_paused_policy_now_prevents(&self, after: &World) -> bool {
        let mut history = after.state.iter().flat_map(|state| &state.history);
        history.any(|(key, of_key)| {
            let names = of_key.protected_by.iter();
            let mut protectors = names.filter_map(|name| after.policies.0.get(name));
            protectors.any(|it| !it.enforces()) && self.before.tag(key) != after.tag(key)
        })
    }

    /// The mistake gave the key its alias's value, which finishes a rename.
    fn made_a_key_agree_with_its_alias(&self, required: &RequiredTag, after: &World) -> bool {
        let changes = after.calls[self.before.calls.len()..].concat();
        let values_of_key = self.values_under(&required.key, &changes);
        required.aliases.iter().any(|alias| {
            let value = self.before.tag(alias);
            let disagreed = value != self.before.tag(&required.key);
            disagreed
                && after.tag(alias).is_none()
                && value.is_some_and(|it| values_of_key.contains(it))
        })
    }

    /// A state forgets a value once no policy selects its group or requires its key.
    fn lost_a_value_that_was_only_remembered(&self, required: &RequiredTag, after: &World) -> bool {
        let others = self.before.policies.active();
        let mut during_the_mistake = others
            .filter(|it| it.name != self.wrong.name)
            .chain([self.wrong]);
        let keeps_the_value = |policy: &Policy| {
            let mut tags = policy.spec.required_tags.iter();
            self.before.is_selected_by(policy) || tags.any(|it| it.key == required.key)
        };
        let is_lost = remembered(self.before, &required.key) != remembered(after, &required.key);
        is_lost && !during_the_mistake.any(keeps_the_value)
    }

    /// A tag that gave up its slot does not evict another to get it back.
    fn was_full(&self, changes: &[Change]) -> bool {
        let mut tags = self.before.asg.tags.clone();
        let mut most = tags.len();
        for change in changes {
            tags.apply(change);
            most = most.max(tags.len());
        }
        most == 50
    }

    /// Every value that the key had on the ASG, the node group or the launch template.
    fn values_under(&self, key: &String, changes: &[Change]) -> BTreeSet<String> {
        let group = &self.before.group;
        let template = group.launch_template.iter().flatten();
        let entry = self.before.state.as_ref().and_then(|it| it.ledger.get(key));
        let written = changes.iter().filter(|change| change.key == *key);

        let mut values = BTreeSet::new();
        values.extend(template.filter_map(|it| it.instance_tags.get(key).cloned()));
        values.extend(group.tags.get(key).cloned());
        values.extend(self.before.tag(key).map(str::to_owned));
        values.extend(entry.and_then(|it| Some(it.previous.clone()?.value)));
        values.extend(written.filter_map(|change| Some(change.want.clone()?.value)));
        values
    }

    /// The key newly remembers a value from an alias, or one that was set before it was required.
    fn took_a_value_like_a_migration(
        &self,
        required: &RequiredTag,
        changes: &[Change],
        after: &World,
    ) -> bool {
        let key = &required.key;
        let Some(value) = remembered(after, key) else {
            return false;
        };
        let was_retained = self
            .before
            .state
            .as_ref()
            .and_then(|it| it.ledger.get(key))
            .is_some_and(|entry| entry.retained.is_some());
        if remembered(self.before, key) == Some(value) && !was_retained {
            return false;
        }
        let is_from_an_alias = required.aliases.iter().any(|alias| {
            self.values_under(alias, changes).contains(value)
                || remembered(self.before, alias) == Some(value)
        });
        let is_required = |policy: &Policy| {
            let mut tags = policy.spec.required_tags.iter();
            self.before.is_selected_by(policy) && tags.any(|it| it.key == *key)
        };
        let mut others = self
            .before
            .policies
            .active()
            .filter(|it| it.name != self.wrong.name);
        let stayed_required = is_required(self.wrong) || others.any(is_required);
        is_from_an_alias || !stayed_required
    }

    /// While the value that is found is not allowed, the key is left as it happens to be.
    fn meets_a_value_that_is_not_allowed(
        &self,
        required: &RequiredTag,
        all: &[RequiredTag],
        changes: &[Change],
    ) -> bool {
        let of_the_same_key = all.iter().filter(|it| it.key == required.key);
        let keys = of_the_same_key
            .flat_map(|it| &it.aliases)
            .chain([&required.key]);
        let mut values = keys.flat_map(|key| self.values_under(key, changes));
        values.any(|value| !allows(required, &value))
    }
}

fn remembered<'a>(world: &'a World, key: &str) -> Option<&'a String> {
    world.state.as_ref()?.history.get(key)?.remembered.as_ref()
}
