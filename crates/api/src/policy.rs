//! `NodeGroupTagPolicy`, the resource that users write.
//!
//! Unknown fields are refused. So a controller that is older than the installed CRD stalls a
//! policy, instead of acting on a part of it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PolicyStatus, limits, schema};

/// Which node groups to tag, and with what. Only `selector` is required.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "nodegroup-tagger.dev",
    version = "v1alpha1",
    kind = "NodeGroupTagPolicy",
    shortname = "ngtp",
    status = "PolicyStatus",
    doc = "Keeps the Auto Scaling groups (ASGs) of the selected EKS node groups tagged, and reports drift.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "In-Sync", type_ = "integer", json_path = ".status.inSync"),
    printcolumn(name = "Drifted", type_ = "integer", json_path = ".status.drifted"),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pending"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Warnings", type_ = "integer", json_path = ".status.warnings"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Compliant",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Compliant\")].status",
        priority = 1
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = schema::spec_rules()))]
pub struct PolicySpec {
    /// Chooses the node groups that this policy applies to. `{}` chooses every managed node group
    /// of the cluster. If you set several fields, a group must match all of them.
    /// Example: `selector: {}`
    pub selector: Selector,

    /// With `Enforce`, the controller writes the tags. With `Audit`, it writes nothing, and reports
    /// what `Enforce` would change. Audit also pauses a policy: the tags that the policy has
    /// already written stay as they are.
    /// Example: `mode: Audit`
    #[serde(default)]
    pub mode: Mode,

    /// Decides between policies that want the same key: the higher number wins. If the numbers are
    /// equal, a value that a policy sets beats one that a policy copies or works out. After that,
    /// the policy whose name comes first wins. A value in `tags` wins over `requiredTags` at any
    /// precedence.
    /// Example: `precedence: 10`
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub precedence: i32,

    /// What happens to a group's tags when you delete this policy, or when it stops selecting the
    /// group. With `Retain`, the tags stay. With `Delete`, the controller removes the tags that it
    /// added, and puts back the values that it overwrote.
    /// Example: `deletionPolicy: Delete`
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// What happens if another tool or a person has already set a key to another value. With
    /// `Overwrite`, the controller replaces the value, and records the old one. With `Keep`, it
    /// leaves the value, and reports the finding `KeptExisting`. `Keep` does not bring back a value
    /// that this policy has already overwritten.
    /// Example: `existingTags: Keep`
    #[serde(default)]
    pub existing_tags: ExistingTags,

    /// Tags for the ASG, which passes them on to the instances that it launches from now on. A
    /// value may use the placeholders `$(cluster)`, `$(nodeGroup)`, `$(label:NAME)` and
    /// `$(tag:KEY)`. Write `$$(` for a literal `$(`.
    /// Example: `tags: {CostCenter: "4711", Name: "$(cluster)-$(nodeGroup)"}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::tags")]
    pub tags: BTreeMap<String, String>,

    /// Tags for the ASG alone, which do not reach instances. They take the same placeholders as
    /// `tags`. Cluster Autoscaler's per-group options go here.
    /// Example: `groupOnlyTags: {Backup: none}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::group_only_tags")]
    pub group_only_tags: BTreeMap<String, String>,

    /// Copies tags from the node group, or from its launch template, to the ASG.
    /// Example: `inherit: {nodeGroupTags: true}`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherit: Option<Inherit>,

