//! One report on several clusters.

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use sandbox::{Sandbox, binary, tool};
use serde_json::{Value, json};

use crate::{assert_mentions, iam::STATIC_KEYS, plan::ran};

/// A kubeconfig and an AWS config file, in which each context has a profile of its own.
#[derive(Default)]
struct Settings {
    clusters: Vec<Value>,
    users: Vec<Value>,
    contexts: Vec<Value>,
    profiles: String,
}

impl Settings {
    /// `entry` names the cluster as the AWS CLI would. `server` replaces the sandbox's API server.
    fn add(&mut self, it: &Sandbox, name: &str, entry: &str, server: Option<&str>) {
        let own = fs::read(it.kubeconfig_for(server, None, "default")).unwrap();
        let own: Value = serde_json::from_slice(&own).unwrap();
        let version = "client.authentication.k8s.io/v1beta1";
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": own["users"][0]["user"]});
        let exec = json!({
            "apiVersion": version,
            "command": "/bin/cat",
            "args": [it.file(credential.to_string())],
            "env": [{"name": "AWS_PROFILE", "value": name}],
        });
        if self.clusters.iter().all(|known| known["name"] != entry) {
            self.clusters
                .push(json!({"name": entry, "cluster": own["clusters"][0]["cluster"]}));
        }
        self.users
            .push(json!({"name": name, "user": {"exec": exec}}));
        self.contexts
            .push(json!({"name": name, "context": {"cluster": entry, "user": name}}));
        self.profiles += &format!(
            "[profile {name}]\naws_access_key_id = {name}\naws_secret_access_key = x\nendpoint_url = {}\n",
            it.aws.url
        );
    }

    fn command(&self, it: &Sandbox, program: PathBuf) -> Command {
        let kubeconfig =
            json!({"clusters": self.clusters, "users": self.users, "contexts": self.contexts});
        let mut command = it.command(program);
        // Each profile has a sandbox's address and made-up credentials instead.
        for name in STATIC_KEYS.into_iter().chain(["AWS_ENDPOINT_URL"]) {
            command.env_remove(name);
        }
        let default_profile = format!("[default]\nendpoint_url = {}\n", it.aws.url);
        command.env("AWS_CONFIG_FILE", it.file(default_profile + &self.profiles));
        command.env("KUBECONFIG", it.file(kubeconfig.to_string()));
        command
    }
}

fn arn(region: &str, name: &str) -> String {
    format!("arn:aws:eks:{region}:123456789012:cluster/{name}")
}

fn cluster_in(region: &str) -> Sandbox {
    let it = Sandbox::bare_in(region, "current");
    it.install_crds();
    it.aws
        .put_group(json!({"name": "web", "asgName": "eks-web"}));
    it.kube
        .apply("cost", "{selector: {}, requiredTags: [{key: Team}]}");
    it
}

#[test]
fn two_clusters_in_two_regions_are_reported_while_a_third_is_down() {
    let (us, eu) = (cluster_in("us-east-1"), cluster_in("eu-west-1"));
    us.aws.set_tag("web", "Team", "ml");
    eu.aws
        .put_group(json!({"name": "batch", "asgName": "eks-batch"}));
    let closed_port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut settings = Settings::default();
    settings.add(&us, "us", &arn("us-east-1", "prod"), None);
    settings.add(
        &us,
        "staging",
        &arn("us-east-1", "staging"),
        Some(&format!("https://{closed_port}")),
    );
    settings.add(&eu, "europe", &arn("eu-west-1", "prod"), None);
    settings.add(&eu, "europe-admin", &arn("eu-west-1", "prod"), None);
    settings.add(&us, "laptop", "kind-laptop", None);
    let run = |arguments: &str| ran(settings.command(&us, binary()).args(arguments.split(' ')));

    let (code, text, error) = run("report --all-contexts");
    assert_eq!(code, 2, "{text}{error}");
    let (rows, notes) = text.split_once("\n\n").unwrap();
    insta::assert_snapshot!("three_clusters", rows);
    assert_mentions(
        notes,
        &[
            "Cluster staging in us-east-1",
            "is left out",
            "\"laptop\" is skipped",
            "Incomplete",
        ],
    );
    // Each cluster is read once, with its own context's profile.
    assert_eq!(eu.aws.count("ListNodegroups"), 1);
    assert!(
        eu.aws
            .calls()
            .iter()
            .all(|call| call.access_key == "europe")
    );

    let (code, text, _) = run("report --context us --context europe -o json");
    let json: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &json["complete"]), (1, &json!(true)));
    assert_eq!(
        json["clusters"],
        json!([arn("us-east-1", "prod"), arn("eu-west-1", "prod")])
    );
    assert_mentions(
        &json["summary"],
        &["Compliant: 1 of 3 node groups in 2 clusters"],
    );

    let (code, text, _) = run("report --context us --context europe --node-group batch");
    assert!(code == 1 && text.contains("has no row"), "{text}");

    let (code, _, error) = run("report --context us --context eurpoe");
    assert_eq!(code, 2);
    assert_mentions(error, &["no context \"eurpoe\"", "Did you mean \"europe\""]);
    let (code, _, error) = run("report --all-contexts --cluster-name prod");
    assert!(
        code == 2 && error.contains("leave out --cluster-name"),
        "{error}"
    );
    assert_eq!(run("show --context us --context europe").0, 2);

    // AWS_REGION is us-east-1, where there is a cluster of the same name.
    let (code, text, error) = run("show --context europe");
    assert!(code == 0 && text.contains("batch"), "{text}{error}");
}

#[test]
fn a_cluster_of_the_same_name_does_not_pass_for_that_of_another_account() {
    let it = cluster_in("us-east-1");
    it.aws.set_tag("web", "Team", "ml");
    let mut settings = Settings::default();
    settings.add(&it, "ours", &arn("us-east-1", "prod"), None);
    settings.add(
        &it,
        "theirs",
        "arn:aws:eks:us-east-1:999999999999:cluster/prod",
        None,
    );
    let arguments = ["report", "--all-contexts"];

    let (code, text, progress) = ran(settings.command(&it, binary()).args(arguments));
    assert_eq!((code, progress.as_str()), (2, ""));
    assert_mentions(
        text,
        &[
            "(context \"theirs\") is left out",
            "the account 999999999999",
        ],
    );

    // Progress is shown only on a terminal.
    let mut on_a_terminal = settings.command(&it, tool("python"));
    on_a_terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
    assert_mentions(
        ran(on_a_terminal.arg(binary()).args(arguments)).1,
        &["1 of 2: ", "2 of 2: "],
    );
}
