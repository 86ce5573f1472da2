//! `explain` and `show`, on real pods.

use std::{fs, process::Command};

use sandbox::{Proxy, Sandbox, binary, node, output, repository};
use serde_json::{Value, json};

use crate::{TEMPLATE, assert_mentions, iam::STATIC_KEYS, plan::ran};

pub fn command(it: &Sandbox, arguments: &str) -> Command {
    let mut command = it.command(binary());
    command
        .args(arguments.split(' '))
        .arg("--cluster-name=prod");
    command
}

/// No controller manager runs in the sandbox, so nothing else makes the service account that a pod
/// needs.
pub fn with_namespaces() -> Sandbox {
    let it = Sandbox::start();
    it.kube.send(
        "POST",
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "ml"}}),
    );
    for namespace in ["default", "ml"] {
        let _ = it.kube.request(
            "POST",
            &format!("/api/v1/namespaces/{namespace}/serviceaccounts"),
            "application/json",
            &json!({"metadata": {"name": "default"}}),
        );
    }
    it
}

pub fn create(it: &Sandbox, objects: Vec<Value>) {
    output(
        it.kubectl().args(["create", "-f"]).arg(
            it.file(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()),
        ),
    );
}

pub fn pod(namespace: &str, name: &str, mut spec: Value) -> Value {
    spec.as_object_mut()
        .unwrap()
        .entry("containers")
        .or_insert(json!([{"name": "c", "image": "none"}]));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

pub fn asking(resources: Value) -> Value {
    json!([{"name": "c", "image": "none", "resources": {"requests": resources, "limits": resources}}])
}

fn daemon_set(name: &str, cpu: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"tolerations": [{"operator": "Exists"}], "containers": asking(json!({"cpu": cpu}))}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod}})
}

#[test]
fn it_agrees_with_the_real_autoscaler_on_every_recorded_case() {
    let recorded =
        fs::read_to_string(repository().join("tests/fixtures/autoscaler-verdicts.yaml")).unwrap();
    let it = with_namespaces();
    let cases: Vec<Value> = serde_saphyr::from_str(&recorded).unwrap();
    let mut objects = vec![
        daemon_set("aws-node", "50m"),
        daemon_set("kube-proxy", "100m"),
    ];
    let mut pods = Vec::new();
    for case in &cases {
        let name = case["case"].as_str().unwrap();
        let mut group = case["nodeGroup"].clone();
        let missing_tag = group.as_object_mut().unwrap().remove("without");
        let running = group.as_object_mut().unwrap().remove("node");
        group["name"] = json!(name);
        group["labels"]["case"] = json!(name);
        group
            .as_object_mut()
            .unwrap()
            .entry("zones")
            .or_insert(json!(["us-west-2a"]));
        if let Some(running) = running {
            let mut node = node(name, name, 0);
            node["metadata"]["labels"]
                .as_object_mut()
                .unwrap()
                .extend(running["labels"].as_object().cloned().into_iter().flatten());
            node["metadata"]["labels"]["case"] = json!(name);
            group["instanceIds"] = json!([name]);
            objects.push(node);
        }
        it.aws.put_group(group);
        if let Some(key) = missing_tag {
            it.aws.delete_tag(name, key.as_str().unwrap());
        }
        objects.extend(case["objects"].as_array().cloned().into_iter().flatten());
        let mut spec = case["pod"].clone();
        let labels = spec.as_object_mut().unwrap().remove("labels");
        let mut pod = pod("default", name, spec);
        pod["metadata"]["labels"] = json!(labels);
        pod["spec"]["nodeSelector"]["case"] = json!(name);
        pods.push(pod);
    }
    let manifest = it.file(json!({"kind": "List", "items": pods}).to_string());
    create(&it, [objects, pods].concat());

    for (code, output, _) in [
        ran(&mut command(&it, "explain -A -ojson")),
        ran(command(&it, "explain -ojson").arg("-f").arg(manifest)),
    ] {
        let answer: Value = serde_json::from_str(&output).unwrap();
        assert_eq!(
            (code, cases.len(), answer["pods"].as_array().unwrap().len()),
            (1, 57, 57)
        );
        for case in &cases {
            let named = |all: &Value| {
                all.as_array()
                    .unwrap()
                    .iter()
                    .find(|it| it["name"] == case["case"])
                    .unwrap()
                    .clone()
            };
            let group = named(&named(&answer["pods"])["nodeGroups"]);
            assert_eq!(
                group["verdict"],
                if case["wakes"] == true {
                    "WouldWake"
                } else {
                    "WouldNotWake"
                },
                "{group:#}"
            );
        }
    }
    assert_eq!(it.aws.writes().len(), 0);
}

