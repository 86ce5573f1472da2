//! `NodeGroupTagState`, in which the controller stores what it knows about one ASG.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Drift, Finding,
    learned::{Learned, Shared},
};

/// Which tags the controller owns, what they replaced, and what it has learned from nodes. None of
/// this can be read back from AWS, so include it in your backups.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "nodegroup-tagger.dev",
    version = "v1alpha1",
    kind = "NodeGroupTagState",
    shortname = "ngts",
    status = "StateStatus",
    doc = "The controller's record of one Auto Scaling group (ASG). Only the controller writes it.",
    printcolumn(name = "Node-Group", type_ = "string", json_path = ".spec.nodeGroup"),
    printcolumn(name = "ASG", type_ = "string", json_path = ".spec.asgName"),
    printcolumn(name = "Tags", type_ = "string", json_path = ".status.tagsUsed"),
    printcolumn(name = "Node-Seen", type_ = "boolean", json_path = ".status.nodeSeen"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
// A controller that does not know a field would drop that field at its next write, so it refuses
// the state instead.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
// The spec is atomic. Otherwise the API server would track an owner for each field of each entry,
// which costs much CPU time and storage.
#[schemars(!deny_unknown_fields, extend("x-kubernetes-map-type" = "atomic"))]
pub struct StateSpec {
    /// The node group's name.
    pub node_group: String,

    /// The EKS cluster's ARN. The controller ignores a state that belongs to another cluster.
    pub cluster_arn: String,

    /// The ASG's name.
    pub asg_name: String,

    /// The ASG's ARN, which differs when an ASG is made again under the same name.
    pub asg_arn: String,

    /// The tags that the controller owns, by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ledger: BTreeMap<String, Entry>,

    /// What is remembered about tag keys, such as the last value of a required key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub history: BTreeMap<String, KeyHistory>,

    /// The policy that owns this ASG's line in the priority expander's ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_owner: Option<Owner>,

    /// What the group's nodes really had, once they had been Ready for two minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned: Option<Learned>,

    /// Amounts and hardware labels that similar groups have learned. They stand in until this group
    /// has run a node of its first instance type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Shared>,

    /// The labels that have a tag because a pending pod asked for them, the most recently needed first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requested_labels: Vec<String>,

    /// When a label or taint was removed from the node group, by the key of its tag. The controller
    /// does not learn it again from nodes that are older than that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_group: BTreeMap<String, Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Tag {
    /// The tag's value.
    pub value: String,

    /// Whether new instances get the tag: its PropagateAtLaunch.
    pub propagate: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Written {
    /// The tag that was written. It is absent if the controller removed the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Tag>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// The policy's name.
    pub policy: String,

    /// The policy had `deletionPolicy: Retain`, and was deleted or stopped selecting the group.
    /// Nothing changes until it selects the group again, or another policy wants the same thing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dormant: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Entry {
    /// The policy that owns the key.
    pub owner: Owner,

    /// Where the value comes from. Most sources are named after a field of the policy. `Misplaced`
    /// is a node-template tag on the node group instead of its ASG. `Shared` was learned by a
    /// similar group. `Derived` is worked out from the instance type and the launch template.
    pub source: Source,

    /// The last write that is known to have arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<Written>,

    /// The writes that were recorded after `confirmed`. They may or may not have arrived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Written>,

    /// The most recent tag that someone else set under this key. It is put back when no policy
    /// wants the key any more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Tag>,

    /// The tag stands for a label or taint of the node group. If that is removed from the node
    /// group, the tag is deleted, and `previous` is not put back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_node_group: bool,

    /// The policy whose `prune` found the previous tag to be wrong. That tag then counts as absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pruned_by: Option<String>,

    /// The tag that a `Retain` policy had left under this key when the owner took it over. If the
    /// owner gives the key up, this is put back instead of `previous`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained: Option<Box<RetainedTag>>,

    /// This key is a removed alias, and these are the required keys that it was renamed to. If the
    /// rename is reverted, they stay until the alias is back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded_by: Vec<String>,

    /// A default that may still be on the ASG, while the write that replaces it is unconfirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outgoing_default: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct RetainedTag {
    /// The policy that left it.
    pub policy: String,

    /// Where its value came from.
    pub source: Source,

    /// The tag that was left. It is absent if the policy had removed the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Tag>,

    /// The key is required, and has since had a value from a better source. It no longer takes its
    /// value from this tag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
}

impl Entry {
    /// Whether one of the controller's writes may have left the key as `live`, the tag that is on
    /// the ASG now. `None` means that the key is absent, which matches a recorded removal.
    pub fn is_ours(&self, live: Option<&Tag>) -> bool {
        let mut writes = self.confirmed.iter().chain(&self.unconfirmed);
        writes.any(|written| written.tag.as_ref() == live)
    }

    /// The tag of the last write that was recorded, whether or not it has arrived.
    pub fn latest_tag(&self) -> Option<&Tag> {
        let written = self.unconfirmed.last().or(self.confirmed.as_ref())?;
        written.tag.as_ref()
    }

    /// Where the value of `live`, a tag that the controller wrote, came from. That is not `source`
    /// if the tag is a default whose replacement has not arrived, or one that was just handed back.
    pub fn source_of(&self, live: Option<&Tag>) -> Source {
        let Some(tag) = live else {
            return self.source;
        };
        let is_outgoing = self.outgoing_default.as_ref() == Some(&tag.value);
        let retained = self.retained.as_deref();
        let is_handed_back =
            retained.is_some_and(|it| it.source == Source::Default && it.tag.as_ref() == live);
        if is_outgoing || is_handed_back {
            Source::Default
        } else {
            self.source
        }
    }

    /// The retained tag, if the owner requires the key and takes its value from that tag.
    pub fn retained_value_kept_up(&self) -> Option<&RetainedTag> {
        let retained = self.retained.as_deref()?;
        let is_a_source = !retained.superseded && retained.source != Source::Default;
        let is_kept_up = self.source == Source::Required && retained.tag.is_some();
        (is_a_source && is_kept_up).then_some(retained)
    }

    /// What a `Retain` policy has left at the key, whether or not another policy has taken the key
    /// since. `live` is the tag that is on the ASG now.
    pub fn left_behind(&self, live: Option<&Tag>) -> Option<RetainedTag> {
        let from_earlier_owner = self.retained.as_deref();
        if !self.owner.dormant {
            return from_earlier_owner.cloned();
        }
        if !self.is_ours(live) {
            return None;
        }
        // An owner that only kept up a retained value is not the one who left that value.
        if let Some(retained) = from_earlier_owner
            && retained.tag.as_ref() == live
            && !retained.superseded
        {
            return Some(retained.clone());
        }
        Some(RetainedTag {
            policy: self.owner.policy.clone(),
            source: self.source_of(live),
            tag: live.cloned(),
            superseded: false,
        })
    }
}

/// What is remembered about one key. Unlike a ledger entry, this can outlast the key's release.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct KeyHistory {
    /// The last value that was found for the key while it was required. It is never a default, or a
    /// value that a `Retain` policy left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remembered: Option<String>,

    /// An enforcing policy has required the key. A value that a policy sets in `tags` from then on is not remembered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,

    /// The last values that the controller wrote before the present one, oldest first. `alsoTag`
    /// replaces these values where it finds them on instances, volumes and network interfaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<String>,

    /// Someone else's tag that a policy with `existingTags: Keep` left in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Tag>,

    /// This key is an alias, and `removeTags` has not removed it, because the required key that is
    /// named here does not have its value yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_for: Option<String>,

    /// The policies that keep others from changing the key, without owning it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protected_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Source {
    Tags,
    GroupOnlyTags,
    NodeGroupTags,
    LaunchTemplateTags,
    Discovery,
    Declared,
    #[serde(rename = "EKS")]
    Eks,
    Misplaced,
    UserData,
    Learned,
    Shared,
    Derived,
    Pruned,
    Required,
    Default,
    Removed,
    Script,
}

/// What the controller found on this group, for all policies together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct StateStatus {
    /// The group's worst state under any policy.
    pub state: GroupState,

    /// How many of the ASG's 50 tags are in use, such as `12/50`.
    pub tags_used: String,

    /// Whether the controller has learned from a real node of this group.
    pub node_seen: bool,

    /// The tags that policies want on the ASG, by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, Wanted>,

    /// The tags that differ from what the policies want. For instances, volumes and network
    /// interfaces, only the first 50 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<OfPolicy<Drift>>,

    /// Problems and advice, each with its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<OfPolicy<Finding>>,
}

// The derived order runs from the best state to the worst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum GroupState {
    InSync,
    Drifted,
    Pending,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wanted {
    #[serde(flatten)]
    pub tag: Tag,

    /// The policy that decides this key.
    pub policy: String,

    /// Where the value comes from. Most sources are named after a field of the policy. `Misplaced`
    /// is a node-template tag on the node group instead of its ASG. `Shared` was learned by a
    /// similar group. `Derived` is worked out from the instance type and the launch template.
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OfPolicy<T> {
    /// The policy that this concerns.
    pub policy: String,

    #[serde(flatten)]
    pub item: T,
}
