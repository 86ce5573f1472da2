//! Today's controller takes over the policies and states that a release stored.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::{Controller, Kubernetes, Sandbox, wait_for_equal, wait_until};
use serde_json::{Value, json};

use super::{
    compare::assert_holds,
    release::{RELEASE_2C5D66F, RELEASE_755F55D, Release, name_of},
};
use crate::{TEMPLATE, assert_mentions, some};

fn specs_by_name(states: &[Value]) -> BTreeMap<&str, &Value> {
    states
        .iter()
        .map(|state| (name_of(state), &state["spec"]))
        .collect()
}

#[track_caller]
fn assert_same_states_and_priorities(release: &Release, sandbox: &Sandbox) {
    let states = sandbox.kube.list(Kubernetes::STATES);
    let released_states: Vec<Value> = release.json("states.json");
    assert_eq!(
        states.iter().map(name_of).collect::<BTreeSet<_>>(),
        released_states.iter().map(name_of).collect()
    );
    assert_eq!(
        sandbox.kube.get(Kubernetes::PRIORITIES).unwrap()["data"],
        release.json::<Value>("priorities.json")["data"]
    );
}

/// Every ASG's tags, in the form of `before.json`.
fn tags_by_asg(sandbox: &Sandbox) -> Value {
    let asgs = sandbox.aws.tell("all-asgs", json!({}));
    let mut all = json!({});
    for (group, tags) in sandbox.aws.all_tags() {
        let asg = asgs[&group]["name"].as_str().unwrap();
        all[asg] = json!({});
        for (key, (value, propagate)) in tags {
            all[asg][key] = json!({"value": value, "propagate": propagate});
        }
    }
    all
}

#[track_caller]
fn assert_deleting_the_policies_puts_every_tag_back(release: &Release, sandbox: &Sandbox) {
    // The policy `backup` retained some tags, and only a policy of that name can release them.
    let kube = &sandbox.kube;
    let spec = json!({"selector": {}, "deletionPolicy": "Delete"});
    let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]);
    let path = format!("{}/backup", Kubernetes::POLICIES);
    kube.request("PATCH", &path, "application/json-patch+json", &patch)
        .unwrap();
    kube.wait_for_reason("backup", "InSync");

    kube.delete(Kubernetes::POLICIES);
    wait_until("the finalizers to go", || {
        kube.list(Kubernetes::POLICIES).is_empty()
    });
    assert_eq!(tags_by_asg(sandbox), release.json::<Value>("before.json"));
}

/// Each metric that the controller serves, with the names of its labels.
fn labels_by_metric(controller: &Controller) -> Value {
    let label = regex::Regex::new(r#"[{,](\w+)=""#).unwrap();
    let (_, text) = controller.http("/metrics");
    let mut metrics = json!({});
    for series in text.lines().filter(|line| !line.starts_with('#')) {
        let name = series.split(['{', ' ']).next().unwrap();
        let labels: BTreeSet<_> = label
            .captures_iter(series)
            .map(|found| found[1].to_owned())
            .collect();
        metrics[name] = json!(labels);
    }
    metrics
}

#[test]
fn an_upgrade_from_755f55d_changes_nothing_and_deleting_its_policies_puts_every_tag_back() {
    let release = &RELEASE_755F55D;
    let sandbox = Sandbox::start();
    let controller = release.upgrade(&sandbox);
    controller.wait_for_passes(2);

    let writes = sandbox.aws.writes();
    assert!(writes.is_empty(), "{writes:#?}");
    assert_same_states_and_priorities(release, &sandbox);
    // A state gains a history, and a removed alias names its successor. All else stays as it was.
    let mut states = sandbox.kube.list(Kubernetes::STATES);
    let mut remembered = BTreeSet::new();
    for state in &mut states {
        let history = state["spec"].as_object_mut().unwrap().remove("history");
        let value = history.unwrap_or_default()["CostCenter"]["remembered"].take();
        let entry = &state["spec"]["ledger"]["CostCenter"];
        if entry["source"] == "Required" {
            assert_eq!(value, entry["confirmed"]["tag"]["value"]);
        }
        remembered.extend(value.as_str().map(str::to_owned));
        for (key, entry) in state["spec"]["ledger"]
            .as_object_mut()
            .into_iter()
            .flatten()
        {
            if let Some(successors) = entry.as_object_mut().unwrap().remove("succeededBy") {
                assert_eq!(
                    (key.as_str(), successors),
                    ("cost-center", json!(["CostCenter"]))
                );
            }
        }
    }
    assert!(remembered.contains("4711") && !remembered.contains("unallocated"));
    assert_eq!(
        specs_by_name(&states),
        specs_by_name(&release.json::<Vec<Value>>("states.json"))
    );
    assert_deleting_the_policies_puts_every_tag_back(release, &sandbox);
}

#[test]
fn the_metrics_of_755f55d_are_served_with_their_labels() {
    let sandbox = Sandbox::start();
    let controller = RELEASE_755F55D.upgrade(&sandbox);
    controller.wait_for_passes(1);
    assert_holds(
        &labels_by_metric(&controller),
        &RELEASE_755F55D.json("metrics.json"),
    );
}

#[test]
fn an_upgrade_from_2c5d66f_finishes_its_write_and_deleting_its_policies_puts_every_tag_back() {
    let release = &RELEASE_2C5D66F;
    let sandbox = Sandbox::start();
    let _controller = release.upgrade(&sandbox);
    assert!(
        sandbox.aws.value("batch", "Owner").is_some(),
        "the unconfirmed write is made"
    );
    assert_same_states_and_priorities(release, &sandbox);
    assert_deleting_the_policies_puts_every_tag_back(release, &sandbox);
}

#[test]
fn a_tag_that_2c5d66f_replaced_with_an_estimate_comes_back_and_what_it_learned_stays() {
    let sandbox = Sandbox::start();
    let _controller = RELEASE_2C5D66F.upgrade(&sandbox);
    let amount = |group: &str, resource: &str| {
        let key = format!("{TEMPLATE}/resources/{resource}");
        sandbox.aws.value(group, &key)
    };
    assert_eq!(amount("scratch", "ephemeral-storage"), some("800Gi"));
    assert_eq!(amount("gpu", "nvidia.com/gpu"), some("1"));
    assert_eq!(amount("web", "cpu"), some("2030m"));

    // The release's role cannot read instance types, so the estimate stays until the role can.
    let addresses = || amount("windows", "vpc.amazonaws.com/PrivateIPv4Address");
    assert_mentions(
        &sandbox.kube.policy("scale-from-zero").unwrap()["status"]["findings"],
        &["MissingPermission", "ec2:DescribeInstanceTypes"],
    );
    assert_eq!(addresses(), some("1"));

    sandbox.aws.tell("role", json!({"policy": null}));
    sandbox.kube.refresh("scale-from-zero");
    wait_for_equal(addresses, some("14"));
    assert_eq!(amount("scratch", "ephemeral-storage"), some("800Gi"));
}
