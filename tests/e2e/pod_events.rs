//! The Event `NoNodeGroup`, which tells a pod's owner why no node comes.

use sandbox::{Proxy, Sandbox, output, wait_for, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{
    TEMPLATE, assert_mentions, chart,
    explain::{asking, command, create, pod, with_namespaces},
    plan::ran,
};

const ZERO: &str = "{selector: {}, autoscaler: {nodeTemplate: {}}}";

fn add_overdue_pod(it: &Sandbox, name: &str, spec: Value) {
    create(it, vec![pod("ml", name, spec)]);
    it.kube.mark_long_unschedulable("ml", name);
}

fn too_large() -> Value {
    json!({"containers": asking(json!({"cpu": 64}))})
}

/// The notes of the pod's Events, oldest first.
fn notes_on(it: &Sandbox, pod: &str) -> Vec<String> {
    let mut events = it.kube.list("/apis/events.k8s.io/v1/namespaces/ml/events");
    events.retain(|event| event["regarding"]["name"] == pod);
    events.sort_by_key(|event| event["eventTime"].to_string());
    let notes = events
        .iter()
        .map(|event| event["note"].as_str().unwrap().to_owned());
    notes.collect()
}

#[track_caller]
fn wait_for_note(it: &Sandbox, pod: &str, position: usize) -> String {
    wait_for("the Event", || notes_on(it, pod).get(position).cloned())
}

fn pending_pods(cause: &str) -> String {
    format!("pending_pods{{cause=\"{cause}\"}}")
}

fn token_of(it: &Sandbox, account: &str) -> String {
    let token = output(it.kubectl().args(["create", "token", "-n", "ml", account]));
    token.trim().to_owned()
}

fn kubectl(it: &Sandbox, arguments: &str) {
    output(it.kubectl().args(arguments.split(' ')));
}

#[test]
fn on_the_charts_rbac_a_user_who_can_read_only_the_namespace_sees_the_answer() {
    let it = Sandbox::bare("current");
    let deployed = chart::install(&it, "pollInterval=1s");
    for arguments in [
        "create namespace ml",
        "create serviceaccount developer -n ml",
        "create role reader -n ml --verb=get,list --resource=pods,events",
        "create rolebinding reader -n ml --role=reader --serviceaccount=ml:developer",
        "create serviceaccount operator -n ml",
        "create clusterrolebinding viewer --clusterrole=nodegroup-tagger-viewer --serviceaccount=ml:operator",
    ] {
        kubectl(&it, arguments);
    }
    let false_tag = json!({format!("{TEMPLATE}/resources/nvidia.com/gpu"): "0"});
    it.aws
        .put_group(json!({"name": "gpu-a", "instanceTypes": ["g5.xlarge"], "asgTags": false_tag}));
    it.kube.apply(
        "zero",
        "{selector: {}, existingTags: Keep, autoscaler: {nodeTemplate: {}}}",
    );

    // This pod makes the controller read every kind of object that it may need.
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "ebs"},
        "provisioner": "ebs.csi.aws.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let driver = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "lvm"}, "spec": {"storageCapacity": true}});
    create(&it, vec![class, driver]);
    let claim = json!({"storageClassName": "ebs", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "containers": asking(json!({"nvidia.com/gpu": 1})),
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}],
        "topologySpreadConstraints": [{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    });
    add_overdue_pod(&it, "train-0", spec);

    let (controller, proxy) = chart::replica(&it, &deployed, "first");
    wait_for_note(&it, "train-0", 0);
    let as_developer = it.kubeconfig_for(None, Some(&token_of(&it, "developer")), "ml");
    let described = output(
        it.kubectl()
            .env("KUBECONFIG", as_developer)
            .args(["describe", "pod", "train-0"]),
    );
    assert_mentions(
        described,
        &[
            "Warning",
            "NoNodeGroup",
            "Closest: gpu-a",
            "each g5.xlarge has 1",
            "{prune: true}",
        ],
    );
    wait_for_equal(|| controller.metric(&pending_pods("Resource")), Some(1.0));

    let viewer = Proxy::new(&it);
    let as_operator =
        it.kubeconfig_for(Some(&viewer.server), Some(&token_of(&it, "operator")), "ml");
    for (arguments, code) in [
        ("explain train-0", 1),
        ("explain -A", 1),
        ("show", 0),
        ("plan", 0),
    ] {
        let (found, output, error) = ran(command(&it, arguments).env("KUBECONFIG", &as_operator));
        assert_eq!(found, code, "{arguments}: {output}{error}");
    }
    let mut refused = [proxy.calls(), viewer.calls()].concat();
    refused.retain(|request| request["status"] == 403);
    assert_eq!(refused, [Value::Null; 0]);

    it.kube.apply(
        "zero",
        "{selector: {}, autoscaler: {nodeTemplate: {prune: true}}}",
    );
    wait_for_equal(|| controller.metric(&pending_pods("Resource")), None);
    assert_eq!(notes_on(&it, "train-0").len(), 1);
}

