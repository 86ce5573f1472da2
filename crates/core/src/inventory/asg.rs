//! An Auto Scaling group.

use std::sync::Arc;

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

/// The hash of an ASG's ARN, which ends its state's name. An ASG that is made again has another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AsgId(String);

impl AsgId {
    pub fn of_arn(arn: &str) -> Self {
        Self(short_hash(arn))
    }

    pub fn of_state(name: &str) -> Self {
        Self(name.rsplit('-').next().unwrap_or_default().to_owned())
    }

    /// The name for a new state. A state keeps its name if its group is renamed.
    pub fn state_name(&self, node_group: &str) -> String {
        let lower = |c: char| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        };
        let stem: String = node_group.chars().map(lower).take(50).collect();
        format!("{}-{}", stem.trim_end_matches('-'), self.0)
            .trim_start_matches('-')
            .to_owned()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Asg {
    pub name: String,
    pub arn: String,
    pub tags: Tags,
    /// The one that launches, where it is needed. For a managed group, EKS copies the user's into it.
    pub launch_template: Option<Read<Arc<LaunchTemplate>>>,
    /// In the order in which Auto Scaling gives them.
    pub zones: Vec<String>,
    pub min_size: u32,
    pub desired_size: u32,
    pub max_size: u32,
    /// Auto Scaling's words for why it launches nothing, if it does not.
    pub launch_suspended: Option<String>,
    /// Asking for the instances makes the read much more costly, so they are read only if needed.
    pub instance_ids: OptionalRead<Vec<String>>,
    pub resources: Resources,
}

impl Asg {
    pub fn id(&self) -> AsgId {
        AsgId::of_arn(&self.arn)
    }

    fn has(&self, key: &str, value: &str) -> bool {
        self.tags.get(key).is_some_and(|tag| tag.value == value)
    }

    pub fn is_self_managed_in(&self, cluster: &str) -> bool {
        self.has(&keys::ownership(cluster), "owned")
            && !self.tags.contains_key("eks:nodegroup-name")
    }

    pub fn belongs_to(&self, cluster: &str) -> bool {
        self.has("eks:cluster-name", cluster) || self.is_self_managed_in(cluster)
    }
}
