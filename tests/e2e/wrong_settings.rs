//! A wrong setting keeps the process up, and both its log and each policy's status name the cause
//! and the remedy.

use sandbox::{Launch, Sandbox, binary, condition};
use serde_json::json;

use crate::{TEAM, assert_mentions};

#[track_caller]
fn assert_reported(it: &Sandbox, launch: Launch, reason: &str, parts: &[&str]) {
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let controller = launch.start();
    let status = it.kube.wait_for_reason("cost", reason);
    assert_mentions(
        condition(&status, "Ready")["message"].as_str().unwrap(),
        parts,
    );
    assert_eq!(
        [
            &condition(&status, "Ready")["status"],
            &condition(&status, "Drifted")["status"]
        ],
        ["False", "Unknown"]
    );
    controller.wait_for_log("found a problem");
    let log = controller.log_text();
    assert_mentions(&log, parts);

    controller.wait_for_passes(2);
    assert_eq!(
        controller.log_text(),
        log,
        "a problem that lasts is logged once"
    );
    assert_eq!(
        (controller.http("/healthz").0, controller.http("/readyz").0),
        (200, 200)
    );
    assert_eq!(it.aws.writes().len(), 0);
}

#[test]
fn a_wrong_cluster_name() {
    let it = Sandbox::shared();
    assert_reported(
        &it,
        it.launch().set("CLUSTER_NAME", "prdo"),
        "ClusterNotFound",
        &["prdo", "us-east-1", "--cluster-name"],
    );
}

#[test]
fn a_wrong_region() {
    let it = Sandbox::shared();
    assert_reported(
        &it,
        it.launch().env("AWS_REGION", "eu-north-1"),
        "ClusterNotFound",
        &["eu-north-1", "AWS_REGION"],
    );
}

#[test]
fn no_region() {
    let it = Sandbox::shared();
    assert_reported(
        &it,
        it.launch().without(&["AWS_REGION"]),
        "NoRegion",
        &["Set AWS_REGION"],
    );
}

#[test]
fn no_credentials() {
    let it = Sandbox::shared();
    let launch = it
        .launch()
        .without(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]);
    assert_reported(
        &it,
        launch,
        "NoCredentials",
        &["no AWS credentials", "eks.amazonaws.com/role-arn"],
    );
}

#[test]
fn a_role_that_cannot_be_assumed() {
    let it = Sandbox::shared();
    it.aws
        .fault(json!({"action": "AssumeRoleWithWebIdentity", "effect": "deny"}));
    let launch = it
        .launch()
        .without(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]);
    let launch = launch.env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/tagger");
    let launch = launch.env("AWS_WEB_IDENTITY_TOKEN_FILE", it.file("token"));
    assert_reported(
        &it,
        launch,
        "NoCredentials",
        &["AssumeRoleWithWebIdentity", "trust policy"],
    );
}

#[test]
fn a_refused_call_names_the_iam_action() {
    let it = Sandbox::shared();
    it.aws
        .fault(json!({"action": "ListNodegroups", "effect": "deny"}));
    assert_reported(
        &it,
        it.launch(),
        "AccessDenied",
        &["eks:ListNodegroups", "iam-policy"],
    );
}

#[test]
fn without_the_crds_it_says_so_and_goes_on_once_they_are_there() {
    let it = Sandbox::bare("current");
    it.aws.add_groups(["web"]);
    let controller = it.controller();
    controller.wait_for_log("Install the CRDs");
    it.install_crds();
    it.kube.apply("cost", TEAM);
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 1);
}

#[test]
fn without_a_cluster_it_ends_and_says_how_to_name_one() {
    let it = Sandbox::shared();
    let ended = it
        .command(binary())
        .env_remove("KUBECONFIG")
        .args(["run", "--cluster-name=prod"])
        .output()
        .unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert_mentions(String::from_utf8_lossy(&ended.stderr), &["set KUBECONFIG"]);
}

#[test]
fn a_proxy_for_the_way_to_aws_does_not_keep_it_from_the_api_server() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let launch = it.launch().env(
        "HTTPS_PROXY",
        format!("http://{}", silent.local_addr().unwrap()),
    );
    let _controller = launch.env("NO_PROXY", "example.com,127.0.0.0/8").start();
    it.kube.wait_for_reason("cost", "InSync");
}
