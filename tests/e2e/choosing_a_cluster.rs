//! Which cluster, region and credentials are used, and the guard against the wrong cluster.

use std::{fs, io::Write, path::PathBuf, thread};

use sandbox::{Sandbox, binary, wait_for_equal};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, explain::command, plan::ran, some};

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
        let (code, _, error) = ran(command(&own, name)
            .arg("--kubeconfig")
            .arg(&other.kubeconfig));
        assert!(code == 2 && error.contains("/id/OTHER"), "{name}: {error}");
    }
    assert_eq!(
        ran(command(&own, "plan --allow-other-cluster")
            .arg("--kubeconfig")
            .arg(&other.kubeconfig))
        .0,
        1
    );

    // It has written nothing, so a `Delete` policy has nothing to wait for.
    other.kube.apply(
        "gone",
        "{selector: {}, deletionPolicy: Delete, tags: {A: x}}",
    );
    other.kube.wait_for_reason("gone", "WrongCluster");
    assert!(other.kube.policy("gone").unwrap()["metadata"]["finalizers"].is_array());
    other.kube.delete_policy("gone");
    wait_for_equal(|| other.kube.policy("gone"), None);

    let _right = own.controller();
    wait_for_equal(|| own.aws.value("web", "Team"), some("ml"));
}

/// The sandbox's kubeconfig, with its cluster entry named as an EKS tool would.
pub fn kubeconfig(it: &Sandbox, entry: &str, exec: Value) -> PathBuf {
    let mut config: Value =
        serde_json::from_slice(&fs::read(it.kubeconfig_for(None, None, "default")).unwrap())
            .unwrap();
    config["clusters"][0]["name"] = json!(entry);
    config["contexts"][0]["context"]["cluster"] = json!(entry);
    config["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "exec", "user": {"exec": exec}}));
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
    let arguments = [
        "--region",
        "us-east-1",
        "eks",
        "get-token",
        "--cluster-name",
        "prod",
    ];
    let exec = json!({"command": "aws", "args": arguments, "env": [{"name": "AWS_PROFILE", "value": "ops"}]});
    let credentials =
        it.file("[ops]\naws_access_key_id = SANDBOX\naws_secret_access_key = sandbox\n");
    let show = |entry, arguments: &str, unset: &[&str]| {
        let mut command = it.command(binary());
        command
            .env("KUBECONFIG", kubeconfig(&it, entry, exec.clone()))
            .env("AWS_SHARED_CREDENTIALS_FILE", &credentials);
        for name in unset {
            command.env_remove(name);
        }
        ran(command.args(arguments.split(' ')))
    };
    for entry in [
        "arn:aws:eks:us-east-1:111122223333:cluster/prod",
        "prod.us-east-1.eksctl.io",
    ] {
        let (code, text, error) = show(entry, "show --node-group g*", &["AWS_REGION"]);
        assert!(
            code == 0 && text.contains("gpu") && !text.contains("web"),
            "{text}{error}"
        );
    }
    let bare = ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    assert_eq!(
        show("alias", "show --context exec --no-cluster", &bare).0,
        0
    );
    assert_eq!(
        show(
            "kind",
            "show --cluster-name prod --region us-east-1 --profile ops",
            &bare
        )
        .0,
        0
    );
    assert_mentions(
        show("kind", "show --cluster-name prod --profile absent", &[]).2,
        &["credentials"],
    );
    assert_mentions(show("kind", "show", &[]).2, &["--cluster-name"]);
    assert_mentions(
        show(
            "dev.us-east-1.eksctl.io",
            "show --cluster-name prod",
            &["AWS_REGION"],
        )
        .2,
        &["No AWS region"],
    );
    assert_mentions(
        show("prod.us-east-1.eksctl.io", "show --node-group db", &[]).2,
        &["matches no node group", "\"web\""],
    );
}

#[test]
fn a_session_of_aws_login_is_looked_for() {
    let it = Sandbox::shared();
    let mut show = command(&it, "show");
    show.env(
        "AWS_CONFIG_FILE",
        it.file("[default]\nlogin_session = arn:aws:iam::111122223333:user/me\n"),
    );
    let (code, _, error) = ran(show
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY"));
    assert!(code == 2 && error.contains(".aws/login/cache/"), "{error}");
}

#[test]
fn the_kubeconfig_is_read_once_so_it_may_be_a_pipe() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let content = fs::read(&it.kubeconfig).unwrap();
    let writing = thread::spawn(move || writer.write_all(&content));

    let mut show = command(&it, "show");
    let (code, text, error) = ran(show.env("KUBECONFIG", "/dev/stdin").stdin(reader));
    assert_eq!(code, 0, "{error}");
    assert_mentions(text, &["web"]);
    writing.join().unwrap().unwrap();
}
