//! Plays a history in a world, with an auditor watching.

use std::time::Duration;

use nodegroup_tagger_core::{
    api::{Effect, ResourceKind, StateSpec, Tag, Taint},
    inventory::LaunchTemplate,
    report::{Change, Reason},
};

use super::{
    auditor::{Auditor, is_recorded},
    history::{Event, Pass, Step},
};
use crate::world::{TIMING, World, key, map, tag};

#[derive(Clone)]
pub struct Run {
    pub world: World,
    pub auditor: Auditor,
    backup: Option<StateSpec>,
}

impl Run {
    pub fn new() -> Self {
        Self::in_world(World::with_two_groups())
    }

    pub fn in_world(mut world: World) -> Self {
        for site in &mut world.sites {
            site.launch_instance(&map([]));
        }
        Self {
            auditor: Auditor::new(&world),
            world,
            backup: None,
        }
    }

    pub fn play(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Outside(event) => self.happen(event),
                Step::Pass(pass) => self.pass(pass),
                Step::RunFor(time) => self.run_for(*time),
            }
        }
    }

    pub fn happen(&mut self, event: &Event) {
        let world = &mut self.world;
        match event {
            Event::Apply(spec) => _ = world.apply_policy(spec.0.clone()),
            Event::Delete(name) => _ = world.delete(name),
            Event::Invalidate(name) => _ = world.invalidate(name),
            Event::Vanish(name) => _ = world.policies.0.remove(*name),
            Event::ReleaseRetained(name, is_set) => _ = world.release_retained(name, *is_set),
            Event::Label(value) => self.set_label(*value),
            Event::Taint(value) => self.set_taint(*value),
            Event::GroupTag(key, Some(value)) => {
                world
                    .group
                    .tags
                    .insert((*key).to_owned(), (*value).to_owned());
            }
            Event::GroupTag(key, None) => _ = world.group.tags.remove(*key),
            Event::Template(Some(tag)) => {
                world.with_template(LaunchTemplate {
                    instance_tags: map([*tag]),
                    ..Default::default()
                });
            }
            Event::Template(None) => _ = world.with_unreadable_template(Reason::Throttled),
            Event::Deny(key) => _ = world.denied_keys.insert((*key).to_owned()),
            Event::Allow(key) => _ = world.denied_keys.remove(*key),
            Event::OtherWriter(key, tag) => self.foreign_write(key, tag.as_ref()),
            Event::OtherWriterOnInstance(key, value) => {
                let id = world.resources(ResourceKind::Instances)[0].id.clone();
                world.tag_resources(&[id], &map([(key, value)]));
            }
            Event::Launch => {
                let propagated = world.asg.tags.iter().filter(|(_, tag)| tag.propagate);
                let tags = propagated
                    .map(|(key, tag)| (key.clone(), tag.value.clone()))
                    .collect();
                world.launch_instance(&tags);
            }
            Event::Crowd(free) => self.crowd(*free),
            Event::Uncrowd => {
                for number in 0..3 {
                    self.foreign_write(&format!("foreign-{number}"), None);
                }
            }
            Event::LoseLedger => self.replace_ledger(None),
            Event::BackUpLedger => self.backup.clone_from(&world.state),
            Event::RestoreLedger => self.replace_ledger(self.backup.clone()),
        }
    }

    fn set_label(&mut self, value: Option<&str>) {
        let labels = &mut self.world.group.labels;
        if let Some(value) = value {
            *labels = map([("tier", value)]);
        } else if !labels.is_empty() {
            labels.clear();
            self.auditor.left_the_group.insert(key("…/label/tier"));
        }
    }

    fn set_taint(&mut self, value: Option<&str>) {
        let taints = &mut self.world.group.taints;
        if let Some(value) = value {
            *taints = vec![Taint {
                key: "use".to_owned(),
                value: value.to_owned(),
                effect: Effect::NoSchedule,
            }];
        } else if !taints.is_empty() {
            taints.clear();
            self.auditor.left_the_group.insert(key("…/taint/use"));
        }
    }

    fn crowd(&mut self, free_slots: usize) {
        for number in 0..50 {
            if self.world.asg.tags.len() + free_slots < 50 {
                self.foreign_write(&format!("foreign-{number}"), Some(&tag("x", false)));
            }
        }
    }

    fn replace_ledger(&mut self, state: Option<StateSpec>) {
        self.world.state = state;
        self.auditor.ledger_was_replaced();
    }

    fn foreign_write(&mut self, key: &str, tag: Option<&Tag>) {
        let live = &mut self.world.asg.tags;
        if tag.is_some() && !live.contains_key(key) && live.len() == 50 {
            return;
        }
        live.set(key, tag.cloned());
        self.auditor.without_us.set(key, tag.cloned());
        self.auditor.unseen.remove(key);
        if is_recorded(self.world.state.as_ref(), key, tag) {
            self.auditor.unseen.insert(key.to_owned());
        }
    }

    pub fn wait(&mut self, time: Duration) {
        self.world.wait(time, &mut self.auditor);
    }

    pub fn run_for(&mut self, time: Duration) {
        self.world.run_for(time, &mut self.auditor);
    }

    pub fn pass(&mut self, pass: &Pass) {
        self.wait(Duration::from_secs(pass.after_seconds));
        let world = &mut self.world;
        if pass.restarts_first {
            world.restart();
        }
        if !pass.finalizers_are_late {
            world.add_finalizers();
        }
        world.begin_pass(&mut self.auditor);
        let read = world.tags_as_of(Duration::from_secs(pass.stale_seconds));
        world.pass(&read, pass.mishap, &mut self.auditor);
    }

    /// Leaves the controller in peace, and checks that it then plans nothing that it could write.
    pub fn settle(&mut self) {
        self.world.settle_every(TIMING.resync, &mut self.auditor);
        // A later read may be stale, but not so stale that it misses this rest.
        self.wait(TIMING.settle);
        let world = &self.world;
        let planned: Vec<Change> = world.plan(|plan| {
            let first_site = plan.for_each_asg().next().unwrap();
            first_site.changes.all().collect()
        });
        let is_denied = |change: &Change| world.denied_keys.contains(&change.key);
        let may_lack_a_slot = planned.iter().any(is_denied) && world.asg.tags.len() >= 48;
        for change in &planned {
            assert!(
                is_denied(change) || may_lack_a_slot,
                "a settled world plans {change:?}"
            );
        }
    }
}
