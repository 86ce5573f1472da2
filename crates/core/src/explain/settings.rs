//! Cluster Autoscaler's version and flags, and what it says of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use k8s_openapi::api::core::v1::Container;
use regex::Regex;
use serde_json::Value;

use crate::{
    inventory::{Asg, keys},
    report::clip,
};

#[derive(Clone, Debug)]
pub struct AutoscalerSettings {
    /// Its minor version, which follows that of Kubernetes.
    pub minor: u32,
    /// Where it writes its status, if a flag says.
    pub namespace: Option<String>,
    /// The keys that an ASG must have, some with a value. With none, nothing is discovered.
    pub(super) discovery: BTreeMap<String, Option<String>>,
    /// The largest size of each ASG that `--nodes` names.
    pub(super) named_asgs: BTreeMap<String, u32>,
    pub(super) ignored_taints: BTreeSet<String>,
    pub(super) priority_cutoff: i32,
    pub(super) most_nodes: Option<usize>,
    /// Its own words on each ASG that it has backed off from or holds unhealthy.
    pub(super) troubled_asgs: BTreeMap<String, String>,
}

impl AutoscalerSettings {
    /// With discovery by the two usual keys.
    pub fn assumed(cluster: &str, minor: u32) -> Self {
        Self {
            minor,
            namespace: None,
            discovery: keys::discovery(cluster)
                .into_iter()
                .map(|(key, _)| (key, None))
                .collect(),
            named_asgs: BTreeMap::new(),
            ignored_taints: BTreeSet::new(),
            priority_cutoff: -10,
            most_nodes: None,
            troubled_asgs: BTreeMap::new(),
        }
    }

    /// `minor` serves if the image's tag names no version.
    pub fn of_container(container: &Container, minor: u32) -> Self {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| keys::pattern(r":v?1\.([0-9]{1,3})\b"));
        let version = container
            .image
            .as_deref()
            .and_then(|image| VERSION.captures(image)?[1].parse().ok());
        let mut settings = Self {
            discovery: BTreeMap::new(),
            ..Self::assumed("", version.unwrap_or(minor))
        };

        let mut line = container
            .command
            .iter()
            .chain(&container.args)
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        for (name, value) in container
            .env
            .iter()
            .flatten()
            .filter_map(|it| Some((&it.name, it.value.as_ref()?)))
        {
            line = line.replace(&format!("$({name})"), value);
        }
        let mut words = line
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'']))
            .peekable();
        while let Some(word) = words.next() {
            let is_value = |next: &&str| word.starts_with("--") && !next.starts_with("--");
            let (flag, value) = word
                .split_once('=')
                .unwrap_or_else(|| (word, words.next_if(is_value).unwrap_or_default()));
            settings.set(flag, value.trim_matches(['"', '\'']));
        }
        settings
    }

    fn set(&mut self, flag: &str, value: &str) {
        match flag {
            "--node-group-auto-discovery" => {
                let tags = value
                    .strip_prefix("asg:tag=")
                    .into_iter()
                    .flat_map(|tags| tags.split(','));
                let tags = tags.map(|tag| tag.split_once('=').unwrap_or((tag, "")));
                self.discovery.extend(tags.map(|(key, value)| {
                    (
                        key.to_owned(),
                        (!value.is_empty()).then(|| value.to_owned()),
                    )
                }));
            }
            "--nodes" => {
                if let [_, most, asg] = value.splitn(3, ':').collect::<Vec<_>>()[..] {
                    self.named_asgs
                        .extend(most.parse().ok().map(|most| (asg.to_owned(), most)));
                }
            }
            "--startup-taint" | "--ignore-taint" | "--status-taint" => {
                _ = self.ignored_taints.insert(value.to_owned());
            }
            "--expendable-pods-priority-cutoff" => {
                self.priority_cutoff = value.parse().unwrap_or(self.priority_cutoff);
            }
            "--max-nodes-total" => self.most_nodes = value.parse().ok().filter(|most| *most > 0),
            "--namespace" => self.namespace = Some(value.to_owned()),
            _ => {}
        }
    }

    /// Takes in the text of the ConfigMap `cluster-autoscaler-status`, which is YAML since 1.30.
    pub fn read_status(&mut self, text: &str) {
        let status: Value = serde_saphyr::from_str(text).unwrap_or_default();
        for group in status["nodeGroups"].as_array().into_iter().flatten() {
            let [name, code, message] = [
                "/name",
                "/scaleUp/backoffInfo/errorCode",
                "/scaleUp/backoffInfo/errorMessage",
            ]
            .map(|field| {
                group
                    .pointer(field)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
            });
            if group["scaleUp"]["status"] == "Backoff" {
                self.troubled_asgs.insert(
                    name.to_owned(),
                    clip(format!("Backoff {code} {message}").trim_end(), 600),
                );
            } else if group["health"]["status"] == "Unhealthy" {
                self.troubled_asgs.insert(
                    name.to_owned(),
                    "Unhealthy: too many of its nodes are not Ready".to_owned(),
                );
            }
        }
        let mut name = "";
        for (field, value) in text
            .lines()
            .filter_map(|line| line.trim().split_once(':'))
            .map(|(field, it)| (field, it.trim()))
        {
            match field {
                "Name" => name = value,
                "ScaleUp" | "Health"
                    if value.starts_with("Backoff") || value.starts_with("Unhealthy") =>
                {
                    self.troubled_asgs.insert(name.to_owned(), clip(value, 600));
                }
                _ => {}
            }
        }
    }

    /// What an ASG lacks to be found, each as `key` or `key=value`. `None` if it is found.
    pub fn lacks_for_discovery(&self, asg: &Asg) -> Option<Vec<String>> {
        let is_there = |key: &str, value: &Option<String>| {
            asg.tags
                .get(key)
                .is_some_and(|tag| value.as_ref().is_none_or(|it| *it == tag.value))
        };
        let lacking = self
            .discovery
            .iter()
            .filter(|(key, value)| !is_there(key, value));
        let lacking = lacking
            .map(|(key, value)| {
                value
                    .as_ref()
                    .map_or(key.clone(), |value| format!("{key}={value}"))
            })
            .collect::<Vec<_>>();
        let is_found = self.named_asgs.contains_key(&asg.name)
            || (lacking.is_empty() && !self.discovery.is_empty());
        (!is_found).then_some(lacking)
    }

    pub(super) fn ignores_taint(&self, key: &str) -> bool {
        const CONDITIONS: [&str; 7] = [
            "not-ready",
            "unreachable",
            "unschedulable",
            "memory-pressure",
            "disk-pressure",
            "pid-pressure",
            "network-unavailable",
        ];
        let prefixes = ["startup-taint.", "ignore-taint.", "status-taint."];
        key.strip_prefix("node.kubernetes.io/")
            .is_some_and(|name| CONDITIONS.contains(&name))
            || matches!(
                key.strip_prefix("node.cloudprovider.kubernetes.io/"),
                Some("uninitialized" | "shutdown")
            )
            || matches!(
                key,
                "ToBeDeletedByClusterAutoscaler" | "DeletionCandidateOfClusterAutoscaler"
            )
            || prefixes
                .iter()
                .filter_map(|it| key.strip_prefix(it))
                .any(|rest| rest.starts_with("cluster-autoscaler.kubernetes.io/"))
            || self.ignored_taints.contains(key)
    }
}
