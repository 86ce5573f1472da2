//! The `plan` command: what it shows.

use std::{collections::BTreeSet, process::Command};

use sandbox::{Kubernetes, Proxy, Sandbox, binary, node, wait_until};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions};

/// With these policies, by name and spec, in a file.
pub fn plan(it: &Sandbox, policies: &[(&str, &str)]) -> Command {
    let mut command = it.command(binary());
    command.args(["plan", "--cluster-name=prod"]);
    for (name, spec) in policies {
        command
            .arg("-f")
            .arg(it.file(Kubernetes::manifest(name, spec).to_string()));
    }
    command
}

/// The exit code, standard output and standard error.
pub fn ran(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

const NEW: &str = "selector: {}
tags: {Team: ml, Cost Center: \"a\\nb\", Tier: $(label:tier)}
groupOnlyTags: {Backup: none}
alsoTag: [Instances]
autoscaler: {expanderPriority: 50, nodeTemplate: {exclude: ['eks.*'], learn: {resources: [memory]}}}";

/// A controller has enforced an older `cost`, and is stopped. Returns an instance's id.
fn with_history(it: &Sandbox) -> String {
    it.aws.put_group(json!({"name": "gpu", "asgName": "eks-gpu", "labels": {"tier": "batch"}, "asgTags": {"Team": "old", "Backup": "none", "Env": "theirs"}}));
    it.aws
        .put_group(json!({"name": "new", "status": "CREATING"}));
    let instance = it.aws.tell("launch-instances", json!({"group": "gpu"}))[0]["id"].take();
    it.kube.send(
        "POST",
        Kubernetes::NODES,
        &node(instance.as_str().unwrap(), "gpu", 0),
    );
    it.kube
        .apply("cost", "{selector: {}, tags: {Dropped: x, Env: prod}}");
    it.kube.apply(
        "trial",
        "{selector: {names: [gpu]}, mode: Audit, tags: {Owner: ops}}",
    );
    let mut controller = it.controller();
    it.kube.wait_for_reason("cost", "Pending");
    controller.wait_for_passes(2);
    controller.terminate();
    it.aws.clear_calls();
    instance.as_str().unwrap().to_owned()
}

#[test]
fn it_prints_a_diff_or_json_and_writes_nothing_anywhere() {
    let it = Sandbox::shared();
    let (instance, proxy) = (with_history(&it), Proxy::new(&it));
    let shown = |arguments: &[&str]| {
        let (code, output, _) = ran(plan(&it, &[("cost", NEW)])
            .env("KUBECONFIG", proxy.kubeconfig())
            .args(arguments));
        assert_eq!(code, 1);
        output.replace(&instance, "i-0123456789abcdef0")
    };
    insta::assert_snapshot!("text", shown(&[]));
    insta::assert_snapshot!("json", shown(&["-o", "json"]));
    assert!(
        !proxy.calls().is_empty()
            && proxy
                .calls()
                .iter()
                .all(|request| request["method"] == "GET")
    );
    assert_eq!(it.aws.writes().len(), 0);
    insta::assert_snapshot!("text_without_a_cluster", shown(&["--no-cluster"]));
}

#[test]
fn it_lists_exactly_the_writes_that_the_controller_then_makes_and_nothing_afterwards() {
    let it = Sandbox::shared();
    with_history(&it);
    let planned: Value =
        serde_json::from_str(&ran(plan(&it, &[("cost", NEW)]).arg("-ojson")).1).unwrap();
    let changes = planned["nodeGroups"][0]["changes"].as_array().unwrap();
    let planned: BTreeSet<_> = changes
        .iter()
        .map(|it| json!([it["resource"], it["key"], it["after"]]).to_string())
        .collect();

    it.kube.apply("cost", NEW);
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "Pending");
    controller.wait_for_passes(3);
    let mut made = Vec::new();
    for call in it.aws.writes() {
        for tag in call
            .params
            .keys()
            .filter_map(|name| name.strip_suffix(".Key"))
        {
            let field = |name| call.params.get(&format!("{tag}.{name}"));
            let after = json!({"value": field("Value"), "propagate": field("PropagateAtLaunch").is_some_and(|it| it == "true")});
            made.push(json!([
                call.params.get("ResourceId.1"),
                field("Key"),
                (call.action != "DeleteTags").then_some(after)
            ]));
        }
    }
    assert_mentions(
        &it.kube.get(Kubernetes::PRIORITIES).unwrap()["data"],
        &["50:", "^eks-gpu$"],
    );
    made.push(json!(["cluster-autoscaler-priority-expander", "priorities", {"value": "50", "propagate": false}]));
    assert_eq!(
        (
            made.len(),
            made.iter().map(Value::to_string).collect::<BTreeSet<_>>()
        ),
        (changes.len(), planned)
    );

    for files in [&[("cost", NEW)][..], &[]] {
        let (code, output, _) = ran(&mut plan(&it, files));
        assert_eq!(
            (code, output.lines().last().unwrap()),
            (0, "No changes in 2 node groups. Audit holds back 1 change.")
        );
    }
}

#[test]
fn it_works_before_anything_is_installed_and_says_what_it_could_not_know() {
    let it = Sandbox::bare("current");
    it.aws.add_groups(["web"]);
    let (code, output, _) = ran(&mut plan(&it, &[("cost", TEAM)]));
    assert_eq!(code, 1);
    assert_mentions(output, &["+ Team = \"ml\"", "The CRDs are not installed"]);

    let (code, _, error) = ran(plan(&it, &[("cost", TEAM)]).env_remove("KUBECONFIG"));
    assert_eq!(code, 2);
    assert_mentions(error, &["--no-cluster"]);
    assert_eq!(
        ran(plan(&it, &[("cost", TEAM)])
            .env_remove("KUBECONFIG")
            .arg("--no-cluster"))
        .0,
        1
    );
}

#[test]
fn a_group_that_cannot_be_read_is_an_error_and_the_others_are_still_shown() {
    let it = Sandbox::shared();
    it.aws.add_groups(["bad", "good"]);
    it.aws
        .fault(json!({"action": "DescribeNodegroup", "contains": "bad", "effect": "deny"}));
    let (code, output, _) = ran(&mut plan(&it, &[("cost", TEAM)]));
    assert_eq!(code, 2);
    assert_mentions(
        output,
        &[
            "! AccessDenied (cost): eks:DescribeNodegroup",
            "node group good",
            "incomplete",
        ],
    );
}

#[test]
fn a_tag_that_cannot_be_written_is_no_change_but_the_last_line_tells_of_it() {
    let it = Sandbox::shared();
    it.aws.put_group(json!({"name": "web", "asgTags": (0..45).map(|n| (format!("k{n}"), "x")).collect::<Value>()}));
    let (code, output, _) = ran(&mut plan(&it, &[("cost", TEAM)]));
    let last = "No changes in 1 node group. Some tags cannot be written: see 1 finding above.";
    assert_eq!((code, output.lines().last().unwrap()), (0, last));
}

#[test]
fn colour_is_for_those_who_want_it() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let coloured = |variables: &[&str]| {
        ran(plan(&it, &[("cost", TEAM)]).envs(variables.iter().map(|name| (name, "1"))))
            .1
            .contains('\x1b')
    };
    assert_eq!(
        [
            coloured(&[]),
            coloured(&["CLICOLOR_FORCE"]),
            coloured(&["CLICOLOR_FORCE", "NO_COLOR"])
        ],
        [false, true, false]
    );
}

#[test]
fn a_long_read_shows_progress_on_standard_error() {
    let it = Sandbox::shared();
    it.aws
        .fault(json!({"action": "ListNodegroups", "effect": "hold-before"}));
    let (errors, mut command) = (it.file(""), plan(&it, &[("cost", TEAM)]));
    command.stderr(std::fs::File::create(&errors).unwrap());
    let planning = std::thread::spawn(move || ran(command.arg("-ojson")).1);
    wait_until("progress", || {
        std::fs::read_to_string(&errors)
            .unwrap()
            .contains("1 AWS call so far")
    });
    it.aws.clear_faults();
    assert_eq!(
        serde_json::from_str::<Value>(&planning.join().unwrap()).unwrap()["complete"],
        true
    );
}

#[test]
fn the_help_has_no_space_after_its_sentences() {
    let (_, help, _) = ran(Command::new(binary()).env_clear().args(["plan", "--help"]));
    assert_mentions(&help, &["\nOnly reads. Exits with 0"]);
    assert!(!help.contains(" \n"), "{help}");
}
