//! What a new user tries first, and the slips that it must survive.

use std::{collections::BTreeSet, fs, path::PathBuf};

use sandbox::{Sandbox, binary, output, repository, tool, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, explain::command, manual::code_blocks, plan::ran, some};

fn issuer(id: &str) -> Value {
    json!({"issuer": format!("https://oidc.eks.us-east-1.amazonaws.com/id/{id}")})
}

#[test]
fn of_two_api_servers_only_the_clusters_own_leads_to_a_write() {
    let [own, other] = ["OWN", "OTHER"].map(|id| {
        let it = Sandbox::start();
        it.aws.tell("restart-apiserver", issuer(id));
        it.kube.apply("team", TEAM);
        it
    });
    own.aws.tell("put-cluster", issuer("OWN"));
    own.aws.add_groups(["web"]);

    let wrong = own.launch().env("KUBECONFIG", &other.kubeconfig).start();
    other.kube.wait_for_reason("team", "WrongCluster");
    wrong.wait_for_passes(3);
    assert!(own.aws.writes().is_empty() && other.kube.state("web").is_none());
    for name in ["plan", "show", "report", "init", "explain"] {
        let (code, _, error) = ran(command(&own, name).arg("--kubeconfig").arg(&other.kubeconfig));
        assert!(code == 2 && error.contains("/id/OTHER"), "{name}: {error}");
    }
    assert_eq!(ran(command(&own, "plan --allow-other-cluster").arg("--kubeconfig").arg(&other.kubeconfig)).0, 1);

    let _right = own.controller();
    wait_for_equal(|| own.aws.value("web", "Team"), some("ml"));
}

/// The sandbox's kubeconfig, with its cluster entry named as an EKS tool would.
fn kubeconfig(it: &Sandbox, entry: &str, exec: Value) -> PathBuf {
    let mut config: Value =
        serde_json::from_slice(&fs::read(it.kubeconfig_for(None, None, "default")).unwrap()).unwrap();
    config["clusters"][0]["name"] = json!(entry);
    config["contexts"][0]["context"]["cluster"] = json!(entry);
    config["users"].as_array_mut().unwrap().push(json!({"name": "exec", "user": {"exec": exec}}));
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "exec", "context": {"cluster": entry, "user": "exec"}}));
    it.file(config.to_string())
}

#[test]
fn the_name_region_and_profile_come_from_a_context_of_that_cluster() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web", "gpu"]);
    let arguments = ["--region", "us-east-1", "eks", "get-token", "--cluster-name", "prod"];
    let exec = json!({"command": "aws", "args": arguments, "env": [{"name": "AWS_PROFILE", "value": "ops"}]});
    let credentials = it.file("[ops]\naws_access_key_id = SANDBOX\naws_secret_access_key = sandbox\n");
    let show = |entry, arguments: &str, unset: &[&str]| {
        let mut command = it.command(binary());
        command
            .env("KUBECONFIG", kubeconfig(&it, entry, exec.clone()))
            .env("AWS_SHARED_CREDENTIALS_FILE", &credentials);
        unset.iter().for_each(|name| _ = command.env_remove(name));
        ran(command.args(arguments.split(' ')))
    };
    for entry in ["arn:aws:eks:us-east-1:111122223333:cluster/prod", "prod.us-east-1.eksctl.io"] {
        let (code, text, error) = show(entry, "show --node-group g*", &["AWS_REGION"]);
        assert!(code == 0 && text.contains("gpu") && !text.contains("web"), "{text}{error}");
    }
    let bare = ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    assert_eq!(show("alias", "show --context exec --no-cluster", &bare).0, 0);
    assert_eq!(show("kind", "show --cluster-name prod --region us-east-1 --profile ops", &bare).0, 0);
    assert_mentions(show("kind", "show --cluster-name prod --profile absent", &[]).2, &["credentials"]);
    assert_mentions(show("kind", "show", &[]).2, &["--cluster-name"]);
    assert_mentions(show("dev.us-east-1.eksctl.io", "show --cluster-name prod", &["AWS_REGION"]).2, &["No AWS region"]);
    assert_mentions(
        show("prod.us-east-1.eksctl.io", "show --node-group db", &[]).2,
        &["matches no node group", "\"web\""],
    );
}

