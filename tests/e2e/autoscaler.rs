//! Scale from zero, discovery, priorities and self-managed groups.

use sandbox::{Kubernetes, Sandbox, node, output, wait_for_equal};
use serde_json::{Value, json};

use crate::{
    TEMPLATE, assert_mentions,
    plan::{plan, ran},
    some, tags,
};

const SPOT_FIRST: &str = "selector: {matchLabels: {eks.amazonaws.com/capacityType: SPOT}}
deletionPolicy: Delete
autoscaler: {expanderPriority: 50}";

fn priorities(it: &Sandbox) -> Value {
    let text = it.kube.get(Kubernetes::PRIORITIES).unwrap_or_default()["data"]["priorities"].take();
    text.as_str()
        .map_or(Value::Null, |text| serde_saphyr::from_str(text).unwrap())
}

#[test]
fn a_group_learns_from_a_node_and_keeps_its_tags_at_zero_and_over_a_restart() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "gpu", "diskSize": 100, "instanceIds": ["a", "b", "c"]}));
    it.kube.apply(
        "zero",
        "{selector: {}, autoscaler: {nodeTemplate: {learn: {labels: [rack], taints: ['*']}}}}",
    );
    let mut controller = it.controller();
    wait_for_equal(
        || {
            it.aws
                .value("gpu", &format!("{TEMPLATE}/resources/ephemeral-storage"))
        },
        some("91136Mi"),
    );

    let [mut settled, mut cordoned, mut unready, mut outside_the_asg] =
        ["a", "b", "c", "d"].map(|name| node(name, "gpu", 3));
    settled["metadata"]["labels"]["rack"] = json!("r1");
    settled["spec"]["taints"] = json!([{"key": "boot", "effect": "NoSchedule"}]);
    settled["status"]["allocatable"]["nvidia.com/gpu"] = json!("4");
    cordoned["spec"]["unschedulable"] = json!(true);
    unready["status"]["conditions"][2]["status"] = json!("False");
    outside_the_asg["status"]["allocatable"]["example.com/made-up"] = json!("1");
    for node in &[&cordoned, &unready, &outside_the_asg, &settled] {
        it.kube.send("POST", Kubernetes::NODES, node);
    }
    let learned = tags([
        ("…/label/eks.amazonaws.com/capacityType", "ON_DEMAND", false),
        ("…/label/eks.amazonaws.com/nodegroup", "gpu", false),
        ("…/label/rack", "r1", false),
        ("…/resources/cpu", "2030m", false),
        ("…/resources/ephemeral-storage", "17397Mi", false),
        ("…/resources/memory", "7134Mi", false),
        ("…/resources/nvidia.com/gpu", "4", false),
        ("…/resources/pods", "30", false),
        ("…/taint/boot", ":NoSchedule", false),
    ]);
    wait_for_equal(|| it.aws.added_tags("gpu"), learned.clone());

    it.kube.delete(&format!("{}/a", Kubernetes::NODES));
    controller.wait_for_passes(2);
    controller.terminate();
    it.controller().wait_for_passes(2);
    assert_eq!(
        (it.aws.added_tags("gpu"), it.aws.writes().len()),
        (learned, 2)
    );
    let status = &it.kube.state("gpu").unwrap()["status"];
    assert_eq!(
        (
            &status["nodeSeen"],
            &status["tags"][format!("{TEMPLATE}/label/rack")]["source"]
        ),
        (&json!(true), &json!("Learned"))
    );
}

#[test]
fn no_node_and_no_heartbeat_starts_a_pass() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "instanceIds": ["a"]}));
    it.kube.apply(
        "zero",
        "{selector: {}, mode: Audit, autoscaler: {nodeTemplate: {}}}",
    );
    let controller = it.launch().set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("zero", "Audited");

    it.kube
        .send("POST", Kubernetes::NODES, &node("a", "web", 0));
    for second in 10..60 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2021-01-01T00:00:{second}Z"), "lastTransitionTime": "2020-01-01T00:00:00Z"});
        it.kube.send(
            "PATCH",
            &format!("{}/a/status", Kubernetes::NODES),
            &json!({"status": {"conditions": [ready]}}),
        );
    }
    it.kube.refresh("zero");
    assert_eq!(
        (
            controller.passes(),
            &it.kube.state("web").unwrap()["status"]["nodeSeen"]
        ),
        (2, &json!(true))
    );
}

