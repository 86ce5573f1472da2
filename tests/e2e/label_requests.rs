//! Labels that pending pods ask for, and what else is known of a node before it boots.

use sandbox::{Kubernetes, Sandbox, node, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{
    TEMPLATE, assert_mentions,
    chart::{install, replica},
    explain::command,
    plan::ran,
    some,
};

const ZERO: &str = "{selector: {}, autoscaler: {nodeTemplate: {}}}";
const SECRET: &str = "a-password-in-the-environment";

fn template_tag(it: &Sandbox, group: &str, rest: &str) -> Option<String> {
    it.aws.value(group, &format!("{TEMPLATE}/{rest}"))
}

fn label_tag(it: &Sandbox, number: usize) -> Option<String> {
    template_tag(it, "web", &format!("label/example.com/label-{number}"))
}

fn selecting(number: usize) -> Value {
    let container =
        json!({"name": "c", "image": "none", "env": [{"name": "KEY", "value": SECRET}]});
    json!({"nodeSelector": {format!("example.com/label-{number}"): "value"}, "containers": [container]})
}

/// The group `web` has a node that has long been Ready, under the usual policy.
fn with_a_node(it: &Sandbox) {
    it.kube.allow_pods();
    it.aws
        .put_group(json!({"name": "web", "instanceIds": ["a"]}));
    it.kube
        .send("POST", Kubernetes::NODES, &node("a", "web", 0));
    it.kube.apply("zero", ZERO);
}

/// Waits until the running controller has learned from the node, and then has seen it go.
fn scale_to_zero(it: &Sandbox) {
    it.kube.wait_for_reason("zero", "InSync");
    it.kube.delete(Kubernetes::NODES);
    it.aws.put_group(json!({"name": "web", "instanceIds": []}));
    it.kube.refresh("zero");
}

fn may_watch_pods(it: &Sandbox) -> bool {
    let mut kubectl = it.kubectl();
    kubectl.args(["auth", "can-i", "watch", "pods", "-A"]);
    kubectl.arg("--as=system:serviceaccount:ops:nodegroup-tagger");
    kubectl.output().unwrap().status.success()
}

#[test]
fn on_the_charts_rbac_a_pod_gets_its_label_without_a_poll_and_only_under_watch_pods() {
    let it = Sandbox::bare("current");
    let pod = install(&it, "pollInterval=1h,resyncInterval=1h");
    with_a_node(&it);
    let (mut controller, _proxy) = replica(&it, &pod, "watching");
    scale_to_zero(&it);

    // The scheduler has not looked at the first pod, so only the second asks.
    it.kube.add_pod("new", selecting(0));
    it.kube.add_unschedulable_pod("stuck", selecting(1));
    wait_for_equal(|| label_tag(&it, 1), some("value"));
    it.kube.bind_pod("stuck", "elsewhere");
    let status = it.kube.refresh("zero");
    assert_eq!(
        (&status["watchingPods"], &status["findings"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(
        [label_tag(&it, 0), label_tag(&it, 1)],
        [None, some("value")]
    );
    let state = it.kube.state("web").unwrap();
    assert_eq!(
        state["spec"]["requestedLabels"],
        json!(["example.com/label-1"])
    );
    assert!(!format!("{state} {}", controller.log_text()).contains(SECRET));
    controller.terminate();

    let pod = install(&it, "watchPods=false");
    wait_until("the RBAC to change", || !may_watch_pods(&it));
    it.kube.mark_unschedulable("new");
    let (_controller, proxy) = replica(&it, &pod, "not-watching");
    let status = it.kube.refresh("zero");
    assert_eq!(
        (&status["watchingPods"], &status["findings"]),
        (&json!(false), &Value::Null)
    );
    assert_eq!(
        [label_tag(&it, 0), label_tag(&it, 1)],
        [None, some("value")]
    );
    assert!(
        proxy
            .calls()
            .iter()
            .all(|call| !call["path"].to_string().contains("/pods"))
    );
}

#[test]
fn without_the_right_to_watch_pods_the_policy_is_ready_and_recovers_once_it_is_granted() {
    let it = Sandbox::bare("current");
    let pod = install(&it, "pollInterval=300ms");
    install(&it, "watchPods=false");
    wait_until("the RBAC to change", || !may_watch_pods(&it));
    with_a_node(&it);
    let (_controller, _proxy) = replica(&it, &pod, "only");
    scale_to_zero(&it);
    it.kube.add_unschedulable_pod("stuck", selecting(1));
    let status = it.kube.wait_for_reason("zero", "InSync");
    assert_mentions(
        &status["findings"],
        &["MissingPermission", "cannot watch pods"],
    );

    install(&it, "watchPods=true");
    wait_for_equal(|| label_tag(&it, 1), some("value"));
    wait_for_equal(|| it.kube.refresh("zero")["findings"].take(), Value::Null);
}

#[test]
fn plan_and_explain_know_what_pods_ask_for() {
    let it = Sandbox::start();
    with_a_node(&it);
    let mut controller = it.controller();
    scale_to_zero(&it);
    controller.terminate();

    let manifest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "next"}, "spec": selecting(2)});
    let explain_manifest = || {
        ran(command(&it, "explain")
            .arg("-f")
            .arg(it.file(manifest.to_string())))
    };
    let (code, text, _) = explain_manifest();
    assert_eq!(code, 0, "{text}");
    assert_mentions(text, &["web will scale up", "once the pod exists"]);

    it.kube.add_unschedulable_pod("stuck", selecting(1));
    let (_, text, _) = ran(&mut command(&it, "plan"));
    assert_mentions(
        text,
        &[
            "label/example.com/label-1 = \"value\"",
            "a pending pod asks for it",
        ],
    );
    let (code, text, _) = ran(&mut command(&it, "explain stuck"));
    assert_eq!(code, 1, "{text}");
    assert_mentions(text, &["is about to fix the tag"]);

    let _controller = it.launch().set("WATCH_PODS", "false").start();
    it.kube.refresh("zero");
    let (code, text, _) = explain_manifest();
    assert_eq!(code, 1, "{text}");
    assert_mentions(text, &["learn: {labels:", "watchPods"]);
    let (_, text, _) = ran(&mut command(&it, "explain stuck"));
    assert_mentions(text, &["learn: {labels:", "watchPods"]);
    let (code, text, _) = ran(&mut command(&it, "plan"));
    assert_eq!(code, 0, "{text}");
}

#[test]
fn on_the_charts_rbac_csi_drivers_scripts_cpu_options_and_neuron_devices_reach_the_tags() {
    let it = Sandbox::bare("current");
    let pod = install(&it, "pollInterval=300ms");
    it.aws.tell("put-cluster", json!({"version": "1.37"}));
    for name in ["efs.csi.aws.com", "ebs.csi.aws.com"] {
        let driver = json!({"metadata": {"name": name}, "spec": {}});
        it.kube
            .send("POST", "/apis/storage.k8s.io/v1/csidrivers", &driver);
    }
    let template = json!({
        "name": "ci",
        "userData": "#!/bin/bash\nbootstrap.sh --kubelet-extra-args '--node-labels=role=ci'",
        "cpuOptions": {"ThreadsPerCore": 1},
    });
    let template = it.aws.tell("put-launch-template", template);
    it.aws.put_group(
        json!({"name": "ci", "instanceTypes": ["m5.4xlarge"], "launchTemplate": template}),
    );
    it.aws
        .put_group(json!({"name": "ml", "instanceTypes": ["trn3.48xlarge"]}));
    it.kube.apply("zero", ZERO);
    let (_controller, _proxy) = replica(&it, &pod, "only");
    it.kube.wait_for_reason("zero", "InSync");

    for (group, tag, value) in [
        ("ci", "csi-driver", "ebs.csi.aws.com,efs.csi.aws.com"),
        ("ci", "label/role", "ci"),
        ("ci", "resources/cpu", "8100m"),
        ("ml", "resources/aws.amazon.com/neuron", "16"),
        ("ml", "resources/nvidia.com/gpu", "0"),
    ] {
        wait_for_equal(|| template_tag(&it, group, tag), some(value));
    }
}
