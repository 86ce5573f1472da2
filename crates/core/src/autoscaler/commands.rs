//! AWS CLI commands to suggest. Keys go as JSON in one quoted word, so that each works when it is pasted.

use serde_json::json;

use crate::{
    inventory::{Asg, Cluster, Group},
    report::{ShellCommand, printable_json},
};

fn aws(cluster: &Cluster, words: [&str; 2], arguments: &[&str]) -> ShellCommand {
    let all = ["aws"]
        .into_iter()
        .chain(words)
        .chain(["--region", cluster.region()])
        .chain(arguments.iter().copied());
    ShellCommand::new(all)
}

pub(crate) fn delete_asg_tag(cluster: &Cluster, asg: &Asg, key: &str) -> ShellCommand {
    let tags = json!([{"ResourceId": asg.name, "ResourceType": "auto-scaling-group", "Key": key}]);
    aws(
        cluster,
        ["autoscaling", "delete-tags"],
        &["--tags", &printable_json(&tags.to_string())],
    )
}

pub(crate) fn delete_group_tag(cluster: &Cluster, group: &Group, key: &str) -> ShellCommand {
    let keys = printable_json(&json!([key]).to_string());
    aws(
        cluster,
        ["eks", "untag-resource"],
        &["--resource-arn", &group.arn, "--tag-keys", &keys],
    )
}
