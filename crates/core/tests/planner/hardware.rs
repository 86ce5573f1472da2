//! What is known of a node's disks, CPUs, accelerators and CSI drivers before it boots.

use nodegroup_tagger_core::{
    inventory::{CpuOptions, LaunchTemplate, UserData},
    report::{OptionalRead, Reason},
};

use crate::world::{CPU, GPU, PRUNE, STORAGE, USUAL, World, disks, problem, usual};

const NEURON: &str = "…/resources/aws.amazon.com/neuron";
const CSI_DRIVER: &str = "…/csi-driver";

fn with_user_data(template: LaunchTemplate, text: &str) -> LaunchTemplate {
    LaunchTemplate {
        user_data: UserData::parse(text.as_bytes()),
        ..template
    }
}

#[test]
fn under_a_script_storage_is_that_of_the_largest_volume() {
    for ami_type in ["AL2_x86_64", "CUSTOM"] {
        let mut world = usual();
        world.group.ami_type = ami_type.to_owned();
        let two_volumes = disks([("/dev/xvda", Some(20)), ("/dev/xvdb", Some(500))]);
        world.with_template(with_user_data(two_volumes, "#!/bin/sh\nmount"));
        assert_eq!(world.settle().tag(STORAGE), Some("459776Mi"), "{ami_type}");
    }
}

#[test]
fn bottlerockets_toml_on_a_custom_image_means_its_data_volume() {
    let mut world = usual();
    world.group.ami_type = "CUSTOM".to_owned();
    let toml = "[settings.kubernetes]\ncluster-name = 'prod'";
    world.with_template(with_user_data(disks([("/dev/xvda", Some(4))]), toml));
    assert_eq!(world.settle().tag(STORAGE), Some("17408Mi"));
}

fn with_cpus(cores: Option<u32>, threads_per_core: Option<u32>) -> LaunchTemplate {
    LaunchTemplate {
        cpu_options: CpuOptions {
            cores,
            threads_per_core,
        },
        ..LaunchTemplate::default()
    }
}

#[test]
fn cpu_options_set_the_number_of_cpus() {
    for (template, cpu) in [
        (with_cpus(Some(2), Some(1)), "2030m"),
        (with_cpus(Some(2), None), "4020m"),
        (with_cpus(None, Some(1)), "8010m"),
        (
            with_user_data(with_cpus(Some(2), Some(1)), "#!/bin/sh"),
            "2100m",
        ),
    ] {
        let mut world = usual();
        world
            .of_types(&["m5.4xlarge"])
            .with_template(template)
            .with_max_pods(110);
        assert_eq!(world.settle().tag(CPU), Some(cpu));
    }
}

#[test]
fn more_cores_replace_the_amount_that_was_learned_even_while_an_old_node_runs() {
    let mut world = usual();
    world
        .of_types(&["m5.4xlarge"])
        .with_template(with_cpus(Some(2), Some(1)));
    world.with_max_pods(110).node(60, [("cpu", "1900m")]);
    assert_eq!(world.settle().tag(CPU), Some("2"));
    world.with_template(with_cpus(Some(4), Some(1)));
    assert_eq!(world.settle().tag(CPU), Some("4020m"));
}

#[test]
fn options_that_are_new_to_the_state_replace_a_learned_amount_only_if_they_rule_it_out() {
    for (learned, cpu) in [("1900m", "2"), ("15890m", "2030m")] {
        let mut world = usual();
        world
            .of_types(&["m5.4xlarge"])
            .with_template(with_cpus(None, None));
        world.with_max_pods(110).node(60, [("cpu", learned)]);
        world.at_zero().with_template(with_cpus(Some(2), Some(1)));
        assert_eq!(world.settle().tag(CPU), Some(cpu));
    }
}

