//! Someone else's node-template tags. An estimate never replaces them, and they are called stale
//! only on evidence.

use std::time::Duration;

use nodegroup_tagger_core::{
    inventory::Snapshot,
    plan::FleetPlan,
    report::{OptionalRead, Reason},
};

use crate::world::{GPU, MEMORY, PRUNE, STORAGE, USUAL, World, key, map, usual};

const NEURON_TAG: &str = "…/resources/aws.amazon.com/neuron";

#[test]
fn an_estimate_replaces_neither_an_owners_tag_nor_a_later_hand_edit() {
    let mut world = usual();
    world
        .of_types(&["m6id.4xlarge"])
        .with_user_data("#!/bin/bash\nmdadm")
        .tagged(STORAGE, "800Gi")
        .settle();
    assert_eq!(world.tag(STORAGE), Some("800Gi"));
    world.assert_finding("zero", Reason::KeptExisting, &["\"800Gi\"", "\"814367Mi\""]);
    assert_eq!(
        world.untagged(STORAGE).settle().tag(STORAGE),
        Some("814367Mi")
    );
    assert_eq!(
        world.tagged(STORAGE, "790Gi").settle().tag(STORAGE),
        Some("790Gi")
    );
}

#[test]
fn with_the_ledger_lost_an_old_estimate_stays_and_is_called_low() {
    let mut world = usual();
    world.group.disk_gib = Some(100);
    world.settle().state = None;
    world.settle().group.disk_gib = Some(500);
    assert_eq!(world.settle().tag(STORAGE), Some("91136Mi"));
    world.assert_finding(
        "zero",
        Reason::LowAmount,
        &["459776Mi", "run: aws autoscaling delete-tags"],
    );
}

#[test]
fn a_tag_is_stale_on_evidence_which_the_message_names() {
    for (key, value, evidence) in [
        (GPU, "0", Some("each g5.xlarge has 1")),
        (GPU, "4", None),
        (NEURON_TAG, "1", Some("each g5.xlarge has 0")),
        (MEMORY, "8 GB", Some("not a quantity")),
        ("…/resources/example.com/device", "1", None),
        ("…/label/nvidia.com/gpu.product", "A10G", None),
        (
            "…/label/kubernetes.io/arch",
            "arm64",
            Some("the AMI type gives \"amd64\""),
        ),
        (
            "…/label/nodegroup-name",
            "web",
            Some("another cluster or node group"),
        ),
        ("…/label/topology.kubernetes.io/zone", "eu-west-1a", None),
        (
            "…/label/topology.kubernetes.io/zone",
            "eu-west-1b",
            Some("\"eu-west-1a\""),
        ),
        (
            "…/taint/cni.istio.io/not-ready",
            ":NoSchedule",
            Some("as they start"),
        ),
        (
            "…/taint/use",
            "ci:NoSchedule",
            Some("neither the node group nor its user data"),
        ),
    ] {
        let mut world = usual();
        world.with_gpus().tagged(key, value).settle();
        match evidence {
            Some(words) => {
                world.assert_finding("zero", Reason::StaleTemplateTag, &[words, "prune"]);
            }
            None => assert_eq!(world.findings("zero"), [""; 0], "{key}"),
        }
        assert_eq!(
            world.apply("zero", PRUNE).settle().tag(key),
            evidence.is_none().then_some(value)
        );
        assert_eq!(world.apply("zero", USUAL).settle().tag(key), Some(value));
    }
}

#[test]
fn a_script_may_set_any_taint_and_an_operator_any_label() {
    let mut world = usual();
    world
        .with_user_data("#!/bin/bash")
        .tagged("…/taint/use", "ci:NoSchedule")
        .tagged("…/label/nvidia.com/gpu.product", "A10G");
    assert_eq!(world.settle().findings("zero"), [""; 0]);
    assert_eq!(
        world
            .node_with(
                60,
                [("nvidia.com/gpu.product", "A10G")],
                [("use", "ci:NoSchedule")]
            )
            .at_zero()
            .findings("zero"),
        [""; 0]
    );
}

#[test]
fn nodes_of_another_type_do_not_contradict_a_resource_of_the_modelled_one() {
    let mut world = usual();
    world.node(60, []);
    world
        .of_types(&["m5.xlarge", "m5.large"])
        .tagged("…/resources/example.com/device", "1");
    assert_eq!(world.settle().findings("zero"), ["MixedSizes"]);
}

