//! The causes that lie in labels, taints, resources and volumes.

use nodegroup_tagger_core::{
    api::Effect,
    explain::{AtFault, CauseReason, Verdict},
    inventory::GroupStatus,
    plan::FleetPlan,
    report::{OptionalRead, Reason},
};

use super::yaml;
use crate::world::{
    GPU, Question, USUAL, World, ask, asking, assert_cause, map, problem, taint, usual, workload,
};

#[test]
fn a_false_tag_comes_with_prune_and_with_the_command() {
    let mut world = usual();
    let verdict = ask(
        world.of_types(&["g5.xlarge"]).tagged(GPU, "0"),
        &asking("nvidia.com/gpu: '1'"),
    );
    assert_cause(
        &verdict,
        CauseReason::Resource,
        AtFault::Autoscaler,
        &[
            "add this to the policy \"zero\"",
            "prune: true",
            "aws autoscaling delete-tags",
        ],
    );
}

#[test]
fn a_slip_in_a_selector_gets_the_near_value() {
    let mut world = World::new();
    world.group.labels = map([("tier", "batch")]);
    assert_cause(
        &ask(&world, "nodeSelector: {tier: bacth}"),
        CauseReason::Label,
        AtFault::Pod,
        &["no node group is known to have", "Did you mean \"batch\"?"],
    );
}

#[test]
fn a_volume_in_the_second_zone_needs_a_group_for_each_zone() {
    let mut world = World::new();
    let mut question = Question::new();
    world.asg.zones.push("eu-west-1b".to_owned());
    let affinity = "{required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [eu-west-1b]}]}]}}";
    question
        .objects
        .claims
        .by_name
        .insert("ml/data".to_owned(), yaml("spec: {volumeName: v}"));
    question.objects.volumes.by_name.insert(
        "v".to_owned(),
        yaml(&format!("spec: {{nodeAffinity: {affinity}}}")),
    );
    let verdict = question.ask(
        &world,
        "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]",
    );
    assert_cause(
        &verdict,
        CauseReason::Zone,
        AtFault::Autoscaler,
        &["the group's first", "a node group for each zone"],
    );
}

#[test]
fn an_unhealthy_group_is_described_in_ekss_or_the_autoscalers_own_words() {
    let mut world = World::new();
    for status in [
        "nodeGroups: [{name: eks-web-1, scaleUp: {status: Backoff, backoffInfo: {errorCode: X, errorMessage: no capacity}}}]",
        "NodeGroups:\n  Name:        eks-web-1\n  ScaleUp:     Backoff (no capacity)\n",
    ] {
        let mut question = Question::new();
        question.settings.read_status(status);
        assert_cause(
            &question.ask(&world, ""),
            CauseReason::Unhealthy,
            AtFault::NodeGroup,
            &["Backoff", "no capacity"],
        );
    }
    world.asg.launch_suspended = Some("User suspended".to_owned());
    assert_cause(
        &ask(&world, ""),
        CauseReason::Unhealthy,
        AtFault::NodeGroup,
        &["Launch", "User suspended"],
    );
    world.asg.launch_suspended = None;
    world.group.status = GroupStatus::Degraded("Ec2SubnetNotFound".to_owned());
    assert_cause(
        &ask(&world, ""),
        CauseReason::Unhealthy,
        AtFault::NodeGroup,
        &["Ec2SubnetNotFound"],
    );
}

#[test]
fn a_label_that_only_eks_gives_needs_a_permission_of_the_autoscalers() {
    let mut world = World::new();
    world.group.labels = map([("tier", "batch")]);
    let notes = |world: &World| {
        Question::new()
            .explain(world, "nodeSelector: {tier: batch}")
            .notes
    };
    assert!(notes(&world)[0].contains("eks:DescribeNodegroup"));
    assert_eq!(notes(world.apply("zero", USUAL).settle()), [""; 0]);
}

#[test]
fn a_policy_in_audit_that_would_fix_it_is_named() {
    let mut world = World::new();
    let verdict = ask(
        world.apply("trial", &format!("mode: Audit, {USUAL}")),
        &asking("ephemeral-storage: 1Gi"),
    );
    assert_cause(
        &verdict,
        CauseReason::Resource,
        AtFault::Autoscaler,
        &["\"trial\"", "in Audit"],
    );
}

