//! Cluster Autoscaler's version and flags.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use k8s_openapi::api::core::v1::Container;
use regex::Regex;

use super::{discovery::DiscoveryTag, rules, status};
use crate::inventory::{Asg, keys};

const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Debug)]
pub struct AutoscalerSettings {
    /// The autoscaler's minor version, which follows that of Kubernetes.
    pub minor: u32,
    /// The namespace in which it writes its status, if a flag names one.
    pub namespace: Option<String>,
    /// The tags that an ASG must have to be discovered. If there are none, no ASG is discovered.
    discovery_tags: Vec<DiscoveryTag>,
    /// The maximum size of each ASG that `--nodes` names.
    named_asgs: BTreeMap<String, u32>,
    ignored_taints: BTreeSet<String>,
    /// The autoscaler adds no node for a pod with a lower priority.
    pub(crate) priority_cutoff: i32,
    pub(crate) max_nodes_total: Option<usize>,
    /// The autoscaler's own words on each ASG that it has backed off from or holds unhealthy.
    pub(crate) troubled_asgs: BTreeMap<String, String>,
}

impl AutoscalerSettings {
    /// The first version that reads all that EKS knows of a group, as every later one does.
    pub const RECENT_MINOR: u32 = 31;

    fn without_flags(minor: u32) -> Self {
        Self {
            minor,
            namespace: None,
            discovery_tags: Vec::new(),
            named_asgs: BTreeMap::new(),
            ignored_taints: BTreeSet::new(),
            priority_cutoff: -10,
            max_nodes_total: None,
            troubled_asgs: BTreeMap::new(),
        }
    }

    /// The settings of a usual installation, which discovers ASGs by the two usual keys.
    pub fn assumed(cluster: &str, minor: u32) -> Self {
        let mut settings = Self::without_flags(minor);
        for tag in DiscoveryTag::usual(cluster) {
            settings.require_for_discovery(tag);
        }
        settings
    }

    /// `default_minor` is used if the image's tag names no version.
    pub fn of_container(container: &Container, default_minor: u32) -> Self {
        let minor = container.image.as_deref().and_then(minor_of_image);
        let mut settings = Self::without_flags(minor.unwrap_or(default_minor));

        let line = command_line(container);
        let mut words = line
            .split_whitespace()
            .map(|word| word.trim_matches(QUOTES))
            .peekable();
        while let Some(word) = words.next() {
            if let Some((flag, value)) = word.split_once('=') {
                settings.set_flag(flag, value.trim_matches(QUOTES));
            } else if word.starts_with("--") {
                let value = words.next_if(|next| !next.starts_with("--"));
                settings.set_flag(word, value.unwrap_or_default());
            }
        }
        settings
    }

    fn set_flag(&mut self, flag: &str, value: &str) {
        match flag {
            "--node-group-auto-discovery" => self.add_discovery_tags(value),
            "--nodes" => self.add_named_asg(value),
            "--startup-taint" | "--ignore-taint" | "--status-taint" => {
                self.ignored_taints.insert(value.to_owned());
            }
            "--expendable-pods-priority-cutoff" => {
                if let Ok(cutoff) = value.parse() {
                    self.priority_cutoff = cutoff;
                }
            }
            "--max-nodes-total" => self.max_nodes_total = value.parse().ok().filter(|it| *it > 0),
            "--namespace" => self.namespace = Some(value.to_owned()),
            _ => {}
        }
    }

    /// The flag's value has the form `asg:tag=KEY,KEY=VALUE`.
    fn add_discovery_tags(&mut self, flag_value: &str) {
        let Some(tags) = flag_value.strip_prefix("asg:tag=") else {
            return;
        };
        for tag in tags.split(',') {
            let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
            self.require_for_discovery(DiscoveryTag {
                key: key.to_owned(),
                value: (!value.is_empty()).then(|| value.to_owned()),
            });
        }
    }

    /// Of two mentions of one key, the later counts.
    fn require_for_discovery(&mut self, tag: DiscoveryTag) {
        self.discovery_tags.retain(|other| other.key != tag.key);
        self.discovery_tags.push(tag);
        self.discovery_tags.sort();
    }

    /// The flag's value has the form `MIN:MAX:ASG`.
    fn add_named_asg(&mut self, flag_value: &str) {
        let parts: Vec<_> = flag_value.splitn(3, ':').collect();
        if let [_, max_size, asg] = parts[..]
            && let Ok(max_size) = max_size.parse()
        {
            self.named_asgs.insert(asg.to_owned(), max_size);
        }
    }

    /// Takes in the text of the ConfigMap `cluster-autoscaler-status`.
    pub fn read_status(&mut self, text: &str) {
        self.troubled_asgs.extend(status::troubled_asgs(text));
    }

    /// Whether the autoscaler knows the ASG, by its tags or by its name.
    pub fn finds(&self, asg: &Asg) -> bool {
        let is_discovered =
            !self.discovery_tags.is_empty() && self.missing_discovery_tags(asg).is_empty();
        is_discovered || self.named_asgs.contains_key(&asg.name)
    }

    pub(crate) fn missing_discovery_tags(&self, asg: &Asg) -> Vec<&DiscoveryTag> {
        self.discovery_tags
            .iter()
            .filter(|tag| !tag.is_among(&asg.tags))
            .collect()
    }

    /// The size at which the autoscaler stops adding nodes to the ASG.
    pub(crate) fn max_size_of(&self, asg: &Asg) -> u32 {
        let from_flag = self.named_asgs.get(&asg.name).copied();
        from_flag.unwrap_or(asg.max_size)
    }

    pub(crate) fn ignores_taint(&self, key: &str) -> bool {
        rules::always_ignores_taint(key) || self.ignored_taints.contains(key)
    }

    /// Whether this version asks EKS for a managed group's labels and resource tags.
    pub(super) fn reads_node_groups(&self) -> bool {
        self.minor >= 24
    }

    /// Whether this version also understands the taints in EKS's answer.
    pub(super) fn reads_node_group_taints(&self) -> bool {
        self.minor >= Self::RECENT_MINOR
    }
}

fn minor_of_image(image: &str) -> Option<u32> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| keys::pattern(r":v?1\.([0-9]{1,3})\b"));
    VERSION.captures(image)?[1].parse().ok()
}

/// The container's command and arguments as one line, with each `$(NAME)` filled in.
fn command_line(container: &Container) -> String {
    let command = container.command.iter().flatten();
    let arguments = container.args.iter().flatten();
    let words: Vec<_> = command.chain(arguments).map(String::as_str).collect();
    let mut line = words.join(" ");
    for variable in container.env.iter().flatten() {
        if let Some(value) = &variable.value {
            line = line.replace(&format!("$({})", variable.name), value);
        }
    }
    line
}
