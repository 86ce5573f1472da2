//! A policy keeps the ASGs of managed node groups tagged, and reports drift.

use sandbox::{Kubernetes, Sandbox, condition, output, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEAM, TEMPLATE, assert_mentions, some, tags};

#[test]
fn audit_reports_drift_and_writes_nothing() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "asgTags": {"Team": "old"}}));
    let controller = it.controller();
    it.kube.apply(
        "cost",
        "{selector: {}, mode: Audit, tags: {Team: ml, Env: prod}}",
    );

    let status = it.kube.wait_for_reason("cost", "Audited");
    let drift = json!([
        {"nodeGroup": "web", "key": "Env", "kind": "Missing", "want": "prod"},
        {"nodeGroup": "web", "key": "Team", "kind": "Changed", "want": "ml", "found": "old"},
    ]);
    assert_eq!((&status["drift"], &status["drifted"]), (&drift, &json!(1)));
    assert_eq!(
        [
            &condition(&status, "Ready")["status"],
            &condition(&status, "Drifted")["status"]
        ],
        ["True", "True"]
    );
    controller.wait_for_passes(2);
    assert_eq!(it.aws.writes().len(), 0);
    assert_eq!(controller.metric("drift{mode=\"Audit\"}"), Some(2.0));
}

#[test]
fn enforce_writes_the_right_tags_with_the_right_propagation() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({
        "name": "gpu", "labels": {"tier": "batch"}, "tags": {"Team": "ml", "alpha.eksctl.io/x": "y"},
        "taints": [{"key": "use", "value": "ci", "effect": "NO_SCHEDULE"}], "asgTags": {"Theirs": "kept"},
    }));
    let _controller = it.controller();
    it.kube.apply(
        "all",
        "selector: {}
tags: {Name: $(cluster)-$(nodeGroup), Tier: $(label:tier)}
groupOnlyTags: {Backup: none}
inherit: {nodeGroupTags: true, exclude: ['alpha.eksctl.io/*']}
autoscaler: {nodeTemplate: {resources: {nvidia.com/gpu: 4}, exclude: [ephemeral-storage, 'eks.amazonaws.com/*']}}",
    );

    let status = it.kube.wait_for_reason("all", "InSync");
    let expected = tags([
        ("Backup", "none", false),
        ("Name", "prod-gpu", true),
        ("Team", "ml", true),
        ("Theirs", "kept", true),
        ("Tier", "batch", true),
        ("…/label/tier", "batch", false),
        ("…/resources/nvidia.com/gpu", "4", false),
        ("…/taint/use", "ci:NoSchedule", false),
    ]);
    assert_eq!(it.aws.added_tags("gpu"), expected);
    assert_eq!([&status["matched"], &status["inSync"]], [1, 1]);
    assert_eq!(
        status["recentRepairs"],
        Value::Null,
        "a first write is no repair"
    );
    let source = &it.kube.state("gpu").unwrap()["status"]["tags"]["Team"];
    assert_eq!(
        *source,
        json!({"value": "ml", "propagate": true, "policy": "all", "source": "NodeGroupTags"})
    );
    assert_mentions(
        output(it.kubectl().args(["get", "ngtp"])),
        &["MODE", "IN-SYNC", "Enforce", "True", "InSync"],
    );
    assert_mentions(
        output(it.kubectl().args(["get", "ngts"])),
        &["gpu", "eks-gpu-", "13/50", "false", "InSync"],
    );
    assert_mentions(
        output(it.kubectl().args(["explain", "ngtp.spec.mode"])),
        &["pause"],
    );
}

