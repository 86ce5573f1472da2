//! What Cluster Autoscaler says of its groups, in the ConfigMap `cluster-autoscaler-status`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::report::clip;

const MOST_QUOTED_BYTES: usize = 600;

/// The ASGs that the autoscaler has backed off from or holds to be unhealthy, each with the
/// autoscaler's own words.
pub(super) fn troubled_asgs(status: &str) -> BTreeMap<String, String> {
    let mut troubled = from_yaml(status);
    troubled.extend(from_plain_text(status));
    troubled
}

/// The status is YAML since version 1.30.
fn from_yaml(status: &str) -> BTreeMap<String, String> {
    let status: Value = serde_saphyr::from_str(status).unwrap_or_default();
    let mut troubled = BTreeMap::new();
    for group in status["nodeGroups"].as_array().into_iter().flatten() {
        let words = if group["scaleUp"]["status"] == "Backoff" {
            let backoff = &group["scaleUp"]["backoffInfo"];
            let code = backoff["errorCode"].as_str().unwrap_or_default();
            let message = backoff["errorMessage"].as_str().unwrap_or_default();
            format!("Backoff {code} {message}")
        } else if group["health"]["status"] == "Unhealthy" {
            "Unhealthy: too many of its nodes are not Ready".to_owned()
        } else {
            continue;
        };
        let name = group["name"].as_str().unwrap_or_default();
        troubled.insert(name.to_owned(), clip(words.trim_end(), MOST_QUOTED_BYTES));
    }
    troubled
}

/// Older versions write a `Name:` line for each ASG, and then its `Health:` and `ScaleUp:` lines.
fn from_plain_text(status: &str) -> BTreeMap<String, String> {
    let mut troubled = BTreeMap::new();
    let mut asg = "";
    for line in status.lines() {
        let Some((field, value)) = line.trim().split_once(':') else {
            continue;
        };
        let value = value.trim();
        let is_trouble = value.starts_with("Backoff") || value.starts_with("Unhealthy");
        if field == "Name" {
            asg = value;
        } else if matches!(field, "ScaleUp" | "Health") && is_trouble {
            troubled.insert(asg.to_owned(), clip(value, MOST_QUOTED_BYTES));
        }
    }
    troubled
}
