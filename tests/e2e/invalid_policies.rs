//! Bad policies: the API server refuses them, and one that is stored all the same is `Stalled` and harms nothing.

use sandbox::{Kubernetes, Sandbox, condition, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, some};

/// The part of a spec that makes it bad, the field that a refusal names, and words of the API server's rule.
pub fn bad_specs() -> Vec<(Value, &'static str, &'static str)> {
    let template = |template: Value| json!({"autoscaler": {"nodeTemplate": template}});
    let bad = [
        (
            json!({"tags": {"aws:cost": "x"}}),
            "spec.tags",
            "key aws:cost is reserved",
        ),
        (
            json!({"tags": {"AWS:cost": "x"}}),
            "spec.tags",
            "is reserved",
        ),
        (
            json!({"groupOnlyTags": {"my-eks:x": "x"}}),
            "spec.groupOnlyTags",
            "is reserved",
        ),
        (
            json!({"tags": {"kubernetes.io/cluster/prod": "x"}}),
            "spec.tags",
            "is reserved",
        ),
        (
            json!({"groupOnlyTags": {"k8s.io/cluster-autoscaler/enabled": "x"}}),
            "spec.groupOnlyTags",
            "autoscaler.discovery",
        ),
        (
            json!({"tags": {"é".repeat(129): "x"}}),
            "spec.tags",
            "1 to 128 characters",
        ),
        (
            json!({"tags": {"": "x"}}),
            "spec.tags",
            "1 to 128 characters",
        ),
        (
            json!({"tags": {"Long": "é".repeat(257)}}),
            "spec.tags",
            "at most 256 characters",
        ),
        (
            json!({"tags": {"Name": "$(nodegroup)"}}),
            "spec.tags",
            "unknown placeholder",
        ),
        (
            json!({"tags": {"Name": "$(label:tier"}}),
            "spec.tags",
            "unknown placeholder",
        ),
        (json!({"tags": {"CostCenter": 4711}}), "spec.tags", "string"),
        (
            json!({"tags": (0..51).map(|n| (format!("k{n}"), "x")).collect::<Value>()}),
            "spec.tags",
            "at most 50",
        ),
        (
            json!({"selector": {"names": []}}),
            "spec.selector.names",
            "at least 1",
        ),
        (
            json!({"selector": {"kinds": []}}),
            "spec.selector.kinds",
            "at least 1",
        ),
        (
            json!({"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "spec.selector.matchExpressions[0].values",
            "required with In",
        ),
        (
            json!({"selector": {"name": ["web"]}}),
            "spec.selector.name",
            "unknown field",
        ),
        (
            json!({"tags": {"A": "x"}, "groupOnlyTags": {"A": "x"}}),
            "spec.groupOnlyTags",
            "key A is also in tags",
        ),
        (
            json!({"tags": {"k8s.io/cluster-autoscaler/node-template/label/a": "x"}}),
            "spec.tags",
            "move it to groupOnlyTags",
        ),
        (
            json!({"requiredTags": [{"key": "aws:cost"}]}),
            "spec.requiredTags[0].key",
            "is reserved",
        ),
        (
            json!({"requiredTags": [{"key": "k8s.io/cluster-autoscaler/a/b"}]}),
            "spec.requiredTags[0].key",
            "is reserved",
        ),
        (
            json!({"requiredTags": [{"key": "A"}, {"key": "A"}]}),
            "spec.requiredTags[1]",
            "Duplicate",
        ),
        (
            json!({"requiredTags": [{"key": "A", "allowed": ["4???", "x"], "default": "none"}]}),
            "spec.requiredTags[0].default",
            "matches nothing in allowed",
        ),
        (
            json!({"removeTags": ["a*"]}),
            "spec.removeTags[0]",
            "two characters that are not wildcards",
        ),
        (json!({"mode": "audit"}), "spec.mode", "\"Audit\""),
        (
            template(json!({"taints": [{"key": "a", "effect": "NO_SCHEDULE"}]})),
            "nodeTemplate.taints[0].effect",
            "\"NoSchedule\"",
        ),
        (
            template(json!({"resources": {"memory": "30 GB"}})),
            "nodeTemplate.resources",
            "should match",
        ),
        (
            template(json!({"resources": {"cpu": -1}})),
            "nodeTemplate.resources",
            "greater than or equal to 0",
        ),
        (
            template(json!({"labels": {"not a name": "x"}})),
            "nodeTemplate.labels",
            "must be a Kubernetes name",
        ),
        (
            json!({"autoscaler": {"discovery": "Disabled"}}),
            "spec.autoscaler.discovery",
            "requires deletionPolicy: Delete",
        ),
        (
            json!({"autoscaler": {"expanderPriority": 0}}),
            "spec.autoscaler.expanderPriority",
            "greater than or equal to 1",
        ),
    ];
    let whole = |(mut spec, field, rule): (Value, _, _)| {
        spec.as_object_mut()
            .unwrap()
            .entry("selector")
            .or_insert(json!({}));
        (spec, field, rule)
    };
    bad.into_iter()
        .map(whole)
        .chain([(json!({"tags": {"A": "x"}}), "spec", "selector")])
        .collect()
}

fn assert_all_are_refused(it: &Sandbox) {
    let kubectl = sandbox::tool("kubectl");
    for (spec, field, rule) in bad_specs() {
        let file = it.file(Kubernetes::manifest("bad", &spec.to_string()).to_string());
        let applied = it
            .command(&kubectl)
            .args(["apply", "-f"])
            .arg(file)
            .output()
            .unwrap();
        assert!(!applied.status.success(), "{spec} was accepted");
        assert_mentions(String::from_utf8_lossy(&applied.stderr), &[field, rule]);
    }
    let at_the_limits =
        json!({"é".repeat(128): "é".repeat(256), "Literal": "$$(x) $5 $", "Empty": ""});
    it.kube.apply(
        "good",
        &json!({"selector": {}, "tags": at_the_limits}).to_string(),
    );
    assert_eq!(
        it.kube.policy("good").unwrap()["status"],
        json!({"observedGeneration": -1, "matched": 0, "failed": 0, "pending": 0, "drifted": 0, "inSync": 0})
    );
}

#[test]
fn the_api_server_refuses_each_and_names_the_field_and_the_rule() {
    assert_all_are_refused(&Sandbox::shared());
}

#[test]
fn so_does_the_oldest_supported_kubernetes() {
    let it = Sandbox::bare("oldest");
    it.install_crds();
    assert_all_are_refused(&it);
}

/// Makes the API server store any spec, as it might have before a rule existed.
pub fn loosen(it: &Sandbox, plural: &str) {
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let patch = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec", "value": any}]);
    let crd = format!("{}/{plural}.nodegroup-tagger.dev", Kubernetes::CRDS);
    let kind = it
        .kube
        .request("PATCH", &crd, "application/json-patch+json", &patch)
        .unwrap()["spec"]["names"]["kind"]
        .take();
    let probe = json!({"apiVersion": "nodegroup-tagger.dev/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": {}});
    let path = format!("/apis/nodegroup-tagger.dev/v1alpha1/{plural}?dryRun=All");
    sandbox::wait_until("the looser schema", || {
        it.kube
            .request("POST", &path, "application/json", &probe)
            .is_ok()
    });
}

#[test]
fn a_stored_policy_that_is_bad_is_stalled_keeps_its_tags_and_stops_no_other() {
    let it = Sandbox::start();
    loosen(&it, "nodegrouptagpolicies");
    it.aws.add_groups(["web"]);
    let controller = it.controller();
    it.kube.apply(
        "cost",
        "{selector: {}, deletionPolicy: Delete, tags: {Owner: ops}}",
    );
    it.kube.wait_for_reason("cost", "InSync");

    it.kube
        .apply("cost", "{selector: 7, deletionPolicy: Delete}");
    for (n, (spec, ..)) in bad_specs().iter().enumerate() {
        it.kube.apply(&format!("bad-{n}"), &spec.to_string());
    }
    it.kube.apply("other", TEAM);
    it.kube.wait_for_reason("other", "InSync");
    for (n, (_, field, _)) in bad_specs().iter().enumerate() {
        let status = it.kube.wait_for_reason(&format!("bad-{n}"), "InvalidSpec");
        assert_eq!(condition(&status, "Stalled")["status"], "True");
        assert_mentions(&condition(&status, "Stalled")["message"], &[field]);
    }
    it.kube.wait_for_reason("cost", "InvalidSpec");
    controller.wait_for_passes(2);
    assert_eq!(
        it.aws.added_tags("web").into_keys().collect::<Vec<_>>(),
        ["Owner", "Team"]
    );

    it.kube.delete_policy("cost");
    wait_for_equal(|| it.kube.policy("cost"), None);
    controller.wait_for_passes(2);
    assert_eq!(
        it.aws.value("web", "Owner"),
        some("ops"),
        "deleting an invalid policy counts as Retain"
    );
}
