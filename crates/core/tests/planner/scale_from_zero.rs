//! The exact node-template tags, situation by situation.

use std::time::Duration;

use nodegroup_tagger_core::{
    api::{Effect, GroupKind, Source},
    inventory::{LaunchTemplate, Node, Pairs, Texts},
    report::Reason,
};

use crate::world::{
    CPU, GPU, MEMORY, PODS, STORAGE, TYPE, USUAL, World, disks, key, map, pairs, problem, taint,
    usual,
};

#[test]
fn labels_and_taints_come_from_eks() {
    let mut world = usual();
    world.group.labels = map([("tier", "batch")]);
    world.group.taints = vec![
        taint("use", "ci", Effect::NoSchedule),
        taint("dedicated", "", Effect::NoSchedule),
    ];
    world.assert_template([
        ("…/label/tier", "batch"),
        ("…/taint/use", "ci:NoSchedule"),
        ("…/taint/dedicated", ":NoSchedule"),
    ]);
    assert_eq!(world.findings("zero"), [""; 0]);
}

#[test]
fn of_two_effects_the_stricter_stays() {
    let mut world = usual();
    world.group.taints = vec![
        taint("use", "ci", Effect::NoSchedule),
        taint("use", "ci", Effect::PreferNoSchedule),
    ];
    world.assert_template([("…/taint/use", "ci:NoSchedule")]);
}

#[test]
fn what_would_leave_the_group_stuck_at_zero_is_not_written() {
    let mut world = usual();
    let keys = [
        "node.cilium.io/agent-not-ready",
        "startup-taint.cluster-autoscaler.kubernetes.io/a",
        "ignore-taint.cluster-autoscaler.kubernetes.io/a",
    ];
    world.group.taints = keys.map(|key| taint(key, "", Effect::NoExecute)).into();
    world.group.labels = map([("cluster-name", "a"), ("nodegroup-name", "b")]);
    world.assert_template([]);
    assert_eq!(world.findings("zero"), [""; 0]);

    let declared = "labels: {cluster-name: a}, taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]";
    world.apply(
        "zero",
        &format!("autoscaler: {{nodeTemplate: {{{declared}}}}}"),
    );
    world.assert_template([("…/taint/node.cilium.io/agent-not-ready", ":NoExecute")]);
    world.assert_finding("zero", Reason::InvalidTag, &["cluster-name"]);
}

#[test]
fn a_start_up_taint_with_a_value_needs_the_autoscalers_flag() {
    let mut world = usual();
    world.group.taints = vec![taint(
        "node.cilium.io/agent-not-ready",
        "true",
        Effect::NoExecute,
    )];
    world.assert_template([]);
    world.assert_finding(
        "zero",
        Reason::StartupTaint,
        &["node.cilium.io/agent-not-ready", "--startup-taint"],
    );
    world
        .apply(
            "zero",
            "autoscaler: {nodeTemplate: {exclude: ['*/agent-not-ready']}}",
        )
        .settle();
    assert_eq!(world.findings("zero"), [""; 0]);
}

#[test]
fn scratch_space_follows_the_kubelets_disk() {
    let both = || disks([("/dev/xvda", Some(4)), ("/dev/xvdb", Some(200))]);
    for (ami, template, expected) in [
        ("AL2_x86_64", None, "91136Mi"),
        ("BOTTLEROCKET_ARM_64", None, "91136Mi"),
        ("BOTTLEROCKET_x86_64", Some(both()), "183296Mi"),
        ("AL2023_x86_64_NVIDIA", Some(both()), "2662Mi"),
        (
            "AL2023_A_NEW_KIND",
            Some(disks([("/dev/xvda", None)])),
            "17408Mi",
        ),
        (
            "BOTTLEROCKET_x86_64",
            Some(disks([("/dev/xvda", Some(100))])),
            "17408Mi",
        ),
        ("CUSTOM", Some(disks([("/dev/sdz", Some(100))])), "91136Mi"),
    ] {
        let mut world = usual();
        (world.group.ami_type, world.group.disk_gib) = (ami.to_owned(), Some(100));
        template.map(|template| world.with_template(template));
        world.assert_template([(STORAGE, expected)]);
    }
}

