//! What each policy does on one group, and so what may happen to the keys that it owns there.

use std::collections::BTreeMap;

use crate::{
    api::{Owner, StateSpec},
    inventory::Group,
    policy::{Exclusions, NodeTemplate, Policies, Policy, StoredPolicy},
};

/// The policies that bear on one group. Selectors are matched once here, because a cluster can
/// have hundreds of policies and most of them select other groups.
pub(super) struct Selection<'a> {
    pub policies: &'a Policies,
    /// The valid policies that select the group or may select it, by name.
    selecting: BTreeMap<&'a str, Selecting<'a>>,
    /// The `exclude` lists of the invalid policies that may select the group.
    exclusions_of_invalid: Vec<&'a Exclusions>,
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
        let mut exclusions_of_invalid = Vec::new();
        for (name, stored) in &policies.0 {
            if stored.deleting {
                continue;
            }
            let Ok(policy) = stored.policy.as_deref() else {
                if stored.exclusions.may_select(group) {
                    exclusions_of_invalid.push(&*stored.exclusions);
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
            exclusions_of_invalid,
        }
    }

    /// The valid policies that select the group or may select it, whatever their mode.
    pub fn in_any_mode(&self) -> impl Iterator<Item = &'a Policy> {
        self.selecting.values().map(|selecting| selecting.policy)
    }

    /// The policies whose selector depends on a launch template that could not be read.
    pub fn uncertain(&self) -> impl Iterator<Item = &'a Policy> {
        let uncertain = self.selecting.values().filter(|it| !it.is_certain);
        uncertain.map(|selecting| selecting.policy)
    }

    /// The `nodeTemplate` sections of the policies that select the group, whatever their mode.
    pub fn node_templates(&self) -> Vec<&'a NodeTemplate> {
        self.selecting
            .values()
            .filter(|selecting| selecting.is_certain)
            .filter_map(|selecting| selecting.policy.node_template.as_ref())
            .collect()
    }

    /// The policies that would act on this group, but are in Audit or await their finalizer.
    /// Besides those that select the group, that takes in those that own something in `state`.
    pub fn not_yet_writing(&self, state: &StateSpec) -> Vec<&'a str> {
        let tag_owners = state.ledger.values().map(|entry| &entry.owner);
        let owners = tag_owners.chain(&state.priority_owner);
        let selecting = self.selecting.keys().copied();
        let mut names = Vec::new();
        for name in selecting.chain(owners.map(|owner| owner.policy.as_str())) {
            let Some(stored) = self.policies.0.get(name) else {
                continue;
            };
            if let Some(policy) = stored.active()
                && (!policy.enforces() || stored.awaits_finalizer())
            {
                names.push(policy.name.as_str());
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// Which policies count as enforcing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Enforcing {
    AsInTheCluster,
    /// This shows what the policies in Audit would change.
    EveryValidPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Enforces,
    /// It will enforce once its finalizer is on. It competes for keys already, so that a losing
    /// policy's value is not written first.
    AwaitsFinalizer,
    /// It is paused, for the reason given.
    Frozen(&'static str),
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
    /// Nobody changes the tag or takes the key. The reason completes "the policy …".
    Frozen(&'static str),
}

const AWAITS_FINALIZER: &str = "is waiting for its finalizer";

/// A policy's two `exclude` lists.
pub(super) struct ExcludeLists<'a> {
    pub lists: &'a Exclusions,
    pub policy_is_frozen: bool,
}

/// The role of every policy on one group.
pub(super) struct Roles<'a> {
    pub selection: &'a Selection<'a>,
    enforcing: Enforcing,
    /// The policies that compete for keys, in the order of their names.
    pub competing: Vec<&'a Policy>,
}

impl<'a> Roles<'a> {
    pub fn new(selection: &'a Selection<'a>, enforcing: Enforcing) -> Self {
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
            return Role::Frozen("is invalid");
        };
        let is_for_real = self.enforcing == Enforcing::AsInTheCluster;
        if is_for_real && !policy.enforces() {
            return Role::Frozen("is in Audit");
        }
        let awaits_finalizer = is_for_real && stored.awaits_finalizer();
        match self.selection.selecting.get(policy.name.as_str()) {
            Some(selecting) if !selecting.is_certain => {
                Role::Frozen("cannot read the group's launch template")
            }
            Some(_) if awaits_finalizer => Role::AwaitsFinalizer,
            Some(_) => Role::Enforces,
            None if awaits_finalizer => Role::Frozen(AWAITS_FINALIZER),
            None if policy.deletes() || stored.revision.releases_retained => Role::Releases,
            None => Role::Retains,
        }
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
            Role::AwaitsFinalizer => Ownership::Frozen(AWAITS_FINALIZER),
            Role::Frozen(why) => Ownership::Frozen(why),
        }
    }

    /// The `exclude` lists that count on this group. They may guard a secret, so those of paused
    /// and invalid policies count too.
    pub fn exclude_lists(&self) -> Vec<ExcludeLists<'a>> {
        let mut all = Vec::new();
        for Selecting { stored, .. } in self.selection.selecting.values() {
            all.push(ExcludeLists {
                lists: &stored.exclusions,
                policy_is_frozen: matches!(self.role_of(stored), Role::Frozen(_)),
            });
        }
        for lists in &self.selection.exclusions_of_invalid {
            all.push(ExcludeLists {
                lists,
                policy_is_frozen: true,
            });
        }
        all.retain(|exclude| !exclude.lists.is_empty());
        all
    }
}