#[test]
fn too_low_an_amount_on_the_node_group_itself_is_stale() {
    let mut world = usual();
    world.group.tags = map([(MEMORY, "4Gi")]);
    world.group.arn = "arn:group".to_owned();
    world.node(5, [("memory", "7Gi")]);
    world.settle().assert_finding(
        "zero",
        Reason::StaleTemplateTag,
        &["nodes had 7168Mi", "aws eks untag-resource", "arn:group"],
    );
}

#[test]
fn under_prune_any_source_writes_over_a_stale_tag_once_and_under_keep_too() {
    let mut world = World::new();
    world
        .of_types(&["inf2.xlarge"])
        .tagged(NEURON_TAG, "0")
        .tagged("…/label/tier", "old")
        .group
        .labels = map([("tier", "new")]);
    world
        .apply("zero", &format!("existingTags: Keep, {PRUNE}"))
        .settle()
        .poll();
    assert_eq!(
        (
            [world.tag(NEURON_TAG), world.tag("…/label/tier")],
            world.calls.len(),
            world.findings("zero")
        ),
        ([Some("1"), Some("new")], 1, vec![])
    );
    world
        .apply("zero", &format!("existingTags: Keep, {USUAL}"))
        .settle();
    assert_eq!(
        [world.tag(NEURON_TAG), world.tag("…/label/tier")],
        [Some("0"), Some("old")]
    );
}

#[test]
fn a_pruned_tag_comes_back_when_evidence_bears_it_out_and_not_when_evidence_lapses() {
    let mut world = World::new();
    world
        .tagged("…/label/rack", "a")
        .apply("zero", PRUNE)
        .node_with(60, [], [])
        .at_zero();
    assert_eq!(
        world
            .with_user_data("#!/bin/bash")
            .settle()
            .tag("…/label/rack"),
        None
    );
    assert_eq!(world.stored().learned.as_ref().unwrap().contradicted, []);
    world
        .node_with(0, [("rack", "a")], [])
        .poll_after(Duration::from_secs(120), &mut ());
    assert_eq!(world.settle().tag("…/label/rack"), Some("a"));
}

#[test]
fn pausing_the_policy_that_prunes_brings_nothing_back() {
    let mut world = usual();
    world
        .of_types(&["inf2.xlarge"])
        .tagged(NEURON_TAG, "0")
        .apply("zz", PRUNE)
        .settle();
    assert_eq!(
        world
            .apply("zz", &format!("mode: Audit, {PRUNE}"))
            .settle()
            .tag(NEURON_TAG),
        Some("1")
    );
}

/// Whether a plan would change the tag, once `forget` has taken something out of the snapshot.
fn plans_to_change(world: &World, tag: &str, forget: fn(&mut Snapshot)) -> bool {
    world.plan(|plan| {
        let mut snapshot = plan.snapshot.clone();
        forget(&mut snapshot);
        let plan = FleetPlan {
            snapshot: &snapshot,
            ..plan
        };
        let changes = plan.for_each_asg().next().unwrap().changes;
        changes.all().any(|change| change.key == key(tag))
    })
}

#[test]
fn a_taint_tag_is_not_pruned_if_the_nodes_or_the_states_were_not_read() {
    const TAINT: &str = "…/taint/use";
    let skip_nodes = |snapshot: &mut Snapshot| snapshot.nodes = OptionalRead::Skipped;
    let skip_states = |snapshot: &mut Snapshot| snapshot.knows_states = false;
    let mut world = World::new();
    world.tagged(TAINT, "ci:NoSchedule").apply("zero", PRUNE);

    // The tag is stale only if it is known that no node has ever run.
    assert!(plans_to_change(&world, TAINT, |_| {}));
    assert!(!plans_to_change(&world, TAINT, skip_nodes));
    assert!(!plans_to_change(&world, TAINT, skip_states));

    world.node_with(60, [], [("use", "ci:NoSchedule")]);
    assert!(!plans_to_change(&world, TAINT, |_| {}));
    assert!(!plans_to_change(&world, TAINT, skip_nodes));
}
