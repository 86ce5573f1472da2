//! How a pod's verdicts are put into words.

use nodegroup_tagger_core::{
    api::Effect,
    explain::{CauseReason, PlacedPod, Workload},
    inventory::Texts,
    report::OptionalRead,
};

use super::yaml;
use crate::world::{GPU, Question, World, asking, assert_has, map, pairs, pod_spec, taint};

#[test]
fn a_volume_in_a_zone_without_a_group_names_no_group() {
    let mut world = World::with_two_groups();
    world.sites[0].asg.zones = vec!["us-west-2a".to_owned()];
    world.sites[1].asg.zones = vec!["us-west-2b".to_owned()];
    let mut question = Question::new();
    let objects = &mut question.objects;
    objects
        .claims
        .by_name
        .insert("ml/data".to_owned(), yaml("spec: {volumeName: v}"));
    let volume = yaml("metadata: {labels: {topology.kubernetes.io/zone: us-west-2d}}");
    objects.volumes.by_name.insert("v".to_owned(), volume);
    let text = question
        .explain(
            &world,
            "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]",
        )
        .text();
    assert_has(
        &text,
        &[
            "The volume is in us-west-2d, and no node group is.",
            "The groups are in us-west-2a and us-west-2b.",
        ],
    );
    assert!(!text.contains("Closest"), "{text}");
}

#[test]
fn the_closest_group_has_the_label_or_else_the_most_room() {
    let mut world = World::with_groups(3);
    world.sites[1].group.instance_types = vec!["g5.xlarge".to_owned()];
    world.sites[2].group.labels = map([("tier", "batch")]);
    world.sites[2].group.taints = vec![taint("use", "ci", Effect::NoSchedule)];
    for (pod, closest) in [
        (asking("cpu: '64'"), "group-1"),
        ("nodeSelector: {tier: batch}".to_owned(), "group-2"),
    ] {
        let text = Question::new().explain(&world, &pod).text();
        assert_has(&text, &[&format!("Closest: {closest}\n")]);
        assert!(!text.contains("web"), "{text}");
    }
}

#[test]
fn another_group_is_mentioned_if_fixing_it_would_do_as_well() {
    let mut world = World::with_groups(3);
    world.sites[1].group.instance_types = vec!["g5.xlarge".to_owned()];
    world.sites[1].asg.max_size = 0;
    world.of_types(&["g5.xlarge"]).tagged(GPU, "0");
    let text = Question::new()
        .explain(&world, &asking("nvidia.com/gpu: '1'"))
        .text();
    assert_has(
        &text,
        &[
            "Closest: group-1",
            "Also close: web. The pod needs nvidia.com/gpu: 1",
        ],
    );
    assert!(!text.contains("group-2"), "{text}");
}

#[test]
fn a_group_whose_second_zone_would_suit_the_spread_is_told_to_be_split() {
    let mut world = World::with_two_groups();
    world.asg.zones.push("eu-west-1b".to_owned());
    world.sites.swap(0, 1);
    let node = world.node(60, []);
    node.name = "one".into();
    node.labels = pairs([("topology.kubernetes.io/zone", "eu-west-1a")]);
    world.sites.swap(0, 1);

    let labels = map([("app", "db")]);
    let placed = PlacedPod::new(
        "ml",
        &labels,
        &pod_spec("nodeName: one"),
        &mut Texts::default(),
    );
    let mut question = Question::new();
    question.objects.placed_pods = OptionalRead::Done(vec![placed]);
    let spec = pod_spec(
        "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, minDomains: 2, \
         whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: db}}}]",
    );
    let explanation = question.explain_pod(&world, &Workload::new("ml", "db-1", labels, &spec));
    assert_eq!(explanation.answer().first_reason, Some(CauseReason::Spread));
    assert_has(
        &explanation.text(),
        &[
            "Closest: web",
            "also has the zone eu-west-1b",
            "a node group for each zone",
        ],
    );
}

#[test]
fn on_one_line_what_is_to_be_pasted_is_whole_or_absent() {
    let mut world = World::new();
    world
        .untagged("k8s.io/cluster-autoscaler/enabled")
        .of_types(&["g5.xlarge"])
        .tagged(GPU, "0");
    let answer = Question::new()
        .explain(&world, &asking("nvidia.com/gpu: '1'"))
        .answer();
    let whole = answer.on_one_line(usize::MAX / 8);
    let to_paste: Vec<_> = whole.split('`').skip(1).step_by(2).collect();
    let policy: serde_json::Value = serde_saphyr::from_str(to_paste[0]).unwrap();
    assert_eq!(policy["spec"]["autoscaler"]["discovery"], "Enabled");

    for most_bytes in (100..whole.len()).step_by(7) {
        let line = answer.on_one_line(most_bytes);
        assert!(
            line.len() <= most_bytes && line.ends_with("run nodegroup-tagger explain."),
            "{line}"
        );
        assert!(
            line.split('`')
                .skip(1)
                .step_by(2)
                .all(|it| to_paste.contains(&it)),
            "{line}"
        );
    }
}

#[test]
fn the_groups_that_may_have_a_label_are_narrowed_down_by_the_pods_other_needs() {
    let mut world = World::with_groups(3);
    let pod = format!(
        "nodeSelector: {{rack: a}}, {}",
        asking("nvidia.com/gpu: '1'")
    );
    let answer = Question::new().explain(world.with_gpus(), &pod).answer();
    assert_has(
        &answer.on_one_line(1024),
        &["the pod fits only web. If you know that a group has the label"],
    );
}

#[test]
fn a_taint_in_user_data_that_no_node_has_shown_is_a_note() {
    let mut world = World::new();
    world.with_user_data("#!/bin/sh\nbootstrap.sh --register-with-taints=ci=true:NoSchedule");
    let notes = |pod| Question::new().explain(&world, pod).notes;
    assert_has(&notes("")[0], &["sets the taint \"ci\"", "wasted"]);
    assert_eq!(notes("tolerations: [{operator: Exists}]"), [""; 0]);
}

#[test]
fn a_new_node_that_has_yet_to_get_a_declared_label_is_waited_for() {
    for (minutes, is_waited_for) in [(1, true), (60, false)] {
        let mut world = World::new();
        world
            .tagged("…/label/rack", "a")
            .node(minutes, [("pods", "29")]);
        let text = Question::new()
            .explain(&world, "nodeSelector: {rack: a}")
            .text();
        assert_eq!(
            text.contains("Wait for whatever adds the label"),
            is_waited_for,
            "{text}"
        );
        assert!(!text.contains("apiVersion"), "{text}");
    }
}
