//! AWS CLI commands to suggest. Tag keys are passed as JSON, because the CLI's shorthand syntax
//! would misread a key that holds a comma or an equals sign.

use serde_json::json;

use crate::{
    inventory::{Asg, Cluster, Group},
    report::{ShellCommand, printable_json},
};

pub(crate) fn delete_asg_tag(cluster: &Cluster, asg: &Asg, key: &str) -> ShellCommand {
    delete_asg_tag_in(cluster.region(), &asg.name, key)
}

pub fn delete_asg_tag_in(region: &str, asg: &str, key: &str) -> ShellCommand {
    let tags = json!([{"ResourceId": asg, "ResourceType": "auto-scaling-group", "Key": key}]);
    ShellCommand::new([
        "aws",
        "autoscaling",
        "delete-tags",
        "--region",
        region,
        "--tags",
        &printable_json(&tags.to_string()),
    ])
}

pub(crate) fn delete_group_tag(cluster: &Cluster, group: &Group, key: &str) -> ShellCommand {
    ShellCommand::new([
        "aws",
        "eks",
        "untag-resource",
        "--region",
        cluster.region(),
        "--resource-arn",
        &group.arn,
        "--tag-keys",
        &printable_json(&json!([key]).to_string()),
    ])
}

pub(crate) fn resume_launches(cluster: &Cluster, asg: &Asg) -> ShellCommand {
    ShellCommand::new([
        "aws",
        "autoscaling",
        "resume-processes",
        "--region",
        cluster.region(),
        &format!("--auto-scaling-group-name={}", asg.name),
        "--scaling-processes",
        "Launch",
    ])
}
