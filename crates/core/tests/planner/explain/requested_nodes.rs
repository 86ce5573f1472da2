//! What `explain` says when the autoscaler has acted already, or will not act at all.

use std::time::Duration;

use nodegroup_tagger_core::{
    explain::{AtFault, CauseReason, Verdict, asgs_waiting_for_a_node},
    inventory::Activity,
    report::Reason,
};

use crate::world::{Question, World, ask, asking, assert_cause, assert_has, problem, workload};

const GPU_POD: &str = "nvidia.com/gpu: '1'";

fn waiting_for(nodes: u32) -> World {
    let mut world = World::new();
    world.asg.desired_size = nodes;
    world
}

fn with_activity(world: &World, minutes_ago: u64, failure: Option<&str>) -> Question {
    let activity = Activity {
        began: world.now() - Duration::from_mins(minutes_ago),
        description: "Launching a new EC2 instance".to_owned(),
        failure: failure.map(str::to_owned),
    };
    let mut question = Question::new();
    question
        .activities
        .insert(world.asg.name.clone(), Ok(vec![activity]));
    question
}

fn add_unready_node(world: &mut World, minutes: u64) {
    let node = world.node(minutes, []);
    node.ready_since = None;
    node.is_ready = false;
}

#[test]
fn a_node_that_was_asked_for_serves_the_pod_even_at_the_maximum_size() {
    let mut world = waiting_for(1);
    world.asg.max_size = 1;
    let explanation = Question::new().explain(&world, "");
    assert_cause(
        explanation.of("web"),
        CauseReason::NodeRequested,
        AtFault::NodeGroup,
        &["1 node"],
    );
    assert_eq!(explanation.of("web").verdict, Verdict::WouldWake);
    assert!(explanation.answer().is_served);
    assert_eq!(
        explanation.answer().headline,
        "a node is on its way, from web."
    );

    let reasons: Vec<_> = ask(&world, &asking("cpu: '9'"))
        .causes
        .iter()
        .map(|it| it.reason)
        .collect();
    assert_eq!(reasons, [CauseReason::AtMaxSize, CauseReason::Resource]);
}

#[test]
fn a_failed_launch_is_given_in_the_words_of_aws() {
    let world = waiting_for(1);
    let explanation = with_activity(&world, 1, Some("no capacity\x1b[2J")).explain(&world, "");
    let verdict = explanation.of("web");
    assert_eq!(verdict.verdict, Verdict::WouldNotWake);
    assert_cause(
        verdict,
        CauseReason::LaunchFailed,
        AtFault::NodeGroup,
        &["no capacity\\u{1b}[2J"],
    );
    assert_has(&explanation.answer().headline, &["the launch failed"]);

    // An old failure means nothing once the group wants no more nodes than it has.
    let idle = World::new();
    assert!(
        with_activity(&idle, 1, Some("no capacity"))
            .ask(&idle, "")
            .causes
            .is_empty()
    );
}

#[test]
fn activities_that_may_not_be_read_are_said_to_be_so() {
    let world = waiting_for(1);
    let mut question = Question::new();
    question
        .activities
        .insert(world.asg.name.clone(), Err(problem(Reason::AccessDenied)));
    assert_cause(
        &question.ask(&world, ""),
        CauseReason::NodeRequested,
        AtFault::NodeGroup,
        &["Whether the launch failed is not known"],
    );
}

#[test]
fn an_instance_has_not_joined_once_the_autoscalers_patience_is_over() {
    for (minutes, flags, reason) in [
        (15, "", CauseReason::NodeRequested),
        (16, "", CauseReason::NotJoined),
        (
            16,
            "--max-node-provision-time=1h",
            CauseReason::NodeRequested,
        ),
    ] {
        let mut world = waiting_for(1);
        add_unready_node(&mut world, minutes);
        let question = Question::with_flags(
            "autoscaler:v1.31.5",
            &format!("--nodes=0:3:eks-web-1 {flags}"),
        );
        assert_cause(&question.ask(&world, ""), reason, AtFault::NodeGroup, &[]);
    }
}

#[test]
fn one_broken_node_among_good_ones_says_nothing_of_the_next_node() {
    let mut world = waiting_for(3);
    world.node(60, [("pods", "29")]);
    add_unready_node(&mut world, 60);
    assert!(ask(&world, "").serves());
}

