//! A fault ends in a status that names the group, the cause and the remedy. Every other group is
//! served, and nothing is removed on a failed read.

use sandbox::{Kubernetes, Proxy, Sandbox, condition, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, invalid_policies::loosen, some};

const UNTIL_DELETED: &str = "{selector: {}, deletionPolicy: Delete, tags: {Team: ml}}";

#[track_caller]
fn assert_only_bad_fails(it: &Sandbox, reason: &str, words: &[&str]) {
    let status = it.kube.status_when("cost", "one of each", |status| {
        status["failed"] == 1 && status["inSync"] == 1
    });
    assert_eq!(condition(&status, "Ready")["reason"], reason);
    assert_eq!(
        [
            &status["findings"][0]["nodeGroup"],
            &status["findings"][0]["reason"]
        ],
        ["bad", reason]
    );
    assert_mentions(
        &condition(&status, "Ready")["message"],
        &[&["node group bad"], words].concat(),
    );
    assert_eq!(it.aws.value("good", "Team"), some("ml"));
}

#[test]
fn with_three_calls_in_ten_throttled_every_group_is_tagged_and_released() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..20).map(|n| format!("group-{n}")));
    let untouched = it.aws.all_tags();
    it.aws.fault(json!({"effect": "throttle", "rate": 0.3}));
    it.kube.apply("cost", UNTIL_DELETED);
    let controller = it.controller();
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 20);
    assert!(
        it.aws
            .all_tags()
            .values()
            .all(|tags| tags.contains_key("Team"))
    );
    assert!(
        controller.metric(r#"aws_calls_total{action="CreateOrUpdateTags",result="Throttled"}"#)
            > Some(0.0)
    );

    it.kube.delete_policy("cost");
    wait_for_equal(|| it.kube.policy("cost"), None);
    assert_eq!(it.aws.all_tags(), untouched);
}

#[test]
fn one_asg_that_is_denied_backs_off_alone_and_is_tried_at_once_on_request() {
    let it = Sandbox::shared();
    it.aws.add_groups(["bad", "good"]);
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "contains": "eks-bad-", "effect": "deny"}));
    it.kube.apply("cost", TEAM);
    let controller = it.controller();
    assert_only_bad_fails(
        &it,
        "AccessDenied",
        &["autoscaling:CreateOrUpdateTags", "iam-policy"],
    );
    assert_eq!(
        controller.metric(r#"node_groups{state="Failed"}"#),
        Some(1.0)
    );

    controller.wait_for_passes(15);
    assert!((it.aws.count("CreateOrUpdateTags") as u64) < controller.passes() / 2);
    let warnings = it
        .kube
        .events()
        .into_iter()
        .filter(|event| event.starts_with("Warning AccessDenied: node group bad"));
    assert_eq!(warnings.count(), 1);
    it.aws.clear_faults();
    it.kube.refresh("cost");
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 2);
}

#[test]
fn a_group_that_eks_cannot_describe_keeps_its_tags_and_holds_the_finalizer() {
    let it = Sandbox::shared();
    it.aws.add_groups(["bad", "good"]);
    it.kube.apply("cost", UNTIL_DELETED);
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    it.aws
        .fault(json!({"action": "DescribeNodegroup", "contains": "bad", "effect": "error"}));
    it.kube.refresh("cost");
    assert_only_bad_fails(&it, "AwsError", &["eks:DescribeNodegroup", "tried again"]);

    it.kube.delete_policy("cost");
    wait_for_equal(|| it.aws.value("good", "Team"), None);
    controller.wait_for_passes(3);
    assert_eq!(it.aws.value("bad", "Team"), some("ml"));
    it.kube.wait_for_reason("cost", "AwsError");
    it.aws.clear_faults();
    wait_for_equal(
        || (it.kube.policy("cost"), it.aws.value("bad", "Team")),
        (None, None),
    );
}

#[test]
fn while_the_groups_or_their_tags_cannot_be_read_nothing_is_removed() {
    for action in ["ListNodegroups", "DescribeAutoScalingGroups"] {
        let it = Sandbox::shared();
        it.aws.add_groups(["web"]);
        it.kube.apply("cost", UNTIL_DELETED);
        let controller = it.controller();
        it.kube.wait_for_reason("cost", "InSync");

        it.aws.fault(json!({"action": action, "effect": "error"}));
        it.kube.wait_for_reason("cost", "AwsError");
        it.kube
            .apply("cost", "{selector: {}, deletionPolicy: Delete}");
        assert_eq!(
            condition(&it.kube.wait_for_reason("cost", "AwsError"), "Drifted")["status"],
            "Unknown"
        );
        controller.wait_for_passes(1);
        assert_eq!(
            (it.aws.value("web", "Team"), controller.http("/healthz").0),
            (some("ml"), 200)
        );
        it.aws.clear_faults();
        wait_for_equal(|| it.aws.value("web", "Team"), None);
    }
}