#[test]
fn storage_comes_from_the_users_launch_template_and_stays_while_that_cannot_be_read() {
    let it = Sandbox::shared();
    let put = |size| {
        it.aws.tell(
            "put-launch-template",
            json!({"name": "lt", "disks": {"/dev/xvda": 4, "/dev/xvdb": size}}),
        )
    };
    it.aws.put_group(
        json!({"name": "web", "amiType": "BOTTLEROCKET_x86_64", "launchTemplate": put(200)}),
    );
    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let _controller = it.controller();
    let storage = || {
        it.aws
            .value("web", &format!("{TEMPLATE}/resources/ephemeral-storage"))
    };
    wait_for_equal(storage, some("183296Mi"));

    it.aws
        .fault(json!({"action": "DescribeLaunchTemplateVersions", "effect": "deny"}));
    it.aws
        .put_group(json!({"name": "web", "launchTemplate": put(100), "labels": {"tier": "batch"}}));
    it.kube.refresh("zero");
    wait_for_equal(
        || it.aws.value("web", &format!("{TEMPLATE}/label/tier")),
        some("batch"),
    );
    assert_mentions(
        it.kube.wait_for_reason("zero", "AccessDenied"),
        &["ec2:DescribeLaunchTemplateVersions", "version 2"],
    );
    assert_eq!(storage(), some("183296Mi"));
    it.aws.clear_faults();
    wait_for_equal(storage, some("91136Mi"));
}

#[test]
fn discovery_goes_off_and_comes_back_as_it_was() {
    let it = Sandbox::shared();
    it.aws.put_group(
        json!({"name": "old", "asgTags": {"k8s.io/cluster-autoscaler/prod": ["true", false]}}),
    );
    let (before, _controller) = (it.aws.tags("old"), it.controller());
    it.kube.apply(
        "drain",
        "{selector: {}, deletionPolicy: Delete, autoscaler: {discovery: Disabled}}",
    );
    it.kube.wait_for_reason("drain", "InSync");
    assert_eq!(
        it.aws.tags("old").into_keys().collect::<Vec<_>>(),
        [
            "eks:cluster-name",
            "eks:nodegroup-name",
            "kubernetes.io/cluster/prod"
        ]
    );
    output(
        it.kubectl()
            .args(["delete", "ngtp", "drain", "--timeout=90s"]),
    );
    assert_eq!(it.aws.tags("old"), before);
}

#[test]
fn priorities_follow_a_replaced_group_and_leave_every_group_usable() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "eks-spot.1"}));
    it.aws.add_groups(["spot-big"]);
    it.kube.apply("spot", SPOT_FIRST);
    let controller = it.controller();
    it.kube.wait_for_reason("spot", "InSync");
    assert_eq!(
        priorities(&it),
        json!({"50": [r"^eks-spot\.1$"], "0": [".*"]})
    );

    it.aws.tell("delete-node-group", json!({"name": "spot"}));
    it.aws
        .put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "eks-spot-2"}));
    wait_for_equal(
        || priorities(&it),
        json!({"50": ["^eks-spot-2$"], "0": [".*"]}),
    );
    let at_rest = it.kube.get(Kubernetes::PRIORITIES);
    controller.wait_for_passes(2);
    assert_eq!(it.kube.get(Kubernetes::PRIORITIES), at_rest);

    it.kube.delete_policy("spot");
    wait_for_equal(|| it.kube.policy("spot"), None);
    assert_eq!(
        (priorities(&it), it.aws.writes().len()),
        (json!({"0": [".*"]}), 0)
    );
}

#[test]
fn a_hand_written_config_map_is_untouched_until_the_suggested_command_is_run() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "spot", "capacityType": "SPOT", "asgName": "asg"}));
    let theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-autoscaler-priority-expander"}, "data": {"priorities": "10: ['.*spot.*']", "note": "theirs"}});
    let theirs = it.kube.try_apply(Kubernetes::PRIORITIES, &theirs).unwrap();
    it.kube.apply("spot", SPOT_FIRST);
    let controller = it.controller();
    let status = it.kube.wait_for_reason("spot", "ForeignConfigMap");
    controller.wait_for_passes(2);
    assert_eq!(it.kube.get(Kubernetes::PRIORITIES), Some(theirs));

    let (_, command) = status["findings"][0]["message"]
        .as_str()
        .unwrap()
        .split_once("run: kubectl ")
        .unwrap();
    output(it.kubectl().args(command.split(' ')));
    it.kube.wait_for_reason("spot", "InSync");
    assert_eq!(priorities(&it), json!({"50": ["^asg$"], "0": [".*"]}));
    assert_eq!(
        it.kube.get(Kubernetes::PRIORITIES).unwrap()["data"]["note"],
        "theirs"
    );
}