#[test]
fn similar_groups_with_other_cpu_options_share_all_but_their_cpus() {
    const DEVICE: &str = "…/resources/example.com/device";
    let (few, all) = (with_cpus(Some(2), Some(1)), with_cpus(None, None));
    for (lender, lent, borrower, cpu) in
        [(&few, "1900m", &all, "15990m"), (&all, "15", &few, "2030m")]
    {
        let mut world = World::with_two_groups();
        world.apply("zero", USUAL).of_types(&["m5.4xlarge"]);
        world.with_template(lender.clone()).with_max_pods(110);
        world.node(60, [("cpu", lent), ("example.com/device", "4")]);
        world.sites.reverse();
        world.of_types(&["m5.4xlarge"]);
        world
            .with_template(borrower.clone())
            .with_max_pods(110)
            .settle();
        assert_eq!([world.tag(CPU), world.tag(DEVICE)], [Some(cpu), Some("4")]);
    }
}

#[test]
fn a_true_neuron_tag_is_not_pruned_whatever_ec2_lists() {
    for instance_type in ["trn3.48xlarge", "trn2u.48xlarge"] {
        let cores = "…/resources/aws.amazon.com/neuroncore";
        let mut world = World::new();
        world
            .of_types(&[instance_type])
            .tagged(NEURON, "16")
            .tagged(cores, "64");
        world.apply("zero", PRUNE).settle();
        assert_eq!(
            [world.tag(NEURON), world.tag(cores)],
            [Some("16"), Some("64")]
        );
        assert_eq!(world.findings("zero"), [""; 0], "{instance_type}");
    }
}

#[test]
fn that_ec2_lists_no_device_is_no_evidence_against_what_a_node_showed() {
    let mut world = World::new();
    world.tagged(GPU, "1").node(60, [("nvidia.com/gpu", "1")]);
    world.apply(
        "zero",
        "autoscaler: {nodeTemplate: {prune: true, learn: {resources: []}}}",
    );
    assert_eq!(world.at_zero().tag(GPU), Some("1"));
}

#[test]
fn another_makers_gpus_are_not_left_to_count_as_nvidias() {
    for (instance_type, gpus) in [
        ("dl1.24xlarge", Some("0")),
        ("trn3.48xlarge", Some("0")),
        ("m5.large", None),
    ] {
        assert_eq!(usual().of_types(&[instance_type]).settle().tag(GPU), gpus);
    }
}

fn with_drivers(minor: u32, drivers: &[&str]) -> World {
    let mut world = usual();
    world.minor = minor;
    world.csi_drivers = OptionalRead::Done(drivers.iter().map(|it| (*it).to_owned()).collect());
    world
}

#[test]
fn from_kubernetes_1_35_the_csi_drivers_are_listed_with_ebs_first_and_as_many_as_fit() {
    let drivers = ["efs.csi.aws.com", "ebs.csi.aws.com"];
    let listed = Some("ebs.csi.aws.com,efs.csi.aws.com");
    assert_eq!(with_drivers(37, &drivers).settle().tag(CSI_DRIVER), listed);
    assert_eq!(with_drivers(34, &drivers).settle().tag(CSI_DRIVER), None);
    assert_eq!(with_drivers(35, &[]).settle().tag(CSI_DRIVER), None);

    let long = ["a", "b", "c", "d"].map(|letter| letter.repeat(63));
    let many = [&*long[3], &long[2], &long[1], &long[0], "ebs.csi.aws.com"];
    let fitting = format!("ebs.csi.aws.com,{}", long[..3].join(","));
    assert_eq!(
        with_drivers(35, &many).settle().tag(CSI_DRIVER),
        Some(&*fitting)
    );
}

#[test]
fn the_csi_driver_tag_yields_to_someone_elses_outlasts_a_failed_read_and_can_be_excluded() {
    let mut world = with_drivers(35, &["ebs.csi.aws.com"]);
    let mut theirs = world.clone();
    assert_eq!(
        theirs.tagged(CSI_DRIVER, "x").settle().tag(CSI_DRIVER),
        Some("x")
    );

    world.settle().csi_drivers = OptionalRead::Failed(problem(Reason::MissingPermission));
    assert_eq!(world.settle().tag(CSI_DRIVER), Some("ebs.csi.aws.com"));
    world.assert_finding("zero", Reason::MissingPermission, &[]);

    world.apply(
        "zero",
        "autoscaler: {nodeTemplate: {exclude: [csi-driver]}}",
    );
    assert_eq!(world.settle().tag(CSI_DRIVER), None);
    assert_eq!(world.findings("zero"), [""; 0]);
}