#[test]
fn the_text_leads_from_a_pending_pod_to_a_policy_and_on_to_a_node() {
    let it = with_namespaces();
    for n in 0..29 {
        it.aws
            .put_group(json!({"name": format!("web-{n}"), "labels": {"pool": "web"}}));
    }
    let false_tag = json!({format!("{TEMPLATE}/resources/nvidia.com/gpu"): "0"});
    it.aws.put_group(json!({"name": "gpu-a", "asgName": "eks-gpu-a", "instanceTypes": ["g5.xlarge"], "labels": {"pool": "gpu"}, "asgTags": false_tag}));
    let spec = json!({"nodeSelector": {"pool": "gpu"}, "containers": asking(json!({"nvidia.com/gpu": 1}))});
    create(
        &it,
        (0..8)
            .map(|n| pod("ml", &format!("train-{n}"), spec.clone()))
            .collect(),
    );
    let shown = |arguments: &str, expected: i32| {
        let (code, output, error) = ran(&mut command(&it, arguments));
        assert_eq!(code, expected, "{output}{error}");
        // Whether progress is shown depends on the machine.
        output
            + &error
                .split_inclusive('\n')
                .filter(|line| !line.starts_with("Still reading"))
                .collect::<String>()
    };
    insta::assert_snapshot!("no_group_would_scale_up", shown("explain -n ml", 1));
    insta::assert_snapshot!(
        "json",
        shown("explain -n ml train-0 -o json", 1)
            .lines()
            .take(24)
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_mentions(
        shown("explain -n ml trian-0", 2),
        &["no pod \"trian-0\"", "\"train-0\""],
    );
    assert_mentions(shown("explain", 0), &["No pod in the namespace default"]);
    assert_mentions(
        shown("show", 0),
        &[
            "gpu-a",
            "eks-gpu-a",
            "g5.xlarge",
            "6/50",
            "StaleTemplateTag",
        ],
    );
    assert_mentions(shown("show gpu-b", 2), &["\"gpu-a\""]);

    it.kube.apply(
        "zero",
        "{selector: {names: [gpu-a]}, autoscaler: {nodeTemplate: {prune: true}}}",
    );
    let _controller = it.controller();
    it.kube.wait_for_reason("zero", "InSync");
    insta::assert_snapshot!("would_scale_up", shown("explain -n ml", 0));
    insta::assert_snapshot!("one_group", shown("show gpu-a", 0));
    let json: Value = serde_json::from_str(&shown("show -o json", 0)).unwrap();
    assert_eq!(
        [
            &json["formatVersion"],
            &json["nodeGroups"][0]["name"],
            &json["nodeGroups"][0]["discovered"]
        ],
        [&json!(1), &json!("gpu-a"), &json!(true)]
    );
}

#[test]
fn what_may_not_be_read_is_a_note_and_an_unknown_and_the_deployments_flags_count() {
    let it = with_namespaces();
    it.aws.add_groups(["web"]);
    create(
        &it,
        vec![pod(
            "default",
            "app",
            json!({"containers": asking(json!({"cpu": 1}))}),
        )],
    );
    let proxy = Proxy::new(&it);
    for path in ["daemonsets", "nodegroup-tagger.dev", "deployments"] {
        proxy.fault(json!({"effect": "forbid", "pathContains": path}));
    }
    let (code, output, _) = ran(command(&it, "explain app").env("KUBECONFIG", proxy.kubeconfig()));
    assert_eq!(
        (code, output.lines().next()),
        (
            1,
            Some("default/app: it is not known whether a node group will scale up.")
        )
    );
    assert_mentions(
        output,
        &[
            "cannot list daemonsets",
            "nodegroup-tagger-viewer",
            "policies are not known",
            "flags are not known",
        ],
    );
    assert!(
        proxy
            .calls()
            .iter()
            .all(|request| request["method"] == "GET")
    );

    let mut autoscaler = daemon_set("cluster-autoscaler", "1");
    autoscaler["kind"] = json!("Deployment");
    autoscaler["metadata"]["labels"] = json!({"app": "cluster-autoscaler"});
    autoscaler["spec"]["template"]["spec"]["containers"][0]["command"] =
        json!(["./it", "--node-group-auto-discovery=asg:tag=ours"]);
    create(&it, vec![autoscaler]);
    assert_mentions(
        ran(&mut command(&it, "explain app")).1,
        &["lacks the tag \"ours\""],
    );
}

#[test]
fn a_launch_configuration_is_named_as_the_reason_that_the_type_is_not_known() {
    let it = with_namespaces();
    let discovered = json!({"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned"});
    it.aws.tell(
        "put-self-managed",
        json!({"name": "old", "tags": discovered}),
    );
    it.kube
        .add_pod("app", json!({"containers": asking(json!({"cpu": 1}))}));
    let (code, output, _) = ran(&mut command(&it, "explain"));
    assert!(code == 1 && !output.contains("credentials"), "{output}");
    assert_mentions(output, &["not known: the ASG uses a launch configuration"]);
}

#[test]
fn without_aws_credentials_it_points_to_the_event_on_the_pod() {
    let it = with_namespaces();
    it.kube.add_pod("app", json!({}));
    let mut explain = command(&it, "explain");
    for name in STATIC_KEYS {
        explain.env_remove(name);
    }
    let (code, _, error) = ran(&mut explain);
    assert_eq!(code, 2);
    assert_mentions(error, &["kubectl describe pod", "NoNodeGroup"]);
}

#[test]
fn a_daemon_sets_pod_is_explained_once_it_is_unschedulable() {
    let it = with_namespaces();
    it.aws.add_groups(["web"]);
    let mut agent = pod("default", "agent", json!({}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true});
    agent["metadata"]["ownerReferences"] = json!([owner]);
    create(&it, vec![agent]);
    assert_eq!(ran(&mut command(&it, "explain")).0, 0);

    it.kube.mark_unschedulable("agent");
    let (code, output, _) = ran(&mut command(&it, "explain"));
    assert_eq!(code, 1);
    assert_mentions(
        output,
        &[
            "the autoscaler ignores the pod",
            "that node is full",
            "No node is ever added",
        ],
    );
}
