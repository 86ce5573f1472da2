//! Cluster Autoscaler's version and flags.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Container;
use regex::Regex;

use super::{discovery::DiscoveryTag, rules, status::Status};
use crate::inventory::{Amount, Asg, keys};

const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Debug)]
pub struct AutoscalerSettings {
    /// The autoscaler's minor version, which follows that of Kubernetes.
    pub minor: u32,
    /// Without a known patch version, the latest is assumed.
    patch: Option<u32>,
    /// The name of the ConfigMap in which it writes its status.
    pub status_config_map: String,
    /// Its Deployment was found, and has no ready replica.
    pub is_stopped: bool,
    /// The namespace in which it writes its status, if a flag names one.
    pub namespace: Option<String>,
    /// The tags that an ASG must have to be discovered. If there are none, no ASG is discovered.
    discovery_tags: Vec<DiscoveryTag>,
    /// The maximum size of each ASG that `--nodes` names.
    named_asgs: BTreeMap<String, u32>,
    ignored_taints: BTreeSet<String>,
    ignored_taint_prefixes: Vec<String>,
    has_a_balancing_label: bool,
    /// The value of `--enable-csi-node-aware-scheduling`, if it is given.
    csi_aware_flag: Option<bool>,
    /// The autoscaler looks at these schedulers' pods before they are marked `Unschedulable`.
    bypassed_schedulers: Vec<String>,
    /// If there are any, the autoscaler looks only at these schedulers' pods.
    allowed_schedulers: Vec<String>,
    /// How long the autoscaler waits for a node that it has asked for.
    pub(crate) provision_time: SignedDuration,
    /// The autoscaler adds no node for a pod with a lower priority.
    pub(crate) priority_cutoff: i32,
    pub(crate) max_nodes_total: Option<usize>,
    pub(crate) max_cores_total: Option<Amount>,
    pub(crate) max_memory_total: Option<Amount>,
    pub(crate) status: Status,
}

impl AutoscalerSettings {
    /// The first version that reads all that EKS knows of a group, as every later one does.
    pub const RECENT_MINOR: u32 = 31;

    fn without_flags(minor: u32) -> Self {
        Self {
            minor,
            patch: None,
            status_config_map: "cluster-autoscaler-status".to_owned(),
            is_stopped: false,
            namespace: None,
            discovery_tags: Vec::new(),
            named_asgs: BTreeMap::new(),
            ignored_taints: BTreeSet::new(),
            ignored_taint_prefixes: Vec::new(),
            has_a_balancing_label: false,
            csi_aware_flag: None,
            bypassed_schedulers: Vec::new(),
            allowed_schedulers: Vec::new(),
            provision_time: SignedDuration::from_mins(15),
            priority_cutoff: -10,
            max_nodes_total: None,
            max_cores_total: None,
            max_memory_total: None,
            status: Status::default(),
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
        let version = container.image.as_deref().and_then(version_of_image);
        let (minor, patch) = version.unwrap_or((default_minor, None));
        let mut settings = Self {
            patch,
            ..Self::without_flags(minor)
        };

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
            "--cores-total" => self.max_cores_total = upper_limit(value).map(Amount::whole),
            "--memory-total" => {
                let mebibytes = upper_limit(value).map(|gibibytes| gibibytes.saturating_mul(1024));
                self.max_memory_total = mebibytes.map(Amount::mebibytes);
            }
            "--startup-taint-prefix" => self.ignored_taint_prefixes.extend(list(value)),
            "--balancing-label" => self.has_a_balancing_label = true,
            "--enable-csi-node-aware-scheduling" => {
                self.csi_aware_flag = Some(!value.starts_with(['f', 'F', '0']));
            }
            "--bypassed-scheduler-names" => self.bypassed_schedulers.extend(list(value)),
            "--allowed-scheduler-names" => self.allowed_schedulers.extend(list(value)),
            "--max-node-provision-time" => {
                if let Ok(time) = value.parse() {
                    self.provision_time = time;
                }
            }
            "--status-config-map-name" => self.status_config_map = value.to_owned(),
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

    /// Takes in the text of the status ConfigMap.
    pub fn read_status(&mut self, text: &str) {
        self.status = Status::parse(text);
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
        let mut prefixes = self.ignored_taint_prefixes.iter();
        rules::always_ignores_taint(key)
            || self.ignored_taints.contains(key)
            || prefixes.any(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn bypasses_scheduler(&self, name: &str) -> bool {
        self.bypassed_schedulers.iter().any(|it| it == name)
    }

    pub(crate) fn allows_scheduler(&self, name: &str) -> bool {
        self.allowed_schedulers.is_empty() || self.allowed_schedulers.iter().any(|it| it == name)
    }

    /// Whether the autoscaler asks which CSI drivers a template node has.
    pub(crate) fn is_csi_aware(&self) -> bool {
        self.minor >= 35 && self.csi_aware_flag.unwrap_or(self.minor >= 37)
    }

    /// Whether this version learns an empty group's CSI drivers from a tag.
    pub(crate) fn reads_csi_driver_tag(&self) -> bool {
        self.minor > 35
    }

    /// Whether the copy of a running node gains the resources that the tags or the type have.
    pub(super) fn adds_resources_to_copies(&self) -> bool {
        !self.has_a_balancing_label || self.minor > 36
    }

    pub(super) fn labels_template_nodes(&self) -> bool {
        let first_patch = match self.minor {
            ..33 => return false,
            33 => 5,
            34 => 4,
            35 => 1,
            _ => 0,
        };
        self.patch.is_none_or(|patch| patch >= first_patch)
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

/// The minor version and the patch version in the image's tag.
fn version_of_image(image: &str) -> Option<(u32, Option<u32>)> {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| keys::pattern(r":v?1\.([0-9]{1,3})\b(?:\.([0-9]{1,3}))?"));
    let found = VERSION.captures(image)?;
    let patch = found.get(2).and_then(|patch| patch.as_str().parse().ok());
    Some((found[1].parse().ok()?, patch))
}

/// The flag's value has the form `MIN:MAX`. A maximum of 0 is no limit.
fn upper_limit(flag_value: &str) -> Option<u64> {
    let (_, most) = flag_value.split_once(':')?;
    most.parse().ok().filter(|most| *most > 0)
}

fn list(flag_value: &str) -> impl Iterator<Item = String> {
    let items = flag_value.split(',').filter(|item| !item.is_empty());
    items.map(str::to_owned)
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