#[test]
fn the_quick_start_as_written_tags_a_messy_fleet_and_changes_no_value() {
    let it = Sandbox::bare("current");
    it.aws.put_group(json!({"name": "a", "tags": {"CostCenter": "1", "team": "web", "odd: #key": "no"}}));
    it.aws.put_group(json!({"name": "b", "tags": {"cost-center": "2", "Team": "ml"}, "labels": {"tier": "1"}}));
    it.aws.put_group(json!({"name": "c", "tags": {"CostCenter": "3", "Cost Center": "4"}}));
    it.aws.set_tag("c", "CostCenter", "by-terraform");
    it.aws.set_tag("b", &format!("{}/label/tier", crate::TEMPLATE), "2");
    let before = it.aws.all_tags();

    let kubeconfig = kubeconfig(&it, "arn:aws:eks:us-east-1:111122223333:cluster/prod", json!({"command": "aws"}));
    let folder = kubeconfig.with_extension("checkout");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(repository().join("charts"), folder.join("charts")).unwrap();
    let path = [binary(), tool("helm"), tool("kubectl"), "/bin/sh".into()].map(|it| it.parent().unwrap().to_owned());
    let run = |first_words: &str| {
        let block = code_blocks("sh").into_iter().find(|it| it.trim_start().starts_with(first_words)).unwrap();
        let mut shell = it.command("bash");
        shell.current_dir(&folder).env("PATH", std::env::join_paths(&path).unwrap()).env("KUBECONFIG", &kubeconfig);
        ran(shell.envs([("CLUSTER", "prod"), ("ACCOUNT", "111122223333"), ("IMAGE", "image")]).args(["-euc", &block]))
    };
    let (code, plan, error) = run("nodegroup-tagger show\nnodegroup-tagger init");
    assert!(code == 1 && plan.contains(" 0 to change, 0 to remove"), "{plan}{error}");
    insta::assert_snapshot!("init", fs::read_to_string(folder.join("policy.yaml")).unwrap());
    let (code, _, error) = run(
        "helm install nodegroup-tagger charts/nodegroup-tagger --namespace nodegroup-tagger --create-namespace \\\n  --set clusterName=\"$CLUSTER\" --set image",
    );
    assert_eq!(code, 0, "{error}");

    // The sandbox runs no pods, so the Deployment's one is started here.
    let _controller = it.controller();
    ["cost-tags", "scale-from-zero"].iter().for_each(|name| _ = it.kube.wait_for_reason(name, "InSync"));
    for (group, tags) in before {
        tags.into_iter().for_each(|(key, (value, _))| assert_eq!(it.aws.value(&group, &key), Some(value), "{key}"));
    }
    assert_eq!((it.aws.value("b", "CostCenter"), it.aws.value("a", "Team")), (some("2"), some("web")));
}

#[test]
fn init_takes_no_installed_policys_name_or_value_and_copes_with_no_groups() {
    let it = Sandbox::shared();
    let (code, empty, _) = ran(&mut command(&it, "init"));
    assert_eq!((code, ran(it.command(binary()).args(["validate", "-f"]).arg(it.file(empty))).0), (0, 0));

    it.aws.put_group(json!({"name": "web", "tags": {"Team": "web"}}));
    it.kube.apply("cost-tags", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("cost-tags", "InSync");
    it.kube.apply("cost-tags", "{selector: {names: [other]}}");
    it.kube.wait_for_reason("cost-tags", "NoNodeGroups");
    assert_mentions(ran(&mut command(&it, "init")).1, &["name: cost-tags-2", "mode: Audit"]);
}

#[test]
fn a_selector_that_was_too_wide_is_narrowed_and_undone() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web", "db", "api"]);
    it.aws.set_tag("db", "Team", "data");
    it.kube.apply("team", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("team", "InSync");
    it.kube.apply("team", "{selector: {names: [web]}, tags: {Team: ml}}");
    let status = it.kube.status_when("team", "told", |status| status["findings"][1]["reason"] == "Retained");
    let findings = status["findings"].as_array().unwrap();
    assert_eq!(BTreeSet::from_iter(findings.iter().map(|it| it["nodeGroup"].as_str().unwrap())), ["api", "db"].into());
    assert_mentions(ran(&mut command(&it, "show db")).1, &["team (retained)"]);
    let listed = output(it.kubectl().args(["get", "ngts", "-o", "name", "-l", "nodegroup-tagger.dev/node-group=db"]));
    assert!(listed.contains("/db-") && listed.lines().count() == 1, "{listed}");

    let (_, remedy) = findings[0]["message"].as_str().unwrap().split_once("run: kubectl ").unwrap();
    output(it.kubectl().args(remedy.split(' ')));
    wait_for_equal(|| ["web", "db", "api"].map(|group| it.aws.value(group, "Team")), [some("ml"), some("data"), None]);
    it.kube.status_when("team", "quiet", |status| status["findings"][0].is_null());
}

#[test]
fn a_session_of_aws_login_is_looked_for() {
    let it = Sandbox::shared();
    let mut show = command(&it, "show");
    show.env("AWS_CONFIG_FILE", it.file("[default]\nlogin_session = arn:aws:iam::111122223333:user/me\n"));
    let (code, _, error) = ran(show.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY"));
    assert!(code == 2 && error.contains(".aws/login/cache/"), "{error}");
}
