//! What is known of a node before any has run.

use nodegroup_tagger_core::{
    api::{Effect, Source},
    inventory::{Amount, GroupStatus, LaunchTemplate},
    report::Reason,
};

use crate::world::{
    CPU, GPU, MEMORY, PODS, STORAGE, World, disks, key, node_config, problem, tag, taint, usual,
};

const ADDRESS: &str = "…/resources/vpc.amazonaws.com/PrivateIPv4Address";

#[test]
fn the_amounts_are_ceilings_of_what_real_nodes_had() {
    for (name, disk, real, tags) in [
        (
            "t3.medium",
            20,
            ["1930m", "3376720Ki", "18181869946"],
            ["2030m", "3490Mi", "17408Mi"],
        ),
        (
            "g6.xlarge",
            100,
            ["3920m", "14719096Ki", "95491281146"],
            ["4020m", "15135Mi", "91136Mi"],
        ),
        (
            "p4d.24xlarge",
            300,
            ["95690m", "1167634920Ki", "288764809146"],
            ["95790m", "1152754Mi", "275456Mi"],
        ),
        (
            "m5.large",
            20,
            ["1930m", "7305216Ki", "18242267924"],
            ["2030m", "7390Mi", "17408Mi"],
        ),
    ] {
        let mut world = usual();
        world.of_types(&[name]).with_max_pods(29).group.disk_gib = Some(disk);
        world.assert_template([
            (CPU, tags[0]),
            (MEMORY, tags[1]),
            (STORAGE, tags[2]),
            (PODS, "30"),
        ]);
        assert!(
            real.into_iter()
                .zip(tags)
                .all(|(real, tag)| Amount::parse(real) <= Amount::parse(tag))
        );
    }
}

#[test]
fn bottlerocket_reserves_memory_by_max_pods() {
    let mut world = usual();
    world
        .with_user_data("[settings.kubernetes]\nmax-pods = 110")
        .group
        .ami_type = "BOTTLEROCKET_x86_64".to_owned();
    world.assert_template([(CPU, "2030m"), (MEMORY, "6499Mi"), (PODS, "111")]);
}

#[test]
fn the_size_is_not_derived_where_something_could_have_changed_it() {
    let settings = [
        "config: {kubeReserved: {cpu: 1m}}",
        "flags: [--eviction-hard=memory.available<1Mi]",
        "maxPodsExpression: x",
    ];
    for user_data in settings
        .map(|it| node_config(&format!("kubelet: {{{it}}}")))
        .into_iter()
        .chain(["#!/bin/bash".to_owned()])
    {
        usual()
            .with_max_pods(29)
            .with_user_data(&user_data)
            .assert_template([]);
    }
    let mut custom = usual();
    custom
        .with_max_pods(29)
        .with_template(disks([("/dev/xvda", Some(20))]))
        .group
        .ami_type = "CUSTOM".to_owned();
    custom.assert_template([]);
}

#[test]
fn storage_is_the_instance_store_under_raid_and_the_larger_disk_under_a_script() {
    let strategy = |name| node_config(&format!("instance: {{localStorage: {{strategy: {name}}}}}"));
    for (name, user_data, expected) in [
        ("m6id.4xlarge", strategy("RAID0"), "814367Mi"),
        ("m6id.4xlarge", strategy("RAID10"), "406671Mi"),
        ("m6id.4xlarge", strategy("Mount"), "17408Mi"),
        ("m6id.4xlarge", "#!/bin/bash\nmdadm".to_owned(), "814367Mi"),
        ("m5.large", strategy("RAID0"), "17408Mi"),
    ] {
        usual()
            .of_types(&[name])
            .with_user_data(&user_data)
            .assert_template([(STORAGE, expected)]);
    }
}

#[test]
fn devices_that_the_autoscaler_does_not_count_come_from_the_type_and_the_launch_template() {
    usual().of_types(&["inf2.xlarge"]).assert_template([
        ("…/resources/aws.amazon.com/neuron", "1"),
        ("…/resources/aws.amazon.com/neuroncore", "2"),
    ]);
    usual()
        .of_types(&["g4ad.xlarge"])
        .assert_template([("…/resources/amd.com/gpu", "1"), (GPU, "0")]);
    usual()
        .of_types(&["g6f.large"])
        .assert_template([(GPU, "1")]);
    usual().of_types(&["g5.xlarge"]).assert_template([]);
    usual()
        .with_template(LaunchTemplate {
            efa_interfaces: 1,
            ..disks([])
        })
        .assert_template([("…/resources/vpc.amazonaws.com/efa", "1")]);
}