#[test]
fn one_tag_that_aws_refuses_is_named_and_the_rest_of_its_call_is_written() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws.fault(
        json!({"action": "CreateOrUpdateTags", "contains": "unwelcome", "effect": "refuse"}),
    );
    it.kube.apply(
        "cost",
        "{selector: {}, tags: {A: x, B: unwelcome, C: x, D: x, E: x}}",
    );
    let _controller = it.controller();
    let status = it.kube.wait_for_reason("cost", "AwsError");
    assert_mentions(
        status["findings"][0]["message"].as_str().unwrap(),
        &["tag \"B\"", "ValidationError"],
    );
    assert_eq!(
        it.aws.added_tags("web").into_keys().collect::<Vec<_>>(),
        ["A", "C", "D", "E"]
    );
}

#[test]
fn a_call_that_hangs_is_given_up() {
    let it = Sandbox::shared();
    it.aws.add_groups(["bad", "good"]);
    it.aws.fault(
        json!({"action": "CreateOrUpdateTags", "contains": "eks-bad-", "effect": "hold-before"}),
    );
    it.kube.apply("cost", TEAM);
    let _controller = it.controller();
    assert_only_bad_fails(&it, "Unreachable", &["no answer in time", "network"]);
    it.aws.tell("clear-faults", json!({"drop": true}));
    it.kube.wait_for_reason("cost", "InSync");
}

#[test]
fn a_write_whose_reply_is_lost_is_released_like_any_other() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "effect": "lose-reply"}));
    it.kube.apply("cost", UNTIL_DELETED);
    let _controller = it.controller();
    wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
    it.kube.delete_policy("cost");
    wait_for_equal(
        || (it.kube.policy("cost"), it.aws.value("web", "Team")),
        (None, None),
    );
}

#[test]
fn an_empty_page_with_a_token_is_not_the_end() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b", "c", "d", "e"]);
    it.aws
        .tell("page-size", json!({"size": 2, "emptyFirstPage": true}));
    it.kube.apply("cost", TEAM);
    let controller = it.controller();
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 5);
    controller.wait_for_passes(2);
    assert_eq!(
        (
            it.kube.list(Kubernetes::STATES).len(),
            it.aws.writes().len()
        ),
        (5, 5)
    );
}

#[test]
fn a_group_that_vanishes_between_list_and_describe_is_no_error() {
    let it = Sandbox::shared();
    it.aws.add_groups(["gone", "web"]);
    it.aws.tell(
        "delete-node-group",
        json!({"name": "gone", "keepListed": true}),
    );
    it.kube.apply("cost", TEAM);
    let _controller = it.controller();
    let status = it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(
        (&status["matched"], &status["findings"]),
        (&json!(1), &Value::Null)
    );
}

#[test]
fn without_a_record_there_is_no_write() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let proxy = Proxy::new(&it);
    proxy.fault(json!({"effect": "error", "method": "POST", "pathContains": "nodegrouptagstates"}));
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    assert_mentions(
        it.kube.wait_for_reason("cost", "KubernetesError"),
        &["node group web", "NodeGroupTagState"],
    );
    controller.wait_for_passes(2);
    assert_eq!(it.aws.writes().len(), 0);
    proxy.fault(json!({"effect": "none"}));
    it.kube.wait_for_reason("cost", "InSync");
}

#[test]
fn a_policy_paused_in_the_middle_of_a_long_pass_stops_writing() {
    let it = Sandbox::shared();
    // Writes that hang make room for others, but only until 232 of them are in flight.
    it.aws.add_groups((0..260).map(|n| format!("group-{n}")));
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "effect": "hold-before"}));
    it.kube.apply("cost", TEAM);
    let _controller = it.launch().set("AWS_BURST", "1000").start();
    wait_until("held writes", || it.aws.ask::<u32>("held", json!({})) >= 16);
    it.kube.apply(
        "cost",
        "{selector: {}, mode: Audit, deletionPolicy: Delete, tags: {Team: ml}}",
    );
    wait_until("the controller to see it", || {
        it.kube.policy("cost").unwrap()["metadata"]["finalizers"].is_array()
    });
    it.aws.clear_faults();
    assert!(it.kube.wait_for_reason("cost", "Audited")["drifted"].as_u64() >= Some(28));
}

