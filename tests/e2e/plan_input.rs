//! The `plan` command: what it reads, and what it refuses.

use std::fs::File;

use sandbox::{Kubernetes, Sandbox, binary, output};
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    invalid_policies::{BadSpec, bad_specs},
    plan::{plan, ran},
};

pub const POLICY: &str = "\
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: cost
spec:
  selector: {}
  tags:
    Place: Zürich 🏔
";

/// The exit code, the output and the errors of `plan`, with the file's path shown as FILE.
fn plan_of(sandbox: &Sandbox, content: impl AsRef<[u8]>) -> (i32, String, String) {
    let file = sandbox.file(content);
    let (code, output, error) = ran(plan(sandbox, &[]).args(["--no-cluster", "-f"]).arg(&file));
    (code, output, error.replace(file.to_str().unwrap(), "FILE"))
}

#[test]
fn a_policy_is_read_however_it_was_saved() {
    let sandbox = Sandbox::shared();
    sandbox.aws.add_groups(["web"]);
    let expected = plan_of(&sandbox, POLICY);
    assert_mentions(&expected.1, &["+ Place = \"Zürich 🏔\""]);

    sandbox.kube.apply_all(POLICY);
    let get = |arguments: &str| output(sandbox.kubectl().args(arguments.split(' ')));
    let object: Value = serde_saphyr::from_str(POLICY).unwrap();
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let texts = [
        windows.clone(),
        object.to_string(),
        format!("{object:#}")
            .replace("  ", "\t")
            .replace('🏔', r"\ud83c\udfd4"),
        format!(
            "# comment\n---\n---\nkind: Namespace\n---\n{POLICY}---\n# nothing\n...\n---\n{POLICY}"
        ),
        json!({"apiVersion": "v1", "kind": "List", "items": [{"kind": "Secret"}, object]})
            .to_string(),
        get("get ngtp -o yaml"),
        get("get ngtp cost -o json --show-managed-fields"),
    ];
    let mut contents = texts.map(String::into_bytes).to_vec();
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        contents.push(windows.encode_utf16().flat_map(to_bytes).collect());
    }
    for content in contents {
        assert_eq!(
            plan_of(&sandbox, &content),
            expected,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cost.yml"), POLICY).unwrap();
    std::fs::write(folder.path().join("README.md"), "not: [yaml").unwrap();
    assert_eq!(
        ran(plan(&sandbox, &[])
            .args(["--no-cluster", "-f"])
            .arg(folder.path())),
        expected
    );
    assert_eq!(
        ran(plan(&sandbox, &[])
            .args(["--no-cluster", "-f", "-"])
            .stdin(File::open(sandbox.file(POLICY)).unwrap())),
        expected
    );
}

#[test]
fn a_value_in_an_object_that_is_skipped_fails_no_file() {
    let sandbox = Sandbox::shared();
    sandbox.aws.add_groups(["web"]);
    let config_map = "\
kind: ConfigMap
data:
  commit: 8e73412
  limit: .inf
  huge: 0xFFFFFFFFFFFFFFFFFF
  mistagged: !!int a
  custom: !Ref name
  binary: !!binary /w==
  twice: a
  twice: b
  null: x
  <<: 1
";
    let text = format!("{config_map}---\n{POLICY}    Commit: 8e73412\n");
    let (code, output, error) = plan_of(&sandbox, &text);
    assert_eq!((code, error.as_str()), (1, ""));
    assert_mentions(output, &["+ Commit = \"8e73412\""]);

    let pod = "{kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: 8e73412}]}}";
    let mut explain = sandbox.command(binary());
    explain.args(["explain", "--cluster-name=prod", "--no-cluster", "-f"]);
    let (_, output, error) = ran(explain.arg(sandbox.file(format!("{text}---\n{pod}"))));
    assert!(output.starts_with("default/a: "), "{output}{error}");
}

#[test]
fn it_refuses_each_policy_that_the_api_server_does_and_names_the_field() {
    let sandbox = Sandbox::shared();
    for BadSpec { spec, field, .. } in bad_specs() {
        let object = Kubernetes::manifest("bad", &spec.to_string());
        assert!(
            sandbox
                .kube
                .try_apply(&format!("{}/bad", Kubernetes::POLICIES), &object)
                .is_err()
        );
        let (code, _, error) = plan_of(&sandbox, format!("{object:#}"));
        assert_eq!(code, 2, "{spec}");
        assert_mentions(error, &["FILE:", field]);
    }
    assert_eq!(sandbox.aws.calls().len(), 0);
}

#[test]
fn a_refusal_has_the_file_the_line_and_the_field() {
    let sandbox = Sandbox::shared();
    for (from, to, message) in [
        (
            "Zürich 🏔",
            "4711",
            "FILE:10: spec.tags.Place: must be a string, and is read as 4711: add quotes",
        ),
        (
            "Zürich 🏔",
            "no",
            "FILE:10: spec.tags.Place: must be a string, and is read as false: add quotes",
        ),
        (
            "Zürich 🏔",
            "0189",
            "FILE:10: spec.tags.Place: must be a string",
        ),
        (
            "Zürich 🏔",
            "0X1F",
            "FILE:10: spec.tags.Place: must be a string, and is read as 31: add quotes",
        ),
        (
            "Zürich 🏔",
            ".inf",
            "FILE:10: spec.tags.Place: is read as a number that JSON cannot hold: add quotes",
        ),
        (
            "Place: Zürich 🏔",
            "aws:x: a\n    aws:y: b",
            "belong to AWS and EKS (and 1 more: `nodegroup-tagger validate` lists them)",
        ),
        (
            "{}",
            "{}\n  autoscaler: {nodeTemplate: {resources: {cpu: 1.5}}}",
            "cpu: must be a string, and is read as 1.5",
        ),
        (
            "Place",
            "aws:x",
            "FILE:10: spec.tags[\"aws:x\"]: the key is reserved",
        ),
        ("  tags:", "  tag:", "FILE:9: spec.tag: unknown field `tag`"),
        (
            "  selector: {}\n",
            "",
            "FILE:7: spec: missing field `selector`",
        ),
        (
            "selector: {}",
            "selector: {}\n  inherit: []",
            "FILE:9: spec.inherit: must be a map",
        ),
        (
            "name: cost",
            "name: Cost",
            "FILE:6: metadata.name: a name has",
        ),
        (
            "name: cost",
            "name: cost\n  label: {a: b}",
            "FILE:7: metadata.label: unknown field",
        ),
        ("spec:", "specs:", "FILE:7: specs: unknown field"),
        (
            "v1alpha1",
            "v1",
            "FILE:3: apiVersion: must be nodegroup-tagger.dev/v1alpha1",
        ),
        (
            "NodeGroupTag",
            "NodegroupTag",
            "FILE:4: kind: must be NodeGroupTagPolicy",
        ),
        (
            "kind: NodeGroupTagPolicy\n",
            "",
            "FILE:3: this is not a Kubernetes object",
        ),
        ("    Place", "    Place: a\n    Place", "line 11"),
        ("    Place", "\tPlace", "line 10"),
    ] {
        let (code, _, error) = plan_of(
            &sandbox,
            format!("kind: Namespace\n---\n{}", POLICY.replace(from, to)),
        );
        assert_eq!(code, 2, "{to}");
        assert_mentions(error, &["FILE", message]);
    }
    assert_mentions(
        plan_of(&sandbox, format!("{POLICY}---\n{POLICY}    Other: x")).2,
        &["FILE:10: policy cost is also at FILE:1"],
    );
    assert_mentions(
        plan_of(&sandbox, "kind: Namespace").2,
        &["no NodeGroupTagPolicy in FILE"],
    );
    assert_mentions(
        plan_of(&sandbox, b"Place: Z\xfcrich").2,
        &["FILE: it is not UTF-8"],
    );
    assert_mentions(
        ran(plan(&sandbox, &[]).args(["-f", "missing.yaml"])).2,
        &["missing.yaml: No such file"],
    );
}

#[test]
fn what_is_too_large_or_would_grow_without_end_is_refused() {
    let sandbox = Sandbox::shared();
    assert_mentions(
        plan_of(&sandbox, format!("{POLICY}#{}", "x".repeat(16 << 20))).2,
        &["over the limit of 16 MiB"],
    );
    assert_mentions(
        ran(plan(&sandbox, &[]).args(["-f", "/dev/zero"])).2,
        &["over the limit of 16 MiB"],
    );
    let mut nested = "a0: &a0 [x]\n".to_owned();
    for level in 1..12 {
        let aliases = format!("*a{},", level - 1).repeat(9);
        nested += &format!("a{level}: &a{level} [{aliases}]\n");
    }
    let wide = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(1 << 20),
        "*a,".repeat(10_000)
    );
    for bomb in [nested, wide, "[".repeat(100_000)] {
        let (code, _, error) = plan_of(&sandbox, bomb);
        assert!(
            code == 2 && error.starts_with("error: FILE: ") && error.len() < 1000,
            "{error}"
        );
    }
}

#[test]
fn a_blank_field_is_dropped_as_the_api_server_does_and_pointed_out() {
    let sandbox = Sandbox::shared();
    sandbox.aws.add_groups(["web"]);
    let (code, output, _) = plan_of(
        &sandbox,
        POLICY.replace("selector: {}", "selector:\n    names:"),
    );
    assert_eq!(code, 1);
    assert_mentions(output, &["+ Place", ":7: spec.selector.names is blank"]);
}
