//! The manual is held against the product.

mod guides;
mod reference;
mod shell_blocks;
mod walkthrough;

use std::fs;

use regex::Regex;
use sandbox::{Sandbox, output, repository, tool};

pub use self::walkthrough::commands_of;
use crate::{TEAM, assert_mentions, some};

struct Page {
    /// The path from the repository's root.
    path: String,
    text: String,
}

/// The paths of the files in a folder and in its subfolders, sorted.
fn files(folder: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            paths.extend(files(&path));
        } else {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

fn pages() -> Vec<Page> {
    let mut paths = files("docs");
    paths.extend(["README.md", "SECURITY.md"].map(str::to_owned));
    let read = |path: String| Page {
        text: page(&path),
        path,
    };
    paths.into_iter().map(read).collect()
}

pub fn page(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

pub fn code_blocks(language: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    let mut blocks = Vec::new();
    for page in pages() {
        blocks.extend(block.captures_iter(&page.text).map(|it| it[1].to_owned()));
    }
    blocks
}

#[test]
fn every_example_and_every_policy_in_the_manual_is_accepted_and_becomes_ready() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let mut texts = code_blocks("yaml");
    texts.retain(|block| block.contains("kind: NodeGroupTagPolicy"));
    assert!(texts.len() >= 4);
    texts.extend(files("manifests/examples").iter().map(|path| page(path)));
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
    for (script, left) in scripts.iter().zip([&["Env", "Old", "Team"][..], &[]]) {
        for limit in [None, Some("0")] {
            let it = Sandbox::shared();
            it.aws.add_groups(["web", "db"]);
            it.kube.apply("retain", TEAM);
            it.kube
                .apply("old-policy", "{selector: {}, tags: {Old: x}}");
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

            it.kube.wait_for_reason("old-policy", "InSync");
            it.kube.delete_policy("old-policy");
            controller.wait_for_passes(2);

            if left.is_empty() {
                run_script(&it, &shell_blocks_with("name: old-policy")[0]);
            }
            run_script(&it, script);
            controller.wait_for_passes(2);
            for group in ["web", "db"] {
                let keys: Vec<_> = it.aws.added_tags(group).into_keys().collect();
                assert_eq!(keys, left, "{group}, with the limit {limit:?}");
            }
        }
    }
}

#[test]
fn uninstalling_leaves_a_group_hidden_only_if_the_tags_are_kept_and_its_policy_still_hides_it() {
    let [keep, remove] = &shell_blocks_with("kubectl delete ngtp --all")[..] else {
        panic!("the manual should show two ways to delete the policies");
    };
    let settings = "selector: {}, deletionPolicy: Delete, tags: {Team: ml}";
    let hiding = format!("{{{settings}, autoscaler: {{discovery: Disabled}}}}");
    let no_longer_hiding = format!("{{{settings}}}");
    for (last_spec, script, team, discovery_tag) in [
        (&hiding, keep, some("ml"), None),
        (&no_longer_hiding, keep, some("ml"), some("true")),
        (&hiding, remove, None, some("true")),
    ] {
        let it = Sandbox::shared();
        it.aws.add_groups(["web"]);
        let controller = it.controller();
        for spec in [&hiding, last_spec] {
            it.kube.apply("drain", spec);
            it.kube.wait_for_reason("drain", "InSync");
        }

        run_script(&it, script);
        controller.wait_for_passes(2);
        assert_eq!(it.aws.value("web", "Team"), team);
        assert_eq!(
            it.aws.value("web", "k8s.io/cluster-autoscaler/enabled"),
            discovery_tag
        );
    }
}

fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    title
        .replace(' ', "-")
        .replace([',', '.', '`', '?', '\''], "")
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    for page in pages() {
        let file = repository().join(&page.path);
        for found in link.captures_iter(&page.text) {
            let target = match &found[1] {
                "" => file.clone(),
                path => file.with_file_name(path),
            };
            assert!(target.exists(), "{} links to {}", page.path, &found[0]);
            if let Some(name) = found.get(2) {
                let text = fs::read_to_string(&target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.any(|heading| anchor(heading) == name.as_str());
                assert!(is_there, "{} links to {}", page.path, &found[0]);
            }
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = page("README.md");
    for page in pages().iter().filter(|page| page.path != "README.md") {
        assert_mentions(&readme, &[&format!("({})", page.path)]);
    }
}
