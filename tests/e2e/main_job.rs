//! A policy keeps the ASGs of managed node groups tagged, and reports drift.

use sandbox::{Kubernetes, Sandbox, condition, output, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{TEAM, TEMPLATE, assert_mentions, some, tags};

const FIVE_TAGS: &str = "{selector: {}, tags: {A: a, B: b, C: c, D: d, E: e}}";

#[test]
fn audit_reports_drift_and_writes_nothing() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "web", "asgTags": {"Team": "old"}}));
    let controller = it.controller();
    it.kube.apply("cost", "{selector: {}, mode: Audit, tags: {Team: ml, Env: prod}}");

    let status = it.kube.wait_for_reason("cost", "Audited");
    let drift = json!([
        {"nodeGroup": "web", "key": "Env", "kind": "Missing", "want": "prod"},
        {"nodeGroup": "web", "key": "Team", "kind": "Changed", "want": "ml", "found": "old"},
    ]);
    assert_eq!((&status["drift"], &status["drifted"]), (&drift, &json!(1)));
    assert_eq!([&condition(&status, "Ready")["status"], &condition(&status, "Drifted")["status"]], ["True", "True"]);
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
    assert_eq!(status["recentRepairs"], Value::Null, "a first write is no repair");
    let source = &it.kube.state("gpu").unwrap()["status"]["tags"]["Team"];
    assert_eq!(*source, json!({"value": "ml", "propagate": true, "policy": "all", "source": "NodeGroupTags"}));
    assert_mentions(output(it.kubectl().args(["get", "ngtp"])), &["MODE", "IN-SYNC", "Enforce", "True", "InSync"]);
    assert_mentions(output(it.kubectl().args(["get", "ngts"])), &["gpu", "eks-gpu-", "13/50", "false", "InSync"]);
    assert_mentions(output(it.kubectl().args(["explain", "ngtp.spec.mode"])), &["pause"]);
}

#[test]
fn a_hand_edit_is_repaired_and_reported() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let controller = it.controller();
    it.kube.apply("cost", TEAM);
    it.kube.wait_for_reason("cost", "InSync");

    it.aws.set_tag("web", "Team", "typo");
    let mut status = it.kube.status_when("cost", "a repair", |status| status["recentRepairs"].is_array());
    assert_eq!(it.aws.value("web", "Team"), some("ml"));
    assert!(status["recentRepairs"][0].as_object_mut().unwrap().remove("time").is_some());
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

    it.aws.put_group(json!({"name": "new", "status": "CREATING"}));
    assert_eq!(it.kube.wait_for_reason("cost", "Pending")["pending"], 1);
    it.aws.put_group(json!({"name": "new", "status": "ACTIVE"}));
    controller.wait_for_passes(1);
    assert_eq!(it.aws.value("new", "Team"), some("ml"));
}

#[test]
fn a_group_made_again_under_its_name_starts_from_a_clean_ledger() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "web", "asgName": "same", "asgTags": {"Team": "old"}}));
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
    it.aws.put_group(json!({"name": "ci", "taints": [{"key": "use", "effect": "NO_EXECUTE"}]}));
    let _controller = it.launch().set("RESYNC_INTERVAL", "1s").start();
    it.kube.apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let key = format!("{TEMPLATE}/taint/use");
    wait_for_equal(|| it.aws.value("ci", &key), some(":NoExecute"));

    it.aws.put_group(json!({"name": "ci", "taints": []}));
    wait_for_equal(|| it.aws.value("ci", &key), None);
    let deletion = it.aws.writes().pop().unwrap();
    assert_eq!((&*deletion.action, &*deletion.params["Tags.member.1.Value"]), ("DeleteTags", ":NoExecute"));
}

#[test]
fn a_group_of_the_same_name_in_another_cluster_is_untouched() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws.tell("put-node-groups", json!({"cluster": "staging", "groups": [{"name": "web"}]}));
    it.aws.tell("put-self-managed", json!({"name": "not-opted-in"}));
    let theirs = || (it.aws.tell("all-tags", json!({"cluster": "staging"})), it.aws.tags("not-opted-in"));
    let before = theirs();
    let controller = it.controller();
    it.kube.apply("cost", TEAM);

    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["matched"], 1);
    controller.wait_for_passes(1);
    assert_eq!((it.aws.value("web", "Team"), it.aws.writes().len()), (some("ml"), 1));
    assert_eq!(theirs(), before);
}

