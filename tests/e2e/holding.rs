//! `--max-changed-groups`, with a real status, annotation and Event.

use sandbox::{Kubernetes, Launch, Sandbox, condition, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    crashes::{Write, kill_at},
    explain::command,
    manual::run_script,
    plan::{plan, ran},
};

const MISTAKE: &str = "{selector: {}, tags: {CostCenter: '4999'}}";

/// Ten groups, whose ASGs have `CostCenter=4001`.
fn add_fleet(it: &Sandbox) {
    let group = |n| json!({"name": format!("group-{n}"), "asgTags": {"CostCenter": "4001"}});
    let groups: Vec<_> = (0..10).map(group).collect();
    it.aws.tell("put-node-groups", json!({"groups": groups}));
}

fn with_limit(it: &Sandbox) -> Launch {
    it.launch()
        .set("MAX_CHANGED_GROUPS", "3")
        .env("POD_NAME", "pod")
}

fn groups_with(it: &Sandbox, value: &str) -> usize {
    let all = it.aws.all_tags().into_values();
    all.filter(|tags| tags["CostCenter"].0 == value).count()
}

fn message(status: &Value) -> &str {
    condition(status, "Ready")["message"].as_str().unwrap()
}

fn held_by_plan(it: &Sandbox, limit: &str) -> Value {
    let mut plan = plan(it, &[("billing", MISTAKE)]);
    let (_, printed, _) = ran(plan.args(["-o=json", "--max-changed-groups", limit]));
    serde_json::from_str::<Value>(&printed).unwrap()["needsApproval"].take()
}

#[test]
fn a_held_policy_writes_nothing_until_the_command_in_its_message_is_run() {
    let it = Sandbox::shared();
    add_fleet(&it);
    it.kube.apply("billing", MISTAKE);
    let controller = with_limit(&it).start();
    let status = it.kube.wait_for_reason("billing", "NeedsApproval");
    assert_mentions(
        message(&status),
        &["10 node groups", r#"from "4001" to "4999""#],
    );
    assert_eq!(condition(&status, "Stalled")["status"], "True");
    let gauge = r#"policy_needs_approval{policy="billing"}"#;
    wait_for_equal(|| controller.metric(gauge), Some(1.0));
    wait_until("the Event", || {
        let events = it.kube.events();
        events
            .iter()
            .any(|it| it.starts_with("Warning NeedsApproval") && it.contains("approve="))
    });

    run_script(
        &it,
        "kubectl annotate ngtp billing nodegroup-tagger.dev/approve=outdated",
    );
    let status = it.kube.status_when("billing", "the wrong code", |status| {
        message(status).contains(r#""outdated" does not match this spec"#)
    });
    controller.wait_for_passes(2);
    assert!(it.aws.writes().is_empty());

    run_script(&it, message(&status).split_once("run: ").unwrap().1);
    it.kube.wait_for_reason("billing", "InSync");
    assert_eq!(groups_with(&it, "4999"), 10);
    wait_for_equal(|| controller.metric(gauge), None);
}

#[test]
fn the_code_that_plan_prints_can_be_committed_with_the_spec_and_approves_no_other() {
    let it = Sandbox::shared();
    add_fleet(&it);
    assert_eq!(held_by_plan(&it, "10"), json!([]));
    let held = held_by_plan(&it, "3");
    let code = held[0]["code"].as_str().unwrap();
    assert_eq!(
        held,
        json!([{"policy": "billing", "nodeGroups": 10, "code": code}])
    );
    for format in ["text", "markdown"] {
        let mut plan = plan(&it, &[("billing", MISTAKE)]);
        let (exit_code, printed, _) = ran(plan.args(["--max-changed-groups=3", "-o", format]));
        assert_eq!(exit_code, 1);
        let annotation = format!(r#"nodegroup-tagger.dev/approve: "{code}""#);
        assert_mentions(printed, &[&annotation, "1 policy needs approval."]);
    }

    let annotated = |spec| {
        let mut policy = Kubernetes::manifest("billing", spec);
        policy["metadata"]["annotations"] = json!({"nodegroup-tagger.dev/approve": code});
        policy.to_string()
    };
    let mut plan = command(&it, "plan --max-changed-groups=3");
    let (_, printed, _) = ran(plan.arg("-f").arg(it.file(annotated(MISTAKE))));
    assert!(!printed.contains("approv"), "{printed}");

    let _controller = with_limit(&it).start();
    it.kube.apply_all(&annotated(MISTAKE));
    it.kube.wait_for_reason("billing", "InSync");
    assert!(!it.kube.events().concat().contains("NeedsApproval"));
    it.kube
        .apply_all(&annotated("{selector: {}, tags: {CostCenter: '5000'}}"));
    it.kube.wait_for_reason("billing", "NeedsApproval");
    assert_eq!(groups_with(&it, "4999"), 10);
}

#[test]
fn a_revert_needs_no_approval_even_after_a_restart() {
    let it = Sandbox::shared();
    add_fleet(&it);
    let right = "{selector: {}, tags: {CostCenter: '4001'}}";
    it.kube.apply("billing", right);
    let controller = with_limit(&it).start();
    it.kube.wait_for_reason("billing", "InSync");
    it.kube.apply("billing", MISTAKE);
    let status = it.kube.wait_for_reason("billing", "NeedsApproval");
    run_script(&it, message(&status).split_once("run: ").unwrap().1);
    it.kube.wait_for_reason("billing", "InSync");

    drop(controller);
    it.kube.apply("billing", right);
    let _controller = with_limit(&it).start();
    it.kube.wait_for_reason("billing", "InSync");
    assert_eq!(groups_with(&it, "4001"), 10);
}

#[test]
fn no_tag_is_written_before_the_code_is_stored_wherever_the_controller_is_killed() {
    let three_groups =
        "{selector: {names: [group-0, group-1, group-2]}, tags: {CostCenter: '4999'}}";
    for effect in ["hold-before", "hold-after"] {
        let it = Sandbox::shared();
        add_fleet(&it);
        it.kube.apply("billing", three_groups);
        kill_at(
            &it,
            with_limit(&it),
            Write::Kubernetes("PUT", "/status", 0),
            effect,
        );
        let is_stored = it.kube.policy("billing").unwrap()["status"]["letThrough"].is_array();
        assert!(is_stored || it.aws.writes().is_empty(), "{effect}");

        it.kube.apply("billing", MISTAKE);
        kill_at(
            &it,
            with_limit(&it),
            Write::Kubernetes("PUT", "/status", 0),
            effect,
        );
        let _controller = with_limit(&it).start();
        it.kube.wait_for_reason("billing", "NeedsApproval");
        assert!(groups_with(&it, "4001") >= 7, "{effect}");
    }
}
