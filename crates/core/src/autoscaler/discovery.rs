//! The tags by which Cluster Autoscaler finds an ASG.

use std::fmt;

use crate::{
    api::{Discovery, Source, Tag},
    inventory::{Tags, keys},
    policy::{Want, WantedTag},
};

/// One tag that `--node-group-auto-discovery` asks of an ASG.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DiscoveryTag {
    pub key: String,
    /// If the flag gives no value, any value will do.
    pub value: Option<String>,
}

impl DiscoveryTag {
    /// The two keys that nearly every installation asks for.
    pub(super) fn usual(cluster: &str) -> [Self; 2] {
        keys::discovery(cluster).map(|(key, _)| Self { key, value: None })
    }

    pub(super) fn is_among(&self, tags: &Tags) -> bool {
        let Some(tag) = tags.get(&self.key) else {
            return false;
        };
        self.value.as_ref().is_none_or(|value| *value == tag.value)
    }

    /// Whether `discovery: Enabled` would add this tag to an ASG that has `tags`.
    pub(crate) fn is_added_when_enabled(&self, cluster: &str, tags: &Tags) -> bool {
        if tags.contains_key(&self.key) {
            return false;
        }
        let accepts = |written: &str| self.value.as_deref().is_none_or(|value| value == written);
        keys::discovery(cluster)
            .iter()
            .any(|(key, value)| *key == self.key && accepts(value))
    }
}

impl fmt::Display for DiscoveryTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}", self.key),
            None => f.write_str(&self.key),
        }
    }
}

/// The tags that a policy's `discovery` setting asks for.
pub(super) fn wanted_tags(setting: Discovery, cluster: &str) -> [WantedTag; 2] {
    keys::discovery(cluster).map(|(key, value)| {
        let want = match setting {
            Discovery::Enabled => Want::Present(Tag {
                value: value.to_owned(),
                propagate: false,
            }),
            Discovery::Disabled => Want::Absent,
        };
        WantedTag::new(key, Source::Discovery, want)
    })
}
