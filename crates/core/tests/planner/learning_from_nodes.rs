//! What is learned from nodes, and how that never leaves a group stuck at zero.

use std::time::Duration;

use nodegroup_tagger_core::{
    api::{Effect, Source},
    inventory::{GroupStatus, Texts, keys},
    report::Reason,
};

use crate::world::{
    Ailment, CPU, GPU, MEMORY, STORAGE, TYPE, USUAL, World, disks, key, map, node_config, pairs,
    taint, usual,
};

const HOLD: &str = "…/taint/example.com/hold";
const LEARN_ALL: &str = "autoscaler: {nodeTemplate: {learn: {labels: ['*'], taints: ['*']}}}";

#[test]
fn a_sick_gpu_lowers_nothing() {
    let mut world = usual();
    world
        .of_types(&["p4d.24xlarge"])
        .node(60, [("nvidia.com/gpu", "7")])
        .capacity = pairs([("nvidia.com/gpu", "8")]);
    world.at_zero().assert_template([(GPU, "8")]);
}

#[test]
fn a_node_outside_the_asg_teaches_nothing() {
    let mut world = usual();
    let stranger = world.node(60, [("example.com/made-up", "1")]);
    (stranger.instance_id, stranger.labels) = (
        Some("i-other".into()),
        pairs([(TYPE, "m5.large"), (keys::NODE_GROUP_LABEL, "web")]),
    );
    world.assert_template([]);
    assert!(!world.shown().node_seen);
}

#[test]
fn a_custom_image_that_has_run_windows_gets_its_labels_with_no_list() {
    let mut world = usual();
    world
        .with_template(disks([("/dev/sda1", Some(20))]))
        .group
        .ami_type = "CUSTOM".to_owned();
    world.node_with(
        5,
        [
            ("kubernetes.io/os", "windows"),
            ("node.kubernetes.io/windows-build", "10.0.20348"),
        ],
        [],
    );
    world.at_zero().assert_template([
        ("…/label/kubernetes.io/os", "windows"),
        ("…/label/node.kubernetes.io/windows-build", "10.0.20348"),
        ("…/resources/vpc.amazonaws.com/PrivateIPv4Address", "9"),
    ]);
}

#[test]
fn what_nodes_showed_is_remembered_for_a_list_that_comes_later() {
    let mut world = usual();
    world
        .node_with(5, [("rack", "a")], [])
        .at_zero()
        .apply("zero", LEARN_ALL)
        .assert_template([("…/label/rack", "a")]);
}

#[test]
fn a_taint_that_is_shed_loses_its_tag_once_and_until_the_taint_changes() {
    for on_group in [true, false] {
        let mut world = World::new();
        world
            .apply("zero", LEARN_ALL)
            .group
            .taints
            .extend(on_group.then(|| taint("example.com/hold", "", Effect::NoSchedule)));
        for launch in 0..3 {
            world
                .node_with(3, [], [("example.com/hold", ":NoSchedule")])
                .settle();
            assert_eq!(world.tag(HOLD).is_some(), launch == 0);
            world.nodes[0].taints.clear();
            assert_eq!(world.at_zero().tag(HOLD), None);
        }
        world.group.taints = vec![taint("example.com/hold", "", Effect::NoExecute)];
        world.assert_template([(HOLD, ":NoExecute")]);
    }
}

#[test]
fn nodes_that_lack_a_taint_while_the_group_is_updated_prove_nothing() {
    let mut world = usual();
    (world.group.taints, world.group.status) = (
        vec![taint("example.com/hold", "x", Effect::NoSchedule)],
        GroupStatus::Changing,
    );
    world
        .node_with(60, [], [])
        .assert_template([(HOLD, "x:NoSchedule")]);
    world.group.status = GroupStatus::Active;
    world.assert_template([]);
    world.assert_finding("zero", Reason::StartupTaint, &["example.com/hold"]);
}

#[test]
fn a_taint_from_user_data_waits_for_a_settled_node_that_has_it() {
    let mut world = usual();
    world
        .with_user_data(&node_config(
            "kubelet: {flags: ['--register-with-taints=kept=1:NoSchedule,shed:NoSchedule']}",
        ))
        .assert_template([]);
    world
        .node_with(5, [], [("kept", "1:NoSchedule")])
        .at_zero()
        .assert_template([("…/taint/kept", "1:NoSchedule")]);
}

