//! What the released product stored, printed and was installed with keeps working.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use sandbox::{
    Controller, Kubernetes, Sandbox, output, repository, tool, wait_for_equal, wait_until,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    TEMPLATE, assert_mentions,
    plan::{plan, ran},
    some,
};

fn path(name: &str) -> PathBuf {
    repository()
        .join("tests/fixtures/release-2c5d66f")
        .join(name)
}

fn fixture<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_slice(&fs::read(path(name)).unwrap()).unwrap()
}

fn make_fleet(it: &Sandbox, name: &str) {
    for call in &fixture::<Vec<Value>>(name) {
        it.aws
            .tell(call["verb"].as_str().unwrap(), call["args"].clone());
    }
    it.aws.tell(
        "role",
        json!({"policy": fixture::<Value>("iam-policy-self-managed.json")}),
    );
}

fn names(objects: &[Value]) -> BTreeSet<String> {
    objects
        .iter()
        .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

/// Takes over from the release, under its role, and waits until every policy is Ready.
fn upgrade(it: &Sandbox) -> Controller {
    make_fleet(it, "fleet.json");
    let (policies, states) = (
        fixture::<Vec<Value>>("policies.json"),
        fixture::<Vec<Value>>("states.json"),
    );
    for policy in &policies {
        it.kube.send("POST", Kubernetes::POLICIES, policy);
        let status = format!(
            "{}/{}/status",
            Kubernetes::POLICIES,
            policy["metadata"]["name"].as_str().unwrap()
        );
        it.kube
            .send("PATCH", &status, &json!({"status": policy["status"]}));
    }
    for state in &states {
        assert_eq!(
            it.kube.send("POST", Kubernetes::STATES, state)["spec"],
            state["spec"],
            "the CRD drops part of a state"
        );
    }
    it.kube.send(
        "POST",
        "/api/v1/namespaces/kube-system/configmaps",
        &fixture("priorities.json"),
    );
    let controller = it.controller();
    for name in names(&policies) {
        it.kube.refresh(&name);
        it.kube.wait_for_reason(&name, "InSync");
    }
    assert_eq!(names(&it.kube.list(Kubernetes::STATES)), names(&states));
    controller
}

#[test]
fn its_policies_and_states_are_ready_under_its_role_and_deleting_them_puts_every_tag_back() {
    let it = Sandbox::shared();
    let _controller = upgrade(&it);
    assert!(
        it.aws.value("batch", "Owner").is_some(),
        "the unconfirmed write is made"
    );
    assert_eq!(
        it.kube.get(Kubernetes::PRIORITIES).unwrap()["data"],
        fixture::<Value>("priorities.json")["data"]
    );

    // Only a policy of the same name can release dormant tags.
    let everywhere = json!([{"op": "replace", "path": "/spec", "value": {"selector": {}, "deletionPolicy": "Delete"}}]);
    it.kube
        .request(
            "PATCH",
            &format!("{}/backup", Kubernetes::POLICIES),
            "application/json-patch+json",
            &everywhere,
        )
        .unwrap();
    it.kube.wait_for_reason("backup", "InSync");
    it.kube.delete(Kubernetes::POLICIES);
    wait_until("the finalizers to go", || {
        it.kube.list(Kubernetes::POLICIES).is_empty()
    });
    let (before, asgs) = (
        fixture::<Value>("before.json"),
        it.aws.tell("all-asgs", json!({})),
    );
    let now = it.aws.all_tags().into_iter().map(|(group, tags)| {
        let tags = tags.into_iter().map(|(key, (value, propagate))| {
            (key, json!({"value": value, "propagate": propagate}))
        });
        (
            asgs[&group]["name"].as_str().unwrap().to_owned(),
            tags.collect::<Value>(),
        )
    });
    assert_eq!(now.collect::<Value>(), before);
}

#[test]
fn a_tag_that_it_replaced_with_an_estimate_comes_back_and_what_it_learned_stays() {
    let it = Sandbox::shared();
    let _controller = upgrade(&it);
    let amount = |group, name| it.aws.value(group, &format!("{TEMPLATE}/resources/{name}"));
    assert_eq!(
        [
            amount("scratch", "ephemeral-storage"),
            amount("gpu", "nvidia.com/gpu"),
            amount("web", "cpu")
        ],
        ["800Gi", "1", "2030m"].map(some)
    );
    let address = || amount("windows", "vpc.amazonaws.com/PrivateIPv4Address");
    assert_mentions(
        &it.kube.policy("scale-from-zero").unwrap()["status"]["findings"],
        &["MissingPermission", "ec2:DescribeInstanceTypes"],
    );
    assert_eq!(address(), some("1"));

    it.aws.tell("role", json!({"policy": null}));
    it.kube.refresh("scale-from-zero");
    wait_for_equal(address, some("14"));
    assert_eq!(amount("scratch", "ephemeral-storage"), some("800Gi"));
}

/// Later releases may add members to an object.
fn holds(now: &Value, released: &Value) -> bool {
    match released {
        Value::Object(members) => members
            .iter()
            .all(|(name, it)| now.get(name).is_some_and(|now| holds(now, it))),
        Value::Array(items) => items
            .iter()
            .all(|it| now.as_array().unwrap().iter().any(|now| holds(now, it))),
        scalar => now == scalar,
    }
}

#[test]
fn plan_still_prints_its_json() {
    let it = Sandbox::shared();
    make_fleet(&it, "fleet-before.json");
    let policies =
        it.file(json!({"kind": "List", "items": fixture::<Value>("policies.json")}).to_string());
    let (code, output, _) = ran(plan(&it, &[]).args(["-ojson", "-f"]).arg(policies));
    let (now, mut released) = (
        serde_json::from_str::<Value>(&output).unwrap(),
        fixture::<Value>("plan.json"),
    );
    // Its estimates of storage were too low, and one of them replaced someone's tag.
    for group in released["nodeGroups"].as_array_mut().unwrap() {
        group["changes"]
            .as_array_mut()
            .unwrap()
            .retain(|it| !it["key"].as_str().unwrap().ends_with("ephemeral-storage"));
    }
    released["total"]["change"] = json!(released["total"]["change"].as_u64().unwrap() - 1);
    assert!(code == 1 && holds(&now, &released), "{now:#}");
}

#[test]
fn its_chart_values_are_accepted() {
    let mut helm = Command::new(tool("helm"));
    helm.env_clear().current_dir(repository()).args([
        "template",
        "charts/nodegroup-tagger",
        "--set=clusterName=prod",
        "-f",
    ]);
    assert_mentions(
        output(helm.arg(path("values.yaml"))),
        &["kind: Deployment", "0.0.0.0:8080"],
    );
}
