//! What the controller reports on a policy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits;

/// What the controller found in its latest pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this status describes; -1 before the first pass.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,

    /// The last value of the annotation `nodegroup-tagger.dev/reconcile-requested-at` that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,

    /// The approval codes of the last five specs that were let through under `--max-changed-groups`, newest first.
    /// These specs are not held again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LET_THROUGH))]
    pub let_through: Vec<String>,

    /// Node groups that the selector matches. Each also counts in the first of `failed`, `pending`, `drifted` and
    /// `inSync` that fits.
    #[serde(default)]
    pub matched: i32,

    /// Groups that could not be read, or where a wanted tag could not be written.
    #[serde(default)]
    pub failed: i32,

    /// Groups whose ASG EKS has not made yet.
    #[serde(default)]
    pub pending: i32,

    /// Groups where a wanted change is not made yet.
    #[serde(default)]
    pub drifted: i32,

    /// Groups that hold all that this policy wins.
    #[serde(default)]
    pub in_sync: i32,

    /// Findings that can keep a group at zero, such as `StaleTemplateTag` and `NotDiscovered`. Absent before the first
    /// pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings: Option<i32>,

    /// Whether the controller sees pending pods, and so writes the labels that they ask for. Absent without a
    /// `nodeTemplate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watching_pods: Option<bool>,

    /// What differs now: the first 50 entries. The rest is in each group's NodeGroupTagState.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPORTED))]
    pub drift: Vec<Drift>,

    /// The last 20 tags that someone else changed and the controller restored, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPAIRS))]
    pub recent_repairs: Vec<Repair>,

    /// Problems and advice, each with its remedy: the first 50, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::REPORTED))]
    pub findings: Vec<Finding>,

    /// `Ready`, `Drifted`, `Reconciling` and `Stalled`.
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

    /// The id of an instance, volume or network interface, or the name of the priority ConfigMap. Absent for the ASG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,

    /// The tag's key.
    pub key: String,

    /// `Missing`: not there. `Changed`: another value. `Stale`: there, but no longer wanted. `Propagation`: the right
    /// value with the wrong PropagateAtLaunch.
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
