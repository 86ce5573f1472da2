//! Policies that are kept in git: `validate`, `plan --prune` and the comment.

use std::process::Command;

use sandbox::{Sandbox, binary, repository, wait_for_equal};
use serde_json::{Value, json};

use crate::{
    TEAM, assert_mentions,
    invalid_policies::bad_specs,
    plan::{plan, ran},
    some,
};

/// With no environment at all, so that there is nothing to connect to.
fn validate(files: &[&std::path::Path]) -> (i32, String, String) {
    let mut command = Command::new(binary());
    ran(command.env_clear().arg("validate").args(
        files
            .iter()
            .flat_map(|file| ["-f".as_ref(), file.as_os_str()]),
    ))
}

const FAULTY: &str = "\
apiVersion: nodegroup-tagger.dev/v1
kind: NodeGroupTagPolicy
metadata: {name: Upper}
spec:
  selector:
    names:
  mode: audit
  tags:
    CostCenter: 4711
    aws:x: x
  groupOnlyTags:
    k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime: 10 minutes
  requiredTags:
    - key: aws:y
    - key: Fine
    - {key: Owner, alias: [owner]}
  removeTags:
    - a*
    - fine
    - '*'
---
kind: [
";

#[test]
fn validate_reports_every_fault_of_every_file_with_its_line_and_field() {
    let it = Sandbox::shared();
    let (faulty, examples) = (it.file(FAULTY), repository().join("manifests/examples"));
    let (code, text, _) = validate(&[&faulty, &it.file("text"), &examples]);
    let lines = text
        .lines()
        .map(|line| line.split_once(':').map_or("", |(_, rest)| rest));
    insta::assert_snapshot!("faults", lines.collect::<Vec<_>>().join("\n"));
    assert_eq!((code, validate(&[&examples]).0), (1, 0));

    let (code, text, error) = validate(&["absent.yaml".as_ref(), &faulty]);
    assert!(
        code == 2 && error.contains("absent.yaml") && text.contains("spec.mode"),
        "{text}{error}"
    );
    for (spec, field, _) in bad_specs() {
        let (code, text, _) = validate(&[
            &it.file(sandbox::Kubernetes::manifest("bad", &spec.to_string()).to_string())
        ]);
        assert!(code == 1 && text.contains(field), "{spec}: {text}");
    }
}

#[test]
fn prune_lists_what_the_controller_does_once_the_missing_policies_are_deleted() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "asgName": "eks-web"}));
    it.aws.set_tag("web", "Owner", "theirs");
    it.kube.apply("team", TEAM);
    it.kube.apply(
        "gone",
        "{selector: {}, deletionPolicy: Delete, tags: {Owner: ours, Added: x}}",
    );
    it.kube.apply("kept", "{selector: {}, tags: {Stays: x}}");
    let _controller = it.controller();
    for name in &["team", "gone", "kept"] {
        it.kube.wait_for_reason(name, "InSync");
    }

    let files = [("team", "selector: {}\ntags: {Team: ml}")];
    assert_eq!(ran(&mut plan(&it, &files)).0, 0);
    insta::assert_snapshot!(
        "comment",
        ran(plan(&it, &files).args(["--prune", "-o", "markdown"])).1
    );
    let (code, text, _) = ran(plan(&it, &files).args(["--prune", "-o", "json"]));
    let (planned, mut expected): (Value, _) =
        (serde_json::from_str(&text).unwrap(), it.aws.tags("web"));
    for change in planned["nodeGroups"][0]["changes"].as_array().unwrap() {
        let (key, after) = (change["key"].as_str().unwrap(), &change["after"]);
        expected.remove(key);
        expected.extend(
            after["value"]
                .as_str()
                .map(|it| (key.to_owned(), (it.to_owned(), after["propagate"] == true))),
        );
    }
    for name in &["gone", "kept"] {
        it.kube.delete_policy(name);
    }
    wait_for_equal(|| it.kube.policy("gone"), None);
    assert_eq!(
        (code, it.aws.tags("web"), it.aws.value("web", "Owner")),
        (1, expected, some("theirs"))
    );
}

#[test]
fn a_long_comment_is_folded_and_cut_and_no_value_ends_its_fence() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..10).map(|n| format!("web-{n}")));
    let tags = (0..40)
        .map(|n| {
            (
                format!("key{n}"),
                json!(format!("\n````\n@all {}", "é".repeat(200))),
            )
        })
        .collect::<Value>();
    let (code, text, _) = ran(
        plan(&it, &[("long", &format!("selector: {{}}\ntags: {tags}"))]).args(["-o", "markdown"]),
    );
    assert!(
        code == 1 && text.starts_with("**Plan: 400 to add") && text.chars().count() <= 65_536,
        "{text}"
    );
    assert_mentions(
        &text,
        &["is cut to fit a comment", "<details>", "</details>"],
    );
    assert_eq!(
        text.lines().filter(|line| line.starts_with("```")).count(),
        2
    );
}