#[test]
fn a_node_that_would_not_take_the_pod_is_a_wasted_scale_up() {
    let mut world = World::new();
    let verdict = ask(world.with_max_pods(29), &asking("memory: 7600Mi"));
    assert_eq!(verdict.verdict, Verdict::WouldWake);
    assert_cause(
        &verdict,
        CauseReason::InVain,
        AtFault::Autoscaler,
        &["at most 7390Mi"],
    );
    world.group.ami_type = "WINDOWS_CORE_2022_x86_64".to_owned();
    assert_cause(
        &ask(&world, "nodeSelector: {kubernetes.io/os: linux}"),
        CauseReason::InVain,
        AtFault::Autoscaler,
        &["os=windows"],
    );
    world.group.taints = vec![taint("use", "", Effect::NoSchedule)];
    assert_cause(
        &ask(&world, ""),
        CauseReason::InVain,
        AtFault::Autoscaler,
        &["use:NoSchedule"],
    );
}

#[test]
fn every_cause_is_given_and_what_is_not_modelled_or_not_read_is_unknown() {
    let mut world = World::new();
    let claims = "resourceClaims: [{name: device}]";
    assert_cause(
        &ask(&world, claims),
        CauseReason::NotModelled,
        AtFault::NotKnown,
        &["resource claims"],
    );
    world.instance_types_problem = Some(problem(Reason::AccessDenied));
    assert_eq!(
        [
            ask(&world, &asking("cpu: '1'")).verdict,
            ask(&world, "").verdict
        ],
        [Verdict::Unknown, Verdict::WouldWake]
    );
    world.asg.max_size = 0;
    let causes = ask(
        &world,
        &format!("{claims}, schedulingGates: [{{name: a}}], nodeSelector: {{a: b}}"),
    )
    .causes;
    assert_eq!(
        causes.iter().map(|it| it.reason).collect::<Vec<_>>(),
        [
            CauseReason::Gated,
            CauseReason::AtMaxSize,
            CauseReason::Label
        ]
    );
}

#[test]
fn requests_are_summed_as_the_scheduler_does() {
    let world = World::new();
    let sidecar = "{name: s, resources: {requests: {cpu: '1'}}, restartPolicy: Always}";
    let init = "{name: i, resources: {requests: {cpu: '1'}}}";
    for (spec, fits) in [
        (format!("initContainers: [{init}, {sidecar}]"), true),
        (format!("initContainers: [{sidecar}, {init}]"), false),
        (
            format!("overhead: {{cpu: 901m}}, {}", asking("cpu: '1'")),
            false,
        ),
        (
            format!(
                "resources: {{requests: {{cpu: '2'}}}}, {}",
                asking("cpu: '1'")
            ),
            false,
        ),
        (
            format!(
                "resources: {{limits: {{cpu: '2'}}}}, {}",
                asking("cpu: '1'")
            ),
            true,
        ),
        ("resources: {limits: {cpu: '2'}}".to_owned(), false),
    ] {
        assert_eq!(ask(&world, &spec).serves(), fits, "{spec}");
    }
}

#[test]
fn the_autoscalers_version_and_flags_count() {
    let mut world = World::new();
    world.group.taints = vec![taint("use", "ci", Effect::NoSchedule)];
    let found = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled=true";
    for (version, flags, verdict) in [
        ("v1.31.5", found.to_owned(), Verdict::WouldNotWake),
        ("v1.30.2", found.to_owned(), Verdict::WouldWake),
        (
            "v1.31.5",
            format!("{found} --startup-taint use"),
            Verdict::WouldWake,
        ),
        ("v1.30.2", format!("{found},other"), Verdict::WouldNotWake),
        (
            "v1.30.2",
            "--nodes=0:3:eks-web-1".to_owned(),
            Verdict::WouldWake,
        ),
        (
            "v1.30.2",
            "--nodes=0:3:eks-web-1 --expendable-pods-priority-cutoff=5".to_owned(),
            Verdict::WouldNotWake,
        ),
        (
            "v1.30.2",
            "--nodes=0:3:another".to_owned(),
            Verdict::WouldNotWake,
        ),
    ] {
        assert_eq!(
            Question::with_flags(&format!("autoscaler:{version}"), &flags)
                .ask(&world, "priority: 0")
                .verdict,
            verdict,
            "{version} {flags}"
        );
    }
}