#[test]
fn a_misplaced_label_that_nodes_never_had_gets_no_tag() {
    let mut world = usual();
    world.group.tags = map([("…/label/kind", "batch")]);
    world
        .node_with(5, [], [])
        .assert_template([("…/label/kind", "batch")]);
    world.node_with(30, [], []).at_zero().assert_template([]);
    world
        .node_with(5, [("kind", "batch")], [])
        .assert_template([("…/label/kind", "batch")]);
}

#[test]
fn a_label_that_left_the_group_is_not_learned_back_from_older_nodes() {
    let mut world = World::new();
    world
        .apply("zero", LEARN_ALL)
        .node_with(60, [("tier", "batch")], [])
        .group
        .labels = map([("tier", "batch")]);
    world.settle().group.labels.clear();
    world.settle().restart();
    world.assert_template([]);
    world.at_zero().assert_template([]);
    world
        .node_with(0, [("tier", "batch")], [])
        .poll_after(Duration::from_secs(120), &mut ());
    world.assert_template([("…/label/tier", "batch")]);
}

#[test]
fn sixty_learned_labels_take_no_slot_from_cost_tags() {
    let mut world = World::new();
    world.group.tags = (0..5)
        .map(|n| (format!("zz-cost-{n}"), "x".to_owned()))
        .collect();
    let labels = Texts::default().pairs(
        &(0..60)
            .map(|n| (format!("label-{n}"), "x".to_owned()))
            .collect(),
    );
    world.node(5, []).labels = labels.merged(&pairs([(TYPE, "m5.large")]));
    world
        .apply("zero", LEARN_ALL)
        .settle()
        .apply("cost", "inherit: {nodeGroupTags: true}")
        .settle();
    assert_eq!(
        (
            world.reason("cost"),
            world.reason("zero"),
            world.tag(STORAGE).is_some()
        ),
        (Reason::InSync, Reason::TagLimit, true)
    );
}

#[test]
fn new_user_data_forgets_what_it_can_set_and_older_nodes_no_longer_teach_that() {
    let mut world = World::new();
    let node = world
        .apply("zero", LEARN_ALL)
        .node(60, [("memory", "4Gi"), ("example.com/device", "2")]);
    node.taints = vec![taint("boot", "", Effect::NoSchedule)];
    world.assert_template([
        (MEMORY, "4096Mi"),
        ("…/resources/example.com/device", "2"),
        ("…/taint/boot", ":NoSchedule"),
    ]);
    world
        .state
        .as_mut()
        .unwrap()
        .learned
        .as_mut()
        .unwrap()
        .user_data = None;
    assert_eq!(
        world.settle().tag(MEMORY),
        Some("4096Mi"),
        "a released state has no hash, which is no change"
    );
    world
        .with_user_data("#!/bin/bash")
        .assert_template([("…/resources/example.com/device", "2")]);
}

#[test]
fn a_replacement_starts_with_what_a_like_group_learned_and_keeps_it_when_that_is_gone() {
    let mut world = World::with_two_groups();
    world
        .apply("zero", USUAL)
        .of_types(&["g5.xlarge"])
        .node(5, [("nvidia.com/gpu", "4"), ("cpu", "3920m")]);
    world.sites[1].group.instance_types = world.group.instance_types.clone();
    world.settle().ailment = Ailment::Gone;
    world.settle().sites.remove(0);
    world.settle();
    assert_eq!(
        (
            [world.tag(GPU), world.tag(CPU)],
            world.shown().tags[&key(GPU)].source
        ),
        ([Some("4"), Some("4020m")], Source::Shared)
    );
    assert!(!world.shown().node_seen);

    let mut changed = world.clone();
    changed.group.disk_gib = Some(100);
    assert_eq!(changed.settle().tag(GPU), None);
    assert_eq!(
        world
            .clone()
            .apply(
                "zero",
                "autoscaler: {nodeTemplate: {learn: {resources: []}}}"
            )
            .settle()
            .tag(GPU),
        None
    );
    world.node(5, [("cpu", "3920m")]);
    world.settle();
    assert_eq!((world.tag(GPU), &world.stored().shared), (None, &None));
}

#[test]
fn a_like_group_never_lends_fewer_accelerators_than_the_type_has() {
    let mut world = World::with_two_groups();
    world
        .apply("zero", USUAL)
        .of_types(&["g4dn.12xlarge"])
        .node(5, [("nvidia.com/gpu", "3")]);
    world.sites[1].group.instance_types = world.group.instance_types.clone();
    assert_eq!(world.settle().sites[1].tag(GPU), Some("4"));
}
