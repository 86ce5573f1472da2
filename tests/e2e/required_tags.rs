//! Required tags: the report, the condition and the gauges.

use sandbox::{Sandbox, condition, output, repository, wait_for_equal};
use serde_json::json;

use crate::{assert_mentions, explain::command, plan::ran, some};

const EXAMPLE: &str = "manifests/examples/required-tags.yaml";

fn messy_fleet() -> Sandbox {
    let it = Sandbox::bare("current");
    for (name, tags) in [
        ("alias", json!({"cost-center": "4002"})),
        ("bare", json!({})),
        ("formula", json!({"CostCenter": "=Zürich|`@x`"})),
        ("terraform", json!({})),
    ] {
        it.aws
            .put_group(json!({"name": name, "asgName": format!("eks-{name}"), "tags": tags}));
    }
    it.aws.set_tag("terraform", "CostCenter", "4004");
    it
}

#[test]
fn the_report_works_before_anything_is_installed_in_each_format() {
    let it = messy_fleet();
    for format in ["table", "csv", "json", "markdown"] {
        let (code, text, _) = ran(command(&it, &format!("report -o {format}"))
            .arg("-f")
            .arg(repository().join(EXAMPLE)));
        assert_eq!((code, text.starts_with('\u{feff}')), (1, format == "csv"));
        insta::assert_snapshot!(format, text.trim_start_matches('\u{feff}'));
    }
    assert_mentions(
        ran(&mut command(&it, "report")).2,
        &["no policy has requiredTags"],
    );

    it.aws.fault(
        json!({"action": "DescribeNodegroup", "effect": "refuse", "code": "AccessDeniedException"}),
    );
    let (code, text, _) = ran(command(&it, "report")
        .arg("-f")
        .arg(repository().join(EXAMPLE)));
    assert!(
        code == 2 && text.contains("Node group bare is left out"),
        "{text}"
    );
    assert!(it.aws.writes().is_empty());
}

#[test]
fn a_group_at_fault_shows_in_the_condition_and_the_gauges_until_it_goes_and_the_policy_stays_ready()
{
    let it = messy_fleet();
    it.install_crds();
    it.aws.set_tag("bare", "cost-center", "4005");
    let required = r#"[{key: CostCenter, aliases: [cost-center], allowed: ["4???"]}, {key: 'a"\b', default: x}]"#;
    it.kube.apply(
        "cost",
        &format!("{{selector: {{}}, requiredTags: {required}, removeTags: [cost-center]}}"),
    );
    let controller = it.controller();
    wait_for_equal(
        || ["CostCenter", "cost-center"].map(|key| it.aws.value("bare", key)),
        [some("4005"), None],
    );
    let status = it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(condition(&status, "Compliant")["reason"], "ValueNotAllowed");
    assert_mentions(
        output(it.kubectl().args(["get", "ngtp", "-o", "wide"])),
        &["COMPLIANT", "False"],
    );

    let metrics = || controller.http("/metrics").1;
    assert_mentions(
        metrics(),
        &[
            r#"required_tags{node_group="formula",key="CostCenter",verdict="NotAllowed"} 1"#,
            r#"required_tags{node_group="bare",key="a\"\\b",verdict="Defaulted"} 1"#,
            r#"findings{node_group="formula",reason="ValueNotAllowed"} 1"#,
            r#"node_group_state{node_group="formula",state="InSync"} 1"#,
            r#"tags_used{node_group="formula"} 6"#,
        ],
    );
    it.aws.tell("delete-node-group", json!({"name": "formula"}));
    it.kube.status_when("cost", "compliant", |status| {
        condition(status, "Compliant")["status"] == "True"
    });
    assert!(!metrics().contains("formula"));
    assert_eq!(ran(&mut command(&it, "report")).0, 0);
}
