//! The `NodeGroupTagState` objects. Each belongs to an ASG, whatever its group is called.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hasher},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::asg::AsgId;
use crate::{
    api::{NodeGroupTagState, StateSpec, StateStatus},
    report::Problem,
};

pub type States = BTreeMap<AsgId, Arc<StoredState>>;

#[derive(Clone, Debug)]
pub struct StoredState {
    pub metadata: ObjectMeta,
    pub spec: Result<StateSpec, UnusableState>,
    pub status: Option<StatusDigest>,
}

/// Never written or deleted, and its ASG is left alone.
#[derive(Clone, Debug)]
pub struct UnusableState {
    pub problem: Problem,
    pub owners: BTreeSet<String>,
}

/// Enough of a status to tell whether it changed. The whole is as large as the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusDigest {
    hash: u64,
    pub(crate) tags_used: String,
}

impl StatusDigest {
    pub fn of(status: &StateStatus) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(status).unwrap_or_default());
        Self {
            hash: hasher.finish(),
            tags_used: status.tags_used.clone(),
        }
    }
}

impl From<NodeGroupTagState> for StoredState {
    fn from(
        NodeGroupTagState {
            metadata,
            spec,
            status,
        }: NodeGroupTagState,
    ) -> Self {
        Self {
            metadata,
            spec: Ok(spec),
            status: status.as_ref().map(StatusDigest::of),
        }
    }
}

impl StoredState {
    pub fn usable(&self) -> Option<&StateSpec> {
        self.spec.as_ref().ok()
    }

    /// The policies that may have something left to release here.
    pub fn owners(&self) -> BTreeSet<&str> {
        match &self.spec {
            Ok(spec) => active_owners(spec).collect(),
            Err(unusable) => unusable.owners.iter().map(String::as_str).collect(),
        }
    }
}

pub(crate) fn active_owners(state: &StateSpec) -> impl Iterator<Item = &str> {
    let owners = state
        .ledger
        .values()
        .map(|entry| &entry.owner)
        .chain(&state.priority_owner);
    owners
        .filter(|owner| !owner.dormant)
        .map(|owner| owner.policy.as_str())
}

/// An older release began a second state when a group was renamed, and went on with that one.
pub fn index_states(states: impl IntoIterator<Item = Arc<StoredState>>) -> States {
    let mut states = Vec::from_iter(states);
    states.sort_by_key(|state| {
        (
            state.spec.is_ok(),
            state.metadata.creation_timestamp.clone(),
        )
    });
    let mut index = States::new();
    index.extend(states.into_iter().map(|it| {
        (
            AsgId::of_state(it.metadata.name.as_deref().unwrap_or_default()),
            it,
        )
    }));
    index
}
