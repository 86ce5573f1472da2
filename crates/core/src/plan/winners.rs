//! The outcome of the competition between policies for the keys of one ASG.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::Claim;

#[derive(Clone)]
pub(super) struct Winners<'a> {
    /// The winning claim for each key.
    pub claims: BTreeMap<String, Claim<'a>>,
    /// A policy inherits tags and the launch template could not be read, so that policy may want
    /// keys that `claims` lacks.
    pub inherited_keys_are_unknown: bool,
    /// The keys at which someone else's tag counts as absent, each with the policy that prunes it.
    pub pruned: BTreeMap<String, String>,
    /// The keys that one policy keeps another from copying, changing or removing, each with the
    /// first policy.
    pub protected: BTreeSet<(String, String)>,
    /// The aliases that may not be removed yet, each with its required key.
    pub needed_aliases: BTreeMap<String, String>,
}
