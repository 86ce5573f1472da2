//! What a state remembers of a group's nodes, for the time when the group is at zero.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Learned {
    /// What a node offered, by instance type and resource name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, BTreeMap<String, String>>,

    /// The labels that the nodes had. A label is not forgotten because a young node lacks it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// The taints that every node had, as `value:Effect` by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub taints: BTreeMap<String, String>,

    /// Labels, taints and resources that the group's settings or tags named, but that no node had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contradicted: Vec<Contradiction>,

    /// The group's disks when storage was learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disks: Option<String>,

    /// When the disks last changed. Storage is not learned from older nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disks_changed_at: Option<Time>,

    /// The launch template's `CpuOptions` when the amount of CPU was learned, if it had any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<String>,

    /// When the `CpuOptions` last changed. The amount of CPU is not learned from older nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options_changed_at: Option<Time>,

    /// The id of each zone that a node was in, by the zone's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub zone_ids: BTreeMap<String, String>,

    /// A hash of the user data in the group's launch template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,

    /// When the user data last changed. Whatever user data can change is not learned from nodes
    /// that are older than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data_changed_at: Option<Time>,

    /// A hash of the type, image, disks, max pods and user data that the amounts were learned with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likeness: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Contradiction {
    /// The key of its node-template tag.
    pub key: String,

    /// The label's or taint's value. For a resource, the instance type that lacked it.
    pub value: String,

    /// The node group or its user data had this taint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub configured: bool,

    /// Nodes remove this taint at start-up, so a node that has it proves nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Shared {
    /// A hash of the settings that this group shares with the groups that the amounts came from.
    pub likeness: String,

    /// The largest amount of each resource.
    pub resources: BTreeMap<String, String>,

    /// The labels that describe the hardware of those groups' nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}
