//! `explain`, when the autoscaler has asked for a node, has refused the pod, or is not running.

use sandbox::{Kubernetes, Sandbox, node};
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    explain::{command, create, with_namespaces},
    plan::ran,
};

const NO_CAPACITY: &str = "We currently do not have sufficient m5.large capacity.";

fn with_a_pod() -> Sandbox {
    let it = with_namespaces();
    it.aws.add_groups(["web"]);
    it.kube.add_unschedulable_pod("app", json!({}));
    it
}

/// The exit code, and the verdict and causes of the last group, which is `web`.
#[track_caller]
fn assert_answer(it: &Sandbox, code: i32, verdict: &str, reasons: &[&str]) {
    let (found_code, output, error) = ran(&mut command(it, "explain -ojson"));
    let answer: Value = serde_json::from_str(&output).expect(&error);
    let group = answer["pods"][0]["nodeGroups"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    let causes = group["causes"].as_array().unwrap().iter();
    let found_reasons: Vec<_> = causes
        .map(|cause| cause["reason"].as_str().unwrap())
        .collect();
    assert_eq!(
        (found_code, &group["verdict"], &found_reasons[..]),
        (code, &json!(verdict), reasons),
        "{output}"
    );
}

#[test]
fn a_requested_node_is_followed_through_its_asgs_activities() {
    let it = with_a_pod();
    it.aws.put_group(json!({"name": "idle", "maxSize": 0}));
    assert_answer(&it, 0, "WouldWake", &[]);
    assert_eq!(it.aws.count("DescribeScalingActivities"), 0);

    it.aws.put_group(json!({"name": "web", "desiredSize": 1}));
    assert_answer(&it, 0, "WouldWake", &["NodeRequested"]);
    assert_eq!(it.aws.count("DescribeScalingActivities"), 1);

    for status in ["Failed", "Cancelled"] {
        it.aws.tell(
            "add-activity",
            json!({"group": "web", "status": status, "message": NO_CAPACITY}),
        );
        assert_answer(&it, 1, "WouldNotWake", &["LaunchFailed"]);
    }
    insta::assert_snapshot!("launch_failed", ran(&mut command(&it, "explain")).1);

    it.aws
        .put_group(json!({"name": "web", "instanceIds": ["i-1"]}));
    for (minutes, code, verdict, reason) in [
        (14, 0, "WouldWake", "NodeRequested"),
        (16, 1, "WouldNotWake", "NotJoined"),
    ] {
        let launch = json!({"group": "web", "status": "Successful", "instance": "i-1", "minutesAgo": minutes});
        it.aws.tell("add-activity", launch);
        assert_answer(&it, code, verdict, &[reason]);
    }
    it.kube
        .send("POST", Kubernetes::NODES, &node("i-1", "web", 0));
    assert_answer(&it, 0, "WouldWake", &[]);
}

#[test]
fn a_role_that_may_not_read_activities_loses_only_those() {
    let it = with_a_pod();
    it.aws.put_group(json!({"name": "web", "desiredSize": 1}));
    it.aws
        .fault(json!({"effect": "deny", "action": "DescribeScalingActivities"}));
    assert_answer(&it, 0, "WouldWake", &["NodeRequested"]);
    let text = ran(&mut command(&it, "explain")).1;
    assert_mentions(
        text,
        &[
            "Whether the launch failed is not known",
            "autoscaling:DescribeScalingActivities",
        ],
    );
}

#[test]
fn an_autoscaler_without_a_ready_replica_or_with_an_unhealthy_cluster_is_down() {
    let it = with_a_pod();
    let labels = json!({"app": "cluster-autoscaler"});
    let flags = [
        "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled",
        "--status-config-map-name=ca",
    ];
    let container = json!({"name": "c", "image": "cluster-autoscaler:v1.31.5", "args": flags});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    create(
        &it,
        vec![json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "ca", "namespace": "kube-system", "labels": labels},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        })],
    );
    let (code, text, _) = ran(&mut command(&it, "explain"));
    assert_eq!(code, 1);
    assert_mentions(
        text.lines().next().unwrap(),
        &["Cluster Autoscaler is not running"],
    );

    let path = "/apis/apps/v1/namespaces/kube-system/deployments/ca";
    it.kube
        .send("PATCH", path, &json!({"spec": {"replicas": 1}}));
    assert_answer(&it, 1, "WouldNotWake", &["AutoscalerDown"]);
    let ready = json!({"status": {"replicas": 1, "readyReplicas": 1}});
    it.kube.send("PATCH", &format!("{path}/status"), &ready);
    assert_answer(&it, 0, "WouldWake", &[]);

    let status = json!({"metadata": {"name": "ca"}, "data": {"status": "clusterWide: {health: {status: Unhealthy}}"}});
    it.kube
        .send("POST", "/api/v1/namespaces/kube-system/configmaps", &status);
    assert_answer(&it, 1, "WouldNotWake", &["AutoscalerDown"]);
}

#[test]
fn only_the_autoscalers_latest_recent_word_on_this_very_pod_is_a_disagreement() {
    let it = with_a_pod();
    let uid = it.kube.get(&format!("{}/app", Kubernetes::PODS)).unwrap()["metadata"]["uid"].take();
    let add_event = |reason: &str, uid: &Value, last_seen: Value| {
        let event = json!({
            "metadata": {"generateName": "app-"},
            "involvedObject": {"kind": "Pod", "namespace": "default", "name": "app", "uid": uid},
            "reason": reason,
            "message": "1 Insufficient cpu\u{1b}[2J",
            "lastTimestamp": last_seen,
        });
        it.kube
            .send("POST", "/api/v1/namespaces/default/events", &event);
    };
    add_event("NotTriggerScaleUp", &uid, json!("2020-01-01T00:00:00Z"));
    add_event("NotTriggerScaleUp", &json!("an-earlier-pod"), Value::Null);
    assert_answer(&it, 0, "WouldWake", &[]);

    add_event("NotTriggerScaleUp", &uid, Value::Null);
    assert_answer(&it, 1, "Unknown", &["Disagrees"]);
    assert_mentions(
        ran(&mut command(&it, "explain app")).1,
        &[r"1 Insufficient cpu\u{1b}[2J"],
    );

    add_event("TriggeredScaleUp", &uid, json!("2100-01-01T00:00:00Z"));
    assert_answer(&it, 0, "WouldWake", &[]);
}
