//! Rules of Cluster Autoscaler that depend on its version or flags, or that no recorded case shows.

use nodegroup_tagger_core::{
    api::Effect,
    explain::{AtFault, CauseReason, CsiDriver, DaemonSetPod, Verdict},
    inventory::{Amount, UnnamedType, pod::Labels},
    report::OptionalRead,
};

use super::yaml;
use crate::world::{Question, World, ask, asking, assert_cause, pairs, pod_spec, taint};

const WITH_CLAIM: &str = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";

fn running(version: &str, flags: &str) -> Question {
    Question::with_flags(
        &format!("autoscaler:{version}"),
        &format!("--nodes=0:9:eks-web-1 {flags}"),
    )
}

fn with_daemon_set(spec: &str) -> Question {
    let mut question = Question::new();
    let pod = DaemonSetPod::new("ops", "agent", Labels::new(), &pod_spec(spec));
    question
        .objects
        .daemon_sets
        .by_name
        .insert("ops/agent".to_owned(), pod);
    question
}

fn add_class(question: &mut Question, name: &str, metadata: &str, members: &str) {
    let class = format!(
        "metadata: {{name: {name}, {metadata}}}, provisioner: ebs.csi.aws.com, \
         volumeBindingMode: WaitForFirstConsumer, {members}"
    );
    question
        .objects
        .storage_classes
        .by_name
        .insert(name.to_owned(), yaml(&class));
}

fn add_claim(question: &mut Question, members: &str) {
    let claim = yaml(&format!(
        "spec: {{resources: {{requests: {{storage: 5Gi}}}}, {members}}}"
    ));
    question
        .objects
        .claims
        .by_name
        .insert("ml/data".to_owned(), claim);
}

#[test]
fn what_a_daemon_set_gets_only_as_a_pod_is_overlooked_and_wastes_the_scale_up() {
    let mut world = World::new();
    world.with_max_pods(29);
    let limits_only =
        with_daemon_set("containers: [{name: c, resources: {limits: {memory: 4Gi}}}]");
    let verdict = limits_only.ask(&world, &asking("memory: 4Gi"));
    assert_cause(
        &verdict,
        CauseReason::InVain,
        AtFault::Autoscaler,
        &["DaemonSets take 4Gi"],
    );
    assert!(!verdict.causes[0].remedy.to_string().contains("tag"));

    let on_host = "hostNetwork: true, containers: [{name: c, ports: [{containerPort: 9100}]}]";
    let verdict = with_daemon_set(on_host).ask(&world, on_host);
    assert_cause(
        &verdict,
        CauseReason::InVain,
        AtFault::Autoscaler,
        &["9100/TCP", "ops/agent"],
    );
}

#[test]
fn the_copy_of_a_node_gains_tagged_resources_unless_a_balancing_label_is_given() {
    let mut world = World::new();
    world
        .tagged("…/resources/example.com/fuse", "1")
        .node(1, [("pods", "29")]);
    for (version, flags, verdict) in [
        ("v1.36.0", "", Verdict::WouldWake),
        ("v1.36.0", "--balancing-label=a", Verdict::WouldNotWake),
        ("v1.37.0", "--balancing-label=a", Verdict::WouldWake),
    ] {
        let found = running(version, flags).ask(&world, &asking("example.com/fuse: '1'"));
        assert_eq!(found.verdict, verdict, "{version} {flags}");
    }
}

#[test]
fn recent_patch_versions_label_the_template_node() {
    let pod = "nodeSelector: {cluster-autoscaler.kubernetes.io/template-node: 'true'}";
    for (version, has_label) in [
        ("v1.32.9", false),
        ("v1.33.4", false),
        ("v1.33.5", true),
        ("v1.35.0", false),
        ("v1.36.0", true),
    ] {
        let verdict = running(version, "").ask(&World::new(), pod).verdict;
        assert_eq!(verdict == Verdict::WouldWake, has_label, "{version}");
    }
}

#[test]
fn taints_are_dropped_by_prefix_and_for_impaired_volumes() {
    let mut world = World::new();
    world.tagged("…/taint/NodeWithImpairedVolumes", "true:NoSchedule");
    world.group.taints = vec![taint("example.com/warming", "true", Effect::NoSchedule)];
    assert!(!running("v1.36.0", "").ask(&world, "").serves());
    assert!(
        running("v1.36.0", "--startup-taint-prefix=example.com/")
            .ask(&world, "")
            .serves()
    );
}

#[test]
fn the_limits_on_cores_and_memory_count_the_new_node() {
    let mut world = World::new();
    world
        .node(60, [("pods", "29"), ("cpu", "2"), ("memory", "8Gi")])
        .capacity = pairs([("cpu", "2"), ("memory", "8Gi")]);
    for flags in ["--cores-total=0:4", "--memory-total=0:16"] {
        assert!(
            running("v1.31.5", flags).ask(&world, "").serves(),
            "{flags}"
        );
    }
    for (flag, limit) in [("--cores-total", "0:3"), ("--memory-total", "0:15")] {
        let verdict = running("v1.31.5", &format!("{flag}={limit}")).ask(&world, "");
        assert_cause(
            &verdict,
            CauseReason::AtMaxSize,
            AtFault::NodeGroup,
            &[flag],
        );
    }
}

#[test]
fn instance_requirements_give_their_minimums_and_no_type() {
    let mut world = World::new();
    world.of_types(&[]).asg.unnamed_type = Some(UnnamedType::Requirements {
        cpus: 4,
        memory_mib: 8192,
        nvidia_gpus: 0,
    });
    assert!(ask(&world, &asking("cpu: 3900m")).serves());
    assert_eq!(
        ask(&world, &asking("cpu: '4'")).verdict,
        Verdict::WouldNotWake
    );
    let by_type = ask(
        &world,
        "nodeSelector: {node.kubernetes.io/instance-type: m5.large}",
    );
    assert_cause(
        &by_type,
        CauseReason::Unreadable,
        AtFault::NotKnown,
        &["by their attributes"],
    );
}

