//! The role: what `iam-policy` prints, and the two ways in which a pod gets credentials.

use std::{collections::BTreeSet, process::Command};

use sandbox::{Sandbox, binary, output, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, ec2_model::botocore, explain, plan::plan};

pub const STATIC_KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

pub fn iam_policy(region: &str, flags: &str) -> Value {
    let mut command = Command::new(binary());
    command.env_clear().args([
        "iam-policy",
        "--cluster-name=prod",
        "--account-id=111122223333",
        "--region",
        region,
    ]);
    serde_json::from_str(&output(command.args(flags.split_whitespace()))).unwrap()
}

pub fn allowed_actions(policy: &Value) -> BTreeSet<String> {
    let mut actions = BTreeSet::new();
    for statement in policy["Statement"].as_array().unwrap() {
        if statement["Effect"] != "Allow" {
            continue;
        }
        for action in statement["Action"].as_array().unwrap() {
            actions.insert(action.as_str().unwrap().to_owned());
        }
    }
    actions
}

fn allowed(flags: &str) -> BTreeSet<String> {
    allowed_actions(&iam_policy("us-east-1", flags))
}

fn called(it: &Sandbox) -> BTreeSet<String> {
    it.aws
        .calls()
        .iter()
        .map(|call| format!("{}:{}", call.service, call.action))
        .collect()
}

#[test]
fn the_policy_allows_the_calls_that_are_made_and_no_others() {
    for (flags, kinds, also_tag) in [
        ("", "Managed", ""),
        (
            "--self-managed --also-tag=Instances",
            "SelfManaged, Managed",
            "Instances",
        ),
        (
            "--also-tag",
            "Managed",
            "Instances, Volumes, NetworkInterfaces",
        ),
    ] {
        let it = Sandbox::shared();
        it.aws.put_group(
            json!({"name": "web", "launchTemplate": it.aws.tell("put-launch-template", json!({"name": "lt"}))}),
        );
        it.aws.tell("launch-instances", json!({"group": "web"}));
        let rest = "deletionPolicy: Delete, tags: {Team: ml}, autoscaler: {nodeTemplate: {}}";
        let spec = format!("{{selector: {{kinds: [{kinds}]}}, alsoTag: [{also_tag}], {rest}}}");
        assert_eq!(
            plan(&it, &[("all", &spec)]).output().unwrap().status.code(),
            Some(1)
        );
        // The group's instance has no node, so a pending pod leads to the ASG's activities.
        it.kube.add_pod("app", json!({}));
        it.kube.mark_long_unschedulable("default", "app");
        output(&mut explain::command(&it, "explain"));
        assert_eq!(
            called(&it),
            allowed(&format!("{flags} --read-only")),
            "{flags}"
        );

        it.aws.clear_calls();
        it.kube.apply("all", &spec);
        let _controller = it.controller();
        it.kube.wait_for_reason("all", "InSync");
        wait_until("the activities to be read", || {
            it.aws.count("DescribeScalingActivities") > 0
        });
        it.kube.delete_policy("all");
        wait_for_equal(|| it.kube.policy("all"), None);
        assert_eq!(called(&it), allowed(flags), "{flags}");
    }
}

#[test]
fn the_policies_are_scoped_to_the_cluster_and_the_service_account() {
    let printed = |flags| format!("{:#}", iam_policy("cn-north-1", flags));
    insta::assert_snapshot!(
        "permissions",
        printed("--self-managed --also-tag --tag-keys=Team,CostCenter")
    );
    insta::assert_snapshot!(
        "trust_by_irsa",
        printed("--trust --oidc-issuer=https://oidc.example/id/ABC --namespace=ops")
    );
    insta::assert_snapshot!(
        "trust_by_pod_identity",
        printed("--trust --pod-identity --service-account=tagger")
    );
}

#[test]
fn a_vpc_limits_network_interfaces_and_nothing_else() {
    let conditions = |flags: &str, resource: &str| {
        let policy = iam_policy(
            "cn-north-1",
            &format!("--vpc-id=vpc-0123456789abcdef0 {flags}"),
        );
        let statements = policy["Statement"].as_array().unwrap().iter();
        let naming = statements.filter(|it| it["Resource"].to_string().contains(resource));
        naming.map(|it| it["Condition"].clone()).collect::<Value>()
    };
    let vpc = json!({"ec2:Vpc": "arn:aws-cn:ec2:cn-north-1:*:vpc/vpc-0123456789abcdef0"});
    assert_eq!(
        conditions("--also-tag", ":network-interface/"),
        json!([{"ArnLike": vpc}])
    );
    assert_eq!(conditions("--also-tag", ":volume/"), json!([null]));

    let (flags, keys) = (
        "--also-tag --tag-keys=Team",
        json!({"aws:TagKeys": ["Team"]}),
    );
    assert_eq!(
        conditions(flags, ":network-interface/"),
        json!([{"ArnLike": vpc, "ForAllValues:StringEquals": keys}])
    );
    assert_eq!(
        conditions(flags, ":volume/"),
        json!([{"ForAllValues:StringEquals": keys}])
    );

    assert_eq!(
        conditions("--also-tag=NetworkInterfaces", ":volume/"),
        json!([])
    );
    assert_eq!(
        conditions("--also-tag=Volumes", ":network-interface/"),
        json!([])
    );
    assert_eq!(
        conditions("--also-tag --read-only", ":network-interface/"),
        json!([])
    );
}

