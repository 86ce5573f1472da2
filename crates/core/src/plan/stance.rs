//! How a policy stands towards one group, and so what may happen to the keys that it owns there.

use std::collections::BTreeMap;

use crate::{
    api::Owner,
    inventory::Group,
    policy::{Exclusions, Policies, Policy, StoredPolicy},
};

#[derive(Clone, Copy, Debug)]
enum Stance<'a> {
    Enforces(&'a Policy),
    /// Would enforce, but its finalizer is not on yet. It competes for keys, so that no loser's value is written first.
    Waits(&'a Policy),
    /// Nobody changes or takes its keys. Holds the reason.
    Frozen(&'static str),
    Releases,
    Retains,
}

/// What the owner of a ledger entry allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tenure {
    /// Hand the key over if another policy wants it, else release it.
    Open,
    /// Hand the key over if another policy wants it, else leave it.
    Dormant,
    Frozen(&'static str),
}

/// A rehearsal treats every valid policy as enforcing, to show what those in Audit would change.
#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    Real,
    Rehearsal,
}

pub struct Stances<'a> {
    policies: &'a Policies,
    /// Without those that retain, which most policies do on most groups.
    by_name: BTreeMap<&'a str, Stance<'a>>,
}

impl<'a> Stances<'a> {
    pub fn new(policies: &'a Policies, group: &Group, run: Run) -> Self {
        let stances = policies
            .0
            .iter()
            .map(|(name, stored)| (name.as_str(), stance(stored, group, run)));
        Self {
            policies,
            by_name: stances
                .filter(|(_, stance)| !matches!(stance, Stance::Retains))
                .collect(),
        }
    }

    /// The `exclude` lists that count on this group, each with whether its policy is frozen.
    pub fn exclusions(&self, group: &Group) -> impl Iterator<Item = (&'a Exclusions, bool)> {
        self.by_name.iter().filter_map(|(name, stance)| {
            let exclusions =
                Some(&*self.policies.0[*name].exclusions).filter(|it| !it.is_empty())?;
            match stance {
                Stance::Enforces(_) | Stance::Waits(_) => Some((exclusions, false)),
                Stance::Frozen(_) => exclusions.may_select(group).then_some((exclusions, true)),
                Stance::Releases | Stance::Retains => None,
            }
        })
    }

    /// The policies that compete for keys, by name.
    pub fn competing(&self) -> impl Iterator<Item = &'a Policy> {
        self.by_name.values().filter_map(|stance| match stance {
            Stance::Enforces(policy) | Stance::Waits(policy) => Some(*policy),
            _ => None,
        })
    }

    /// In Audit too.
    pub fn that_may_select(&self, group: &Group) -> impl Iterator<Item = &'a Policy> {
        self.policies
            .active()
            .filter(|policy| policy.selector.matches(group) != Some(false))
    }

    pub fn may_write(&self, policy: &str) -> bool {
        matches!(self.by_name.get(policy), Some(Stance::Enforces(_)))
    }

    pub fn tenure(&self, owner: &Owner) -> Tenure {
        match self.by_name.get(owner.policy.as_str()) {
            Some(Stance::Enforces(_)) => Tenure::Open,
            Some(Stance::Releases) if self.policies.0[&owner.policy].edition.releases_retained => {
                Tenure::Open
            }
            _ if owner.dormant => Tenure::Dormant,
            None | Some(Stance::Retains) => Tenure::Dormant,
            Some(Stance::Releases) => Tenure::Open,
            Some(Stance::Waits(_)) => Tenure::Frozen(WAITING),
            Some(Stance::Frozen(why)) => Tenure::Frozen(why),
        }
    }
}

const WAITING: &str = "is waiting for its finalizer";

fn stance<'a>(stored: &'a StoredPolicy, group: &Group, run: Run) -> Stance<'a> {
    let policy = match &stored.policy {
        _ if stored.is_releasing() => return Stance::Releases,
        _ if stored.deleting => return Stance::Retains,
        Err(_) => return Stance::Frozen("is invalid"),
        Ok(policy) if !policy.enforces() && run == Run::Real => {
            return Stance::Frozen("is in Audit");
        }
        Ok(policy) => policy,
    };
    let waits = stored.awaits_finalizer() && run == Run::Real;
    match policy.selector.matches(group) {
        None => Stance::Frozen("cannot read the group's launch template"),
        Some(true) if waits => Stance::Waits(policy),
        Some(true) => Stance::Enforces(policy),
        Some(false) if waits => Stance::Frozen(WAITING),
        Some(false) if policy.deletes() || stored.edition.releases_retained => Stance::Releases,
        Some(false) => Stance::Retains,
    }
}
