//! AWS CLI commands to suggest. Keys go as JSON in one quoted word, so that each works when it is pasted.

use serde_json::json;

use crate::{inventory::GroupFacts, report::printable_json};

fn aws(facts: GroupFacts, words: [&str; 2], arguments: &[&str]) -> String {
    let all = ["aws"]
        .into_iter()
        .chain(words)
        .chain(["--region", facts.snapshot.cluster.region()])
        .chain(arguments.iter().copied());
    // Only a NUL cannot be quoted, and JSON has none.
    shlex::try_join(all).unwrap_or_default()
}

pub(crate) fn delete_asg_tag(facts: GroupFacts, key: &str) -> String {
    let tags = json!([{"ResourceId": facts.asg.name, "ResourceType": "auto-scaling-group", "Key": key}]);
    aws(facts, ["autoscaling", "delete-tags"], &["--tags", &printable_json(&tags.to_string())])
}

pub(crate) fn delete_group_tag(facts: GroupFacts, key: &str) -> String {
    let keys = printable_json(&json!([key]).to_string());
    aws(facts, ["eks", "untag-resource"], &["--resource-arn", &facts.group.arn, "--tag-keys", &keys])
}
