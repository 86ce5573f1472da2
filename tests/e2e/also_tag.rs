//! Cost tags reach what is billed.

use std::collections::BTreeMap;

use sandbox::{Sandbox, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{assert_mentions, some, tags};

const ALL_THREE: &str =
    "{selector: {}, tags: {Team: ml}, alsoTag: [Instances, Volumes, NetworkInterfaces]}";

pub fn launch(it: &Sandbox, arguments: Value) -> Vec<Value> {
    it.aws.ask("launch-instances", arguments)
}

fn own_ids(instance: &Value) -> [&Value; 3] {
    [
        &instance["id"],
        &instance["volumes"][0],
        &instance["interfaces"][0],
    ]
}

pub fn values<'a>(
    it: &Sandbox,
    key: &str,
    ids: impl IntoIterator<Item = &'a Value>,
) -> Vec<Option<String>> {
    let ids: Vec<_> = ids.into_iter().map(|id| id.as_str().unwrap()).collect();
    let tags: BTreeMap<String, BTreeMap<String, String>> =
        it.aws.ask("resource-tags", json!({"ids": ids}));
    ids.iter().map(|id| tags[*id].get(key).cloned()).collect()
}

#[test]
fn the_asg_follows_the_launch_template_version_that_the_group_uses_and_each_is_read_once() {
    let it = Sandbox::shared();
    let [one, two] = ["1", "2"].map(|release| {
        it.aws.tell(
            "put-launch-template",
            json!({"name": "lt", "instanceTags": {"Release": release}}),
        )
    });
    for name in &["web", "api"] {
        it.aws
            .put_group(json!({"name": name, "launchTemplate": one}));
    }
    it.kube.apply(
        "cost",
        "{selector: {}, inherit: {launchTemplateTags: true}}",
    );
    let controller = it.launch().set("RESYNC_INTERVAL", "500ms").start();
    wait_for_equal(|| it.aws.added_tags("web"), tags([("Release", "1", false)]));

    it.aws
        .put_group(json!({"name": "web", "launchTemplate": two}));
    wait_for_equal(|| it.aws.added_tags("web"), tags([("Release", "2", false)]));
    controller.wait_for_passes(4);
    assert_eq!(
        (
            it.aws.value("api", "Release"),
            it.aws.count("DescribeLaunchTemplateVersions")
        ),
        (some("1"), 2)
    );
}

#[test]
fn running_instances_and_their_own_volumes_are_tagged_in_place_but_not_a_databases() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web", "other"]);
    let instance = &launch(
        &it,
        json!({"group": "web", "persistentVolume": true, "tags": {"Team": "old"}}),
    )[0];
    let unselected = &launch(&it, json!({"group": "other"}))[0];
    let value = " Zürich <R&D> ";
    let mut spec = json!({"selector": {"names": ["web"]}, "mode": "Audit", "tags": {"Team": value, "Empty": ""}});
    spec["alsoTag"] = json!(["Instances", "Volumes", "NetworkInterfaces"]);
    it.kube.apply("cost", &spec.to_string());
    let controller = it.controller();
    let drift = it.kube.wait_for_reason("cost", "Audited")["drift"].take();
    let of_instance = json!({"nodeGroup": "web", "resource": instance["id"], "key": "Team", "kind": "Changed", "want": value, "found": "old"});
    assert!(
        drift.as_array().unwrap().contains(&of_instance),
        "{drift:#}"
    );
    assert_eq!(
        (drift.as_array().unwrap().len(), it.aws.writes().len()),
        (8, 0)
    );

    spec["mode"] = json!("Enforce");
    it.kube.apply("cost", &spec.to_string());
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(values(&it, "Team", own_ids(instance)), [value; 3].map(some));
    assert_eq!(
        values(
            &it,
            "Team",
            [&instance["persistentVolume"], &unselected["id"]]
        ),
        [None, None]
    );
    controller.wait_for_passes(3);
    assert_eq!(
        it.aws.count("CreateTags"),
        3,
        "odd values are read back as they were written"
    );

    it.kube
        .apply("cost", "{selector: {}, alsoTag: [Instances]}");
    wait_for_equal(|| it.aws.value("web", "Team"), None);
    assert_eq!(values(&it, "Team", own_ids(instance)), [value; 3].map(some));
}