fn windows() -> World {
    let mut world = usual();
    world.of_types(&["m5.xlarge"]).group.ami_type = "WINDOWS_CORE_2022_x86_64".to_owned();
    world
}

#[test]
fn windows_gets_the_types_addresses_or_one_while_that_cannot_be_read() {
    let mut world = windows();
    world.instance_types_problem = Some(problem(Reason::AccessDenied));
    assert_eq!(world.settle().tag(ADDRESS), Some("1"));
    world.instance_types_problem = None;
    assert_eq!(world.settle().tag(ADDRESS), Some("14"));
    world.instance_types_problem = Some(problem(Reason::Throttled));
    assert_eq!(
        world.settle().untagged(ADDRESS).settle().tag(ADDRESS),
        Some("14")
    );
}

#[test]
fn an_owners_equal_tag_stays_theirs() {
    let mut world = windows();
    world.tagged(ADDRESS, "14").settle();
    assert_eq!(
        (&world.asg.tags[&key(ADDRESS)], world.findings("zero")),
        (&tag("14", true), vec![])
    );
    assert!(!world.stored().ledger.contains_key(&key(ADDRESS)));
}

#[test]
fn under_a_role_that_may_not_read_types_no_tag_is_lost_and_the_policy_is_ready() {
    let mut world = usual();
    let before = world
        .of_types(&["inf2.xlarge"])
        .with_max_pods(58)
        .settle()
        .asg
        .tags
        .clone();
    world.instance_types_problem = Some(problem(Reason::AccessDenied));
    assert_eq!(
        (world.settle().asg.tags.clone(), world.reason("zero")),
        (before, Reason::InSync)
    );
    world.assert_finding("zero", Reason::MissingPermission, &["instance type"]);

    let mut new = usual();
    new.with_user_data("#!/bin/bash").instance_types_problem = Some(problem(Reason::AccessDenied));
    new.assert_template([]);
}

#[test]
fn labels_from_user_data_are_written_at_once_and_kept_while_it_cannot_be_read() {
    let toml = "[settings.kubernetes.node-labels]\n\"example.com/spark\" = \"executor\"".to_owned();
    for user_data in [
        node_config("kubelet: {flags: [--node-labels=example.com/spark=executor]}"),
        toml,
    ] {
        let mut world = usual();
        world
            .with_user_data(&user_data)
            .assert_template([("…/label/example.com/spark", "executor")]);
        assert_eq!(
            world.shown().tags[&key("…/label/example.com/spark")].source,
            Source::UserData
        );
        world
            .with_unreadable_template(Reason::Throttled)
            .assert_template([("…/label/example.com/spark", "executor")]);
    }
}

#[test]
fn start_up_taints_are_known_by_name() {
    let mut world = usual();
    world.group.taints = ["cni.istio.io/not-ready", "readiness.k8s.io/network"]
        .map(|key| taint(key, "", Effect::NoSchedule))
        .into();
    world.assert_template([]);
}

#[test]
fn what_keeps_a_group_at_zero_without_a_pod_is_a_warning() {
    let mut world = usual();
    world
        .untagged("k8s.io/cluster-autoscaler/enabled")
        .asg
        .max_size = 0;
    world.group.status = GroupStatus::Degraded("Ec2SubnetNotFound: gone".to_owned());
    assert_eq!(
        world.settle().findings("zero"),
        ["NotDiscovered", "MaxSizeZero", "Degraded"]
    );
    assert_eq!(
        (world.summary("zero").warnings, world.reason("zero")),
        (3, Reason::InSync)
    );
    world
        .apply(
            "drain",
            "deletionPolicy: Delete, autoscaler: {discovery: Disabled}",
        )
        .settle();
    assert_eq!(world.findings("zero"), ["MaxSizeZero", "Degraded"]);
}

#[test]
fn the_size_loses_its_slots_first_and_that_leaves_the_policy_ready() {
    let mut world = usual();
    world
        .with_max_pods(29)
        .with_foreign_tags(42)
        .assert_template([]);
    world.assert_finding("zero", Reason::NoRoomForEstimate, &["resources/cpu"]);
    assert_eq!(world.reason("zero"), Reason::InSync);
}
