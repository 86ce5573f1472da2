//! The API server refuses a bad policy. One that is stored all the same is `Stalled`, and harms
//! nothing.

use sandbox::{Kubernetes, Sandbox, condition, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, some};

pub struct BadSpec {
    pub spec: Value,
    /// The field that a refusal must name.
    pub field: &'static str,
    /// Words of the API server's message.
    pub rule: &'static str,
}

/// `spec` needs only the part that makes it bad.
fn bad(mut spec: Value, field: &'static str, rule: &'static str) -> BadSpec {
    if spec["selector"].is_null() {
        spec["selector"] = json!({});
    }
    BadSpec { spec, field, rule }
}

fn template(node_template: Value) -> Value {
    json!({"autoscaler": {"nodeTemplate": node_template}})
}

pub fn bad_specs() -> Vec<BadSpec> {
    vec![
        bad(
            json!({"tags": {"aws:cost": "x"}}),
            "spec.tags",
            "key aws:cost is reserved",
        ),
        bad(
            json!({"tags": {"AWS:cost": "x"}}),
            "spec.tags",
            "is reserved",
        ),
        bad(
            json!({"groupOnlyTags": {"my-eks:x": "x"}}),
            "spec.groupOnlyTags",
            "is reserved",
        ),
        bad(
            json!({"tags": {"kubernetes.io/cluster/prod": "x"}}),
            "spec.tags",
            "is reserved",
        ),
        bad(
            json!({"groupOnlyTags": {"k8s.io/cluster-autoscaler/enabled": "x"}}),
            "spec.groupOnlyTags",
            "autoscaler.discovery",
        ),
        bad(
            json!({"tags": {"é".repeat(129): "x"}}),
            "spec.tags",
            "1 to 128 characters",
        ),
        bad(
            json!({"tags": {"": "x"}}),
            "spec.tags",
            "1 to 128 characters",
        ),
        bad(
            json!({"tags": {"Long": "é".repeat(257)}}),
            "spec.tags",
            "at most 256 characters",
        ),
        bad(
            json!({"tags": {"Name": "$(nodegroup)"}}),
            "spec.tags",
            "unknown placeholder",
        ),
        bad(
            json!({"tags": {"Name": "$(label:tier"}}),
            "spec.tags",
            "unknown placeholder",
        ),
        bad(json!({"tags": {"CostCenter": 4711}}), "spec.tags", "string"),
        bad(
            json!({"tags": (0..51).map(|n| (format!("k{n}"), "x")).collect::<Value>()}),
            "spec.tags",
            "at most 50",
        ),
        bad(
            json!({"selector": {"names": []}}),
            "spec.selector.names",
            "at least 1",
        ),
        bad(
            json!({"selector": {"kinds": []}}),
            "spec.selector.kinds",
            "at least 1",
        ),
        bad(
            json!({"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "spec.selector.matchExpressions[0].values",
            "required with In",
        ),
        bad(
            json!({"selector": {"name": ["web"]}}),
            "spec.selector.name",
            "unknown field",
        ),
        bad(
            json!({"tags": {"A": "x"}, "groupOnlyTags": {"A": "x"}}),
            "spec.groupOnlyTags",
            "key A is also in tags",
        ),
        bad(
            json!({"tags": {"k8s.io/cluster-autoscaler/node-template/label/a": "x"}}),
            "spec.tags",
            "move it to groupOnlyTags",
        ),
        bad(
            json!({"requiredTags": [{"key": "aws:cost"}]}),
            "spec.requiredTags[0].key",
            "is reserved",
        ),
        bad(
            json!({"requiredTags": [{"key": "k8s.io/cluster-autoscaler/a/b"}]}),
            "spec.requiredTags[0].key",
            "is reserved",
        ),
        bad(
            json!({"requiredTags": [{"key": "A"}, {"key": "A"}]}),
            "spec.requiredTags[1]",
            "Duplicate",
        ),
        bad(
            json!({"requiredTags": [{"key": "A", "allowed": ["4???", "x"], "default": "none"}]}),
            "spec.requiredTags[0].default",
            "must match one of the allowed values",
        ),
        bad(
            json!({"removeTags": ["a*"]}),
            "spec.removeTags[0]",
            "two characters that are not wildcards",
        ),
        bad(json!({"mode": "audit"}), "spec.mode", "\"Audit\""),
        bad(
            template(json!({"taints": [{"key": "a", "effect": "NO_SCHEDULE"}]})),
            "nodeTemplate.taints[0].effect",
            "\"NoSchedule\"",
        ),
        bad(
            template(json!({"resources": {"memory": "30 GB"}})),
            "nodeTemplate.resources",
            "should match",
        ),
        bad(
            template(json!({"resources": {"cpu": -1}})),
            "nodeTemplate.resources",
            "greater than or equal to 0",
        ),
        bad(
            template(json!({"labels": {"not a name": "x"}})),
            "nodeTemplate.labels",
            "must be a Kubernetes name",
        ),
        bad(
            json!({"autoscaler": {"discovery": "Disabled"}}),
            "spec.autoscaler.discovery",
            "requires deletionPolicy: Delete",
        ),
        bad(
            json!({"autoscaler": {"expanderPriority": 0}}),
            "spec.autoscaler.expanderPriority",
            "greater than or equal to 1",
        ),
        BadSpec {
            spec: json!({"tags": {"A": "x"}}),
            field: "spec",
            rule: "selector",
        },
    ]
}

fn assert_all_are_refused(sandbox: &Sandbox) {
    let kubectl = sandbox::tool("kubectl");
    for BadSpec { spec, field, rule } in bad_specs() {
        let file = sandbox.file(Kubernetes::manifest("bad", &spec.to_string()).to_string());
        let applied = sandbox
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
    sandbox.kube.apply(
        "good",
        &json!({"selector": {}, "tags": at_the_limits}).to_string(),
    );
    assert_eq!(
        sandbox.kube.policy("good").unwrap()["status"],
        json!({
            "observedGeneration": -1,
            "matched": 0,
            "failed": 0,
            "pending": 0,
            "drifted": 0,
            "inSync": 0,
        })
    );
}

#[test]
fn the_api_server_refuses_each_and_names_the_field_and_the_rule() {
    assert_all_are_refused(&Sandbox::shared());
}

#[test]
fn so_does_the_oldest_supported_kubernetes() {
    let sandbox = Sandbox::bare("oldest");
    sandbox.install_crds();
    assert_all_are_refused(&sandbox);
}

/// Makes the API server store any spec, as it might have before a rule existed.
pub fn loosen(sandbox: &Sandbox, plural: &str) {
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let patch = json!([{
        "op": "replace",
        "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec",
        "value": any,
    }]);
    let crd_path = format!("{}/{plural}.nodegroup-tagger.dev", Kubernetes::CRDS);
    let crd = sandbox
        .kube
        .request("PATCH", &crd_path, "application/json-patch+json", &patch)
        .unwrap();
    let probe = json!({
        "apiVersion": "nodegroup-tagger.dev/v1alpha1",
        "kind": crd["spec"]["names"]["kind"],
        "metadata": {"name": "x"},
        "spec": {},
    });
    let path = format!("/apis/nodegroup-tagger.dev/v1alpha1/{plural}?dryRun=All");
    sandbox::wait_until("the looser schema", || {
        sandbox
            .kube
            .request("POST", &path, "application/json", &probe)
            .is_ok()
    });
}

#[test]
fn a_stored_policy_that_is_bad_is_stalled_keeps_its_tags_and_stops_no_other() {
    let sandbox = Sandbox::start();
    loosen(&sandbox, "nodegrouptagpolicies");
    sandbox.aws.add_groups(["web"]);
    let controller = sandbox.controller();
    sandbox.kube.apply(
        "cost",
        "{selector: {}, deletionPolicy: Delete, tags: {Owner: ops}}",
    );
    sandbox.kube.wait_for_reason("cost", "InSync");

    sandbox
        .kube
        .apply("cost", "{selector: 7, deletionPolicy: Delete}");
    for (n, BadSpec { spec, .. }) in bad_specs().iter().enumerate() {
        sandbox.kube.apply(&format!("bad-{n}"), &spec.to_string());
    }
    sandbox.kube.apply("other", TEAM);
    sandbox.kube.wait_for_reason("other", "InSync");
    for (n, BadSpec { field, .. }) in bad_specs().iter().enumerate() {
        let status = sandbox
            .kube
            .wait_for_reason(&format!("bad-{n}"), "InvalidSpec");
        assert_eq!(condition(&status, "Stalled")["status"], "True");
        assert_mentions(&condition(&status, "Stalled")["message"], &[field]);
    }
    sandbox.kube.wait_for_reason("cost", "InvalidSpec");
    controller.wait_for_passes(2);
    assert_eq!(
        sandbox
            .aws
            .added_tags("web")
            .into_keys()
            .collect::<Vec<_>>(),
        ["Owner", "Team"]
    );

    sandbox.kube.delete_policy("cost");
    wait_for_equal(|| sandbox.kube.policy("cost"), None);
    controller.wait_for_passes(2);
    assert_eq!(
        sandbox.aws.value("web", "Owner"),
        some("ops"),
        "deleting an invalid policy counts as Retain"
    );
}
