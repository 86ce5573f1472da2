//! Whether instances and volumes have the required tags: `report --resources`, and `Compliant`.

use sandbox::{Sandbox, Shared, condition};
use serde_json::{Value, json};

use crate::{also_tag::launch, assert_mentions, explain::command, plan::ran};

const REQUIRED: &str = "{selector: {}, requiredTags: [{key: Team, allowed: [ml, web]}]}";

/// The ASG got its tag after the instances were launched.
fn with_untagged_instances(arguments: Value) -> (Shared, Vec<Value>) {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let instances = launch(&it, arguments);
    it.aws.set_tag("web", "Team", "ml");
    it.kube.apply("cost", REQUIRED);
    (it, instances)
}

fn tag(it: &Sandbox, id: &Value, value: &str) {
    it.aws.tell(
        "set-resource-tags",
        json!({"id": id, "tags": {"Team": value}}),
    );
}

fn report(it: &Sandbox) -> (i32, Value) {
    let (code, text, error) = ran(&mut command(it, "report --resources -o json"));
    (code, serde_json::from_str(&text).expect(&error))
}

/// Each row's kind and verdict.
fn verdicts(report: &Value) -> Vec<String> {
    let rows = report["rows"].as_array().unwrap().iter();
    let verdict =
        |row: &Value| format!("{} {}", row["resourceKind"], row["verdict"]).replace('"', "");
    rows.map(verdict).collect()
}

#[test]
fn a_compliant_asg_says_nothing_of_its_instances_and_volumes_unless_they_are_checked() {
    let (it, instances) = with_untagged_instances(json!({"group": "web", "count": 3}));
    it.aws
        .tell("terminate-instance", json!({"id": instances[2]["id"]}));

    let (code, text, _) = ran(&mut command(&it, "report"));
    assert_eq!((code, it.aws.count("DescribeInstances")), (0, 0));
    assert_mentions(
        text,
        &[
            "Only the ASGs were checked: 2 instances were not checked",
            "--resources",
        ],
    );

    let (code, json) = report(&it);
    assert_eq!(code, 1);
    assert_eq!(
        verdicts(&json),
        [
            "Instance Missing",
            "Instance Missing",
            "Volume Missing",
            "Volume Missing",
            "ASG OK"
        ]
    );
    let first = &json["rows"][0];
    assert!(
        instances[..2]
            .iter()
            .any(|instance| instance["id"] == first["resource"])
    );
    assert_eq!(
        json!([first["cluster"], first["region"], first["account"]]),
        json!(["prod", "us-east-1", "123456789012"])
    );
    assert_mentions(&json["summary"], &["Compliant: 0 of 1 node group"]);
    assert_mentions(&json["notes"], &["alsoTag: [Instances, Volumes]"]);

    for instance in &instances[..2] {
        tag(&it, &instance["id"], "ml");
        tag(&it, &instance["volumes"][0], "web");
    }
    assert_eq!(report(&it).0, 0);
    tag(&it, &instances[0]["id"], "other");
    let (code, json) = report(&it);
    assert_eq!(
        (code, verdicts(&json)[0].as_str()),
        (1, "Instance NotAllowed")
    );
    assert!(it.aws.writes().is_empty());
}

#[test]
fn a_persistent_volume_is_judged_and_left_to_the_ebs_driver() {
    let (it, instances) =
        with_untagged_instances(json!({"group": "web", "persistentVolume": true}));
    it.kube.apply(
        "cost",
        "{selector: {}, requiredTags: [{key: Team}], alsoTag: [Instances, Volumes]}",
    );
    let _controller = it.controller();
    it.kube.status_when("cost", "compliant", |status| {
        condition(status, "Compliant")["status"] == "True"
    });

    let (code, json) = report(&it);
    assert_eq!(code, 1);
    assert_eq!(
        verdicts(&json),
        [
            "PersistentVolume Missing",
            "ASG OK",
            "Instance OK",
            "Volume OK"
        ]
    );
    assert_eq!(
        json["rows"][0]["resource"],
        instances[0]["persistentVolume"]
    );
    assert_mentions(
        ran(&mut command(&it, "report --resources")).1,
        &["The EBS CSI driver tags those"],
    );
}

#[test]
fn the_condition_covers_what_also_tag_names_and_says_so() {
    let (it, _) = with_untagged_instances(json!({"group": "web", "count": 2}));
    let compliant = |wanted: &str| {
        let holds = |status: &Value| condition(status, "Compliant")["status"] == wanted;
        let status = it.kube.status_when("cost", wanted, holds);
        condition(&status, "Compliant")["message"].clone()
    };
    let _controller = it.controller();
    assert_mentions(compliant("True"), &["Only the ASGs were checked"]);

    it.aws
        .fault(json!({"action": "CreateTags", "effect": "deny"}));
    it.kube.apply(
        "cost",
        "{selector: {}, requiredTags: [{key: Team}], alsoTag: [Instances, Volumes]}",
    );
    assert_mentions(
        compliant("False"),
        &["4 resources", "iam-policy --also-tag"],
    );

    it.aws.clear_faults();
    it.kube.refresh("cost");
    assert_mentions(
        compliant("True"),
        &["their instances and the instances' own volumes"],
    );
}

#[test]
fn resources_that_cannot_be_read_never_look_compliant() {
    let (it, _) = with_untagged_instances(json!({"group": "web", "tags": {"Team": "ml"}}));
    for (action, missing, rows) in [
        (
            "DescribeInstances",
            "The instances and volumes of the node group",
            1,
        ),
        ("DescribeTags", "The volumes of the node group", 2),
    ] {
        it.aws.clear_faults();
        it.aws.fault(json!({"action": action, "effect": "deny"}));
        let (code, json) = report(&it);
        assert_eq!(
            (code, &json["complete"], verdicts(&json).len()),
            (2, &json!(false), rows)
        );
        assert_mentions(&json["notes"], &[missing, action]);
        for format in ["table", "markdown", "csv"] {
            let (code, text, error) = ran(&mut command(
                &it,
                &format!("report --resources -o {format}"),
            ));
            let printed = text + &error;
            assert!(code == 2 && !printed.contains("Compliant:"), "{printed}");
            assert_mentions(printed, &["Incomplete", missing]);
        }
    }
}

#[test]
fn the_calls_to_ec2_do_not_grow_with_the_instances() {
    let (it, _) = with_untagged_instances(json!({"group": "web", "count": 40}));
    assert_eq!(verdicts(&report(&it).1).len(), 81);
    assert_eq!(
        [
            it.aws.count("DescribeInstances"),
            it.aws.count("DescribeTags")
        ],
        [1, 1]
    );

    it.aws
        .tell("page-size", json!({"size": 7, "emptyFirstPage": true}));
    assert_eq!(verdicts(&report(&it).1).len(), 81);
}

#[test]
fn a_policy_or_a_group_that_has_no_row_is_named() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "new", "status": "CREATING"}));
    it.kube.apply("cost", REQUIRED);
    it.kube.apply(
        "typo",
        "{selector: {names: [wbe]}, requiredTags: [{key: Team}]}",
    );
    let (_, text, _) = ran(&mut command(&it, "report --resources"));
    assert_mentions(
        &text,
        &[
            "Nothing was checked",
            "Policy typo matches no node group",
            "no ASG to check for the node group \"new\"",
        ],
    );
    assert!(
        !text.contains("Compliant") && !text.contains("Policy cost"),
        "{text}"
    );
}
