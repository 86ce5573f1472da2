//! The `NodeGroupTagState` objects, as they are kept in memory. Each belongs to an ASG, whatever
//! its group is called.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hasher},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    asg::AsgId,
    shared_map::{Pool, SharedMap},
};
use crate::{
    api::{Entry, Learned, NodeGroupTagState, Owner, StateSpec, StateStatus},
    report::Problem,
};

pub type States = BTreeMap<AsgId, Arc<StoredState>>;

/// Lets the ledgers of many states share their entries.
pub type EntryPool = Pool<(String, Entry)>;

#[derive(Clone, Debug)]
pub struct StoredState {
    pub metadata: ObjectMeta,
    pub spec: Result<StoredSpec, UnusableState>,
    pub status: Option<StatusDigest>,
}

/// A state that cannot be parsed, or is another cluster's. The controller never writes or deletes
/// it, and leaves its ASG alone.
#[derive(Clone, Debug)]
pub struct UnusableState {
    pub problem: Problem,
    pub owners: BTreeSet<String>,
}

impl StoredState {
    pub fn new(state: NodeGroupTagState, pool: &mut EntryPool) -> Self {
        Self {
            metadata: state.metadata,
            spec: Ok(StoredSpec::new(state.spec, pool)),
            status: state.status.as_ref().map(StatusDigest::of),
        }
    }

    pub fn usable(&self) -> Option<&StoredSpec> {
        self.spec.as_ref().ok()
    }

    /// The policies that may have something left to release on this ASG.
    pub fn owners(&self) -> BTreeSet<&str> {
        match &self.spec {
            Ok(spec) => active_owners(spec.ledger.values(), spec.priority_owner()),
            Err(unusable) => unusable.owners.iter().map(String::as_str).collect(),
        }
    }
}

/// The policies that own these, other than through tags that they left behind under `Retain`.
pub(crate) fn active_owners<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    priority_owner: Option<&'a Owner>,
) -> BTreeSet<&'a str> {
    entries
        .map(|entry| &entry.owner)
        .chain(priority_owner)
        .filter(|owner| !owner.dormant)
        .map(|owner| owner.policy.as_str())
        .collect()
}

/// A state's spec, in a form whose ledger entries are shared with other states.
#[derive(Clone, Debug)]
pub struct StoredSpec {
    ledger: SharedMap<Entry>,
    /// Everything else. Its own ledger is empty.
    rest: StateSpec,
}

impl StoredSpec {
    pub fn new(mut spec: StateSpec, pool: &mut EntryPool) -> Self {
        let ledger: SharedMap<_> = std::mem::take(&mut spec.ledger).into_iter().collect();
        Self {
            ledger: ledger.shared_through(pool),
            rest: spec,
        }
    }

    pub fn to_spec(&self) -> StateSpec {
        let entries = self.ledger.iter();
        StateSpec {
            ledger: entries.map(|(key, it)| (key.clone(), it.clone())).collect(),
            ..self.rest.clone()
        }
    }

    pub(crate) fn equals(&self, spec: &StateSpec) -> bool {
        self.ledger.iter().eq(&spec.ledger) && self.rest == without_ledger(spec)
    }

    pub fn node_group(&self) -> &str {
        &self.rest.node_group
    }

    pub fn asg_name(&self) -> &str {
        &self.rest.asg_name
    }

    pub fn asg_arn(&self) -> &str {
        &self.rest.asg_arn
    }

    pub fn priority_owner(&self) -> Option<&Owner> {
        self.rest.priority_owner.as_ref()
    }

    pub fn learned(&self) -> Option<&Learned> {
        self.rest.learned.as_ref()
    }

    pub(crate) fn requested_labels(&self) -> &[String] {
        &self.rest.requested_labels
    }

    /// The policies that left something here under `Retain`.
    pub(crate) fn retaining_policies(&self) -> BTreeSet<&str> {
        let mut policies = BTreeSet::new();
        let owners = self.ledger.values().map(|entry| &entry.owner);
        for owner in owners.chain(self.priority_owner()) {
            if owner.dormant {
                policies.insert(owner.policy.as_str());
            }
        }
        for retained in self.ledger.values().filter_map(|it| it.retained.as_ref()) {
            policies.insert(retained.policy.as_str());
        }
        policies
    }

    pub(crate) fn has_unconfirmed_writes(&self) -> bool {
        self.ledger.values().any(|it| !it.unconfirmed.is_empty())
    }
}

/// A copy that skips the ledger, which is most of a state.
pub(crate) fn without_ledger(spec: &StateSpec) -> StateSpec {
    StateSpec {
        node_group: spec.node_group.clone(),
        cluster_arn: spec.cluster_arn.clone(),
        asg_name: spec.asg_name.clone(),
        asg_arn: spec.asg_arn.clone(),
        ledger: BTreeMap::new(),
        history: spec.history.clone(),
        priority_owner: spec.priority_owner.clone(),
        learned: spec.learned.clone(),
        shared: spec.shared.clone(),
        requested_labels: spec.requested_labels.clone(),
        left_group: spec.left_group.clone(),
    }
}

/// Enough of a status to tell whether it changed. The whole status is as large as the ledger.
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

/// Files each state under its ASG.
///
/// An older release began a second state when a group was renamed, and went on with that one. So
/// of two states for one ASG, the newer usable one counts.
pub fn index_states(states: impl IntoIterator<Item = Arc<StoredState>>) -> States {
    let mut states: Vec<_> = states.into_iter().collect();
    states.sort_by_key(|it| (it.spec.is_ok(), it.metadata.creation_timestamp.clone()));
    let mut index = States::new();
    for state in states {
        index.insert(asg_of_state(&state.metadata), state);
    }
    index
}

pub fn asg_of_state(metadata: &ObjectMeta) -> AsgId {
    AsgId::of_state(metadata.name.as_deref().unwrap_or_default())
}

/// What the groups of the fleet have learned from their nodes.
pub fn all_learned(states: &States) -> impl Iterator<Item = &Learned> {
    states
        .values()
        .filter_map(|state| state.usable()?.learned())
}
