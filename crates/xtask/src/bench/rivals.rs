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
use ureq::Agent;

use super::fleet::{self, GROUPS, TAGS, Tag};

/// The shell loop is too slow to run on all groups.
pub const LOOP_GROUPS: usize = 6;
const FLOOR_CLIENTS: usize = 16;

/// It writes all nine tags in one action. That is its quickest way, though they then all propagate.
pub fn cloud_custodian(sandbox: &Sandbox) -> Result<f64> {
    fleet::make(sandbox, GROUPS);
    let tags: Value = TAGS.iter().map(|tag| (tag.key, tag.value)).collect();
    let policies = json!({"policies": [{
        "name": "tag",
        "resource": "aws.asg",
        "filters": [{"tag:eks:cluster-name": CLUSTER}],
        "actions": [{"type": "tag", "tags": tags, "propagate": true}],
    }]});
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("policy.json"), policies.to_string())?;
    let mut custodian = sandbox.command(tool("custodian"));
    custodian.current_dir(&folder).args([
        "run",
        "--region=us-east-1",
        "--cache-period=0",
        "--output-dir=out",
        "policy.json",
    ]);
    let began = fleet::now();
    output(&mut custodian);
    Ok(fleet::tagging_since(sandbox, began).seconds)
}

pub fn shell_loop(sandbox: &Sandbox) -> f64 {
    const SCRIPT: &str = r#"
        for group in $("$0" eks list-nodegroups --cluster-name "$CLUSTER" --query nodegroups --output text); do
            asg=$("$0" eks describe-nodegroup --cluster-name "$CLUSTER" --nodegroup-name "$group" \
                --query 'nodegroup.resources.autoScalingGroups[0].name' --output text)
            for tag in "$@"; do
                "$0" autoscaling create-or-update-tags --tags "ResourceId=$asg,ResourceType=auto-scaling-group,$tag"
            done
        done"#;
    fleet::make(sandbox, LOOP_GROUPS);
    let mut shell = sandbox.command("/bin/sh");
    shell
        .env("CLUSTER", CLUSTER)
        .env("AWS_DEFAULT_REGION", "us-east-1")
        .args(["-ec", SCRIPT])
        .arg(tool("aws"));
    for Tag {
        key,
        value,
        propagate,
    } in TAGS
    {
        shell.arg(format!(
            "Key={key},Value={value},PropagateAtLaunch={propagate}"
        ));
    }
    let began = fleet::now();
    output(&mut shell);
    fleet::tagging_since(sandbox, began).seconds
}

/// The least that any tool could do: bare HTTP on open connections. The groups' names are known
/// beforehand, and nothing is signed or recorded.
pub fn floor(sandbox: &Sandbox) -> Result<f64> {
    fleet::make(sandbox, GROUPS);
    let floor = Floor {
        url: &sandbox.aws.url,
        next_group: AtomicUsize::new(0),
        all_connected: Barrier::new(FLOOR_CLIENTS),
    };
    let began = thread::scope(|threads| -> Result<f64> {
        let mut clients = Vec::new();
        for _ in 0..FLOOR_CLIENTS {
            clients.push(threads.spawn(|| floor.run_client()));
        }
        let mut earliest = f64::MAX;
        for client in clients {
            let began = client.join().expect("a client does not panic")?;
            earliest = earliest.min(began);
        }
        Ok(earliest)
    })?;
    Ok(fleet::tagging_since(sandbox, began).seconds)
}

/// What the floor's clients share.
struct Floor<'a> {
    url: &'a str,
    next_group: AtomicUsize,
    all_connected: Barrier,
}

impl Floor<'_> {
    /// Tags groups until none is left, and returns the time at which it began to.
    fn run_client(&self) -> Result<f64> {
        let agent: Agent = Agent::config_builder().proxy(None).build().into();
        let first_reply = self.read_from_eks(&agent, "");
        // A client that failed must still come to the barrier, or the others would wait forever.
        self.all_connected.wait();
        first_reply?;

        let began = fleet::now();
        loop {
            let n = self.next_group.fetch_add(1, Relaxed);
            if n >= GROUPS {
                return Ok(began);
            }
            let reply = self.read_from_eks(&agent, &format!("/node-groups/{}", fleet::name(n)))?;
            let asg = &reply["nodegroup"]["resources"]["autoScalingGroups"][0]["name"];
            self.write_tags(&agent, asg.as_str().context("no ASG")?)?;
        }
    }

    fn read_from_eks(&self, agent: &Agent, path: &str) -> Result<Value> {
        let request = agent.get(format!("{}/clusters/{CLUSTER}{path}", self.url));
        let mut reply = request
            .header("authorization", authorization("eks"))
            .call()?;
        Ok(reply.body_mut().read_json()?)
    }

    fn write_tags(&self, agent: &Agent, asg: &str) -> Result<()> {
        let mut form = vec![
            ("Action".to_owned(), "CreateOrUpdateTags"),
            ("Version".to_owned(), "2011-01-01"),
        ];
        for (n, tag) in (1..).zip(TAGS) {
            let propagate = if tag.propagate { "true" } else { "false" };
            for (field, value) in [
                ("ResourceId", asg),
                ("ResourceType", "auto-scaling-group"),
                ("Key", tag.key),
                ("Value", tag.value),
                ("PropagateAtLaunch", propagate),
            ] {
                form.push((format!("Tags.member.{n}.{field}"), value));
            }
        }
        let request = agent.post(format!("{}/", self.url));
        let request = request.header("authorization", authorization("autoscaling"));
        request.send_form(form)?.body_mut().read_to_vec()?;
        Ok(())
    }
}

/// The sandbox tells the services apart by this header. It checks no signature.
fn authorization(service: &str) -> String {
    format!("AWS4-HMAC-SHA256 Credential=FLOOR/20260101/us-east-1/{service}/aws4_request")
}