#[test]
fn a_self_managed_group_is_tagged_on_request_learns_by_provider_id_and_is_released() {
    let it = Sandbox::shared();
    it.aws.add_groups(["managed"]);
    let mut template = it.aws.tell(
        "put-launch-template",
        json!({"name": "lt", "disks": {"/dev/xvda": 100}}),
    );
    template["version"] = json!("$Latest");
    let own = json!({"alpha.eksctl.io/nodegroup-name": "legacy", "k8s.io/cluster-autoscaler/prod": "true"});
    it.aws.tell(
        "put-self-managed",
        json!({"name": "asg-1", "tags": own, "launchTemplate": template, "mixedInstanceTypes": ["m5.large"]}),
    );
    it.aws.tell(
        "put-self-managed",
        json!({"name": "shared", "tags": {"kubernetes.io/cluster/prod": "shared"}}),
    );
    it.aws.tell(
        "put-self-managed",
        json!({"name": "of-staging", "cluster": "staging"}),
    );
    let before = it.aws.all_tags();
    let spec = "tags: {Name: $(nodeGroup)}, autoscaler: {discovery: Enabled, nodeTemplate: {learn: {resources: [memory]}}}";
    it.kube.apply(
        "own",
        &format!("{{selector: {{kinds: [SelfManaged]}}, deletionPolicy: Delete, {spec}}}"),
    );
    let _controller = it.controller();
    assert_eq!(it.kube.wait_for_reason("own", "InSync")["matched"], 1);
    let value = |key: &str| it.aws.value("asg-1", &key.replace('…', TEMPLATE));
    let keys = [
        "Name",
        "k8s.io/cluster-autoscaler/enabled",
        "k8s.io/cluster-autoscaler/prod",
        "…/resources/ephemeral-storage",
    ];
    assert_eq!(
        keys.map(value),
        ["legacy", "true", "true", "91136Mi"].map(some)
    );

    let instance = it.aws.tell("launch-instances", json!({"group": "asg-1"}))[0]["id"].take();
    it.kube.send(
        "POST",
        Kubernetes::NODES,
        &node(instance.as_str().unwrap(), "", 0),
    );
    wait_for_equal(|| value("…/resources/memory"), some("7134Mi"));
    it.kube.delete_policy("own");
    wait_for_equal(|| it.kube.policy("own"), None);
    assert_eq!(it.aws.all_tags(), before);
}

const USUAL: &str = "{selector: {}, autoscaler: {nodeTemplate: {}}}";

fn node_config(spec: &str) -> String {
    format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{{spec}}}\n")
}