#[test]
fn an_unknown_disk_costs_only_its_tag_and_is_named_until_a_policy_settles_it() {
    for (ami, cause) in [
        ("CUSTOM", "exactly one volume"),
        ("PLAN9_x86_64", "PLAN9_x86_64"),
    ] {
        let mut world = usual();
        world.group.ami_type = ami.to_owned();
        world
            .with_template(disks([("/dev/xvda", Some(4)), ("/dev/xvdb", Some(200))]))
            .settle();
        assert_eq!(
            (
                world.tag(STORAGE),
                world.asg.tags.len(),
                world.reason("zero")
            ),
            (None, 7, Reason::InSync)
        );
        world.assert_finding(
            "zero",
            Reason::UnknownDisk,
            &[cause, "nodeTemplate.resources"],
        );
        for remedy in [
            "resources: {ephemeral-storage: 1Gi}",
            "exclude: [ephemeral-storage]",
        ] {
            world
                .apply(
                    "other",
                    &format!("autoscaler: {{nodeTemplate: {{{remedy}}}}}"),
                )
                .settle();
            assert_eq!(world.findings("zero"), [""; 0]);
        }
    }
}

#[test]
fn a_launch_template_that_cannot_be_read_keeps_the_storage_tag_and_holds_up_no_other() {
    let mut world = usual();
    world
        .with_template(disks([("/dev/xvda", Some(100))]))
        .settle();
    world
        .with_unreadable_template(Reason::AccessDenied)
        .group
        .labels = map([("tier", "batch")]);
    world.assert_template([(STORAGE, "91136Mi"), ("…/label/tier", "batch")]);
    world.assert_finding("zero", Reason::AccessDenied, &[]);
}

#[test]
fn windows_gets_its_system_its_build_and_an_address() {
    let windows = [
        ("…/label/kubernetes.io/os", "windows"),
        ("…/resources/vpc.amazonaws.com/PrivateIPv4Address", "9"),
        (STORAGE, "45056Mi"),
    ];
    let mut world = usual();
    world.with_template(disks([]));
    for (year, build) in [
        ("CORE_2019", "10.0.17763"),
        ("CORE_2022", "10.0.20348"),
        ("FULL_2025", "10.0.26100"),
    ] {
        world.group.ami_type = format!("WINDOWS_{year}_x86_64");
        world.assert_template([
            windows[0],
            windows[1],
            windows[2],
            ("…/label/node.kubernetes.io/windows-build", build),
        ]);
    }
    world.group.ami_type = "WINDOWS_CORE_2031_x86_64".to_owned();
    world.assert_template(windows);
    world.assert_finding(
        "zero",
        Reason::UnknownWindowsBuild,
        &["2031", "nodeTemplate.labels"],
    );
}

#[test]
fn each_source_beats_the_next() {
    let mut world = World::new();
    let mut expect = |change: &dyn Fn(&mut World), value, source| {
        change(&mut world);
        let wanted = &world.settle().shown().tags[&key(STORAGE)];
        assert_eq!((&*wanted.tag.value, wanted.source), (value, source));
    };
    expect(
        &|it| _ = it.apply("zero", USUAL),
        "17408Mi",
        Source::Derived,
    );
    expect(
        &|it| _ = it.node(5, [("ephemeral-storage", "18242267924")]),
        "17397Mi",
        Source::Learned,
    );
    expect(
        &|it| it.group.tags = map([(STORAGE, "16Gi")]),
        "16Gi",
        Source::Misplaced,
    );
    expect(
        &|it| {
            _ = it.apply(
                "zero",
                "autoscaler: {nodeTemplate: {resources: {ephemeral-storage: 9Gi}}}",
            );
        },
        "9Gi",
        Source::Declared,
    );
    world.assert_finding("zero", Reason::Shadowed, &["\"16Gi\"", "\"9Gi\""]);
}

#[test]
fn a_label_from_eks_beats_a_misplaced_one_and_shadows_a_declared_one() {
    let mut world = usual();
    world.group.labels = map([("tier", "eks")]);
    world.group.tags = map([
        ("…/label/tier", "misplaced"),
        ("…/label/rack", "a"),
        ("…/taint/use", "ci:NoSchedule"),
    ]);
    world.assert_template([("…/label/tier", "eks"), ("…/label/rack", "a")]);
    world.apply(
        "zero",
        "autoscaler: {nodeTemplate: {labels: {tier: declared}}}",
    );
    world.assert_template([("…/label/tier", "declared"), ("…/label/rack", "a")]);
    world.assert_finding("zero", Reason::Shadowed, &["label \"tier\"", "\"eks\""]);
}