#[test]
fn of_two_default_storage_classes_the_newest_counts() {
    let elsewhere = "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [z]}]}]";
    for (year_of_limited_class, is_served) in [(2020, true), (2026, false)] {
        let mut question = Question::new();
        let default_since = |year| {
            format!(
                "creationTimestamp: '{year}-01-01T00:00:00Z', annotations: {{storageclass.kubernetes.io/is-default-class: 'true'}}"
            )
        };
        add_class(&mut question, "free", &default_since(2024), "");
        add_class(
            &mut question,
            "limited",
            &default_since(year_of_limited_class),
            elsewhere,
        );
        add_claim(&mut question, "");
        assert_eq!(question.ask(&World::new(), WITH_CLAIM).serves(), is_served);
    }
}

#[test]
fn a_driver_that_reports_its_room_needs_enough_in_the_new_nodes_zone() {
    for (zone, capacity, is_served) in [
        ("eu-west-1a", "5Gi", true),
        ("eu-west-1a", "4Gi", false),
        ("eu-west-1b", "5Gi", false),
    ] {
        let mut question = Question::new();
        add_class(&mut question, "lvm", "", "");
        add_claim(&mut question, "storageClassName: lvm");
        let objects = &mut question.objects;
        let driver = CsiDriver {
            storage_capacity: true,
            ..CsiDriver::default()
        };
        objects
            .csi_drivers
            .by_name
            .insert("ebs.csi.aws.com".to_owned(), driver);
        let reported = format!(
            "storageClassName: lvm, capacity: {capacity}, nodeTopology: {{matchLabels: {{topology.kubernetes.io/zone: {zone}}}}}"
        );
        objects
            .storage_capacities
            .by_name
            .insert("a".to_owned(), yaml(&reported));
        assert_eq!(
            question.ask(&World::new(), WITH_CLAIM).serves(),
            is_served,
            "{zone} {capacity}"
        );
    }
}

#[test]
fn an_autoscaler_that_asks_for_csi_drivers_needs_their_tag() {
    const AWARE: &str = "--enable-csi-node-aware-scheduling";
    for (version, flags, tag, is_served) in [
        ("v1.35.0", "", "", true),
        ("v1.35.0", AWARE, "ebs.csi.aws.com", false),
        ("v1.37.0", "", "", false),
        ("v1.37.0", "", "efs.csi.aws.com,ebs.csi.aws.com", true),
        (
            "v1.37.0",
            "--enable-csi-node-aware-scheduling=false",
            "",
            true,
        ),
    ] {
        let mut question = running(version, flags);
        add_class(&mut question, "ebs", "", "");
        add_claim(&mut question, "storageClassName: ebs");
        let driver = CsiDriver {
            prevent_pod_scheduling_if_missing: true,
            ..CsiDriver::default()
        };
        question
            .objects
            .csi_drivers
            .by_name
            .insert("ebs.csi.aws.com".to_owned(), driver);
        let mut world = World::new();
        world.tagged("…/csi-driver", tag);
        assert_eq!(
            question.ask(&world, WITH_CLAIM).serves(),
            is_served,
            "{version} {flags} {tag}"
        );
    }
}

#[test]
fn a_manifests_pod_tolerates_the_taint_of_a_device_that_it_asks_for() {
    let mut world = World::new();
    world.with_gpus().group.taints = vec![taint("nvidia.com/gpu", "true", Effect::NoSchedule)];
    let pod = asking("nvidia.com/gpu: '1'");
    assert!(ask(&world, &pod).serves());
    assert!(!ask(&world, "").serves());
    // EKS has added whatever it adds to a pod that exists.
    assert!(!ask(&world, &format!("priority: 0, {pod}")).serves());
}

#[test]
fn only_rules_that_look_beyond_the_host_need_the_running_pods() {
    let mut question = Question::new();
    question.objects.placed_pods = OptionalRead::Skipped;
    let verdict = |key: &str, more: &str| {
        let term = format!("{{topologyKey: {key}, labelSelector: {{}}, {more}}}");
        let spec = format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        );
        question.ask(&World::new(), &spec)
    };
    assert!(verdict("kubernetes.io/hostname", "").serves());
    assert_cause(
        &verdict("topology.kubernetes.io/zone", ""),
        CauseReason::Unreadable,
        AtFault::NotKnown,
        &["the running pods"],
    );
    let by_team = verdict(
        "kubernetes.io/hostname",
        "namespaceSelector: {matchLabels: {team: a}}",
    );
    assert_cause(
        &by_team,
        CauseReason::NotModelled,
        AtFault::NotKnown,
        &["namespaceSelector"],
    );
}

#[test]
fn a_pods_quantity_may_have_any_form_that_kubernetes_takes() {
    for (text, thousandths) in [
        ("+1", 1000),
        (".5", 500),
        ("2.", 2000),
        (" 1k ", 1_000_000),
        ("1e003", 1_000_000),
        ("1E-3", 1),
        ("0.0001", 1),
        ("007m", 7),
        ("1.5Ki", 1_536_000),
    ] {
        assert_eq!(
            Amount::parse_in_pod(text),
            Some(Amount::thousandths(thousandths)),
            "{text}"
        );
    }
    for text in ["", ".", "-1", "1 Gi", "1gi", "lots", "1e"] {
        assert_eq!(Amount::parse_in_pod(text), None, "{text}");
    }
    assert!(Amount::parse_in_pod(&"9".repeat(100)) > Amount::parse("1Ei"));
}
