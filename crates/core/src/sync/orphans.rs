//! The states that belong to no ASG that can be planned. Those of deleted ASGs are deleted, and
//! those of groups that cannot be read get a status that says so.

use std::collections::BTreeMap;

use super::{call::Call, state_cache::StateCache};
use crate::{
    api::{GroupState, StateStatus},
    inventory::AsgId,
    plan::{FleetPlan, Unplanned},
};

#[derive(Clone, Debug)]
pub(super) enum OrphanUpdate {
    Delete,
    ShowFailure(Box<StateStatus>),
}

impl OrphanUpdate {
    /// `None` if there is nothing to do, or if it must wait for the states to be listed.
    pub fn call(&self, id: &AsgId, states: &StateCache) -> Option<Call> {
        if states.is_in_doubt(id) {
            return None;
        }
        match self {
            Self::Delete => states.call_to_delete(id),
            Self::ShowFailure(status) => states.call_to_store_status(id, (**status).clone()),
        }
    }
}

pub(super) fn updates(plan: FleetPlan, unplanned: &[Unplanned]) -> BTreeMap<AsgId, OrphanUpdate> {
    let mut updates = BTreeMap::new();
    for id in plan.obsolete_states() {
        updates.insert(id.clone(), OrphanUpdate::Delete);
    }
    for Unplanned { report, states } in unplanned {
        for id in states {
            // What was last known of the ASG stays in the status.
            let stored = &plan.states[id];
            let tags_used = stored.status.as_ref().map(|it| it.tags_used.clone());
            let status = StateStatus {
                state: GroupState::Failed,
                tags_used: tags_used.unwrap_or_default(),
                node_seen: stored.usable().is_some_and(|spec| spec.learned().is_some()),
                ..report.status()
            };
            updates.insert(id.clone(), OrphanUpdate::ShowFailure(Box::new(status)));
        }
    }
    updates
}
