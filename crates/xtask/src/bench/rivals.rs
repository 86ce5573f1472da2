//! Other ways to write the same tags. Each returns the seconds that it took.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use anyhow::{Context, Result};
use sandbox::{CLUSTER, Sandbox, output, tool};
use serde_json::{Value, json};

use super::fleet::{self, GROUPS, TAGS};

/// The shell loop is too slow to run on all.
pub const LOOP_GROUPS: usize = 6;
const FLOOR_CLIENTS: usize = 16;

/// All nine tags in one action, which is its quickest way, though they then all propagate.
pub fn cloud_custodian(it: &Sandbox) -> Result<f64> {
    fleet::make(it, GROUPS);
    let tags: Value = TAGS.iter().map(|(key, value, _)| (*key, *value)).collect();
    let (filter, action) = (
        json!({"tag:eks:cluster-name": CLUSTER}),
        json!({"type": "tag", "tags": tags, "propagate": true}),
    );
    let folder = tempfile::tempdir()?;
    let policies = json!({"policies": [{"name": "tag", "resource": "aws.asg", "filters": [filter], "actions": [action]}]});
    std::fs::write(folder.path().join("policy.json"), policies.to_string())?;
    let mut custodian = it.command(tool("custodian"));
    custodian.current_dir(&folder).args([
        "run",
        "--region=us-east-1",
        "--cache-period=0",
        "--output-dir=out",
        "policy.json",
    ]);
    let began = fleet::now();
    output(&mut custodian);
    Ok(fleet::finished(it, began).0)
}

pub fn shell_loop(it: &Sandbox) -> f64 {
    const SCRIPT: &str = r#"
        for group in $("$0" eks list-nodegroups --cluster-name "$CLUSTER" --query nodegroups --output text); do
            asg=$("$0" eks describe-nodegroup --cluster-name "$CLUSTER" --nodegroup-name "$group" \
                --query 'nodegroup.resources.autoScalingGroups[0].name' --output text)
            for tag in "$@"; do
                "$0" autoscaling create-or-update-tags --tags "ResourceId=$asg,ResourceType=auto-scaling-group,$tag"
            done
        done"#;
    fleet::make(it, LOOP_GROUPS);
    let mut shell = it.command("/bin/sh");
    shell
        .env("CLUSTER", CLUSTER)
        .env("AWS_DEFAULT_REGION", "us-east-1")
        .args(["-ec", SCRIPT])
        .arg(tool("aws"));
    shell.args(TAGS.map(|(key, value, propagate)| {
        format!("Key={key},Value={value},PropagateAtLaunch={propagate}")
    }));
    let began = fleet::now();
    output(&mut shell);
    fleet::finished(it, began).0
}

/// Bare HTTP on open connections, with the names known and nothing signed or recorded.
pub fn floor(it: &Sandbox) -> Result<f64> {
    fleet::make(it, GROUPS);
    let (url, next, warm) = (
        &it.aws.url,
        AtomicUsize::new(0),
        Barrier::new(FLOOR_CLIENTS),
    );
    let scope = |service| {
        format!("AWS4-HMAC-SHA256 Credential=FLOOR/20260101/us-east-1/{service}/aws4_request")
    };
    let client = || -> Result<f64> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let get = |path: String| -> Result<Value> {
            Ok(agent
                .get(format!("{url}/clusters/{CLUSTER}{path}"))
                .header("authorization", scope("eks"))
                .call()?
                .body_mut()
                .read_json()?)
        };
        let connected = get(String::new());
        warm.wait();
        let began = connected.map(|_| fleet::now())?;
        while let n @ ..GROUPS = next.fetch_add(1, Relaxed) {
            let group = get(format!("/node-groups/{}", fleet::name(n)))?;
            let asg = group["nodegroup"]["resources"]["autoScalingGroups"][0]["name"]
                .as_str()
                .context("no ASG")?;
            let mut form = vec![
                ("Action".to_owned(), "CreateOrUpdateTags"),
                ("Version".to_owned(), "2011-01-01"),
            ];
            for ((key, value, propagate), n) in TAGS.into_iter().zip(1..) {
                let propagate = if propagate { "true" } else { "false" };
                let fields = [
                    ("ResourceId", asg),
                    ("ResourceType", "auto-scaling-group"),
                    ("Key", key),
                    ("Value", value),
                    ("PropagateAtLaunch", propagate),
                ];
                form.extend(
                    fields.map(|(field, value)| (format!("Tags.member.{n}.{field}"), value)),
                );
            }
            agent
                .post(format!("{url}/"))
                .header("authorization", scope("autoscaling"))
                .send_form(form)?
                .body_mut()
                .read_to_vec()?;
        }
        Ok(began)
    };
    let starts = thread::scope(|threads| {
        let clients: Vec<_> = (0..FLOOR_CLIENTS).map(|_| threads.spawn(client)).collect();
        clients
            .into_iter()
            .map(|it| it.join().expect("a client does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    Ok(fleet::finished(it, starts.into_iter().fold(f64::MAX, f64::min)).0)
}