#[test]
fn a_hand_edit_is_repaired_and_reported() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let controller = it.controller();
    it.kube.apply("cost", TEAM);
    it.kube.wait_for_reason("cost", "InSync");

    it.aws.set_tag("web", "Team", "typo");
    let mut status = it.kube.status_when("cost", "a repair", |status| {
        status["recentRepairs"].is_array()
    });
    assert_eq!(it.aws.value("web", "Team"), some("ml"));
    assert!(
        status["recentRepairs"][0]
            .as_object_mut()
            .unwrap()
            .remove("time")
            .is_some()
    );
    let repair = json!({"nodeGroup": "web", "key": "Team", "kind": "Changed", "want": "ml", "found": "typo"});
    assert_eq!(status["recentRepairs"], json!([repair]));
    let events = [
        r#"Normal Repaired: node group web: changed "Team" from "typo" to "ml""#,
        r#"Normal Tagged: node group web: set "Team" to "ml""#,
    ];
    wait_for_equal(|| it.kube.events(), events);
    assert_eq!(controller.metric("repairs_total"), Some(1.0));
}

#[test]
fn a_group_that_is_still_being_made_is_pending_and_then_tagged_within_a_poll() {
    let it = Sandbox::shared();
    let controller = it.controller();
    it.kube.apply("cost", TEAM);
    it.kube.wait_for_reason("cost", "NoNodeGroups");

    it.aws
        .put_group(json!({"name": "new", "status": "CREATING"}));
    assert_eq!(it.kube.wait_for_reason("cost", "Pending")["pending"], 1);
    it.aws.put_group(json!({"name": "new", "status": "ACTIVE"}));
    controller.wait_for_passes(1);
    assert_eq!(it.aws.value("new", "Team"), some("ml"));
}

#[test]
fn a_group_made_again_under_its_name_starts_from_a_clean_ledger() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "asgName": "same", "asgTags": {"Team": "old"}}));
    let _controller = it.controller();
    it.kube.apply("cost", TEAM);
    it.kube.wait_for_reason("cost", "InSync");
    let old = it.kube.state("web").unwrap();
    assert_eq!(old["spec"]["ledger"]["Team"]["previous"]["value"], "old");

    it.aws.tell("delete-node-group", json!({"name": "web"}));
    it.aws.put_group(json!({"name": "web", "asgName": "same"}));
    wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
    wait_for_equal(|| it.kube.list(Kubernetes::STATES).len(), 1);
    let new = it.kube.state("web").unwrap();
    assert_ne!(new["metadata"]["name"], old["metadata"]["name"]);
    assert_eq!(new["spec"]["ledger"]["Team"]["previous"], Value::Null);
}

#[test]
fn a_removed_taint_loses_its_tag_at_the_next_resync() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "ci", "taints": [{"key": "use", "effect": "NO_EXECUTE"}]}));
    let _controller = it.launch().set("RESYNC_INTERVAL", "1s").start();
    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let key = format!("{TEMPLATE}/taint/use");
    wait_for_equal(|| it.aws.value("ci", &key), some(":NoExecute"));

    it.aws.put_group(json!({"name": "ci", "taints": []}));
    wait_for_equal(|| it.aws.value("ci", &key), None);
    let deletion = it.aws.writes().pop().unwrap();
    assert_eq!(
        (&*deletion.action, &*deletion.params["Tags.member.1.Value"]),
        ("DeleteTags", ":NoExecute")
    );
}

#[test]
fn a_group_of_the_same_name_in_another_cluster_is_untouched() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws.tell(
        "put-node-groups",
        json!({"cluster": "staging", "groups": [{"name": "web"}]}),
    );
    it.aws
        .tell("put-self-managed", json!({"name": "not-opted-in"}));
    let theirs = || {
        (
            it.aws.tell("all-tags", json!({"cluster": "staging"})),
            it.aws.tags("not-opted-in"),
        )
    };
    let before = theirs();
    let controller = it.controller();
    it.kube.apply("cost", TEAM);

    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["matched"], 1);
    controller.wait_for_passes(1);
    assert_eq!(
        (it.aws.value("web", "Team"), it.aws.writes().len()),
        (some("ml"), 1)
    );
    assert_eq!(theirs(), before);
}