#[test]
fn a_declared_amount_beats_a_derived_one_whichever_was_applied_first() {
    let policies = [
        ("base", USUAL),
        (
            "gpu",
            "autoscaler: {nodeTemplate: {resources: {ephemeral-storage: 500Gi}}}",
        ),
    ];
    for [first, second] in [policies, [policies[1], policies[0]]] {
        World::new()
            .apply(first.0, first.1)
            .settle()
            .apply(second.0, second.1)
            .assert_template([(STORAGE, "500Gi")]);
    }
}

#[test]
fn a_taint_tag_from_eksctl_is_corrected_and_goes_with_its_taint_instead_of_being_put_back() {
    let mut world = usual();
    world.group.taints = vec![taint("use", "ci", Effect::NoSchedule)];
    world
        .tagged("…/taint/use", "ci")
        .assert_template([("…/taint/use", "ci:NoSchedule")]);
    world.group.taints.clear();
    assert_eq!(world.settle().tag("…/taint/use"), None);
}

#[test]
fn a_stale_tag_that_was_never_ours_stays_and_comes_with_a_command_that_is_safe_to_paste() {
    let (mut world, nasty) = (
        usual(),
        key("…/taint/a'b\" $(reboot);,=`x`\n\u{9b}\u{202e}"),
    );
    world
        .tagged(&nasty, "ci:NoSchedule")
        .tagged("…/csi-driver", "x")
        .tagged(CPU, "1")
        .settle();
    assert_eq!(
        (world.tag(&nasty), world.reason("zero")),
        (Some("ci:NoSchedule"), Reason::InSync)
    );
    world.assert_finding("zero", Reason::StaleTemplateTag, &[]);

    let message = world.summary("zero").problems[0].problem.message();
    assert!(message.is_ascii() && !message.contains('\n'), "{message}");
    let script = format!(
        "aws() {{ printf '%s\\n' \"$@\"; }}; {}",
        message
            .split_once("run: ")
            .unwrap()
            .1
            .replace("reboot", "echo")
    );
    let words = String::from_utf8(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let words: Vec<_> = words.lines().collect();
    assert_eq!(
        words[..5],
        [
            "autoscaling",
            "delete-tags",
            "--region",
            "eu-west-1",
            "--tags"
        ]
    );
    let expected = serde_json::json!([{"ResourceId": "eks-web-1", "ResourceType": "auto-scaling-group", "Key": nasty.replace("reboot", "echo")}]);
    assert_eq!(
        (
            serde_json::from_str::<serde_json::Value>(words[5]).unwrap(),
            words.len()
        ),
        (expected, 6)
    );
}

#[test]
fn a_self_managed_groups_own_template_tags_are_doubted_only_by_its_nodes() {
    let mut world = World::new();
    world.group.kind = GroupKind::SelfManaged;
    world
        .tagged("…/label/tier", "batch")
        .apply(
            "zero",
            &format!("selector: {{kinds: [SelfManaged]}}, {USUAL}"),
        )
        .settle();
    assert_eq!(world.findings("zero"), [""; 0]);
    world.node(5, []);
    assert_eq!(
        world.settle().findings("zero"),
        [""; 0],
        "an operator may have yet to add it"
    );
    world.node(30, []);
    world.settle().assert_finding(
        "zero",
        Reason::StaleTemplateTag,
        &["label/tier", "nodes did not have"],
    );
}

#[test]
fn what_nodes_had_is_kept_at_zero_and_over_a_restart() {
    let mut world = usual();
    let plugins = [
        ("nvidia.com/gpu.shared", "8"),
        ("aws.amazon.com/neuron", "1"),
        ("vpc.amazonaws.com/pod-eni", "9"),
    ];
    let rest = [
        ("hugepages-2Mi", "1Gi"),
        ("hugepages-1Gi", "0"),
        ("memory", "7305216Ki"),
        ("cpu", "1930m"),
        ("pods", "29"),
    ];
    world.node(
        5,
        [
            plugins[0], plugins[1], plugins[2], rest[0], rest[1], rest[2], rest[3], rest[4],
        ],
    );
    world.at_zero().assert_template([
        ("…/resources/nvidia.com/gpu.shared", "8"),
        ("…/resources/aws.amazon.com/neuron", "1"),
        ("…/resources/vpc.amazonaws.com/pod-eni", "9"),
        ("…/resources/hugepages-2Mi", "1024Mi"),
        (MEMORY, "7134Mi"),
        (CPU, "2030m"),
        (PODS, "30"),
    ]);
    assert!(world.shown().node_seen);
    world
        .apply(
            "zero",
            "autoscaler: {nodeTemplate: {learn: {resources: [memory]}}}",
        )
        .assert_template([(MEMORY, "7134Mi")]);
}

#[test]
fn only_a_settled_node_teaches() {
    let mut world = usual();
    world.node(60, [("memory", "1Gi")]).ready_since = None;
    world.node(0, [("memory", "2Gi")]);
    world.poll_after(Duration::from_secs(119), &mut ());
    assert_eq!((world.tag(MEMORY), world.shown().node_seen), (None, false));
    assert_eq!(world.settle().tag(MEMORY), Some("2048Mi"));
}

fn boot(node: &mut Node, rack: &str, zone: &str) {
    let mut texts = Texts::default();
    let labels = [
        (TYPE, "m5.large"),
        ("rack", rack),
        ("kubernetes.io/hostname", zone),
        ("topology.kubernetes.io/zone", zone),
    ];
    let of_the_moment = [
        "node.kubernetes.io/not-ready",
        "DeletionCandidateOfClusterAutoscaler",
        "a.io/agent-not-ready",
    ];
    let taints = of_the_moment
        .into_iter()
        .chain(["boot"])
        .map(|key| taint(key, "", Effect::NoSchedule));
    node.labels = texts.pairs(&map(labels));
    node.taints = taints.collect();
}

#[test]
fn labels_and_taints_from_a_boot_script_are_learned_if_listed_but_never_those_of_one_node() {
    let mut world = usual();
    boot(world.node(5, []), "a", "zone-1");
    world.assert_template([]);
    world.apply(
        "zero",
        "autoscaler: {nodeTemplate: {learn: {labels: ['*'], taints: ['*']}}}",
    );
    world
        .at_zero()
        .assert_template([("…/label/rack", "a"), ("…/taint/boot", ":NoSchedule")]);

    boot(world.node(5, []), "a", "zone-1");
    boot(world.node(5, []), "b", "zone-2");
    world.assert_template([("…/taint/boot", ":NoSchedule")]);
}

#[test]
fn a_taint_that_leaves_the_node_group_at_zero_is_not_remembered_from_its_nodes() {
    let mut world = World::new();
    world.group.taints = vec![taint("boot", "", Effect::NoSchedule)];
    boot(world.node(5, []), "a", "zone-1");
    world
        .apply(
            "zero",
            "autoscaler: {nodeTemplate: {learn: {taints: ['*']}}}",
        )
        .at_zero()
        .group
        .taints
        .clear();
    world.assert_template([]);
}

#[test]
fn a_fall_under_two_percent_writes_nothing_and_a_larger_one_or_any_rise_follows_the_newest_node() {
    let mut world = usual();
    world.node(50, [("memory", "1000Mi")]);
    let before = (world.settle().state.clone(), world.calls.len());
    world.node(20, [("memory", "981Mi")]);
    assert_eq!((world.settle().state.clone(), world.calls.len()), before);
    world.node(10, [("memory", "980Mi")]);
    assert_eq!(world.settle().tag(MEMORY), Some("980Mi"));
    world.node(5, [("memory", "981Mi")]);
    assert_eq!(world.settle().tag(MEMORY), Some("981Mi"));
}

#[test]
fn local_storage_outlives_a_new_image_but_not_a_new_disk() {
    let mut world = usual();
    world
        .with_template(disks([("/dev/xvda", Some(20))]))
        .node(5, [("ephemeral-storage", "800Gi")]);
    let old_node = world.nodes[0].clone();
    world.at_zero().with_template(LaunchTemplate {
        instance_tags: map([("Image", "new")]),
        ..disks([("/dev/xvda", Some(20))])
    });
    world.assert_template([(STORAGE, "819200Mi")]);

    world
        .with_template(disks([("/dev/xvda", Some(100))]))
        .nodes
        .push(old_node);
    world.assert_template([(STORAGE, "91136Mi")]);
    world.node(0, [("ephemeral-storage", "90Gi")]);
    world
        .poll_after(Duration::from_secs(120), &mut ())
        .assert_template([(STORAGE, "92160Mi")]);
}

#[test]
fn a_new_instance_type_keeps_only_what_cannot_be_derived_and_that_until_a_node_settles() {
    let (mut world, eni) = (usual(), "…/resources/vpc.amazonaws.com/pod-eni");
    world.of_types(&["g4dn.xlarge"]).node(
        5,
        [
            ("cpu", "2"),
            ("memory", "7Gi"),
            ("pods", "29"),
            ("nvidia.com/gpu", "1"),
            ("vpc.amazonaws.com/pod-eni", "9"),
        ],
    );
    world
        .at_zero()
        .of_types(&["g4dn.12xlarge"])
        .assert_template([(eni, "9")]);
    world
        .of_types(&["g5.xlarge"])
        .assert_template([(eni, "9"), (GPU, "1")]);
    world
        .of_types(&["m5.4xlarge"])
        .assert_template([(eni, "9")]);
    world.node(5, [("memory", "60Gi")]);
    world.assert_template([(MEMORY, "61440Mi")]);
}

#[test]
fn the_first_type_decides_and_another_size_is_named() {
    let mut world = usual();
    world.of_types(&["c5.xlarge"]).node(5, [("cpu", "3920m")]);
    world
        .of_types(&["c5.4xlarge", "c5.xlarge"])
        .assert_template([]);
    world.node(5, [("cpu", "15890m")]);
    world.at_zero().assert_template([(CPU, "15990m")]);
    world.assert_finding(
        "zero",
        Reason::MixedSizes,
        &["\"c5.4xlarge\"", "\"c5.xlarge\""],
    );
    world
        .of_types(&["c5.xlarge"])
        .assert_template([(CPU, "4020m")]);
}

#[test]
fn a_gpu_is_forgotten_only_when_an_old_node_and_every_other_lacks_it() {
    let mut world = usual();
    world.node(5, [("nvidia.com/gpu", "4")]);
    world.at_zero().node(10, []);
    assert_eq!(
        world.at_zero().tag(GPU),
        Some("4"),
        "the driver is still installing"
    );
    world.node(90, [("nvidia.com/gpu", "0")]);
    assert_eq!(
        world.settle().tag(GPU),
        Some("4"),
        "the device plugin is down"
    );
    world.node(90, []);
    assert_eq!(
        world.settle().tag(GPU),
        Some("4"),
        "another node still reports it"
    );
    world.nodes.remove(0);
    assert_eq!(world.settle().tag(GPU), None);
}

#[test]
fn an_odd_node_costs_only_what_it_would_have_taught() {
    type Oddity = fn(&mut Node);
    let odd: [(Oddity, &str); 4] = [
        (|it| it.labels = Pairs::default(), TYPE),
        (
            |it| it.allocatable = pairs([("cpu", "1"), ("memory", "lots")]),
            "not a valid quantity",
        ),
        (
            |it| it.allocatable = pairs([("cpu", "64")]),
            "more CPU or memory",
        ),
        (
            |it| it.capacity = pairs([("memory", "9Gi")]),
            "more CPU or memory",
        ),
    ];
    for (spoil, words) in odd {
        let mut world = usual();
        spoil(world.node(5, [("memory", "1Gi")]));
        world.node(9, [("cpu", "2")]);
        world.assert_template([(CPU, "2100m")]);
        world.assert_finding("zero", Reason::OddNode, &[words]);
    }
}

#[test]
fn nodes_that_cannot_be_listed_or_believed_trouble_only_policies_with_a_node_template() {
    let mut world = usual();
    world.node(5, [("memory", "7Gi")]);
    world.settle().node(0, [("memory", "1Gi")]).ready_since =
        Some("9999-01-01T00:00:00Z".parse().unwrap());
    world.apply("cost", "tags: {A: x}").settle().assert_finding(
        "zero",
        Reason::OddNode,
        &["clock"],
    );
    world.nodes_problem = Some(problem(Reason::KubernetesError));
    world.apply("cost", "tags: {B: x}").settle();
    assert_eq!(
        [world.tag("B"), world.tag(MEMORY)],
        [Some("x"), Some("7168Mi")]
    );
    assert_eq!(
        [world.reason("cost"), world.reason("zero")],
        [Reason::InSync, Reason::KubernetesError]
    );
}
