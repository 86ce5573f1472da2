//! Plays a history, checks at each step what must hold in every one, and keeps the ASG as it would be without us.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nodegroup_tagger_core::{
    api::{Effect, StateSpec, Tag, Taint},
    inventory::{LaunchTemplate, PriorityLines, Tags},
    report::Reason,
    sync::Call,
};

use super::history::{Change, Pass, Step};
use crate::world::{TIMING, Witness, World, key, map};

#[derive(Clone)]
pub struct Run {
    pub world: World,
    pub auditor: Auditor,
    backup: Option<StateSpec>,
    /// The ASG's tags from each of these moments on.
    past: Vec<(Duration, Tags)>,
}

#[derive(Clone, Default)]
pub struct Auditor {
    /// The ASG's tags with only the other writers' changes.
    pub without_us: Tags,
    /// Keys whose last foreign write we could not see.
    pub unseen: BTreeSet<String>,
    /// Keys of labels and taints that left the node group.
    pub left_the_group: BTreeSet<String>,
    /// Every tag that a stored ledger has called ours.
    recorded: BTreeMap<String, Vec<Tag>>,
    /// Behind the controller's back. Unlike a tag, a priority rests on the state as it was last listed.
    ledger_was_replaced: bool,
}

/// Written here again, so that a fault in the planner's own cannot hide itself.
fn is_recorded(state: Option<&StateSpec>, key: &str, tag: Option<&Tag>) -> bool {
    let entry = state.and_then(|state| state.ledger.get(key));
    entry.is_some_and(|it| {
        it.confirmed
            .iter()
            .chain(&it.unconfirmed)
            .any(|written| written.tag.as_ref() == tag)
    })
}

fn assert_may_write(
    world: &World,
    nodegroup_tagger_core::report::Change { key, policy, .. }: &nodegroup_tagger_core::report::Change,
) {
    assert!(
        world
            .state
            .as_ref()
            .is_some_and(|state| state.ledger.contains_key(key)),
        "{key} is written with no record"
    );
    let stored = world
        .policies
        .0
        .get(policy)
        .filter(|stored| stored.enforces());
    let stored = stored
        .unwrap_or_else(|| panic!("{key} is written on the word of no valid, enforcing policy"));
    assert!(
        !stored.awaits_finalizer(),
        "{key} is written before the finalizer is on"
    );
}

impl Witness for Auditor {
    fn asks(&mut self, world: &World, call: &Call) {
        match call {
            Call::WriteTags { changes, .. } => {
                for change in changes {
                    assert_may_write(world, change);
                }
            }
            Call::WritePriorities { text, .. }
                if PriorityLines::parse(text).of(&world.asg.name) != world.priority() =>
            {
                let is_recorded = world
                    .state
                    .as_ref()
                    .is_some_and(|state| state.priority_owner.is_some());
                assert!(
                    is_recorded || self.ledger_was_replaced,
                    "a priority is written with no record"
                );
            }
            _ => {}
        }
    }

    fn stores(&mut self, world: &World, read: &Tags, state: &StateSpec) {
        for (key, entry) in &state.ledger {
            let written = entry
                .confirmed
                .iter()
                .chain(&entry.unconfirmed)
                .filter_map(|written| written.tag.clone());
            let recorded = self.recorded.entry(key.clone()).or_default();
            recorded.extend(
                written
                    .filter(|tag| !recorded.contains(tag))
                    .collect::<Vec<_>>(),
            );
            let live = world.asg.tags.get(key);
            if live != read.get(key)
                && live == self.without_us.get(key)
                && is_recorded(Some(state), key, live)
            {
                self.unseen.insert(key.clone());
            }
        }
    }

    fn writes(&mut self, world: &World, change: &nodegroup_tagger_core::report::Change) {
        let (key, live) = (&change.key, world.asg.tags.get(&change.key));
        let entry = world.state.as_ref().and_then(|state| state.ledger.get(key));
        if let (Some(found), None) = (&change.found, &change.want) {
            let was_ours = self
                .recorded
                .get(key)
                .is_some_and(|tags| tags.contains(found));
            let is_kept_for_later = entry.is_some_and(|it| it.previous.as_ref() == Some(found))
                && is_recorded(world.state.as_ref(), key, None);
            assert!(
                was_ours || is_kept_for_later,
                "{key}={found:?} is removed, and was never recorded"
            );
        }
        if live != change.found.as_ref() && live == self.without_us.get(key) {
            self.unseen.insert(key.clone());
        }
    }
}

impl Run {
    pub fn new() -> Self {
        let world = World::with_two_groups();
        let auditor = Auditor {
            without_us: world.asg.tags.clone(),
            ..Auditor::default()
        };
        Self {
            past: vec![(Duration::ZERO, world.asg.tags.clone())],
            world,
            auditor,
            backup: None,
        }
    }

