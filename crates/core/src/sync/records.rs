//! The leader's copy of the states. It never comes from a watch cache, as a stale ledger could remove the wrong tag:
//! the states are listed, and after that the replies to our own writes are trusted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regex::Regex;

use super::call::{Call, Outcome};
use crate::{
    api::{NODE_GROUP_LABEL, NodeGroupTagState, StateSpec, StateStatus, limits},
    inventory::{AsgId, States, StatusDigest, active_owners, keys::pattern},
    report::Problem,
};

#[derive(Clone, Debug)]
pub struct StateListing {
    pub states: States,
    pub began: Instant,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pub states: States,
    /// The last write to each state, until a later listing has shown it.
    writes: BTreeMap<AsgId, Write>,
    failures: BTreeMap<AsgId, Problem>,
}

#[derive(Clone, Debug)]
struct Write {
    ended: Option<Instant>,
    /// The owners that it would store, for as long as it is not known whether it arrived.
    in_doubt: Option<BTreeSet<String>>,
}

fn id_of(metadata: &ObjectMeta) -> AsgId {
    AsgId::of_state(metadata.name.as_deref().unwrap_or_default())
}

fn label_for(node_group: &str) -> Option<&str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(limits::LABEL_VALUE_PATTERN));
    Some(node_group).filter(|name| name.len() <= limits::LABEL_VALUE && VALUE.is_match(name))
}

impl Records {
    pub fn listed(&mut self, StateListing { mut states, began }: StateListing) {
        self.writes
            .retain(|_, write| write.ended.is_none_or(|ended| ended > began));
        for id in self.writes.keys() {
            states.remove(id);
            states.extend(self.states.remove_entry(id));
        }
        self.states = states;
    }

    /// Nothing may be written on the word of this state: a write to it is on its way, or failed and may have arrived.
    pub fn is_in_doubt(&self, id: &AsgId) -> bool {
        self.writes
            .get(id)
            .is_some_and(|write| write.in_doubt.is_some())
    }

    pub fn in_flight(&self) -> usize {
        self.writes
            .values()
            .filter(|write| write.ended.is_none())
            .count()
    }

    pub fn needs_listing(&self) -> bool {
        self.writes
            .values()
            .any(|write| write.ended.is_some() && write.in_doubt.is_some())
    }

    pub fn possible_owners(&self) -> impl Iterator<Item = &str> {
        self.writes
            .values()
            .flat_map(|write| write.in_doubt.iter().flatten())
            .map(String::as_str)
    }

    pub fn spec(&self, id: &AsgId) -> Option<&crate::inventory::StoredSpec> {
        self.states.get(id)?.usable()
    }

    pub fn failure(&self, id: &AsgId) -> Option<&Problem> {
        self.failures.get(id)
    }

    pub fn keep_failures_of(&mut self, keep: impl Fn(&AsgId) -> bool) {
        self.failures.retain(|id, _| keep(id));
    }

    /// Whether storing this would change anything. `None` keeps the spec.
    pub fn differs(&self, id: &AsgId, spec: Option<&StateSpec>, status: &StateStatus) -> bool {
        let Some(stored) = self.states.get(id) else {
            return spec.is_some();
        };
        let label = stored
            .metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(NODE_GROUP_LABEL))
            .map(String::as_str);
        spec.is_some_and(|spec| {
            !stored.usable().is_some_and(|it| it.equals(spec))
                || label != label_for(&spec.node_group)
        }) || stored.status != Some(StatusDigest::of(status))
    }

    pub fn store(&self, id: &AsgId, spec: StateSpec, status: Option<StateStatus>) -> Call {
        let new = || ObjectMeta {
            name: Some(id.state_name(&spec.node_group)),
            ..ObjectMeta::default()
        };
        let mut metadata = self
            .states
            .get(id)
            .map_or_else(new, |stored| stored.metadata.clone());
        let labels = metadata.labels.get_or_insert_default();
        labels.remove(NODE_GROUP_LABEL);
        labels.extend(
            label_for(&spec.node_group).map(|name| (NODE_GROUP_LABEL.to_owned(), name.to_owned())),
        );
        Call::StoreState(Box::new(NodeGroupTagState {
            metadata,
            spec,
            status,
        }))
    }

    pub fn delete(&self, id: &AsgId) -> Option<Call> {
        Some(Call::DeleteState(Box::new(
            self.states.get(id)?.metadata.clone(),
        )))
    }

    pub fn began(&mut self, call: &Call) {
        let (id, owners) = match call {
            Call::StoreState(state) => (
                id_of(&state.metadata),
                active_owners(
                    state.spec.ledger.values(),
                    state.spec.priority_owner.as_ref(),
                )
                .into_iter()
                .map(str::to_owned)
                .collect(),
            ),
            Call::DeleteState(metadata) => (id_of(metadata), BTreeSet::new()),
            _ => return,
        };
        self.writes.insert(
            id,
            Write {
                ended: None,
                in_doubt: Some(owners),
            },
        );
    }

    /// `stored` is `None` for a deletion. Returns whose state it was, and why the write failed.
    pub fn ended(
        &mut self,
        metadata: &ObjectMeta,
        stored: Option<NodeGroupTagState>,
        outcome: Outcome,
        now: Instant,
    ) -> (AsgId, Option<Problem>) {
        let id = id_of(metadata);
        let write = self.writes.entry(id.clone()).or_insert(Write {
            ended: None,
            in_doubt: None,
        });
        write.ended = Some(now);
        match outcome {
            Ok(metadata) => {
                write.in_doubt = None;
                self.failures.remove(&id);
                match stored.zip(metadata) {
                    Some((state, metadata)) => self.states.insert(
                        id.clone(),
                        Arc::new(crate::inventory::StoredState::new(
                            NodeGroupTagState { metadata, ..state },
                            &mut Default::default(),
                        )),
                    ),
                    None => self.states.remove(&id),
                };
                (id, None)
            }
            Err(failure) => {
                let problem = failure.problem();
                self.failures.insert(id.clone(), problem.clone());
                (id, Some(problem))
            }
        }
    }
}
