//! The chart values, flags and IAM role that a release was installed with keep working.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use sandbox::{binary, output, repository, tool};
use serde_json::Value;

use super::release::{RELEASE_2C5D66F, RELEASE_755F55D, Release};
use crate::{
    assert_mentions,
    iam::{allowed_actions, iam_policy},
};

fn rendered_chart(release: &Release) -> String {
    let mut helm = Command::new(tool("helm"));
    helm.env_clear().current_dir(repository());
    helm.args(["template", "charts/nodegroup-tagger"]);
    helm.args(["--set=clusterName=prod", "-f"]);
    output(helm.arg(release.path("values.yaml")))
}

#[test]
fn the_chart_accepts_the_values_of_each_release() {
    assert_mentions(
        rendered_chart(&RELEASE_2C5D66F),
        &["kind: Deployment", "0.0.0.0:8080"],
    );
    assert_mentions(
        rendered_chart(&RELEASE_755F55D),
        &["kind: Deployment", "[::]:8080"],
    );
}

/// The flags that a command's help defines. A flag that a description only mentions is left out.
fn flags_of(command: &str) -> BTreeSet<String> {
    let help = output(Command::new(binary()).env_clear().args([command, "--help"]));
    let definition = regex::Regex::new(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)").unwrap();
    let mut flags = BTreeSet::new();
    for found in definition.captures_iter(&help) {
        for flag in found.iter().skip(1).flatten() {
            flags.insert(flag.as_str().to_owned());
        }
    }
    flags
}

#[test]
fn every_command_has_the_flags_of_755f55d() {
    let released: BTreeMap<String, BTreeSet<String>> = RELEASE_755F55D.json("flags.json");
    for (command, released_flags) in released {
        let flags = flags_of(&command);
        let lost: Vec<_> = released_flags.difference(&flags).collect();
        assert!(lost.is_empty(), "{command} has lost {lost:?}");
    }
}

/// The actions that today's `iam-policy` asks for with `flags`, and that the released file lacks.
fn new_actions(release: &Release, file: &str, flags: &str) -> Vec<String> {
    let released = allowed_actions(&release.json::<Value>(file));
    let today = allowed_actions(&iam_policy("us-east-1", flags));
    today.difference(&released).cloned().collect()
}

/// An action may be added to the expected lists here only if no released feature needs it.
#[test]
fn a_released_role_lacks_only_the_actions_of_later_features() {
    for (file, flags) in [
        ("iam-policy.json", ""),
        ("iam-policy-also-tag.json", "--also-tag --self-managed"),
        ("iam-policy-read-only.json", "--read-only"),
    ] {
        let actions = new_actions(&RELEASE_755F55D, file, flags);
        assert_eq!(actions, ["autoscaling:DescribeScalingActivities"], "{file}");
    }
    for (file, flags) in [
        ("iam-policy.json", ""),
        ("iam-policy-self-managed.json", "--self-managed"),
    ] {
        let actions = new_actions(&RELEASE_2C5D66F, file, flags);
        assert_eq!(
            actions,
            [
                "autoscaling:DescribeScalingActivities",
                "ec2:DescribeInstanceTypes"
            ],
            "{file}"
        );
    }
}