    pub fn play(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Outside(change) => self.change(change),
                Step::Pass(pass) => self.pass(pass),
            }
        }
    }

    pub fn change(&mut self, change: &Change) {
        let world = &mut self.world;
        match change {
            Change::Apply(spec) => _ = world.apply_policy(spec.0.clone()),
            Change::Delete(name) => _ = world.delete(name),
            Change::Invalidate(name) => _ = world.invalidate(name),
            Change::Vanish(name) => _ = world.policies.0.remove(*name),
            Change::Label(value) => {
                let had = !world.group.labels.is_empty();
                self.auditor
                    .left_the_group
                    .extend((had && value.is_none()).then(|| key("…/label/tier")));
                world.group.labels = value
                    .map(|value| map([("tier", value)]))
                    .unwrap_or_default();
            }
            Change::Taint(value) => {
                let had = !world.group.taints.is_empty();
                self.auditor
                    .left_the_group
                    .extend((had && value.is_none()).then(|| key("…/taint/use")));
                let taint = |value: &str| Taint {
                    key: "use".to_owned(),
                    value: value.to_owned(),
                    effect: Effect::NoSchedule,
                };
                world.group.taints = Vec::from_iter(value.map(taint));
            }
            Change::GroupTag(key, Some(value)) => {
                _ = world
                    .group
                    .tags
                    .insert((*key).to_owned(), (*value).to_owned());
            }
            Change::GroupTag(key, None) => _ = world.group.tags.remove(*key),
            Change::Template(Some(tag)) => {
                _ = world.with_template(LaunchTemplate {
                    instance_tags: map([*tag]),
                    ..Default::default()
                });
            }
            Change::Template(None) => _ = world.with_unreadable_template(Reason::Throttled),
            Change::Deny(key, true) => _ = world.denied_keys.insert((*key).to_owned()),
            Change::Deny(key, false) => _ = world.denied_keys.remove(*key),
            Change::OtherWriter(key, tag) => self.foreign_write(key, tag.as_ref()),
            Change::Crowd(free) => {
                let filler = crate::world::tag("x", false);
                for n in 0..50 {
                    if self.world.asg.tags.len() + free < 50 {
                        self.foreign_write(&format!("foreign-{n}"), Some(&filler));
                    }
                }
            }
            Change::Uncrowd => {
                for n in 0..3 {
                    self.foreign_write(&format!("foreign-{n}"), None);
                }
            }
            Change::LoseLedger => world.state = None,
            Change::BackUpLedger => self.backup = world.state.clone(),
            Change::RestoreLedger => world.state = self.backup.clone(),
        }
        self.auditor.ledger_was_replaced |=
            matches!(change, Change::LoseLedger | Change::RestoreLedger);
        self.note_the_tags();
    }

    fn foreign_write(&mut self, key: &str, tag: Option<&Tag>) {
        let live = &mut self.world.asg.tags;
        if tag.is_some() && !live.contains_key(key) && live.len() == 50 {
            return;
        }
        for tags in [live, &mut self.auditor.without_us] {
            tags.set(key, tag.cloned());
        }
        self.auditor.unseen.remove(key);
        if is_recorded(self.world.state.as_ref(), key, tag) {
            self.auditor.unseen.insert(key.to_owned());
        }
    }

    fn note_the_tags(&mut self) {
        if self
            .past
            .last()
            .is_none_or(|(_, tags)| *tags != self.world.asg.tags)
        {
            self.past
                .push((self.world.elapsed, self.world.asg.tags.clone()));
        }
    }

    pub fn pass(&mut self, pass: &Pass) {
        let world = &mut self.world;
        world.elapsed += Duration::from_secs(pass.after_seconds);
        if pass.restarts_first {
            world.restart();
        }
        if !pass.finalizers_are_late {
            world.add_finalizers();
        }
        let as_of = world
            .elapsed
            .saturating_sub(Duration::from_secs(pass.stale_seconds));
        let (_, read) = self
            .past
            .iter()
            .rfind(|(since, _)| *since <= as_of)
            .expect("the past starts at 0");
        world.pass(read, pass.mishap, &mut self.auditor);
        self.note_the_tags();
    }

    /// Leaves the controller in peace, and checks that it then plans nothing.
    pub fn settle(&mut self) {
        self.world.settle_every(TIMING.resync, &mut self.auditor);
        let planned = self.world.plan(|plan| {
            plan.for_each_asg()
                .next()
                .unwrap()
                .changes
                .all()
                .collect::<Vec<_>>()
        });
        let is_held_up = planned
            .iter()
            .any(|change| self.world.denied_keys.contains(&change.key));
        let is_denied_or_lacks_its_slot = |it: &&nodegroup_tagger_core::report::Change| {
            self.world.denied_keys.contains(&it.key)
                || (is_held_up && self.world.asg.tags.len() >= 48)
        };
        assert_eq!(
            planned.iter().find(|it| !is_denied_or_lacks_its_slot(it)),
            None,
            "a settled world plans a change"
        );
        self.past = vec![(Duration::ZERO, self.world.asg.tags.clone())];
    }
}