#[test]
fn a_vpc_that_is_no_id_or_limits_nothing_is_refused() {
    for (flags, said) in [
        ("--also-tag --vpc-id=vpc-*", "vpcId"),
        ("--also-tag --vpc-id=vpc-0123456?", "vpcId"),
        ("--also-tag --vpc-id=subnet-01234567", "vpcId"),
        ("--vpc-id=vpc-01234567", "--also-tag"),
    ] {
        let mut command = Command::new(binary());
        let ran = command
            .env_clear()
            .args(["iam-policy", "--cluster-name=prod"])
            .args(flags.split(' '))
            .output();
        let ran = ran.unwrap();
        assert_eq!(
            (ran.status.code(), ran.stdout.len()),
            (Some(2), 0),
            "{flags}"
        );
        assert_mentions(String::from_utf8_lossy(&ran.stderr), &[said]);
    }
}

#[test]
fn every_region_gets_its_partition() {
    let endpoints = botocore(&["ec2-endpoints"]);
    for it in endpoints
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["fips"] == false && it["dual"] == false)
    {
        let (region, partition) = (
            it["region"].as_str().unwrap(),
            it["partition"].as_str().unwrap(),
        );
        let cluster = format!("arn:{partition}:eks:{region}:111122223333:cluster/prod");
        assert_eq!(
            iam_policy(region, "")["Statement"][0]["Resource"],
            json!([cluster])
        );
    }
}

#[test]
fn irsa_renews_its_credentials_with_the_rotated_token() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws.tell("credentials-lifetime", json!({"seconds": 3}));
    it.kube.apply("cost", TEAM);
    let token = it.file("first-token");
    let launch = it
        .launch()
        .without(&STATIC_KEYS)
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", &token);
    let _controller = launch
        .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/tagger")
        .start();
    it.kube.wait_for_reason("cost", "InSync");

    std::fs::rename(it.file("second-token"), &token).unwrap();
    wait_until("a call with credentials for the second token", || {
        let calls = it.aws.calls();
        let renewal = calls.iter().position(|call| {
            call.params
                .get("WebIdentityToken")
                .is_some_and(|it| it == "second-token")
        });
        let (before, after) = calls.split_at(renewal.unwrap_or(calls.len()));
        after.iter().any(|call| {
            call.access_key.starts_with("ASIA")
                && before.iter().all(|old| old.access_key != call.access_key)
        })
    });
}

#[test]
fn pod_identity_gives_the_credentials() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let launch = it.launch().without(&STATIC_KEYS).env(
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        it.file("pod-token"),
    );
    let _controller = launch
        .env(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            format!("{}/_sandbox/pod-identity", it.aws.url),
        )
        .start();
    it.kube.wait_for_reason("cost", "InSync");
    let calls = it.aws.calls();
    assert_eq!(calls[0].params["token"], "pod-token");
    assert!(
        calls[1..]
            .iter()
            .all(|call| call.access_key == "PODIDENTITYKEY"),
        "{calls:?}"
    );
}

#[test]
fn keys_that_grant_access_are_denied_for_every_write_that_the_role_has() {
    let policy = iam_policy("us-east-1", "--also-tag --deny-keys=access-*,Project");
    let denial = policy["Statement"].as_array().unwrap().last().unwrap();
    assert_eq!(
        *denial,
        json!({
            "Sid": "KeepTheTagsThatGrantAccess",
            "Effect": "Deny",
            "Action": ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "ec2:CreateTags"],
            "Resource": ["*"],
            "Condition": {"ForAnyValue:StringLike": {"aws:TagKeys": ["access-*", "Project"]}},
        })
    );

    for globs in ["a,,b", "${aws:username}"] {
        let mut command = Command::new(binary());
        command
            .env_clear()
            .args(["iam-policy", "--cluster-name=prod", "--deny-keys", globs]);
        assert_eq!(command.output().unwrap().status.code(), Some(2), "{globs}");
    }
}
