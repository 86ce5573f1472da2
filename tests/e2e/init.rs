//! `init`, and the quick start that begins with it.

use std::fs;

use sandbox::{Sandbox, binary, repository, tool};
use serde_json::json;

use crate::{
    TEAM, assert_mentions,
    choosing_a_cluster::kubeconfig,
    explain::command,
    manual::{commands_of, page, shell_blocks_with},
    plan::ran,
    some,
};

#[test]
fn the_quick_start_as_written_tags_a_messy_fleet_and_changes_no_value() {
    let it = Sandbox::bare("current");
    it.aws.put_group(
        json!({"name": "a", "tags": {"CostCenter": "1", "team": "web", "odd: #key": "no"}}),
    );
    it.aws.put_group(
        json!({"name": "b", "tags": {"cost-center": "2", "Team": "ml"}, "labels": {"tier": "1"}}),
    );
    it.aws
        .put_group(json!({"name": "c", "tags": {"CostCenter": "3", "Cost Center": "4"}}));
    it.aws.set_tag("c", "CostCenter", "by-terraform");
    it.aws
        .set_tag("b", &format!("{}/label/tier", crate::TEMPLATE), "2");
    let before = it.aws.all_tags();

    let kubeconfig = kubeconfig(
        &it,
        "arn:aws:eks:us-east-1:111122223333:cluster/prod",
        json!({"command": "aws"}),
    );
    let folder = kubeconfig.with_extension("checkout");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(repository().join("charts"), folder.join("charts")).unwrap();
    let path = [binary(), tool("helm"), tool("kubectl"), "/bin/sh".into()]
        .map(|it| it.parent().unwrap().to_owned());
    let run = |script: &str| {
        let mut shell = it.command("bash");
        shell
            .current_dir(&folder)
            .env("PATH", std::env::join_paths(&path).unwrap())
            .env("KUBECONFIG", &kubeconfig);
        ran(shell
            .envs([
                ("CLUSTER", "prod"),
                ("ACCOUNT", "111122223333"),
                ("IMAGE", "image"),
            ])
            .args(["-euc", script]))
    };
    let readme = page("README.md");
    let (quick_start, _) = readme.split_once("## Why is my pod pending?").unwrap();
    let (code, plan, error) = run(&commands_of(quick_start));
    assert!(
        code == 1 && plan.contains(" 0 to change, 0 to remove"),
        "{plan}{error}"
    );
    insta::assert_snapshot!(
        "init",
        fs::read_to_string(folder.join("policy.yaml")).unwrap()
    );
    let (code, _, error) = run(&shell_blocks_with("kubectl apply -f policy.yaml")[0]);
    assert_eq!(code, 0, "{error}");

    // The sandbox runs no pods, so the Deployment's one is started here.
    let _controller = it.controller();
    for name in &["cost-tags", "scale-from-zero"] {
        it.kube.wait_for_reason(name, "InSync");
    }
    for (group, tags) in before {
        for (key, (value, _)) in tags {
            assert_eq!(it.aws.value(&group, &key), Some(value), "{key}");
        }
    }
    assert_eq!(
        (it.aws.value("b", "CostCenter"), it.aws.value("a", "Team")),
        (some("2"), some("web"))
    );
}

#[test]
fn init_takes_no_installed_policys_name_or_value_and_copes_with_no_groups() {
    let it = Sandbox::shared();
    let (code, empty, _) = ran(&mut command(&it, "init"));
    assert_eq!(
        (
            code,
            ran(it
                .command(binary())
                .args(["validate", "-f"])
                .arg(it.file(empty)))
            .0
        ),
        (0, 0)
    );

    it.aws
        .put_group(json!({"name": "web", "tags": {"Team": "web"}}));
    it.kube.apply("cost-tags", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("cost-tags", "InSync");
    it.kube.apply("cost-tags", "{selector: {names: [other]}}");
    it.kube.wait_for_reason("cost-tags", "NoNodeGroups");
    assert_mentions(
        ran(&mut command(&it, "init")).1,
        &["name: cost-tags-2", "mode: Audit"],
    );
}

#[test]
fn init_requires_only_the_keys_that_half_of_the_groups_have_and_leaves_out_those_of_eksctl() {
    let it = Sandbox::shared();
    for number in 0..20 {
        let mut tags = json!({"alpha.eksctl.io/eksctl-version": "0.200.0"});
        if number < 10 {
            tags["Team"] = json!("ml");
        }
        if number == 0 {
            tags["Owner"] = json!("ops");
        }
        it.aws
            .put_group(json!({"name": format!("group-{number}"), "tags": tags}));
    }
    let (_, drafted, _) = ran(&mut command(&it, "init"));
    assert_mentions(
        &drafted,
        &["\n    - key: \"Team\"", "\n    # - key: \"Owner\""],
    );

    let (_, plan, _) = ran(command(&it, "plan").arg("-f").arg(it.file(drafted)));
    assert_mentions(&plan, &["+ Team", "+ Owner"]);
    assert!(
        !plan.contains("eksctl") && !plan.contains("tag \"Owner\""),
        "{plan}"
    );
}

#[test]
fn init_says_how_to_select_the_self_managed_groups_that_it_leaves_out() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws.tell("put-self-managed", json!({"name": "own"}));
    assert_mentions(
        ran(&mut command(&it, "init")).1,
        &[
            "Policies for the 1 node group",
            "leave out 1 self-managed group",
            "kinds: [Managed, SelfManaged]",
        ],
    );
}
