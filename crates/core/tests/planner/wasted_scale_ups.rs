//! The findings about what makes the autoscaler start a node that no pod can use.

use nodegroup_tagger_core::report::Reason;

use crate::world::{World, map, usual};

#[test]
fn a_taint_that_nodes_kept_is_reported_until_it_is_listed_or_excluded() {
    let mut world = usual();
    let taints = [("boot", ":NoSchedule"), ("soft", ":PreferNoSchedule")];
    world.node_with(60, [], taints).at_zero();
    world.assert_finding("zero", Reason::UntaggedTaint, &["\"boot\"", "learn.taints"]);
    assert_eq!(
        (world.findings("zero").len(), world.reason("zero")),
        (1, Reason::InSync)
    );

    for remedy in ["learn: {taints: [boot]}", "exclude: [boot]"] {
        world.apply(
            "zero",
            &format!("autoscaler: {{nodeTemplate: {{{remedy}}}}}"),
        );
        assert_eq!(world.settle().findings("zero"), [""; 0], "{remedy}");
    }
}

#[test]
fn what_a_policy_declares_and_fully_started_nodes_lack_is_reported_also_in_audit() {
    let declared = "labels: {rack: a}, resources: {example.com/fpga: 1, example.com/none: 0}";
    for mode in ["Enforce", "Audit"] {
        let mut world = World::new();
        world.apply(
            "zero",
            &format!("mode: {mode}, autoscaler: {{nodeTemplate: {{{declared}}}}}"),
        );
        assert_eq!(
            world.node_with(5, [], []).at_zero().findings("zero"),
            [""; 0]
        );

        world.node_with(31, [], []).at_zero();
        let findings = world.findings("zero").join("\n");
        assert_eq!(
            findings.matches("DeclaredButAbsent").count(),
            2,
            "{findings}"
        );
        assert!(world.summary("zero").is_ready());

        world.node(5, [("example.com/fpga", "1")]);
        world.node_with(5, [("rack", "a")], []);
        assert_eq!(world.at_zero().findings("zero"), [""; 0]);
    }
}

#[test]
fn an_nvidia_group_is_told_of_the_accelerator_label_unless_its_nodes_have_or_may_have_it() {
    let mut world = usual();
    world.of_types(&["g5.xlarge"]).settle();
    world.assert_finding("zero", Reason::NoAcceleratorLabel, &["two scale-ups"]);
    assert_eq!(world.reason("zero"), Reason::InSync);

    let mut with_script = world.clone();
    assert_eq!(
        with_script
            .with_user_data("#!/bin/sh")
            .settle()
            .findings("zero"),
        [""; 0]
    );
    world.group.labels = map([("k8s.amazonaws.com/accelerator", "a10g")]);
    assert_eq!(world.settle().findings("zero"), [""; 0]);
}
