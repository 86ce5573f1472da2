//! What the controller reports on a policy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits;

/// What the controller found when it last read the policy's node groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this status describes. It is -1 until the controller has
    /// seen the policy.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,

    /// The last value of the annotation `nodegroup-tagger.dev/reconcile-requested-at` that the
    /// controller has acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,

    /// The approval codes of the last five specs that were approved or needed no approval, newest
    /// first. These specs are not held again. The list is kept only while the controller has
    /// `--max-changed-groups`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LET_THROUGH))]
    pub let_through: Vec<String>,

    /// How many node groups the selector matches. Each of them also counts in one of `failed`,
    /// `pending`, `drifted` and `inSync`: the first that applies.
    #[serde(default)]
    pub matched: i32,

    /// How many groups could not be read, or have a tag that could not be written.
    #[serde(default)]
    pub failed: i32,

    /// How many groups are still waiting for EKS to make their ASG.
    #[serde(default)]
    pub pending: i32,

    /// How many groups have tags that differ from what the policy wants.
    #[serde(default)]
    pub drifted: i32,

    /// How many groups need no change for this policy.
    #[serde(default)]
    pub in_sync: i32,

    /// How many findings could leave a group stuck at zero, such as `StaleTemplateTag` and
    /// `NotDiscovered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings: Option<i32>,

    /// Whether the controller watches pending pods, so that it can tag the labels that they ask
    /// for. Only a policy with a `nodeTemplate` has this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watching_pods: Option<bool>,

    /// The first 50 tags that differ from what the policy wants. Each group's NodeGroupTagState has
    /// the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPORTED))]
    pub drift: Vec<Drift>,

    /// The last 20 ASG tags that someone else changed and the controller restored, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPAIRS))]
    pub recent_repairs: Vec<Repair>,

    /// The first 50 problems and pieces of advice, worst first. Each has its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPORTED))]
    pub findings: Vec<Finding>,

    /// The conditions `Ready`, `Drifted`, `Reconciling` and `Stalled`. A policy with `requiredTags`
    /// also has `Compliant`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 8),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"])
    )]
    pub conditions: Vec<Condition>,
}

fn never_observed() -> i64 {
    -1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// The node group's name.
    pub node_group: String,

    /// The id of an instance, volume or network interface, or the name of the priority ConfigMap.
    /// It is absent if the tag is on the ASG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,

    /// The tag's key.
    pub key: String,

    /// `Missing`: the tag is not there. `Changed`: it has another value. `Stale`: it is there, but
    /// no longer wanted. `Propagation`: it has the right value, but the wrong PropagateAtLaunch.
    pub kind: DriftKind,

    /// The value that should be there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub want: Option<String>,

    /// The value that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftKind {
    Missing,
    Changed,
    Stale,
    Propagation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    /// When the tag was restored.
    pub time: Time,

    #[serde(flatten)]
    pub drift: Drift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The node group's name.
    pub node_group: String,

    /// The kind of finding, such as `TagLimit`.
    pub reason: String,

    /// What is wrong, and what to do about it.
    #[schemars(length(max = limits::MESSAGE))]
    pub message: String,
}
