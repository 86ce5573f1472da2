//! What Cluster Autoscaler says of its groups, in the ConfigMap `cluster-autoscaler-status`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::report::clip;

const MOST_QUOTED_BYTES: usize = 500;

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    /// Too many nodes are not Ready, so the autoscaler has stopped scaling any group.
    pub is_cluster_unhealthy: bool,
    /// The autoscaler's own words on each ASG that it has backed off from or holds unhealthy.
    pub troubled_asgs: BTreeMap<String, String>,
}

impl Status {
    /// The status is YAML since version 1.30, and plain text before.
    pub fn parse(text: &str) -> Self {
        let mut status = Self::default();
        status.read_yaml(text);
        status.read_plain_text(text);
        status
    }

    fn read_yaml(&mut self, text: &str) {
        let status: Value = serde_saphyr::from_str(text).unwrap_or_default();
        self.is_cluster_unhealthy = status["clusterWide"]["health"]["status"] == "Unhealthy";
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
            self.add_trouble(group["name"].as_str().unwrap_or_default(), &words);
        }
    }

    /// The cluster's `Health:` line comes first. Each ASG then has a `Name:` line, followed by its
    /// `Health:` and `ScaleUp:` lines.
    fn read_plain_text(&mut self, text: &str) {
        let mut asg = None;
        for line in text.lines() {
            let Some((field, value)) = line.trim().split_once(':') else {
                continue;
            };
            let value = value.trim();
            let is_trouble = value.starts_with("Backoff") || value.starts_with("Unhealthy");
            match (field, asg) {
                ("Name", _) => asg = Some(value),
                ("Health", None) => self.is_cluster_unhealthy |= is_trouble,
                ("Health" | "ScaleUp", Some(asg)) if is_trouble => self.add_trouble(asg, value),
                _ => {}
            }
        }
    }

    fn add_trouble(&mut self, asg: &str, words: &str) {
        let words = clip(words.trim_end(), MOST_QUOTED_BYTES);
        self.troubled_asgs.insert(asg.to_owned(), words);
    }
}
