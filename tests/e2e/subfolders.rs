//! `-R`, and the note on subfolders that are not read without it.

use std::{fs, path::Path};

use sandbox::{Kubernetes, Sandbox, binary};

use crate::{assert_mentions, explain::command, plan::ran};

const NOT_READ: &str = "were not read. To read them, add -R.";
const REQUIRED: &str = "{selector: {}, requiredTags: [{key: Team, default: ml}]}";

fn write_policy(folder: &Path, name: &str, spec: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(
        folder.join(format!("{name}.yaml")),
        Kubernetes::manifest(name, spec).to_string(),
    )
    .unwrap();
}

#[test]
fn validate_names_a_subfolder_that_it_leaves_out_and_reads_it_when_asked() {
    let it = Sandbox::shared();
    let repository = tempfile::tempdir().unwrap();
    let top = repository.path();
    write_policy(top, "good", REQUIRED);
    write_policy(
        &top.join("prod/eu"),
        "bad",
        "{selector: {}, tags: {Team: 1}}",
    );
    fs::create_dir(top.join("pictures")).unwrap();
    std::os::unix::fs::symlink(top, top.join("prod/circle")).unwrap();
    let validate = |folder: &Path, flags: &[&str]| {
        ran(it
            .command(binary())
            .args(["validate", "-f"])
            .arg(folder)
            .args(flags))
    };

    let (code, text, _) = validate(top, &[]);
    assert!(code == 0 && !text.contains("pictures"), "{text}");
    assert_mentions(text, &["/prod", NOT_READ]);

    let (code, text, _) = validate(top, &["-R"]);
    assert!(code == 1 && !text.contains(NOT_READ), "{text}");
    assert_mentions(text, &["prod/eu/bad.yaml:1", "1 error in 2 policies"]);

    let (code, text, error) = validate(&top.join("prod"), &[]);
    assert_eq!(code, 2);
    assert_mentions(text + &error, &["add -R"]);
}

#[test]
fn plan_report_and_explain_name_it_in_every_format() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let repository = tempfile::tempdir().unwrap();
    let top = repository.path();
    write_policy(top, "cost", REQUIRED);
    write_policy(
        &top.join("prod"),
        "more",
        "{selector: {}, tags: {Env: prod}}",
    );
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: c}]}}";
    fs::write(top.join("pod.yaml"), pod).unwrap();
    let printed = |arguments: &str| {
        let (_, text, error) = ran(command(&it, arguments).arg("-f").arg(top));
        text + &error
    };

    for (name, formats) in [
        ("plan --prune", &["text", "json", "markdown"][..]),
        ("plan --summary", &["text", "json", "markdown"]),
        ("report", &["table", "json", "markdown", "csv"]),
        ("explain", &["text", "json"]),
    ] {
        for format in formats {
            assert_mentions(printed(&format!("{name} -o {format}")), &[NOT_READ]);
        }
        assert!(!printed(&format!("{name} -R")).contains(NOT_READ));
    }
    assert!(!printed("plan --prune").contains("+ Env"));
    assert_mentions(printed("plan --prune --recursive"), &["+ Env"]);
}
