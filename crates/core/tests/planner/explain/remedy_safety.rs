//! Each remedy serves the pod, gives no group a false tag, and changes no other group's
//! discovery.
//!
//! The test decides what each group's nodes really have, and checks the tags against that.

use std::{cell::Cell, collections::BTreeMap};

use nodegroup_tagger_core::{
    api::Effect,
    autoscaler::AutoscalerSettings,
    explain::{AtFault, Cause, GroupVerdict, Verdict},
    inventory::{Amount, TemplateTagKind, Texts},
};
use proptest::{bool::weighted as chance, collection::vec, option, prelude::*, sample::select};

use super::remedies::paste;
use crate::{
    simulation::simulate_fewer,
    world::{GPU, Question, STORAGE, TYPE, World, asking, node_config, taint},
};

const NAMES: [&str; 3] = ["web", "group-1", "group-2"];
const DEVICE: &str = "example.com/device";
const ENABLED: &str = "k8s.io/cluster-autoscaler/enabled";

/// What puts the label `rack` on a group's nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Setter {
    Eks,
    UserData,
    /// Only a node shows it.
    Operator,
}

#[derive(Clone, Debug)]
struct Group {
    rack: Option<(Setter, &'static str)>,
    /// Such a group also has the device, as a similar group is expected to.
    has_gpu: bool,
    is_tainted: bool,
    has_run: bool,
    lacks_a_discovery_tag: bool,
    /// Another tool has left this tag, which may be false.
    leftover: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Debug)]
struct Policy {
    selector: &'static str,
    setting: &'static str,
    precedence: i32,
    /// It is put into Audit, before or after it has acted.
    audit: Option<bool>,
}

#[derive(Clone, Debug)]
struct Pod {
    rack: Option<&'static str>,
    request: &'static str,
}

fn group() -> impl Strategy<Value = Group> {
    let rack = (
        select(&[Setter::Eks, Setter::UserData, Setter::Operator]),
        select(&["a", "b"]),
    );
    let leftover = select(&[
        (GPU, "0"),
        (STORAGE, "1Gi"),
        ("…/label/rack", "c"),
        ("…/taint/old", "x:NoSchedule"),
    ]);
    (
        option::weighted(0.7, rack),
        chance(0.5),
        chance(0.2),
        chance(0.5),
        chance(0.2),
        option::of(leftover),
    )
        .prop_map(
            |(rack, has_gpu, is_tainted, has_run, lacks_a_discovery_tag, leftover)| Group {
                rack,
                has_gpu,
                is_tainted,
                has_run,
                lacks_a_discovery_tag,
                leftover,
            },
        )
}

fn policy() -> impl Strategy<Value = Policy> {
    let selector = select(&[
        "{}",
        "{}",
        "{names: [web]}",
        "{names: ['group-*']}",
        "{names: [web, group-1]}",
    ]);
    let setting = select(&[
        "nodeTemplate: {}",
        "nodeTemplate: {}",
        "nodeTemplate: {learn: {resources: []}}",
        "nodeTemplate: {prune: true}",
        "discovery: Disabled",
    ]);
    (
        selector,
        setting,
        select(&[0, 0, -3, 7]),
        option::weighted(0.25, any::<bool>()),
    )
        .prop_map(|(selector, setting, precedence, audit)| Policy {
            selector,
            setting,
            precedence,
            audit,
        })
}

fn pod() -> impl Strategy<Value = Pod> {
    let request = select(&[
        "",
        "nvidia.com/gpu: '1'",
        "ephemeral-storage: 10Gi",
        "example.com/device: '1'",
    ]);
    (option::of(select(&["a", "b"])), request).prop_map(|(rack, request)| Pod { rack, request })
}

impl Group {
    /// Makes the world's first site this group.
    fn set_up(&self, world: &mut World) {
        if self.has_gpu {
            world.with_gpus();
        }
        match self.rack {
            Some((Setter::Eks, value)) => {
                world.group.labels.insert("rack".into(), value.into());
            }
            Some((Setter::UserData, value)) => {
                world.with_user_data(&node_config(&format!(
                    "kubelet: {{flags: [--node-labels=rack={value}]}}"
                )));
            }
            _ => {}
        }
        world.group.taints.extend(
            self.is_tainted
                .then(|| taint("use", "ci", Effect::NoSchedule)),
        );
        if self.lacks_a_discovery_tag {
            world.untagged(ENABLED);
        }
        if let Some((key, value)) = self.leftover {
            world.tagged(key, value);
        }
        if self.has_run {
            self.run_node(world);
        }
    }

    fn run_node(&self, world: &mut World) {
        let mut labels = world.group.labels.clone();
        labels.insert(TYPE.into(), world.group.instance_types[0].clone());
        labels.insert("kubernetes.io/os".into(), "linux".into());
        labels.extend(self.rack.map(|(_, value)| ("rack".into(), value.into())));
        let mut amounts = BTreeMap::from([
            ("ephemeral-storage".to_owned(), "17Gi".to_owned()),
            ("pods".to_owned(), "29".to_owned()),
        ]);
        amounts.extend(self.has_gpu.then(|| ("nvidia.com/gpu".into(), "1".into())));
        amounts.extend(self.has_gpu.then(|| (DEVICE.into(), "1".into())));
        let taints = world.group.taints.clone();
        let node = world.node(60, []);
        node.labels = Texts::default().pairs(&labels);
        node.allocatable = Texts::default().pairs(&amounts);
        node.taints = taints;
    }