#[test]
fn an_instance_that_ends_or_fills_up_between_the_read_and_the_write_holds_up_no_other() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let instances = launch(&it, json!({"group": "web", "count": 6}));
    it.aws
        .fault(json!({"action": "CreateTags", "effect": "hold-before"}));
    it.kube.apply("cost", ALL_THREE);
    let _controller = it.controller();
    wait_until("the write", || it.aws.ask::<u32>("held", json!({})) > 0);
    it.aws
        .tell("terminate-instance", json!({"id": instances[0]["id"]}));
    let filler: Value = (0..45).map(|n| (format!("k{n}"), "x")).collect();
    it.aws.tell(
        "set-resource-tags",
        json!({"id": instances[1]["id"], "tags": filler}),
    );
    it.aws.clear_faults();

    assert_mentions(
        &it.kube.wait_for_reason("cost", "TagLimit")["findings"],
        &[instances[1]["id"].as_str().unwrap()],
    );
    assert_eq!(
        values(&it, "Team", instances[2..].iter().flat_map(own_ids)),
        ["ml"; 12].map(some)
    );
    it.aws
        .tell("terminate-instance", json!({"id": instances[1]["id"]}));
    assert_eq!(
        it.kube.wait_for_reason("cost", "InSync")["findings"],
        Value::Null
    );
}

#[test]
fn a_kind_that_is_denied_is_named_and_holds_up_neither_the_others_nor_the_asg() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let instance = &launch(&it, json!({"group": "web"}))[0];
    it.aws
        .fault(json!({"action": "CreateTags", "contains": "eni-", "effect": "deny"}));
    it.kube.apply("cost", ALL_THREE);
    let _controller = it.controller();
    assert_mentions(
        it.kube.wait_for_reason("cost", "AccessDenied"),
        &["ec2:CreateTags"],
    );
    assert_eq!(
        (
            values(&it, "Team", own_ids(instance)),
            it.aws.value("web", "Team")
        ),
        (vec![some("ml"), some("ml"), None], some("ml"))
    );
}

#[test]
fn ec2_pages_are_followed_and_its_failures_are_tried_again() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let instances = launch(&it, json!({"group": "web", "count": 5}));
    it.aws
        .tell("page-size", json!({"size": 2, "emptyFirstPage": true}));
    for (action, effect) in [
        ("DescribeInstances", "throttle"),
        ("DescribeTags", "error"),
        ("CreateTags", "throttle"),
    ] {
        it.aws
            .fault(json!({"action": action, "effect": effect, "times": 2}));
    }
    it.kube.apply("cost", ALL_THREE);
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    controller.wait_for_passes(2);
    assert_eq!(
        values(&it, "Team", instances.iter().flat_map(own_ids)),
        ["ml"; 15].map(some)
    );
    assert_eq!(it.aws.count("CreateTags"), 3 + 2);
    assert!(
        it.kube
            .events()
            .iter()
            .all(|event| event.starts_with("Normal"))
    );
    assert_eq!(
        controller.metric(r#"aws_calls_total{action="DescribeInstances",result="Throttled"}"#),
        Some(2.0)
    );
}

#[test]
fn a_thousand_instances_at_rest_cost_at_most_60_reads_a_poll_and_no_write() {
    let it = Sandbox::shared();
    let groups = (0..10).map(|n| format!("group-{n}")).collect::<Vec<_>>();
    it.aws.add_groups(&groups);
    let instances: Vec<_> = groups
        .iter()
        .flat_map(|group| launch(&it, json!({"group": group, "count": 100})))
        .collect();
    it.kube.apply(
        "cost",
        &ALL_THREE.replace("Team: ml", "Team: ml, A: a, B: b, C: c, D: d"),
    );
    let controller = it.launch().set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("cost", "InSync");
    assert!(
        values(&it, "Team", instances.iter().flat_map(own_ids))
            .iter()
            .all(|value| *value == some("ml"))
    );
    assert_eq!(it.aws.count("CreateTags"), 30);

    wait_until("the pass that confirms", || controller.passes() == 2);
    it.aws.clear_calls();
    it.kube.refresh("cost");
    let calls = it.aws.calls();
    assert!(
        calls.len() <= 60 && !calls.iter().any(|call| call.is_write()),
        "{} calls",
        calls.len()
    );
}
