//! Scale from zero, discovery, priorities and self-managed groups.

use sandbox::{Kubernetes, Sandbox, node, output, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEMPLATE, assert_mentions, some, tags};

const SPOT_FIRST: &str = "selector: {matchLabels: {eks.amazonaws.com/capacityType: SPOT}}
deletionPolicy: Delete
autoscaler: {expanderPriority: 50}";

fn priorities(it: &Sandbox) -> Value {
    let text = it.kube.get(Kubernetes::PRIORITIES).unwrap_or_default()["data"]["priorities"].take();
    text.as_str().map_or(Value::Null, |text| serde_saphyr::from_str(text).unwrap())
}

#[test]
fn a_group_learns_from_a_node_and_keeps_its_tags_at_zero_and_over_a_restart() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "gpu", "diskSize": 100}));
    it.kube.apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {learn: {labels: [rack], taints: ['*']}}}}");
    let mut controller = it.controller();
    wait_for_equal(|| it.aws.value("gpu", &format!("{TEMPLATE}/resources/ephemeral-storage")), some("88064Mi"));

    let [mut settled, mut cordoned, mut unready, mut other] = ["a", "b", "c", "d"].map(|name| node(name, "gpu", 3));
    settled["metadata"]["labels"]["rack"] = json!("r1");
    settled["spec"]["taints"] = json!([{"key": "boot", "effect": "NoSchedule"}]);
    settled["status"]["allocatable"]["nvidia.com/gpu"] = json!("4");
    cordoned["spec"]["unschedulable"] = json!(true);
    unready["status"]["conditions"][2]["status"] = json!("False");
    other["metadata"]["labels"]["eks.amazonaws.com/nodegroup"] = json!("other");
    [&cordoned, &unready, &other, &settled].iter().for_each(|node| _ = it.kube.send("POST", Kubernetes::NODES, node));
    let learned = tags([
        ("…/label/eks.amazonaws.com/capacityType", "ON_DEMAND", false),
        ("…/label/eks.amazonaws.com/nodegroup", "gpu", false),
        ("…/label/rack", "r1", false),
        ("…/resources/cpu", "1930m", false),
        ("…/resources/ephemeral-storage", "17397Mi", false),
        ("…/resources/memory", "7134Mi", false),
        ("…/resources/nvidia.com/gpu", "4", false),
        ("…/resources/pods", "29", false),
        ("…/taint/boot", ":NoSchedule", false),
    ]);
    wait_for_equal(|| it.aws.added_tags("gpu"), learned.clone());

    it.kube.delete(&format!("{}/a", Kubernetes::NODES));
    controller.wait_for_passes(2);
    controller.terminate();
    it.controller().wait_for_passes(2);
    assert_eq!((it.aws.added_tags("gpu"), it.aws.writes().len()), (learned, 2));
    let status = &it.kube.state("gpu").unwrap()["status"];
    assert_eq!(
        (&status["nodeSeen"], &status["tags"][format!("{TEMPLATE}/label/rack")]["source"]),
        (&json!(true), &json!("Learned"))
    );
}

#[test]
fn no_node_and_no_heartbeat_starts_a_pass() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("zero", "{selector: {}, mode: Audit, autoscaler: {nodeTemplate: {}}}");
    let controller = it.launch().set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("zero", "Audited");

    it.kube.send("POST", Kubernetes::NODES, &node("a", "web", 0));
    for second in 10..60 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2021-01-01T00:00:{second}Z"), "lastTransitionTime": "2020-01-01T00:00:00Z"});
        it.kube.send("PATCH", &format!("{}/a/status", Kubernetes::NODES), &json!({"status": {"conditions": [ready]}}));
    }
    it.kube.refresh("zero");
    assert_eq!((controller.passes(), &it.kube.state("web").unwrap()["status"]["nodeSeen"]), (2, &json!(true)));
}

#[test]
fn storage_comes_from_the_users_launch_template_and_stays_while_that_cannot_be_read() {
    let it = Sandbox::shared();
    let put =
        |size| it.aws.tell("put-launch-template", json!({"name": "lt", "disks": {"/dev/xvda": 4, "/dev/xvdb": size}}));
    it.aws.put_group(json!({"name": "web", "amiType": "BOTTLEROCKET_x86_64", "launchTemplate": put(200)}));
    it.kube.apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let _controller = it.controller();
    let storage = || it.aws.value("web", &format!("{TEMPLATE}/resources/ephemeral-storage"));
    wait_for_equal(storage, some("177152Mi"));

    it.aws.fault(json!({"action": "DescribeLaunchTemplateVersions", "effect": "deny"}));
    it.aws.put_group(json!({"name": "web", "launchTemplate": put(100), "labels": {"tier": "batch"}}));
    it.kube.refresh("zero");
    wait_for_equal(|| it.aws.value("web", &format!("{TEMPLATE}/label/tier")), some("batch"));
    assert_mentions(
        it.kube.wait_for_reason("zero", "AccessDenied"),
        &["ec2:DescribeLaunchTemplateVersions", "version 2"],
    );
    assert_eq!(storage(), some("177152Mi"));
    it.aws.clear_faults();
    wait_for_equal(storage, some("88064Mi"));
}

