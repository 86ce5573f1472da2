//! What each policy does on one group, and so what may happen to the keys that it owns there.

use std::collections::BTreeMap;

use super::freeze::FreezeCause;
use crate::{
    api::{KeyHistory, Owner, StateSpec},
    inventory::Group,
    policy::{Exclusions, Policies, Policy, RequiredTag, StoredPolicy},
};

/// The policies that bear on one group. Selectors are matched once here, because a cluster can
/// have hundreds of policies and most of them select other groups.
pub(super) struct Selection<'a> {
    pub policies: &'a Policies,
    /// The valid policies that select the group or may select it, by name.
    selecting: BTreeMap<&'a str, Selecting<'a>>,
    /// The invalid policies that may select the group, by name.
    invalid: BTreeMap<&'a str, &'a StoredPolicy>,
}

struct Selecting<'a> {
    policy: &'a Policy,
    stored: &'a StoredPolicy,
    /// False if the answer lies in a launch template that could not be read.
    is_certain: bool,
}

impl<'a> Selection<'a> {
    pub fn new(policies: &'a Policies, group: &Group) -> Self {
        let mut selecting = BTreeMap::new();
        let mut invalid = BTreeMap::new();
        for (name, stored) in &policies.0 {
            if stored.deleting {
                continue;
            }
            let Ok(policy) = stored.policy.as_deref() else {
                if stored.exclusions.may_select(group) {
                    invalid.insert(name.as_str(), stored);
                }
                continue;
            };
            let matches = policy.selector.matches(group);
            if matches != Some(false) {
                let entry = Selecting {
                    policy,
                    stored,
                    is_certain: matches.is_some(),
                };
                selecting.insert(name.as_str(), entry);
            }
        }
        Self {
            policies,
            selecting,
            invalid,
        }
    }