#[test]
fn a_group_that_needs_a_toleration_is_nearer_than_one_that_lacks_the_device() {
    let mut tainted = World::new();
    tainted.of_types(&["g5.xlarge"]).group.taints =
        vec![taint("dedicated", "ml", Effect::NoSchedule)];
    let pod = asking("nvidia.com/gpu: '1'");
    let tainted = ask(&tainted, &pod).distance();
    let plain = ask(&World::new(), &pod).distance();
    assert!((1..plain).contains(&tainted), "{tainted} {plain}");
}

#[test]
fn a_running_group_is_unknown_if_its_nodes_were_not_read() {
    let mut world = World::new();
    world.asg.desired_size = 1;
    let question = Question::new();

    let explanation = world.plan(|plan| {
        let mut snapshot = plan.snapshot.clone();
        snapshot.nodes = OptionalRead::Skipped;
        let plan = FleetPlan {
            snapshot: &snapshot,
            ..plan
        };
        question.explain_with(plan, &workload(""))
    });

    assert_cause(
        explanation.of("web"),
        CauseReason::Unreadable,
        AtFault::NotKnown,
        &["running nodes"],
    );
}

#[test]
fn a_manifests_pod_is_served_by_a_label_on_request_only_if_the_controller_watches_pods() {
    let pod = "nodeSelector: {rack: a}";
    let question = Question::new();
    let mut world = usual();
    world.node_with(60, [("rack", "a")], []).at_zero();
    let unwatched = question.explain(&world, pod);
    let cause = &unwatched.of("web").causes[0];
    assert!(cause.remedy.to_string().contains("watchPods"), "{cause:?}");

    world
        .policies
        .0
        .get_mut("zero")
        .unwrap()
        .reports_watching_pods = Some(true);
    let watched = question.explain(&world, pod);
    assert!(watched.answer().is_served);
    assert_eq!(watched.notes.len(), 1);
    assert!(watched.notes[0].contains("once the pod exists"));

    // A pod that exists is judged by the tags as they are, and a full ASG has no room for more.
    assert!(
        !question
            .explain(&world, &format!("priority: 0, {pod}"))
            .answer()
            .is_served
    );
    let free = 50 - world.asg.tags.len();
    assert!(
        !question
            .explain(world.with_foreign_tags(free), pod)
            .answer()
            .is_served
    );
}

/// The group's last node had the labels `label-0` to `label-10`, and the controller watches pods.
fn with_eleven_learned_labels(template: &str) -> World {
    let names: [String; 11] = std::array::from_fn(|n| format!("label-{n}"));
    let mut world = usual();
    world.apply(
        "zero",
        &format!("autoscaler: {{nodeTemplate: {{{template}}}}}"),
    );
    world
        .node_with(60, names.each_ref().map(|name| (name.as_str(), "x")), [])
        .at_zero();
    world
        .policies
        .0
        .get_mut("zero")
        .unwrap()
        .reports_watching_pods = Some(true);
    world
}

const NEEDS_LAST_LABEL: &str = "containers: [], nodeSelector: {label-10: x}";

fn remedy_for_last_label(world: &World) -> String {
    ask(world, NEEDS_LAST_LABEL).causes[0].remedy.to_string()
}

#[test]
fn a_manifest_is_not_promised_a_label_while_pending_pods_need_all_ten_places() {
    let mut world = with_eleven_learned_labels("");
    for n in 0..10 {
        assert!(ask(&world, NEEDS_LAST_LABEL).serves());
        world.pod(&format!("nodeSelector: {{label-{n}: x}}"));
    }
    let remedy = remedy_for_last_label(&world);
    assert!(
        remedy.contains(r#"learn: {labels: ["label-10"]}"#),
        "{remedy}"
    );
    assert!(!remedy.contains("watchPods"), "{remedy}");
}

#[test]
fn listing_a_label_is_not_advised_if_it_is_excluded_or_the_asg_is_full() {
    let excluding = with_eleven_learned_labels("exclude: [label-10]");
    let remedy = remedy_for_last_label(&excluding);
    assert!(
        remedy.contains("take it out of autoscaler.nodeTemplate.exclude"),
        "{remedy}"
    );

    let mut full = with_eleven_learned_labels("exclude: [cpu, memory, pods]");
    let free = 50 - full.asg.tags.len();
    let remedy = remedy_for_last_label(full.with_foreign_tags(free));
    assert!(remedy.contains("no room"), "{remedy}");
}