#[test]
fn at_rest_nothing_is_written_anywhere() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b"]);
    it.aws.put_group(json!({"name": "pending", "status": "CREATING"}));
    it.aws.put_group(json!({"name": "long", "labels": {"l".repeat(83): "x"}}));
    let odd = json!({"Place": "Zürich R&D", "List": "a,b=c", "Xml": "<x>", "Empty": "", "Wide": "é".repeat(256), "Pad": " x "});
    it.kube.apply("odd", &json!({"selector": {}, "deletionPolicy": "Delete", "tags": odd}).to_string());
    it.kube.apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    it.kube.apply("audit", "{selector: {}, mode: Audit, tags: {Team: $(tag:Team), Env: prod}}");
    let controller = it.launch().set("RESYNC_INTERVAL", "1s").start();
    it.kube.wait_for_reason("zero", "InvalidTag");
    wait_until("every write to be confirmed", || {
        !json!(it.kube.list(Kubernetes::STATES)).to_string().contains("\"unconfirmed")
    });
    controller.wait_for_passes(2);
    for (key, value) in odd.as_object().unwrap() {
        assert_eq!(it.aws.value("a", key).as_deref(), value.as_str());
    }

    let everything = || {
        let objects = [Kubernetes::POLICIES, Kubernetes::STATES, Kubernetes::EVENTS].map(|path| it.kube.list(path));
        (objects, it.aws.writes().len(), controller.log_text())
    };
    let (before, describes) = (everything(), it.aws.count("DescribeNodegroup"));
    controller.wait_for_passes(8);
    assert!(it.aws.count("DescribeNodegroup") >= describes + 8 + 3, "a resync was among the passes");
    assert_eq!(everything(), before);
}

#[test]
fn each_asg_takes_one_write_and_thirty_tags_take_two() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b", "c", "d", "e", "f"]);
    let controller = it.controller();
    it.kube.apply("cost", FIVE_TAGS);
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 6);
    assert_eq!(it.aws.writes().len(), 6);

    let thirty: serde_json::Map<_, _> = (0..30).map(|n| (format!("key{n}"), json!("x"))).collect();
    it.kube.apply("many", &json!({"selector": {"names": ["a"]}, "tags": thirty}).to_string());
    it.kube.wait_for_reason("many", "InSync");
    controller.wait_for_passes(1);
    assert_eq!((it.aws.added_tags("a").len(), it.aws.writes().len()), (35, 8));
}

#[test]
fn a_hundred_groups_take_at_most_210_calls_and_then_4_a_poll() {
    for policies in [1, 20] {
        let it = Sandbox::shared();
        it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
        for n in 0..policies {
            it.kube.apply(&format!("p{n}"), &format!("{{selector: {{}}, deletionPolicy: Delete, tags: {{K{n}: v}}}}"));
        }
        let controller = it.launch().set("POLL_INTERVAL", "1s").start();
        assert_eq!(it.kube.wait_for_reason("p0", "InSync")["inSync"], 100);
        let calls = it.aws.calls();
        let to_converge = calls.iter().rposition(|call| call.is_write()).unwrap() + 1;
        assert!((200..=210).contains(&to_converge), "{to_converge} calls with {policies} policies");
        assert!(it.aws.all_tags().values().all(|tags| tags.len() == 5 + policies));

        it.aws.clear_calls();
        controller.wait_for_passes(2);
        let (polls, calls) = (it.aws.count("ListNodegroups"), it.aws.calls());
        assert!(calls.len() <= 4 * polls && !calls.iter().any(|call| call.is_write()), "{calls:?}");
    }
}

#[test]
fn a_resync_of_a_hundred_groups_takes_at_most_110_reads() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
    it.kube.apply("cost", "{selector: {}, mode: Audit, tags: {Team: ml}}");
    let _controller = it.launch().set("POLL_INTERVAL", "1h").set("AWS_BURST", "300").start();
    let status = it.kube.wait_for_reason("cost", "Audited");
    assert_eq!((status["drift"].as_array().unwrap().len(), &status["drifted"]), (50, &json!(100)));

    it.aws.clear_calls();
    it.kube.refresh("cost");
    assert!((100..=110).contains(&it.aws.calls().len()), "{} calls", it.aws.calls().len());
}

#[test]
fn calls_keep_to_the_rate_once_the_burst_is_spent() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..12).map(|n| format!("group-{n}")));
    it.kube.apply("cost", TEAM);
    let _controller = it.launch().set("AWS_RATE", "5").set("AWS_BURST", "2").set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("cost", "InSync");

    // Only a lower bound, with room for a first call that was slow to arrive.
    let writes = it.aws.writes();
    let span = writes[11].started - writes[0].started;
    assert!(span > 1.0, "12 writes at 5 a second took {span} s");
}
