//! Checks what must hold at every step of every history, and keeps the first site's ASG as it would
//! be if the controller had never run.

use std::collections::{BTreeMap, BTreeSet};

use nodegroup_tagger_core::{
    api::{ResourceKind, StateSpec, Tag},
    inventory::{PriorityLines, Tags},
    report::Change,
    sync::Call,
};

use super::required_values::RequiredValues;
use crate::world::{Witness, World};

/// One read can lead to a round and a search on each of the ASG, its instances and its volumes.
/// Each of those six is followed by a report, and the ASG's two begin with a record. One more
/// report follows the priority.
const MOST_STATE_WRITES_PER_READ: usize = 9;

#[derive(Clone, Default)]
pub struct Auditor {
    /// The ASG's tags with only the other writers' changes.
    pub without_us: Tags,
    /// The keys whose last write by someone else the controller could not see.
    pub unseen: BTreeSet<String>,
    /// The keys of labels and taints that left the node group.
    pub left_the_group: BTreeSet<String>,
    /// Every tag that a stored ledger has called ours.
    recorded: BTreeMap<String, Vec<Tag>>,
    /// Someone replaced the ledger behind the controller's back, at any time.
    ledger_was_ever_replaced: bool,
    /// The same, since the controller last stored it.
    ledger_was_just_replaced: bool,
    required_values: RequiredValues,
    aws_writes_since_read: Vec<String>,
    state_writes_since_read: usize,
}

/// This rule is written again here, so that a fault in the planner's own cannot hide itself.
pub fn is_recorded(state: Option<&StateSpec>, key: &str, tag: Option<&Tag>) -> bool {
    let Some(entry) = state.and_then(|state| state.ledger.get(key)) else {
        return false;
    };
    let mut writes = entry.confirmed.iter().chain(&entry.unconfirmed);
    writes.any(|written| written.tag.as_ref() == tag)
}

impl Auditor {
    pub fn new(world: &World) -> Self {
        Self {
            without_us: world.asg.tags.clone(),
            ..Self::default()
        }
    }

    pub fn ledger_was_replaced(&mut self) {
        self.ledger_was_ever_replaced = true;
        self.ledger_was_just_replaced = true;
    }

    fn check_tag_write(&self, world: &World, change: &Change) {
        let Change { key, policy, .. } = change;
        let ledger = world.state.as_ref().map(|state| &state.ledger);
        assert!(
            ledger.is_some_and(|it| it.contains_key(key)) || self.ledger_was_just_replaced,
            "{key} is written with no record"
        );
        let stored = world.policies.0.get(policy).filter(|it| it.enforces());
        let stored = stored.unwrap_or_else(|| panic!("no valid, enforcing policy asks for {key}"));
        assert!(
            !stored.awaits_finalizer(),
            "{key} is written before the finalizer is on"
        );
    }

    fn check_priority_write(&self, world: &World, lines: &PriorityLines) {
        if lines.of(&world.asg.name) == world.priority() {
            return;
        }
        // Unlike a tag, a priority rests on the state as it was last listed.
        let has_an_owner = world
            .state
            .as_ref()
            .is_some_and(|it| it.priority_owner.is_some());
        assert!(
            has_an_owner || self.ledger_was_ever_replaced,
            "a priority is written with no record"
        );
    }

    /// Only a new read can give a round that made no progress a reason to be tried again.
    fn check_that_no_round_is_repeated_at_once(&mut self, call: &Call) {
        let write = match call {
            Call::StoreState(_) | Call::DeleteState(_) => {
                self.state_writes_since_read += 1;
                assert!(
                    self.state_writes_since_read <= MOST_STATE_WRITES_PER_READ,
                    "the state is written again and again without a read"
                );
                return;
            }
            Call::WriteTags { changes, .. } => format!("{changes:?}"),
            Call::TagResources { ids, tags, .. } => format!("{ids:?} {tags:?}"),
            Call::WritePriorities { lines, .. } => lines.to_string(),
        };
        assert!(
            !self.aws_writes_since_read.contains(&write),
            "this is sent twice without a read: {write}"
        );
        self.aws_writes_since_read.push(write);
    }

    fn note_if_a_foreign_write_is_overwritten(&mut self, world: &World, change: &Change) {
        let live = world.asg.tags.get(&change.key);
        if live != change.found.as_ref() && live == self.without_us.get(&change.key) {
            self.unseen.insert(change.key.clone());
        }
    }
}

fn check_resource_write(world: &World, kind: ResourceKind) {
    let enforcing = world.policies.0.values().filter(|it| it.enforces());
    let mut policies = enforcing.filter_map(|it| it.active());
    assert!(
        policies.any(|policy| policy.spec.also_tag.contains(&kind)),
        "no valid, enforcing policy asks to tag {kind:?}"
    );
}

impl Witness for Auditor {
    fn reads(&mut self, world: &World) {
        self.required_values.fleet_is_read(world);
        self.aws_writes_since_read.clear();
        self.state_writes_since_read = 0;
    }

    fn asks(&mut self, world: &World, call: &Call) {
        self.check_that_no_round_is_repeated_at_once(call);
        match call {
            Call::WriteTags { changes, .. } => {
                for change in changes {
                    self.check_tag_write(world, change);
                }
            }
            Call::TagResources { kind, .. } => check_resource_write(world, *kind),
            Call::WritePriorities { lines, .. } => self.check_priority_write(world, lines),
            Call::StoreState(_) | Call::DeleteState(_) => {}
        }
    }

    fn stores(&mut self, world: &World, read: &Tags, state: &StateSpec) {
        self.ledger_was_just_replaced = false;
        self.required_values.state_is_stored(read, state);
        for (key, entry) in &state.ledger {
            let recorded = self.recorded.entry(key.clone()).or_default();
            for written in entry.confirmed.iter().chain(&entry.unconfirmed) {
                if let Some(tag) = &written.tag
                    && !recorded.contains(tag)
                {
                    recorded.push(tag.clone());
                }
            }
            // Someone wrote our own value since the read, so it now passes for ours.
            let live = world.asg.tags.get(key);
            let is_foreign_and_unread = live != read.get(key) && live == self.without_us.get(key);
            if is_foreign_and_unread && is_recorded(Some(state), key, live) {
                self.unseen.insert(key.clone());
            }
        }
    }

    fn writes(&mut self, world: &World, change: &Change) {
        self.required_values.check_write(change);
        let key = &change.key;
        if let (Some(found), None) = (&change.found, &change.want) {
            let state = world.state.as_ref();
            let was_ours = self.recorded.get(key).is_some_and(|it| it.contains(found));
            let entry = state.and_then(|state| state.ledger.get(key));
            let is_kept_for_later = entry.is_some_and(|it| it.previous.as_ref() == Some(found))
                && is_recorded(state, key, None);
            assert!(
                was_ours || is_kept_for_later || self.ledger_was_just_replaced,
                "{key}={found:?} is removed, and was never recorded"
            );
        }
        self.note_if_a_foreign_write_is_overwritten(world, change);
    }

    fn arrives_late(&mut self, world: &World, change: &Change) {
        self.note_if_a_foreign_write_is_overwritten(world, change);
    }
}
