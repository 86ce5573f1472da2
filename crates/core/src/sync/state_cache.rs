//! The leader's copy of the states.
//!
//! It never comes from a watch, because a stale ledger could remove the wrong tag. The states are
//! listed, and after that the replies to our own writes are trusted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::call::Call;
use crate::{
    api::{NODE_GROUP_LABEL, NodeGroupTagState, StateSpec, StateStatus},
    inventory::{
        AsgId, EntryPool, States, StatusDigest, StoredSpec, StoredState, active_owners,
        asg_of_state, keys,
    },
};

#[derive(Clone, Debug)]
pub struct StateListing {
    pub states: States,
    pub began: Instant,
}

#[derive(Clone, Debug, Default)]
pub(super) struct StateCache {
    pub states: States,
    /// The last write to each state, until a listing that began after it has been taken in.
    writes: BTreeMap<AsgId, Write>,
    pool: EntryPool,
}

/// `owners` are the policies that the written state names. They may be stored, for all we know.
#[derive(Clone, Debug)]
enum Write {
    InFlight {
        owners: BTreeSet<String>,
    },
    /// It may have arrived all the same.
    Failed {
        owners: BTreeSet<String>,
        at: Instant,
    },
    Succeeded {
        at: Instant,
    },
}

impl StateCache {
    pub fn take_in(&mut self, listing: StateListing) {
        self.writes.retain(|_, write| match write {
            Write::InFlight { .. } => true,
            Write::Failed { at, .. } | Write::Succeeded { at } => *at > listing.began,
        });
        // The listing may predate the writes that are left, so for those our own copy counts.
        let mut states = listing.states;
        for id in self.writes.keys() {
            match self.states.remove(id) {
                Some(ours) => states.insert(id.clone(), ours),
                None => states.remove(id),
            };
        }
        self.states = states;
    }

    /// Whether the stored state may differ from our copy. Nothing may then be written because of
    /// it.
    pub fn is_in_doubt(&self, id: &AsgId) -> bool {
        matches!(
            self.writes.get(id),
            Some(Write::InFlight { .. } | Write::Failed { .. })
        )
    }

    /// Only a listing can tell whether a write that failed has arrived.
    pub fn needs_listing(&self) -> bool {
        self.writes
            .values()
            .any(|write| matches!(write, Write::Failed { .. }))
    }

    /// The policies that own something if the writes that are in doubt have arrived.
    pub fn possible_owners(&self) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        for write in self.writes.values() {
            if let Write::InFlight { owners } | Write::Failed { owners, .. } = write {
                all.extend(owners.iter().map(String::as_str));
            }
        }
        all
    }

    pub fn spec(&self, id: &AsgId) -> Option<&StoredSpec> {
        self.states.get(id)?.usable()
    }

    pub fn has_spec(&self, id: &AsgId, spec: &StateSpec) -> bool {
        let Some(stored) = self.states.get(id) else {
            return false;
        };
        let labels = stored.metadata.labels.as_ref();
        let label = labels.and_then(|labels| labels.get(NODE_GROUP_LABEL));
        label == label_for(spec) && stored.usable().is_some_and(|it| it.equals(spec))
    }

    pub fn has_status(&self, id: &AsgId, status: &StateStatus) -> bool {
        let stored = self.states.get(id).and_then(|state| state.status.as_ref());
        stored.is_some_and(|stored| *stored == StatusDigest::of(status))
    }

    pub fn call_to_store(&self, id: &AsgId, spec: StateSpec, status: Option<StateStatus>) -> Call {
        let mut metadata = match self.states.get(id) {
            Some(stored) => stored.metadata.clone(),
            None => ObjectMeta {
                name: Some(id.state_name(&spec.node_group)),
                ..ObjectMeta::default()
            },
        };
        let labels = metadata.labels.get_or_insert_default();
        match label_for(&spec) {
            Some(name) => labels.insert(NODE_GROUP_LABEL.to_owned(), name.clone()),
            None => labels.remove(NODE_GROUP_LABEL),
        };
        Call::StoreState(Box::new(NodeGroupTagState {
            metadata,
            spec,
            status,
        }))
    }

    /// Keeps the stored spec. Returns `None` if there is no state, or it has that status already.
    pub fn call_to_store_status(&self, id: &AsgId, status: StateStatus) -> Option<Call> {
        let spec = self.spec(id)?;
        if self.has_status(id, &status) {
            return None;
        }
        Some(self.call_to_store(id, spec.to_spec(), Some(status)))
    }

    pub fn call_to_delete(&self, id: &AsgId) -> Option<Call> {
        let stored = self.states.get(id)?;
        Some(Call::DeleteState(Box::new(stored.metadata.clone())))
    }

    /// Takes note of a call, if it is one that writes a state.
    pub fn call_began(&mut self, call: &Call) {
        let (id, owners) = match call {
            Call::StoreState(state) => {
                let spec = &state.spec;
                let owners = active_owners(spec.ledger.values(), spec.priority_owner.as_ref());
                (asg_of_state(&state.metadata), owners)
            }
            Call::DeleteState(metadata) => (asg_of_state(metadata), BTreeSet::new()),
            _ => return,
        };
        let owners = owners.into_iter().map(str::to_owned).collect();
        self.writes.insert(id, Write::InFlight { owners });
    }

    /// `stored` is the state as the API server now has it, or `None` if it was deleted.
    pub fn write_succeeded(&mut self, id: &AsgId, stored: Option<NodeGroupTagState>, now: Instant) {
        self.writes.insert(id.clone(), Write::Succeeded { at: now });
        match stored {
            Some(state) => {
                let state = StoredState::new(state, &mut self.pool);
                self.states.insert(id.clone(), Arc::new(state))
            }
            None => self.states.remove(id),
        };
    }

    pub fn write_failed(&mut self, id: &AsgId, now: Instant) {
        if let Some(Write::InFlight { owners }) = self.writes.remove(id) {
            self.writes
                .insert(id.clone(), Write::Failed { owners, at: now });
        }
    }
}

/// A state is labelled with its group's name, unless no label can hold that name.
fn label_for(spec: &StateSpec) -> Option<&String> {
    keys::is_label_value(&spec.node_group).then_some(&spec.node_group)
}