    /// Keys that every selected group must have, each group with its own value. The controller
    /// looks for the value in the launch template, on the node group and on the ASG, in that order,
    /// and writes it to the ASG. The condition `Compliant` says whether every group has a value.
    /// Example: `requiredTags: [{key: CostCenter, aliases: [cost-center], allowed: ["4???"]}]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = limits::TAGS),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"])
    )]
    pub required_tags: Vec<RequiredTag>,

    /// Keys to remove from the ASG, as globs. A key that some policy wants is not removed. If you
    /// take a glob out of this list, the removed tags come back.
    /// Example: `removeTags: [cost-center, "legacy-*"]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::remove_tags")]
    pub remove_tags: Vec<String>,

    /// Also writes this policy's `tags`, required tags and inherited tags to the group's running
    /// instances, and to the volumes and network interfaces that are deleted with those instances.
    /// There the controller adds and overwrites tags, but never removes one or puts an old value
    /// back. Its IAM role needs the permissions from `iam-policy --also-tag`.
    /// Example: `alsoTag: [Instances, Volumes]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST))]
    pub also_tag: Vec<ResourceKind>,

    /// What Cluster Autoscaler should know about the selected groups.
    /// Example: `autoscaler: {nodeTemplate: {}}`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaler>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Selector {
    /// The node group's name must match one of these globs. A glob matches the whole name: `*`
    /// stands for any text, and `?` for one character.
    /// Example: `names: ["gpu-*", batch]`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub names: Option<Vec<String>>,

    /// The node group's name must match none of these globs.
    /// Example: `excludeNames: ["*-canary"]`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude_names: Option<Vec<String>>,

    /// One of the group's instance types must match one of these globs.
    /// Example: `instanceTypes: ["g5.*"]`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub instance_types: Option<Vec<String>>,

    /// The node group must have these Kubernetes labels in EKS. Every managed group has the labels
    /// `eks.amazonaws.com/capacityType` and `eks.amazonaws.com/nodegroup`.
    /// Example: `matchLabels: {eks.amazonaws.com/capacityType: SPOT}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::selector_map")]
    pub match_labels: BTreeMap<String, String>,

    /// The node group's labels must meet these requirements, as in any Kubernetes label selector.
    /// Example: `matchExpressions: [{key: tier, operator: In, values: [batch, ci]}]`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST))]
    pub match_expressions: Option<Vec<Expression>>,

    /// The node group itself must have these AWS tags.
    /// Example: `matchTags: {Team: ml}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::selector_map")]
    pub match_tags: BTreeMap<String, String>,

    /// The kinds of group to select. `Managed` means EKS managed node groups. `SelfManaged` means
    /// other ASGs that have the tag `kubernetes.io/cluster/<cluster>=owned`, and needs the
    /// permissions from `iam-policy --self-managed`.
    /// Example: `kinds: [Managed, SelfManaged]`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), extend("default" = ["Managed"]))]
    pub kinds: Option<Vec<GroupKind>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = schema::expression_rules()))]
pub struct Expression {
    /// The label's name.
    #[schemars(length(min = 1, max = limits::NAME))]
    pub key: String,

    /// How the label is tested.
    pub operator: Operator,

    /// The values for `In` and `NotIn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(max = limits::VALUE)))]
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = schema::required_tag_rules()))]
pub struct RequiredTag {
    /// The key that the ASG must have.
    #[schemars(length(min = 1, max = limits::KEY))]
    pub key: String,

    /// Other spellings of the key. Wherever the key itself has no value, these are tried in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::KEY)))]
    pub aliases: Vec<String>,

    /// The values that are allowed, as globs. Without this field, any value is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::VALUE)))]
    pub allowed: Option<Vec<String>>,

