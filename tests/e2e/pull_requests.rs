//! Policies that are kept in git: `validate`, `plan --prune` and the comment.

use std::{path::Path, process::Command};

use sandbox::{Kubernetes, Sandbox, binary, repository, wait_for_equal};
use serde_json::{Value, json};

use crate::{
    TEAM, assert_mentions,
    invalid_policies::{BadSpec, bad_specs},
    plan::{plan, ran},
    plan_input::POLICY,
    some,
};

/// Runs `validate` with no environment at all, so that it has nothing to connect to.
fn validate(files: &[&Path]) -> (i32, String, String) {
    let mut command = Command::new(binary());
    command.env_clear().arg("validate");
    for file in files {
        command.arg("-f").arg(file);
    }
    ran(&mut command)
}

/// The output of `validate`, without the file name that starts each line.
fn without_file_names(output: &str) -> Vec<&str> {
    let lines = output.lines();
    lines
        .filter_map(|line| Some(line.split_once(':')?.1))
        .collect()
}

const INVALID: &str = "\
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
fn validate_reports_every_error_of_every_file_with_its_line_and_field() {
    let sandbox = Sandbox::shared();
    let invalid = sandbox.file(INVALID);
    let examples = repository().join("manifests/examples");
    let (code, text, _) = validate(&[&invalid, &sandbox.file("text"), &examples]);
    insta::assert_snapshot!("errors", without_file_names(&text).join("\n"));
    assert_eq!(code, 1);
    assert_eq!(validate(&[&examples]).0, 0);

    let (code, text, error) = validate(&["absent.yaml".as_ref(), &invalid]);
    assert!(
        code == 2 && error.contains("absent.yaml") && text.contains("spec.mode"),
        "{text}{error}"
    );
    for BadSpec { spec, field, .. } in bad_specs() {
        let file = sandbox.file(Kubernetes::manifest("bad", &spec.to_string()).to_string());
        let (code, text, _) = validate(&[&file]);
        assert!(code == 1 && text.contains(field), "{spec}: {text}");
    }
}

#[test]
fn validate_names_the_cause_in_a_file_that_was_pasted_or_is_incomplete() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cost.yaml");
    let cases = [
        (
            POLICY.replace("kind: ", "kind:\u{a0}"),
            "Line 2 has a no-break space",
        ),
        (
            POLICY.replace("name: cost", "name:"),
            "metadata.name: is required",
        ),
        (String::new(), "there is no NodeGroupTagPolicy in"),
    ];
    for (content, cause) in cases {
        std::fs::write(&file, content).unwrap();
        let (code, text, error) = validate(&[&file]);
        assert_ne!(code, 0);
        assert_mentions(text + &error, &["cost.yaml", cause]);
    }
}

#[test]
fn validate_reports_rules_beside_wrong_types_at_their_own_positions_and_invents_none() {
    let policy = "\
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata: {name: cost}
spec:
  selector:
    names: [7]
    matchExpressions: [{key: a, operator: In, values: a}]
  tags: {CostCenter: 0X1F}
  requiredTags:
    - {key: 1}
    - {key: A, aliases: [2, fine, '']}
    - {key: A, alias: a}
";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cost.yaml"), policy).unwrap();
    let (code, text, _) = validate(&[folder.path()]);
    assert_eq!(code, 1);
    let mut places = Vec::new();
    for line in without_file_names(&text) {
        let parts: Vec<&str> = line.split(": ").collect();
        places.push(format!("{} {}", parts[0], parts[1]));
    }
    assert_eq!(
        places,
        [
            "10 spec.requiredTags[0].key",
            "11 spec.requiredTags[1].aliases[0]",
            "12 spec.requiredTags[2].alias",
            "7 spec.selector.matchExpressions[0].values",
            "6 spec.selector.names[0]",
            "8 spec.tags.CostCenter",
            "11 spec.requiredTags[1].aliases[2]",
            "12 spec.requiredTags[2]",
        ]
    );
    assert_mentions(
        text,
        &["is read as 31: add quotes", "8 errors in 1 policy."],
    );
}

#[test]
fn prune_lists_what_the_controller_does_once_the_missing_policies_are_deleted() {
    let sandbox = Sandbox::shared();
    sandbox
        .aws
        .put_group(json!({"name": "web", "asgName": "eks-web"}));
    sandbox.aws.set_tag("web", "Owner", "theirs");
    sandbox.kube.apply("team", TEAM);
    sandbox.kube.apply(
        "gone",
        "{selector: {}, deletionPolicy: Delete, tags: {Owner: ours, Added: x}}",
    );
    sandbox
        .kube
        .apply("kept", "{selector: {}, tags: {Stays: x}}");
    let _controller = sandbox.controller();
    for name in &["team", "gone", "kept"] {
        sandbox.kube.wait_for_reason(name, "InSync");
    }

    let files = [("team", "selector: {}\ntags: {Team: ml}")];
    assert_eq!(ran(&mut plan(&sandbox, &files)).0, 0);
    insta::assert_snapshot!(
        "comment",
        ran(plan(&sandbox, &files).args(["--prune", "-o", "markdown"])).1
    );
    let (code, text, _) = ran(plan(&sandbox, &files).args(["--prune", "-o", "json"]));
    let planned: Value = serde_json::from_str(&text).unwrap();
    let mut expected = sandbox.aws.tags("web");
    for change in planned["nodeGroups"][0]["changes"].as_array().unwrap() {
        let key = change["key"].as_str().unwrap();
        let after = &change["after"];
        expected.remove(key);
        if let Some(value) = after["value"].as_str() {
            let propagates = after["propagate"] == true;
            expected.insert(key.to_owned(), (value.to_owned(), propagates));
        }
    }
    for name in &["gone", "kept"] {
        sandbox.kube.delete_policy(name);
    }
    wait_for_equal(|| sandbox.kube.policy("gone"), None);
    assert_eq!(code, 1);
    assert_eq!(sandbox.aws.tags("web"), expected);
    assert_eq!(sandbox.aws.value("web", "Owner"), some("theirs"));
}

#[test]
fn a_long_comment_is_folded_and_cut_and_no_value_ends_its_fence() {
    let sandbox = Sandbox::shared();
    sandbox.aws.add_groups((0..10).map(|n| format!("web-{n}")));
    let value = format!("\n````\n@all {}", "é".repeat(200));
    let tags: Value = (0..40).map(|n| (format!("key{n}"), json!(value))).collect();
    let spec = format!("selector: {{}}\ntags: {tags}");
    let (code, text, _) = ran(plan(&sandbox, &[("long", &spec)]).args(["-o", "markdown"]));
    assert!(
        code == 1 && text.starts_with("**Plan: 400 to add") && text.chars().count() <= 65_536,
        "{text}"
    );
    assert_mentions(&text, &["to fit in a comment", "<details>", "</details>"]);
    // One block holds the summary, and one the diff.
    let fences: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("```"))
        .collect();
    assert_eq!(fences.len(), 4);
    assert!(fences.iter().all(|fence| fence.starts_with("`````")));
}
