//! The node groups that every contender tags.

use std::{
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use sandbox::{CLUSTER, Launch, Sandbox, condition};
use serde_json::{Value, json};

pub const GROUPS: usize = 100;

/// What each ASG needs: the key, the value and whether it propagates.
pub const TAGS: [(&str, &str, bool); 9] = [
    ("CostCenter", "4711", true),
    ("Environment", "production", true),
    ("Owner", "platform", true),
    ("Project", "shop", true),
    ("Team", "ml", true),
    (
        "k8s.io/cluster-autoscaler/node-template/label/pool",
        "general",
        false,
    ),
    (
        "k8s.io/cluster-autoscaler/node-template/label/rack",
        "a",
        false,
    ),
    (
        "k8s.io/cluster-autoscaler/node-template/label/tier",
        "batch",
        false,
    ),
    (
        "k8s.io/cluster-autoscaler/node-template/taint/use",
        "ci:NoSchedule",
        false,
    ),
];

pub fn name(n: usize) -> String {
    format!("group-{}-{}", n / 10, n % 10)
}

pub fn group(name: &str) -> Value {
    let taints = json!([{"key": "use", "value": "ci", "effect": "NO_SCHEDULE"}]);
    json!({"name": name, "labels": {"pool": "general", "rack": "a", "tier": "batch"}, "taints": taints})
}

/// Empties the sandbox, and makes this many untagged groups behind 50 ms of latency.
pub fn make(it: &Sandbox, groups: usize) {
    it.aws.reset();
    it.kube.reset();
    it.aws.tell(
        "put-node-groups",
        json!({"groups": (0..groups).map(|n| group(&name(n))).collect::<Vec<_>>()}),
    );
    it.aws.tell("latency", json!({"ms": 50}));
}

/// Wants exactly [`TAGS`].
pub fn spec(selector: Value) -> Value {
    let cost: Value = TAGS
        .iter()
        .filter(|(.., propagate)| *propagate)
        .map(|(key, value, _)| (*key, *value))
        .collect();
    let template = json!({"exclude": ["ephemeral-storage", "eks.amazonaws.com/*"]});
    json!({"selector": selector, "tags": cost, "autoscaler": {"nodeTemplate": template}})
}

/// At default flags.
pub fn launch(it: &Sandbox, binary: &Path) -> Launch {
    Launch::of(it, binary, ["run", "--cluster-name", CLUSTER])
}

/// Looks seldom, so as not to take the cores from what is measured. Times come from the sandbox's log of calls.
pub fn wait_until_ready(it: &Sandbox, policy: &str) {
    let began = Instant::now();
    while condition(
        &it.kube.policy(policy).unwrap_or_default()["status"],
        "Ready",
    )["status"]
        != "True"
    {
        assert!(
            began.elapsed() < Duration::from_secs(900),
            "policy {policy} did not become Ready"
        );
        std::thread::sleep(Duration::from_millis(500));
    }
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

/// The seconds from `began` to the end of the last write, and the calls until then. Fails unless every tag is there.
/// The calls are those to EKS and Auto Scaling, and those to EC2.
pub fn finished(it: &Sandbox, began: f64) -> (f64, [usize; 2]) {
    for (group, tags) in it.aws.all_tags() {
        assert!(
            TAGS.iter()
                .all(|(key, value, _)| tags.get(*key).is_some_and(|(it, _)| it == value)),
            "{group} has {tags:?}"
        );
    }
    let calls = it.aws.calls();
    let ended = calls
        .iter()
        .filter(|call| call.is_write())
        .filter_map(|call| call.ended)
        .fold(began, f64::max);
    let count = |to_ec2| {
        calls
            .iter()
            .filter(|call| call.started <= ended && (call.service == "ec2") == to_ec2)
            .count()
    };
    (ended - began, [false, true].map(count))
}
