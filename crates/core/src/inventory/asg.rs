//! An Auto Scaling group.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    hash::short_hash, keys, launch_template::LaunchTemplate, resources::Resources,
    shared_map::SharedMap,
};
use crate::{
    api::Tag,
    report::{Change, OptionalRead, Read},
};

/// An ASG's tags, by key.
pub type Tags = SharedMap<Tag>;

impl Tags {
    pub fn apply(&mut self, change: &Change) {
        self.set(&change.key, change.want.clone());
    }

    /// How many of the ASG's 50 tags these take up.
    pub fn slots_used(&self) -> usize {
        self.keys().filter(|key| keys::uses_a_slot(key)).count()
    }
}

/// The hash of an ASG's ARN. The name of the ASG's state ends with it. An ASG that is made again
/// under the same name gets a new id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AsgId(String);

impl AsgId {
    pub fn of_arn(arn: &str) -> Self {
        Self(short_hash(arn))
    }

    pub fn of_state(name: &str) -> Self {
        let hash = name.rsplit_once('-').map_or(name, |(_, hash)| hash);
        Self(hash.to_owned())
    }

    /// The name for a new state. A state keeps its name if its group is renamed.
    pub fn state_name(&self, node_group: &str) -> String {
        const LONGEST_STEM: usize = 50;
        let mut stem = String::new();
        for c in node_group.chars().take(LONGEST_STEM) {
            if c.is_ascii_alphanumeric() {
                stem.push(c.to_ascii_lowercase());
            } else {
                stem.push('-');
            }
        }
        // The name of a Kubernetes object cannot start with a hyphen.
        match stem.trim_matches('-') {
            "" => self.0.clone(),
            stem => format!("{stem}-{}", self.0),
        }
    }
}

/// A way of choosing instances that gives no instance type in the ASG's description.
#[derive(Clone, Debug, PartialEq)]
pub enum UnnamedType {
    LaunchConfiguration,
    /// The minimums of the ASG's instance requirements.
    Requirements {
        cpus: u32,
        memory_mib: u64,
        nvidia_gpus: u32,
    },
}

/// An entry of an ASG's activity history, such as the launch of one instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub began: Timestamp,
    /// For a launch that succeeded, this names the instance.
    pub description: String,
    /// What AWS says went wrong, if the activity failed or was cancelled.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Asg {
    pub name: String,
    pub arn: String,
    pub tags: Tags,
    /// The template that the ASG launches from. It is read only if a policy needs it. For a managed
    /// group, this is EKS's own template, into which EKS copies the user's.
    pub launch_template: Option<Read<Arc<LaunchTemplate>>>,
    pub unnamed_type: Option<UnnamedType>,
    /// The zones are in the order in which Auto Scaling gives them.
    pub zones: Vec<String>,
    /// The ids of the zones. Auto Scaling may leave them out.
    pub zone_ids: Vec<String>,
    pub min_size: u32,
    pub desired_size: u32,
    pub max_size: u32,
    /// If launches are suspended, this is the reason that Auto Scaling gives.
    pub launch_suspended: Option<String>,
    /// Asking for the instances makes the read much more costly, so they are read only if needed.
    pub instance_ids: OptionalRead<Vec<String>>,
    pub resources: Resources,
}

impl Asg {
    pub fn id(&self) -> AsgId {
        AsgId::of_arn(&self.arn)
    }

    fn has_tag(&self, key: &str, value: &str) -> bool {
        self.tags.get(key).is_some_and(|tag| tag.value == value)
    }

    pub fn is_self_managed_in(&self, cluster: &str) -> bool {
        self.has_tag(&keys::ownership(cluster), "owned")
            && !self.tags.contains_key("eks:nodegroup-name")
    }

    pub fn belongs_to(&self, cluster: &str) -> bool {
        self.has_tag("eks:cluster-name", cluster) || self.is_self_managed_in(cluster)
    }
}