    /// The value for a group that has none. It never replaces a group's own value. It takes the
    /// same placeholders as `tags`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::VALUE))]
    pub default: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Inherit {
    /// Copies the node group's own AWS tags. Keys that belong to AWS, EKS or Cluster Autoscaler are
    /// skipped.
    /// Example: `nodeGroupTags: true`
    #[serde(default)]
    pub node_group_tags: bool,

    /// Copies the instance tags of the launch template version that the group uses. If the node
    /// group has the same key, the launch template wins. These copies are not propagated, because
    /// instances get them from the template.
    /// Example: `launchTemplateTags: true`
    #[serde(default)]
    pub launch_template_tags: bool,

    /// Keys not to copy, as globs. This also stops other policies from copying them, unless those
    /// have a higher `precedence`.
    /// Example: `exclude: ["alpha.eksctl.io/*"]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Autoscaler {
    /// Cluster Autoscaler finds an ASG by two discovery tags. `Enabled` adds whichever is missing.
    /// `Disabled` removes both, which hides the group from the autoscaler. `Disabled` requires
    /// `deletionPolicy: Delete`.
    /// Example: `discovery: Enabled`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Discovery>,

    /// The rank of the selected groups for Cluster Autoscaler's priority expander, from 1 upwards.
    /// The autoscaler tries the highest rank first. A group without a rank has 0.
    /// Example: `expanderPriority: 50`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub expander_priority: Option<i32>,

    /// Writes the tags that tell Cluster Autoscaler what a node of an empty group would look like.
    /// `{}` is usually enough. The controller then takes labels and taints from EKS and from user
    /// data, and resources from real nodes or from the instance type.
    /// Example: `nodeTemplate: {}`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_template: Option<NodeTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct NodeTemplate {
    /// Labels that you know the nodes will have, and that EKS does not know. Every selected group
    /// gets their tags.
    /// Example: `labels: {role: ci}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    pub labels: BTreeMap<String, String>,

    /// Taints that you know the nodes will have, and that EKS does not know. Every selected group
    /// gets their tags.
    /// Example: `taints: [{key: dedicated, value: ci, effect: NoSchedule}]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST))]
    pub taints: Vec<Taint>,

    /// Allocatable resources that you know the nodes will have. Every selected group gets their
    /// tags.
    /// Example: `resources: {nvidia.com/gpu: 4, memory: 30Gi}`
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::resources")]
    pub resources: BTreeMap<String, IntOrString>,

    /// Labels, taints and resources that get no tag unless a policy declares them, as globs over
    /// their names. The name `csi-driver` stands for the tag that lists CSI drivers.
    /// Example: `exclude: [example.com/booting]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude: Vec<String>,

    /// Chooses which of a real node's resources, labels and taints get a tag. The controller
    /// remembers them for the time when the group is at zero.
    /// Example: `learn: {labels: [nvidia.com/gpu.product]}`
    #[serde(default)]
    pub learn: Learn,

    /// Corrects or removes node-template tags that someone else wrote, if the controller has
    /// evidence that they are wrong. By default, it only reports them as `StaleTemplateTag`. If
    /// you turn this off again, the tags come back.
    /// Example: `prune: true`
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Learn {
    /// The resources whose amounts are taken from real nodes, as globs over their names. Other
    /// resources keep the controller's estimate.
    /// Example: `resources: [ephemeral-storage, "nvidia.com/*"]`
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub resources: Vec<String>,

    /// The labels that always get a tag, as globs over their names. Any other label gets a tag when
    /// a pending pod asks for it.
    /// Example: `labels: [nvidia.com/gpu.product]`
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub labels: Vec<String>,

    /// The taints that get a tag, as globs over their keys. Use this for taints that a boot script
    /// or an operator sets.
    /// Example: `taints: [dedicated]`
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub taints: Vec<String>,
}

impl Default for Learn {
    fn default() -> Self {
        Self {
            resources: vec!["*".to_owned()],
            labels: vec![],
            taints: vec![],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Taint {
    /// The taint's key.
    #[schemars(length(min = 1, max = limits::LABEL_NAME), pattern(limits::QUALIFIED_NAME_PATTERN))]
    pub key: String,

    /// The taint's value, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = limits::LABEL_VALUE), pattern(limits::LABEL_VALUE_PATTERN))]
    pub value: String,

    /// The taint's effect, spelled as in Kubernetes and not as in EKS.
    pub effect: Effect,
}

// The derived order runs from the mildest effect to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Effect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExistingTags {
    #[default]
    Overwrite,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GroupKind {
    #[default]
    Managed,
    SelfManaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum ResourceKind {
    Instances,
    Volumes,
    NetworkInterfaces,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Discovery {
    Enabled,
    Disabled,
}
