//! The manual is held against the product.

use std::{fs, path::PathBuf, process::Command};

use nodegroup_tagger_core::report::Reason;
use regex::Regex;
use sandbox::{Kubernetes, Sandbox, binary, output, repository, tool};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::{TEAM, assert_mentions};

fn files(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(repository().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

fn pages() -> impl Iterator<Item = PathBuf> {
    files("docs").chain(["README.md", "SECURITY.md"].map(|name| repository().join(name)))
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

pub fn code_blocks(language: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    let blocks = |text: String| {
        block
            .captures_iter(&text)
            .map(|it| it[1].to_owned())
            .collect::<Vec<_>>()
    };
    pages()
        .flat_map(|page| blocks(fs::read_to_string(page).unwrap()))
        .collect()
}

#[test]
fn every_example_and_every_policy_in_the_manual_is_accepted_and_becomes_ready() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let mut texts = code_blocks("yaml");
    texts.retain(|block| block.contains("kind: NodeGroupTagPolicy"));
    assert!(texts.len() >= 4);
    texts.extend(files("manifests/examples").map(|file| fs::read_to_string(file).unwrap()));
    let _controller = it.controller();
    for text in texts {
        let file = it.file(text);
        output(it.kubectl().args(["apply", "-f"]).arg(&file));
        output(
            it.kubectl()
                .args(["wait", "--for=condition=Ready", "--timeout=90s", "-f"])
                .arg(&file),
        );
        output(
            it.kubectl()
                .args(["delete", "--timeout=90s", "-f"])
                .arg(&file),
        );
    }
}

/// The manual's shell blocks that have these words, in order.
pub fn shell_blocks_with(words: &str) -> Vec<String> {
    let mut scripts = code_blocks("sh");
    scripts.retain(|script| script.contains(words));
    scripts
}

/// Runs a script as a user would who has kubectl pointed at the sandbox.
#[track_caller]
pub fn run_script(it: &Sandbox, script: &str) {
    let kubectl = tool("kubectl");
    let path = format!("{}:/usr/bin:/bin", kubectl.parent().unwrap().display());
    output(
        it.command("/bin/sh")
            .env("PATH", path)
            .args(["-ec", script]),
    );
}

#[test]
fn the_commands_for_uninstalling_keep_the_tags_or_remove_them_with_and_without_a_limit() {
    let scripts = shell_blocks_with("kubectl delete ngtp --all");
    assert_eq!(scripts.len(), 2);
    for (script, left) in scripts.iter().zip([&["Env", "Team"][..], &[]]) {
        for limit in [None, Some("0")] {
            let it = Sandbox::shared();
            it.aws.add_groups(["web", "db"]);
            it.kube.apply("retain", TEAM);
            it.kube.apply(
                "delete",
                "{selector: {}, deletionPolicy: Delete, tags: {Env: prod}}",
            );
            let controller = match limit {
                Some(limit) => it.launch().set("MAX_CHANGED_GROUPS", limit).start(),
                None => it.controller(),
            };
            it.kube.wait_for_reason("delete", "InSync");
            it.kube.wait_for_reason("retain", "InSync");
            it.kube
                .apply("retain", "{selector: {names: [web]}, tags: {Team: ml}}");
            it.kube.wait_for_reason("retain", "InSync");

            run_script(&it, script);
            controller.wait_for_passes(2);
            for group in ["web", "db"] {
                let keys: Vec<_> = it.aws.added_tags(group).into_keys().collect();
                assert_eq!(keys, left, "{group}, with the limit {limit:?}");
            }
        }
    }
}

fn fields(schema: &Value, path: &str, all: &mut Vec<String>) {
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        all.push(format!("{path}{name}"));
        fields(schema, &format!("{path}{name}."), all);
    }
}

#[test]
fn the_reference_has_every_field() {
    let [policy, _] = nodegroup_tagger_api::crds();
    let (schema, reference) = (json!(policy.spec.versions[0].schema), page("policy.md"));
    let mut all = Vec::new();
    for part in &["spec", "status"] {
        fields(&schema["openAPIV3Schema"]["properties"][part], "", &mut all);
    }
    assert!(all.len() > 35);
    for field in &all {
        assert_mentions(&reference, &[&format!("`{field}`")]);
    }
}

#[test]
fn operating_has_every_reason_every_metric_and_every_flag() {
    let (it, operating) = (Sandbox::shared(), page("operating.md"));
    for reason in Reason::iter() {
        assert_mentions(&operating, &[&format!("| `{reason}` |")]);
    }
    let controller = it.controller();
    controller.wait_for_passes(1);
    let (metrics, help) = (
        controller.http("/metrics").1,
        output(Command::new(binary()).args(["run", "--help"])),
    );
    let metrics = metrics.lines().filter_map(|line| {
        line.strip_prefix("# TYPE nodegroup_tagger_")?
            .split(' ')
            .next()
    });
    let flags = help.lines().filter_map(|line| {
        line.split_whitespace()
            .next()
            .filter(|word| word.starts_with("--"))
    });
    let names = metrics.chain(flags).collect::<Vec<_>>();
    assert!(names.len() >= 18);
    for name in &names {
        assert_mentions(&operating, &[&format!("`{name}")]);
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace([',', '.', '`'], "")
    };
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            assert!(target.exists(), "{page:?} links to {target:?}");
            let has = |name: &str| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == name)
            };
            assert!(
                found.get(2).is_none_or(|name| has(name.as_str())),
                "{page:?} links to {}",
                &found[0]
            );
        }
    }
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for page in files("docs") {
        assert_mentions(
            &readme,
            &[&format!("(docs/{})", page.file_name().unwrap().display())],
        );
    }
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => format!(
            "{{{}}}",
            items.iter().map(lua).collect::<Vec<_>>().join(",")
        ),
        Value::Object(map) => {
            format!(
                "{{{}}}",
                map.iter()
                    .map(|(key, it)| format!("[{key:?}]={},", lua(it)))
                    .collect::<String>()
            )
        }
        scalar => scalar.to_string(),
    }
}

#[test]
fn the_health_check_for_argo_cd_reads_real_statuses() {
    let settings = code_blocks("yaml")
        .into_iter()
        .find(|block| block.contains("customizations.health"))
        .unwrap();
    let settings: Value = serde_saphyr::from_str(&settings).unwrap();
    let script =
        settings["data"]["resource.customizations.health.nodegroup-tagger.dev_NodeGroupTagPolicy"]
            .as_str()
            .unwrap();
    let it = Sandbox::shared();
    let health = || {
        let program = format!(
            "obj = {}\nio.write((function() {script} end)().status)",
            lua(&it.kube.policy("cost").unwrap())
        );
        output(Command::new(tool("lua")).arg(it.file(program)))
    };
    it.aws
        .put_group(json!({"name": "web", "status": "CREATING"}));
    it.kube.apply("cost", TEAM);
    assert_eq!(health(), "Progressing");
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "Pending");
    assert_eq!(health(), "Progressing");
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "effect": "deny"}));
    it.aws.put_group(json!({"name": "web", "status": "ACTIVE"}));
    it.kube.wait_for_reason("cost", "AccessDenied");
    assert_eq!(health(), "Degraded");
    it.aws.clear_faults();
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(health(), "Healthy");
    drop(controller);
    it.kube.send(
        "PATCH",
        &format!("{}/cost", Kubernetes::POLICIES),
        &json!({"spec": {"precedence": 1}}),
    );
    assert_eq!(health(), "Progressing");
}
