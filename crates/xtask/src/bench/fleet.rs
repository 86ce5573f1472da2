//! The node groups that every contender tags.

use std::{
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use sandbox::{CLUSTER, Controller, Kubernetes, Launch, Sandbox, condition, node};
use serde_json::{Value, json};

pub const GROUPS: usize = 100;

pub struct Tag {
    pub key: &'static str,
    pub value: &'static str,
    pub propagate: bool,
}

/// The tags that each ASG needs.
pub const TAGS: [Tag; 9] = [
    cost_tag("CostCenter", "4711"),
    cost_tag("Environment", "production"),
    cost_tag("Owner", "platform"),
    cost_tag("Project", "shop"),
    cost_tag("Team", "ml"),
    template_tag(
        "k8s.io/cluster-autoscaler/node-template/label/pool",
        "general",
    ),
    template_tag("k8s.io/cluster-autoscaler/node-template/label/rack", "a"),
    template_tag(
        "k8s.io/cluster-autoscaler/node-template/label/tier",
        "batch",
    ),
    template_tag(
        "k8s.io/cluster-autoscaler/node-template/taint/use",
        "ci:NoSchedule",
    ),
];

const fn cost_tag(key: &'static str, value: &'static str) -> Tag {
    Tag {
        key,
        value,
        propagate: true,
    }
}

const fn template_tag(key: &'static str, value: &'static str) -> Tag {
    Tag {
        key,
        value,
        propagate: false,
    }
}

/// Ten groups share each prefix, so that one glob can select them.
pub fn name(n: usize) -> String {
    format!("group-{}-{}", n / 10, n % 10)
}

pub fn group(name: &str) -> Value {
    json!({
        "name": name,
        "labels": {"pool": "general", "rack": "a", "tier": "batch"},
        "taints": [{"key": "use", "value": "ci", "effect": "NO_SCHEDULE"}],
    })
}

/// Empties the sandbox, and makes this many untagged groups behind 50 ms of latency.
pub fn make(sandbox: &Sandbox, count: usize) {
    sandbox.aws.reset();
    sandbox.kube.reset();
    let groups: Vec<Value> = (0..count).map(|n| group(&name(n))).collect();
    sandbox
        .aws
        .tell("put-node-groups", json!({"groups": groups}));
    sandbox.aws.tell("latency", json!({"ms": 50}));
}

/// Adds node number `n`, with 50 images. The nodes go to the groups in turn.
pub fn add_node(sandbox: &Sandbox, n: usize) {
    let node = node(&format!("node-{n}"), &name(n % GROUPS), 50);
    sandbox.kube.send("POST", Kubernetes::NODES, &node);
}

/// Gives the ASGs an instance for each of the first `nodes` nodes.
pub fn add_instances(sandbox: &Sandbox, nodes: usize) {
    let mut groups = Vec::new();
    for group in 0..GROUPS {
        let numbers = (group..nodes).step_by(GROUPS);
        let ids: Vec<String> = numbers.map(|n| format!("node-{n}")).collect();
        groups.push(json!({"name": name(group), "instanceIds": ids}));
    }
    sandbox
        .aws
        .tell("put-node-groups", json!({"groups": groups}));
}

/// The spec of a policy that wants exactly [`TAGS`].
pub fn spec(selector: Value) -> Value {
    let cost_tags = TAGS.iter().filter(|tag| tag.propagate);
    let cost_tags: Value = cost_tags.map(|tag| (tag.key, tag.value)).collect();
    let template = json!({"exclude": ["ephemeral-storage", "eks.amazonaws.com/*"]});
    json!({"selector": selector, "tags": cost_tags, "autoscaler": {"nodeTemplate": template}})
}

/// Prepares the controller with its default flags.
pub fn launch(sandbox: &Sandbox, binary: &Path) -> Launch {
    Launch::of(sandbox, binary, ["run", "--cluster-name", CLUSTER])
}

/// Starts the controller with one policy for all groups, and waits until every tag is written.
pub fn start_and_converge(sandbox: &Sandbox, binary: &Path) -> Controller {
    sandbox.kube.apply("cost", &spec(json!({})).to_string());
    let controller = launch(sandbox, binary).start();
    wait_until_ready(sandbox, "cost");
    controller
}

/// It looks seldom, so that it takes no CPU from what is measured. That costs no precision,
/// because times come from the sandbox's log of calls.
pub fn wait_until_ready(sandbox: &Sandbox, policy: &str) {
    let began = Instant::now();
    while !is_ready(sandbox, policy) {
        assert!(
            began.elapsed() < Duration::from_secs(900),
            "policy {policy} did not become Ready"
        );
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn is_ready(sandbox: &Sandbox, policy: &str) -> bool {
    let policy = sandbox.kube.policy(policy).unwrap_or_default();
    condition(&policy["status"], "Ready")["status"] == "True"
}

/// Seconds since the epoch, as in the sandbox's log of calls.
pub fn now() -> f64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_secs_f64()
}

/// What it took to tag the fleet, up to the end of the last write.
pub struct Tagging {
    pub seconds: f64,
    pub calls: Calls,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Calls {
    pub to_eks_and_auto_scaling: usize,
    pub to_ec2: usize,
}

/// Panics unless every ASG has every tag.
pub fn tagging_since(sandbox: &Sandbox, began: f64) -> Tagging {
    for (group, tags) in sandbox.aws.all_tags() {
        for tag in TAGS {
            let value = tags.get(tag.key).map(|(value, _)| value.as_str());
            assert_eq!(value, Some(tag.value), "{group} has {tags:?}");
        }
    }

    let log = sandbox.aws.calls();
    let writes = log.iter().filter(|call| call.is_write());
    let ended = writes.filter_map(|call| call.ended).fold(began, f64::max);
    let mut calls = Calls::default();
    for call in log.iter().filter(|call| call.started <= ended) {
        if call.service == "ec2" {
            calls.to_ec2 += 1;
        } else {
            calls.to_eks_and_auto_scaling += 1;
        }
    }
    Tagging {
        seconds: ended - began,
        calls,
    }
}