    /// The valid policies that select the group or may select it, whatever their mode.
    pub fn in_any_mode(&self) -> impl Iterator<Item = &'a Policy> {
        self.selecting.values().map(|selecting| selecting.policy)
    }

    /// Whether any policy may select the group, even an invalid one.
    pub fn has_any_policy(&self) -> bool {
        !self.selecting.is_empty() || !self.invalid.is_empty()
    }

    /// What is required of the group, each with the name of its policy. That policy may be in any
    /// mode, or invalid.
    pub fn requirements(&self) -> impl Iterator<Item = (&'a str, &'a RequiredTag)> {
        let of_valid = self.in_any_mode().flat_map(requirements_of);
        let of_invalid = self.invalid.iter().flat_map(|(&name, stored)| {
            let tags = stored.required_keys.0.iter();
            tags.map(move |required| (name, required))
        });
        of_valid.chain(of_invalid)
    }

    /// The policy with this name, if it is valid and selects the group or may select it.
    pub fn policy(&self, name: &str) -> Option<&'a Policy> {
        self.selecting.get(name).map(|selecting| selecting.policy)
    }

    /// The policies whose selector depends on a launch template that could not be read.
    pub fn uncertain(&self) -> impl Iterator<Item = &'a Policy> {
        let uncertain = self.selecting.values().filter(|it| !it.is_certain);
        uncertain.map(|selecting| selecting.policy)
    }

    /// The policies that select the group and have a `nodeTemplate`, whatever their mode.
    pub fn with_node_template(&self) -> Vec<&'a Policy> {
        self.selecting
            .values()
            .filter(|selecting| selecting.is_certain && selecting.policy.node_template.is_some())
            .map(|selecting| selecting.policy)
            .collect()
    }

    /// The valid policies that would act on this group, but are in Audit or wait for approval or
    /// for their finalizer. Besides those that select the group, that takes in those that own or
    /// have left something in `state`.
    pub fn not_yet_writing(&self, state: &StateSpec) -> Vec<&'a str> {
        let mut involved: Vec<&str> = self.selecting.keys().copied().collect();
        involved.extend(state.priority_owner.iter().map(|it| it.policy.as_str()));
        for entry in state.ledger.values() {
            involved.push(&entry.owner.policy);
            involved.extend(entry.retained.iter().map(|it| it.policy.as_str()));
        }
        involved.extend(
            state
                .history
                .values()
                .flat_map(|it| it.protected_by.iter().map(String::as_str)),
        );

        let mut names = Vec::new();
        for stored in involved
            .into_iter()
            .filter_map(|name| self.policies.0.get(name))
        {
            if let Some(policy) = stored.active()
                && (!stored.enforces() || stored.awaits_finalizer())
            {
                names.push(policy.name.as_str());
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

fn requirements_of(policy: &Policy) -> impl Iterator<Item = (&str, &RequiredTag)> {
    let tags = policy.required_tags.iter();
    tags.map(|required| (policy.name.as_str(), required))
}

/// Which policies count as enforcing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Enforcing<'a> {
    AsInTheCluster,
    /// This shows what the policies in Audit, and those that wait for approval, would change.
    EveryValidPolicy,
    /// Of the policies that wait for approval, only the named one is let through.
    LettingThroughOnly(Option<&'a str>),
    /// The policies that wait for approval are let through, apart from the named one. Only the keys
    /// of that one are frozen.
    LettingThroughAllBut(Option<&'a str>),
}

impl Enforcing<'_> {
    fn lets_through(self, policy: &str) -> bool {
        match self {
            Self::AsInTheCluster => false,
            Self::EveryValidPolicy => true,
            Self::LettingThroughOnly(named) => named == Some(policy),
            Self::LettingThroughAllBut(named) => named != Some(policy),
        }
    }

    fn thaws_keys_of(self, policy: &str) -> bool {
        matches!(self, Self::LettingThroughAllBut(named) if named != Some(policy))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Enforces,
    /// It will enforce once its finalizer is on. It competes for keys already, so that a losing
    /// policy's value is not written first.
    AwaitsFinalizer,
    /// It is paused, for the reason given.
    Frozen(FreezeCause),
    /// It has left the group, and its tags are to be put back as they were.
    Releases,
    /// It has left the group or never selected it, and any tags of its stay.
    Retains,
}

/// What may happen to a key, given what its owner does on the group now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ownership {
    /// Any policy that wants the key gets it. If none does, the key is released.
    Active,
    /// The owner left under `Retain`. Any policy that wants the key gets it. If none does, the tag
    /// stays as it is.
    Retained,
    /// Nobody changes the tag or takes the key.
    Frozen(FreezeCause),
}

/// A policy's two `exclude` lists.
pub(super) struct ExcludeLists<'a> {
    pub policy: &'a str,
    pub lists: &'a Exclusions,
    pub policy_is_frozen: bool,
}

/// The role of every policy on one group.
pub(super) struct Roles<'a> {
    pub selection: &'a Selection<'a>,
    enforcing: Enforcing<'a>,
    /// The policies that compete for keys, in the order of their names.
    pub competing: Vec<&'a Policy>,
}

impl<'a> Roles<'a> {
    pub fn new(selection: &'a Selection<'a>, enforcing: Enforcing<'a>) -> Self {
        let mut roles = Self {
            selection,
            enforcing,
            competing: Vec::new(),
        };
        for Selecting { policy, stored, .. } in selection.selecting.values() {
            if let Role::Enforces | Role::AwaitsFinalizer = roles.role_of(stored) {
                roles.competing.push(policy);
            }
        }
        roles
    }

    fn role_of(&self, stored: &StoredPolicy) -> Role {
        if stored.is_releasing() {
            return Role::Releases;
        }
        if stored.deleting {
            return Role::Retains;
        }
        let Ok(policy) = &stored.policy else {
            return Role::Frozen(FreezeCause::Invalid);
        };
        if !self.is_to_enforce(policy) {
            return Role::Frozen(FreezeCause::InAudit);
        }
        if stored.awaits_approval() && !self.enforcing.lets_through(&policy.name) {
            return Role::Frozen(FreezeCause::AwaitsApproval);
        }
        let is_for_real = self.enforcing == Enforcing::AsInTheCluster;
        let awaits_finalizer = is_for_real && stored.awaits_finalizer();
        match self.selection.selecting.get(policy.name.as_str()) {
            Some(selecting) if !selecting.is_certain => {
                Role::Frozen(FreezeCause::LaunchTemplateNotRead)
            }
            Some(_) if awaits_finalizer => Role::AwaitsFinalizer,
            Some(_) => Role::Enforces,
            None if awaits_finalizer => Role::Frozen(FreezeCause::AwaitsFinalizer),
            None if policy.deletes() || stored.revision.releases_retained => Role::Releases,
            None => Role::Retains,
        }
    }