#[test]
fn a_node_is_known_before_it_boots_from_ec2s_own_facts() {
    let it = Sandbox::shared();
    let raid = node_config(
        "instance: {localStorage: {strategy: RAID0}}, kubelet: {flags: [--node-labels=example.com/spark=executor]}",
    );
    let raid = it.aws.tell(
        "put-launch-template",
        json!({"name": "raid", "userData": raid, "instanceType": "m6id.4xlarge"}),
    );
    let efa = it.aws.tell(
        "put-launch-template",
        json!({"name": "efa", "networkInterfaces": ["efa", "interface", "efa-only"]}),
    );
    let max_pods = node_config("kubelet: {config: {maxPods: 29}}");
    let groups = [
        (
            json!({"instanceTypes": [], "launchTemplate": raid}),
            [
                ("resources/ephemeral-storage", "814367Mi"),
                ("label/example.com/spark", "executor"),
            ],
        ),
        (
            json!({"instanceTypes": ["p4d.24xlarge"], "launchTemplate": efa, "userData": max_pods}),
            [
                ("resources/vpc.amazonaws.com/efa", "2"),
                ("resources/memory", "1152754Mi"),
            ],
        ),
        (
            json!({"userData": max_pods}),
            [("resources/cpu", "2030m"), ("resources/memory", "7390Mi")],
        ),
        (
            json!({"instanceTypes": ["inf2.xlarge"]}),
            [
                ("resources/aws.amazon.com/neuron", "1"),
                ("resources/aws.amazon.com/neuroncore", "2"),
            ],
        ),
        (
            json!({"instanceTypes": ["g6f.large", "new.type"]}),
            [
                ("resources/nvidia.com/gpu", "1"),
                ("resources/ephemeral-storage", "17408Mi"),
            ],
        ),
        (
            json!({"instanceTypes": ["m5.xlarge"], "amiType": "WINDOWS_CORE_2022_x86_64"}),
            [
                ("resources/vpc.amazonaws.com/PrivateIPv4Address", "14"),
                ("label/kubernetes.io/os", "windows"),
            ],
        ),
    ];
    for (n, (group, _)) in groups.iter().enumerate() {
        let mut group = group.clone();
        group["name"] = json!(format!("group-{n}"));
        it.aws.put_group(group);
    }
    it.kube.apply("zero", USUAL);
    let _controller = it.controller();
    assert_eq!(it.kube.wait_for_reason("zero", "InSync")["warnings"], 0);
    for (n, (_, expected)) in groups.iter().enumerate() {
        for (name, value) in expected {
            assert_eq!(
                it.aws
                    .value(&format!("group-{n}"), &format!("{TEMPLATE}/{name}")),
                some(value),
                "{name}"
            );
        }
    }
}

#[test]
fn a_hundred_groups_cost_102_calls_to_ec2_one_write_each_and_at_rest_none() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
    it.kube.apply("zero", USUAL);
    let _controller = it
        .launch()
        .set("POLL_INTERVAL", "1h")
        .set("AWS_BURST", "300")
        .start();
    it.kube.wait_for_reason("zero", "InSync");
    let (of_ec2, others): (Vec<_>, Vec<_>) = it
        .aws
        .calls()
        .into_iter()
        .partition(|call| call.service == "ec2");
    assert!(
        of_ec2.len() <= 102 && others.len() <= 210,
        "{} and {} calls",
        of_ec2.len(),
        others.len()
    );
    assert_eq!(it.aws.writes().len(), 100);
    it.aws.clear_calls();
    it.kube.refresh("zero");
    assert!(
        it.aws
            .calls()
            .iter()
            .all(|call| call.service != "ec2" && !call.is_write())
    );
}

#[test]
fn a_token_in_user_data_that_does_not_parse_is_shown_nowhere() {
    let it = Sandbox::shared();
    let template = it.aws.tell(
        "put-launch-template",
        json!({"name": "lt", "userData": "[settings.kubernetes\ntoken = s3cr3t: {"}),
    );
    it.aws
        .put_group(json!({"name": "web", "launchTemplate": template, "instanceIds": ["a"]}));
    it.kube
        .send("POST", Kubernetes::NODES, &node("a", "web", 0));
    it.kube.apply("zero", USUAL);
    let controller = it
        .launch()
        .env("RUST_LOG", "nodegroup_tagger=trace")
        .start();
    it.kube.wait_for_reason("zero", "InSync");
    let objects = [Kubernetes::POLICIES, Kubernetes::STATES, Kubernetes::EVENTS]
        .map(|path| it.kube.list(path));
    let all = format!(
        "{} {:?} {}",
        json!(objects),
        ran(&mut plan(&it, &[])),
        controller.log_text()
    );
    assert!(all.contains("userData") && !all.contains("s3cr3t"), "{all}");
}

#[test]
fn what_can_keep_a_group_at_zero_is_counted_in_a_column() {
    let it = Sandbox::shared();
    let issues = json!([{"code": "Ec2SubnetNotFound", "message": "The subnet is gone"}]);
    it.aws.put_group(
        json!({"name": "web", "maxSize": 0, "status": "DEGRADED", "healthIssues": issues}),
    );
    it.kube.apply("zero", USUAL);
    let _controller = it.controller();
    let status = it.kube.wait_for_reason("zero", "InSync");
    assert_eq!(status["warnings"], 2);
    assert_mentions(
        &status["findings"],
        &["MaxSizeZero", "Ec2SubnetNotFound: The subnet is gone"],
    );
    assert_mentions(output(it.kubectl().args(["get", "ngtp"])), &["WARNINGS"]);
}
