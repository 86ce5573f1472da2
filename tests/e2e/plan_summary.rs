//! A plan that can be read at a glance.

use sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    plan::{plan, ran},
};

#[test]
fn the_summary_has_each_distinct_change_once_with_the_number_of_groups() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b", "c"]);
    it.aws.set_tag("c", "Team", "old");
    let policies = [
        (
            "cost",
            "{selector: {}, tags: {Team: ml}, requiredTags: [{key: Owner}]}",
        ),
        ("trial", "{selector: {}, mode: Audit, tags: {Env: prod}}"),
    ];
    let run = |flags: &[&str]| ran(plan(&it, &policies).args(flags));

    let (code, text, _) = run(&["--summary"]);
    assert_eq!(code, 1);
    insta::assert_snapshot!("summary", &text);

    let json: Value = serde_json::from_str(&run(&["--summary", "-o", "json"]).1).unwrap();
    let changes = json["summary"].as_array().unwrap().iter();
    let changes: Value = changes
        .map(|it| json!([it["action"], it["key"], it["nodeGroups"], it["audited"]]))
        .collect();
    assert_eq!(
        changes,
        json!([
            ["Add", "Team", 2, false],
            ["Change", "Team", 1, false],
            ["Add", "Env", 3, true]
        ])
    );

    let comment = run(&["-o", "markdown"]).1;
    let summary_at = comment.find(text.lines().next().unwrap()).unwrap();
    assert!(
        summary_at < comment.find("node group a").unwrap(),
        "{comment}"
    );
}

#[test]
fn a_required_tag_that_the_plan_adds_is_not_also_called_missing() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "tags": {"Team": "ml"}}));
    let policy = [(
        "cost",
        "{selector: {}, requiredTags: [{key: Team}, {key: Owner}]}",
    )];
    for format in ["text", "markdown"] {
        let (_, text, _) = ran(plan(&it, &policy).args(["-o", format]));
        assert_mentions(
            &text,
            &["+ Team = \"ml\"", "no value was found for tag \"Owner\""],
        );
        assert!(!text.contains("is not on the ASG yet"), "{text}");
    }
}