#[test]
fn a_change_is_logged_at_once_though_its_pass_never_ends() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let proxy = Proxy::new(&it);
    proxy.fault(
        json!({"effect": "hold-before", "method": "PUT", "pathContains": "nodegrouptagstates"}),
    );
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    proxy.wait_until_holding();
    let line = controller.log().pop().unwrap();
    assert_eq!(
        [&line["policy"], &line["node_group"], &line["changes"]],
        ["cost", "web", r#"set "Team" to "ml""#]
    );
    proxy.fault(json!({"effect": "none", "drop": true}));
}

#[test]
fn it_goes_on_after_the_api_server_restarts() {
    let it = Sandbox::start();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");

    it.aws.tell("restart-apiserver", json!({}));
    wait_until("the API server", || {
        it.kube
            .request(
                "GET",
                Kubernetes::POLICIES,
                "application/json",
                &Value::Null,
            )
            .is_ok()
    });
    it.kube.apply("cost", "{selector: {}, tags: {Env: prod}}");
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(
        it.aws.added_tags("web").into_keys().collect::<Vec<_>>(),
        ["Env"]
    );
}

fn change_state(it: &Sandbox, group: &str, spec: Value) -> String {
    let path = format!(
        "{}/{}",
        Kubernetes::STATES,
        it.kube.state(group).unwrap()["metadata"]["name"]
            .as_str()
            .unwrap()
    );
    it.kube.send("PATCH", &path, &json!({"spec": spec}));
    path
}

#[test]
fn a_state_that_cannot_be_read_or_is_of_another_cluster_is_left_alone_with_its_asg() {
    let it = Sandbox::start();
    loosen(&it, "nodegrouptagstates");
    it.aws.add_groups(["bad", "good"]);
    let other = json!({"clusterArn": "arn:aws:eks:us-east-1:123456789012:cluster/staging"});
    for (spec, cause) in [
        (json!({"ledger": {"Team": {"source": 7}}}), "cannot be read"),
        (other, "cluster/staging"),
    ] {
        it.kube
            .apply("cost", "{selector: {}, tags: {Team: ml, Old: x}}");
        let mut controller = it.controller();
        it.kube.wait_for_reason("cost", "InSync");
        controller.terminate();
        let path = change_state(&it, "bad", spec);
        let before = it.kube.get(&path);

        it.kube.apply("cost", TEAM);
        let mut controller = it.controller();
        assert_only_bad_fails(&it, "UnreadableState", &[cause, "kubectl delete ngts bad-"]);
        assert_eq!(
            (
                it.aws.value("good", "Old"),
                it.aws.value("bad", "Old"),
                it.kube.get(&path)
            ),
            (None, some("x"), before)
        );
        it.kube.delete(&path);
        it.kube.refresh("cost");
        it.kube.wait_for_reason("cost", "InSync");
        assert_eq!(it.aws.value("bad", "Old"), some("x"));
        controller.terminate();
    }
}

#[test]
fn a_ledger_restored_from_a_backup_puts_back_what_it_recorded() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "asgTags": {"Team": "old"}}));
    it.kube.apply("cost", TEAM);
    let mut controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    controller.terminate();

    let mut backup = it.kube.state("web").unwrap();
    backup["metadata"] = json!({"name": backup["metadata"]["name"]});
    backup["status"].take();
    it.kube.delete(Kubernetes::STATES);
    it.kube.send("POST", Kubernetes::STATES, &backup);
    it.kube.apply("cost", "{selector: {}}");
    let _controller = it.controller();
    wait_for_equal(|| it.aws.value("web", "Team"), some("old"));
}

#[test]
fn a_tag_that_another_controller_keeps_stripping_is_contested() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let controller = it.controller();
    for _ in 0..6 {
        wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
        it.aws.delete_tag("web", "Team");
    }
    let status = it.kube.wait_for_reason("cost", "Contested");
    controller.wait_for_passes(3);
    assert_eq!(
        (
            status["recentRepairs"].as_array().unwrap().len(),
            it.aws.value("web", "Team")
        ),
        (5, None)
    );
}