#[test]
fn discovery_goes_off_and_comes_back_as_it_was() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "old", "asgTags": {"k8s.io/cluster-autoscaler/prod": ["true", false]}}));
    let (before, _controller) = (it.aws.tags("old"), it.controller());
    it.kube.apply("drain", "{selector: {}, deletionPolicy: Delete, autoscaler: {discovery: Disabled}}");
    it.kube.wait_for_reason("drain", "InSync");
    assert_eq!(
        Vec::from_iter(it.aws.tags("old").into_keys()),
        ["eks:cluster-name", "eks:nodegroup-name", "kubernetes.io/cluster/prod"]
    );
    output(it.kubectl().args(["delete", "ngtp", "drain", "--timeout=90s"]));
    assert_eq!(it.aws.tags("old"), before);
}

#[test]
fn priorities_follow_a_replaced_group_and_leave_every_group_usable() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "eks-spot.1"}));
    it.aws.add_groups(["spot-big"]);
    it.kube.apply("spot", SPOT_FIRST);
    let controller = it.controller();
    it.kube.wait_for_reason("spot", "InSync");
    assert_eq!(priorities(&it), json!({"50": [r"^eks-spot\.1$"], "0": [".*"]}));

    it.aws.tell("delete-node-group", json!({"name": "spot"}));
    it.aws.put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "eks-spot-2"}));
    wait_for_equal(|| priorities(&it), json!({"50": ["^eks-spot-2$"], "0": [".*"]}));
    let at_rest = it.kube.get(Kubernetes::PRIORITIES);
    controller.wait_for_passes(2);
    assert_eq!(it.kube.get(Kubernetes::PRIORITIES), at_rest);

    it.kube.delete_policy("spot");
    wait_for_equal(|| it.kube.policy("spot"), None);
    assert_eq!((priorities(&it), it.aws.writes().len()), (json!({"0": [".*"]}), 0));
}

#[test]
fn a_hand_written_config_map_is_untouched_until_the_suggested_command_is_run() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "asg"}));
    let theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-autoscaler-priority-expander"}, "data": {"priorities": "10: ['.*spot.*']", "note": "theirs"}});
    let theirs = it.kube.try_apply(Kubernetes::PRIORITIES, &theirs).unwrap();
    it.kube.apply("spot", SPOT_FIRST);
    let controller = it.controller();
    let status = it.kube.wait_for_reason("spot", "ForeignConfigMap");
    controller.wait_for_passes(2);
    assert_eq!(it.kube.get(Kubernetes::PRIORITIES), Some(theirs));

    let (_, command) = status["findings"][0]["message"].as_str().unwrap().split_once("run: kubectl ").unwrap();
    output(it.kubectl().args(command.split(' ')));
    it.kube.wait_for_reason("spot", "InSync");
    assert_eq!(priorities(&it), json!({"50": ["^asg$"], "0": [".*"]}));
    assert_eq!(it.kube.get(Kubernetes::PRIORITIES).unwrap()["data"]["note"], "theirs");
}

#[test]
fn a_self_managed_group_is_tagged_on_request_learns_by_provider_id_and_is_released() {
    let it = Sandbox::shared();
    it.aws.add_groups(["managed"]);
    let mut template = it.aws.tell("put-launch-template", json!({"name": "lt", "disks": {"/dev/xvda": 100}}));
    template["version"] = json!("$Latest");
    let own = json!({"alpha.eksctl.io/nodegroup-name": "legacy", "k8s.io/cluster-autoscaler/prod": "true"});
    it.aws.tell(
        "put-self-managed",
        json!({"name": "asg-1", "tags": own, "launchTemplate": template, "mixedInstanceTypes": ["m5.large"]}),
    );
    it.aws.tell("put-self-managed", json!({"name": "shared", "tags": {"kubernetes.io/cluster/prod": "shared"}}));
    it.aws.tell("put-self-managed", json!({"name": "of-staging", "cluster": "staging"}));
    let before = it.aws.all_tags();
    let spec =
        "tags: {Name: $(nodeGroup)}, autoscaler: {discovery: Enabled, nodeTemplate: {learn: {resources: [memory]}}}";
    it.kube.apply("own", &format!("{{selector: {{kinds: [SelfManaged]}}, deletionPolicy: Delete, {spec}}}"));
    let _controller = it.controller();
    assert_eq!(it.kube.wait_for_reason("own", "InSync")["matched"], 1);
    let value = |key: &str| it.aws.value("asg-1", &key.replace('…', TEMPLATE));
    let keys = [
        "Name",
        "k8s.io/cluster-autoscaler/enabled",
        "k8s.io/cluster-autoscaler/prod",
        "…/resources/ephemeral-storage",
    ];
    assert_eq!(keys.map(value), ["legacy", "true", "true", "88064Mi"].map(some));

    let instance = it.aws.tell("launch-instances", json!({"group": "asg-1"}))[0]["id"].take();
    it.kube.send("POST", Kubernetes::NODES, &node(instance.as_str().unwrap(), "", 0));
    wait_for_equal(|| value("…/resources/memory"), some("7134Mi"));
    it.kube.delete_policy("own");
    wait_for_equal(|| it.kube.policy("own"), None);
    assert_eq!(it.aws.all_tags(), before);
}