#[test]
fn a_pod_gets_one_event_for_each_answer_and_none_while_it_would_be_served() {
    let it = with_namespaces();
    it.aws.put_group(json!({"name": "web", "maxSize": 0}));
    it.kube.apply("zero", ZERO);
    let controller = it.controller();
    add_overdue_pod(&it, "app", json!({}));
    assert_mentions(wait_for_note(&it, "app", 0), &["maximum size of 0"]);

    it.aws
        .put_group(json!({"name": "web", "maxSize": 1, "desiredSize": 1}));
    wait_for_equal(|| controller.metric(&pending_pods("AtMaxSize")), None);
    assert_eq!(notes_on(&it, "app").len(), 1);

    let message = format!("no capacity\u{202e}\n{}", "é".repeat(2000));
    it.aws.tell(
        "add-activity",
        json!({"group": "web", "status": "Failed", "message": message}),
    );
    let note = wait_for_note(&it, "app", 1);
    assert!(note.len() <= 1024, "{note}");
    assert_mentions(
        note,
        &[
            "the launch failed",
            r"no capacity\u{202e}\néé",
            "add instance types or zones",
        ],
    );

    // A later pod's Event shows that another round has looked at the first pod.
    add_overdue_pod(&it, "large", too_large());
    wait_for_note(&it, "large", 0);
    assert_eq!(notes_on(&it, "app").len(), 2);
    it.kube.delete("/api/v1/namespaces/ml/pods");
    wait_for_equal(|| controller.metric(&pending_pods("LaunchFailed")), None);
}

#[test]
fn a_group_that_no_policy_selects_can_serve_a_pod_and_one_in_doubt_prevents_the_event() {
    let it = with_namespaces();
    it.aws.add_groups(["web"]);
    let discovered = json!({"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned"});
    it.aws.tell("put-self-managed", json!({"name": "gpu", "tags": discovered, "userData": "", "mixedInstanceTypes": ["g5.xlarge"]}));
    it.kube.apply("zero", ZERO);
    add_overdue_pod(
        &it,
        "served",
        json!({"containers": asking(json!({"nvidia.com/gpu": 1}))}),
    );
    add_overdue_pod(
        &it,
        "in-doubt",
        json!({"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}),
    );
    add_overdue_pod(&it, "large", too_large());

    let controller = it.controller();
    assert_mentions(wait_for_note(&it, "large", 0), &["Closest: gpu"]);
    assert_eq!(controller.metric(&pending_pods("Resource")), Some(1.0));
    assert_eq!(it.kube.list("/api/v1/namespaces/ml/events").len(), 1);
    assert_eq!(
        it.aws
            .added_tags("gpu")
            .keys()
            .filter(|key| key.starts_with(TEMPLATE))
            .count(),
        0
    );
}

#[test]
fn without_an_overdue_pod_nothing_is_read_and_a_refused_read_costs_only_its_own_feature() {
    let it = with_namespaces();
    it.aws.put_group(json!({"name": "web", "desiredSize": 1}));
    it.aws
        .fault(json!({"effect": "deny", "action": "DescribeScalingActivities"}));
    it.kube.apply("zero", ZERO);
    create(&it, vec![pod("ml", "not-tried-yet", too_large())]);
    let proxy = Proxy::new(&it);
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    it.kube.wait_for_reason("zero", "InSync");
    controller.wait_for_passes(3);
    let rounds = || {
        let calls = proxy.calls();
        calls
            .iter()
            .filter(|call| call["path"].as_str().unwrap().contains("daemonsets"))
            .count()
    };
    assert_eq!(
        (rounds(), it.aws.count("DescribeScalingActivities")),
        (0, 0)
    );

    add_overdue_pod(&it, "large", too_large());
    wait_for_note(&it, "large", 0);
    wait_until("a third round", || rounds() >= 3);
    assert_eq!(it.aws.count("DescribeScalingActivities"), 1);
    controller.wait_for_log("Events on pending pods cannot mention a failed launch");
    it.kube.wait_for_reason("zero", "InSync");
}