    fn takes(&self, pod: &Pod) -> bool {
        pod.rack
            .is_none_or(|wanted| self.rack.is_some_and(|(_, value)| value == wanted))
            && (self.has_gpu || !pod.request.contains("gpu"))
            && (self.has_gpu || !pod.request.contains(DEVICE))
            && !self.is_tainted
    }

    fn is_true(&self, key: &str, value: &str) -> bool {
        match TemplateTagKind::of(key) {
            Some((TemplateTagKind::Label, "rack")) => self.rack.is_some_and(|(_, it)| it == value),
            Some((TemplateTagKind::Taint, key)) => key == "use" && self.is_tainted,
            Some((TemplateTagKind::Resource, DEVICE)) => self.has_gpu && value == "1",
            Some((TemplateTagKind::Resource, "nvidia.com/gpu")) => self.has_gpu == (value == "1"),
            Some((TemplateTagKind::Resource, "ephemeral-storage")) => {
                Amount::parse(value) == Amount::parse("17Gi")
            }
            _ => true,
        }
    }
}

impl Pod {
    fn spec(&self) -> String {
        let selector = self
            .rack
            .map(|value| format!("rack: {value}"))
            .unwrap_or_default();
        format!(
            "priority: 0, nodeSelector: {{{selector}}}, {}",
            asking(self.request)
        )
    }
}

fn world_of(groups: &[Group], policies: &[Policy]) -> World {
    let mut world = World::with_groups(groups.len());
    for (position, group) in groups.iter().enumerate() {
        world.sites.swap(0, position);
        group.set_up(&mut world);
        world.sites.swap(0, position);
    }
    for has_acted in [false, true] {
        for (number, policy) in policies.iter().enumerate() {
            let Policy {
                selector,
                setting,
                precedence,
                audit,
            } = policy;
            let is_audited = audit.is_some_and(|after_acting| has_acted || !after_acting);
            let mode = if is_audited { "Audit" } else { "Enforce" };
            let spec = format!(
                "selector: {selector}, mode: {mode}, deletionPolicy: Delete, precedence: {precedence}, autoscaler: {{{setting}}}"
            );
            world.apply(&format!("policy-{number}"), &spec);
        }
        world.settle();
    }
    for site in &mut world.sites {
        site.nodes.clear();
    }
    world.restart();
    world.settle();
    world
}

/// Pastes one remedy, checks every group's tags, and returns false if there is nothing to paste.
fn paste_and_check(world: &mut World, cause: &Cause, target: usize, groups: &[Group]) -> bool {
    let before: Vec<_> = world.sites.iter().map(|site| site.asg.clone()).collect();
    if !paste(world, &cause.remedy, NAMES[target]) {
        return false;
    }
    world.settle();
    let settings = AutoscalerSettings::assumed("prod", 31);
    for (position, site) in world.sites.iter().enumerate() {
        let name = NAMES[position];
        for (key, tag) in site.asg.tags.iter() {
            let is_new = before[position]
                .tags
                .get(key)
                .is_none_or(|it| it.value != tag.value);
            assert!(
                !is_new || groups[position].is_true(key, &tag.value),
                "{name} gains {key}={} from {cause:#?}",
                tag.value
            );
        }
        let is_found_as_before = settings.finds(&site.asg) == settings.finds(&before[position]);
        assert!(
            position == target || is_found_as_before,
            "{name}: {cause:#?}"
        );
    }
    true
}

/// A user fills in a group only if its nodes take the pod, and follows no remedy that is offered
/// only in case a tag is wrong.
fn is_followed(cause: &Cause, takes_the_pod: bool) -> bool {
    cause.at_fault != AtFault::Pod
        && (takes_the_pod || !cause.remedy.to_string().contains("<node group>"))
}

#[test]
fn a_pasted_remedy_serves_the_pod_and_harms_no_group() {
    let pods_served = Cell::new(0);
    let fleets = (vec(group(), NAMES.len()), vec(policy(), 0..3), pod());
    simulate_fewer(1, fleets, |(groups, policies, pod)| {
        let start = world_of(&groups, &policies);
        for (target, group) in groups.iter().enumerate() {
            let mut world = start.clone();
            let verdict = |world: &World| -> GroupVerdict {
                Question::new()
                    .explain(world, &pod.spec())
                    .of(NAMES[target])
                    .clone()
            };
            let before = verdict(&world);
            let mut has_pasted_all = before.verdict == Verdict::WouldNotWake;
            for cause in &before.causes {
                // One policy can fix two causes, and the user then asks again.
                let now = verdict(&world);
                let Some(cause) = now
                    .causes
                    .iter()
                    .find(|it| (it.reason, &it.name) == (cause.reason, &cause.name))
                else {
                    continue;
                };
                has_pasted_all &= is_followed(cause, group.takes(&pod))
                    && paste_and_check(&mut world, cause, target, &groups);
            }
            if has_pasted_all && group.takes(&pod) {
                let after = verdict(&world);
                assert!(after.serves(), "{before:#?} became {after:#?}");
                pods_served.set(pods_served.get() + 1);
            }
        }
    });
    assert!(pods_served.get() >= 50, "{}", pods_served.get());
}