#[test]
fn a_cordoned_node_is_not_one_that_the_group_waits_for() {
    let mut world = waiting_for(1);
    world.node(60, []).ready_since = None;
    assert_eq!(
        world.plan(|plan| asgs_waiting_for_a_node(plan.snapshot).len()),
        0
    );
    assert!(ask(&world, "").causes.is_empty());
}

#[test]
fn a_ready_node_that_does_not_show_its_gpu_is_named_and_the_pod_is_not_blamed() {
    for (minutes, allocatable, reason) in [
        (1, ("cpu", "4"), CauseReason::NodeRequested),
        (60, ("cpu", "4"), CauseReason::InVain),
        (1, ("nvidia.com/gpu", "0"), CauseReason::Resource),
    ] {
        let mut world = waiting_for(1);
        world
            .with_gpus()
            .node(minutes, [("pods", "29"), allocatable]);
        let explanation = Question::new().explain(&world, &asking(GPU_POD));
        assert_cause(explanation.of("web"), reason, AtFault::NodeGroup, &[]);
        let text = explanation.text();
        assert_has(
            &text,
            &[
                "is Ready, but does not show its nvidia.com/gpu yet",
                "device plugin",
            ],
        );
        assert!(!text.contains("for less"), "{text}");
    }
}

#[test]
fn an_autoscaler_that_is_stopped_or_has_paused_is_the_first_line() {
    let mut stopped = Question::new();
    stopped.settings.is_stopped = true;
    let mut questions = vec![stopped];
    for status in [
        "clusterWide: {health: {status: Unhealthy}}",
        "Cluster-wide:\n  Health:      Unhealthy (ready=1 unready=9)\n",
    ] {
        let mut paused = Question::new();
        paused.settings.read_status(status);
        questions.push(paused);
    }
    for question in questions {
        let explanation = question.explain(&World::new(), "");
        assert_cause(
            explanation.of("web"),
            CauseReason::AutoscalerDown,
            AtFault::Autoscaler,
            &[],
        );
        assert_has(
            &explanation.answer().headline,
            &["Cluster Autoscaler is not running"],
        );
    }
}

#[test]
fn the_autoscaler_ignores_a_daemon_sets_pod_and_a_nominated_one() {
    let mut of_daemon_set = workload("nodeSelector: {kubernetes.io/hostname: full}");
    of_daemon_set.state.is_of_a_daemon_set = true;
    let mut nominated = workload("");
    nominated.state.nominated_node = Some("node-7".to_owned());
    for (pod, words) in [
        (of_daemon_set, "that node is full. No node is ever added"),
        (nominated, "node-7"),
    ] {
        let explanation = Question::new().explain_pod(&World::new(), &pod);
        assert_cause(
            explanation.of("web"),
            CauseReason::Ignored,
            AtFault::Pod,
            &[words],
        );
    }
}

#[test]
fn another_schedulers_pod_counts_once_it_is_marked_or_bypassed() {
    for (is_marked, flags, is_ignored) in [
        (false, "", true),
        (true, "", false),
        (false, "--bypassed-scheduler-names=a,batch", false),
        (true, "--allowed-scheduler-names=default-scheduler", true),
    ] {
        let mut pod = workload("priority: 0, schedulerName: batch");
        pod.state.is_unschedulable = is_marked;
        let question = Question::with_flags(
            "autoscaler:v1.35.0",
            &format!("--nodes=0:3:eks-web-1 {flags}"),
        );
        let reason = question
            .explain_pod(&World::new(), &pod)
            .answer()
            .first_reason;
        assert_eq!(
            reason,
            is_ignored.then_some(CauseReason::Ignored),
            "{is_marked} {flags}"
        );
    }
}

#[test]
fn a_recent_refusal_is_quoted_only_if_no_cause_is_found() {
    let refused = |spec: &str| {
        let mut pod = workload(spec);
        pod.state.refusal = Some("1 Insufficient cpu".to_owned());
        Question::new()
            .explain_pod(&World::new(), &pod)
            .of("web")
            .clone()
    };
    assert_eq!(refused("").verdict, Verdict::Unknown);
    assert_cause(
        &refused(""),
        CauseReason::Disagrees,
        AtFault::NotKnown,
        &["1 Insufficient cpu", "tags may have changed", "remember"],
    );
    assert_cause(
        &refused(&asking("cpu: '9'")),
        CauseReason::Resource,
        AtFault::Pod,
        &[],
    );
}