    fn is_to_enforce(&self, policy: &Policy) -> bool {
        policy.enforces() || self.enforcing == Enforcing::EveryValidPolicy
    }

    /// What the policies that are not in Audit require, each with the name of its policy. One that
    /// waits for approval counts too, or another policy could drop a value just before it is
    /// needed.
    pub fn requirements_to_enforce(&self) -> impl Iterator<Item = (&'a str, &'a RequiredTag)> {
        let policies = self.selection.in_any_mode();
        policies
            .filter(|policy| self.is_to_enforce(policy))
            .flat_map(requirements_of)
    }

    /// Whether the policy enforces on this group, or waits only for approval or its finalizer.
    pub fn will_enforce(&self, policy: &str) -> bool {
        let mut policies = self.selection.in_any_mode();
        policies.any(|it| it.name == policy && self.is_to_enforce(it))
    }

    pub fn awaits_approval(&self, policy: &str) -> bool {
        let stored = self.selection.policies.0.get(policy);
        stored
            .is_some_and(|stored| self.role_of(stored) == Role::Frozen(FreezeCause::AwaitsApproval))
    }

    /// A policy whose last spec kept others away from the key, and whose new spec waits for
    /// approval.
    pub fn held_protector<'h>(&self, history: &'h KeyHistory) -> Option<&'h str> {
        let mut protectors = history.protected_by.iter().map(String::as_str);
        protectors.find(|policy| self.awaits_approval(policy))
    }

    pub fn may_write(&self, policy: &str) -> bool {
        let selecting = self.selection.selecting.get(policy);
        selecting.is_some_and(|selecting| self.role_of(selecting.stored) == Role::Enforces)
    }

    pub fn ownership(&self, owner: &Owner) -> Ownership {
        // A policy that has vanished never asked for its tags to go.
        let Some(stored) = self.selection.policies.0.get(&owner.policy) else {
            return Ownership::Retained;
        };
        match self.role_of(stored) {
            Role::Enforces => Ownership::Active,
            Role::Releases if stored.revision.releases_retained => Ownership::Active,
            // Only the two cases above take back a tag that was once retained.
            _ if owner.dormant => Ownership::Retained,
            Role::Retains => Ownership::Retained,
            Role::Releases => Ownership::Active,
            Role::AwaitsFinalizer => Ownership::Frozen(FreezeCause::AwaitsFinalizer),
            Role::Frozen(_) if self.enforcing.thaws_keys_of(&owner.policy) => Ownership::Retained,
            Role::Frozen(why) => Ownership::Frozen(why),
        }
    }

    /// Whether a tag that the policy once left under `Retain` is still retained.
    pub fn still_retains(&self, policy: &str) -> bool {
        let owner = Owner {
            policy: policy.to_owned(),
            dormant: true,
        };
        self.ownership(&owner) == Ownership::Retained
    }

    /// The `exclude` lists that count on this group. They may guard a secret, so those of paused
    /// and invalid policies count too.
    pub fn exclude_lists(&self) -> Vec<ExcludeLists<'a>> {
        let mut all = Vec::new();
        for (policy, Selecting { stored, .. }) in &self.selection.selecting {
            all.push(ExcludeLists {
                policy,
                lists: &stored.exclusions,
                policy_is_frozen: matches!(self.role_of(stored), Role::Frozen(_)),
            });
        }
        for (policy, stored) in &self.selection.invalid {
            all.push(ExcludeLists {
                policy,
                lists: &stored.exclusions,
                policy_is_frozen: true,
            });
        }
        all.retain(|exclude| !exclude.lists.is_empty());
        all
    }
}
