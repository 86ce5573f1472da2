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

/// Which node groups to tag, and with what. Each absent section means "leave that alone".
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
    /// The node groups that this policy applies to. `{}` is every managed node group of the cluster. A group must
    /// match every field that is set.
    pub selector: Selector,

    /// `Enforce` writes tags. `Audit` writes nothing, reports what `Enforce` would change, and freezes the keys that
    /// this policy already owns: it is both the dry run and the pause button.
    #[serde(default)]
    pub mode: Mode,

    /// When policies want the same key, the higher precedence wins; then a value that is set over one that is copied; then
    /// the first policy name.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub precedence: i32,

    /// What happens to a group's tags once this policy is deleted or stops selecting it. `Retain` leaves them.
    /// `Delete` puts back what was there before.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// What to do when someone else's tag already has a wanted key. `Overwrite` replaces it and remembers it. `Keep`
    /// leaves it and reports `KeptExisting`.
    #[serde(default)]
    pub existing_tags: ExistingTags,

    /// Tags for the ASG and the instances that it launches from now on. A value may use `$(cluster)`, `$(nodeGroup)`,
    /// `$(label:NAME)` and `$(tag:KEY)`; `$$(` is a literal `$(`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::tags")]
    pub tags: BTreeMap<String, String>,

    /// Tags for the ASG alone, with the same placeholders as `tags`. Cluster Autoscaler's per-group options go here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::group_only_tags")]
    pub group_only_tags: BTreeMap<String, String>,

    /// Copies tags that the node group already has elsewhere onto its ASG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherit: Option<Inherit>,

    /// Keys that every selected group must have a value for. The value is looked for in the launch template, on the
    /// node group and on the ASG, and written to the ASG. The condition `Compliant` says whether all have one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = limits::TAGS),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"])
    )]
    pub required_tags: Vec<RequiredTag>,

    /// Globs over keys to remove from the ASG, unless a policy wants them. They come back when the glob is dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::remove_tags")]
    pub remove_tags: Vec<String>,

    /// Also gives this policy's `tags`, required and inherited tags to running `Instances`, and to the `Volumes` and
    /// `NetworkInterfaces` that are deleted with them. Tags are added and corrected there, never removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST))]
    pub also_tag: Vec<ResourceKind>,

    /// What Cluster Autoscaler should know about the selected groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaler>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Selector {
    /// Globs (`*` and `?`) over the whole node group name. Any may match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub names: Option<Vec<String>>,

    /// Globs over the names of node groups to leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude_names: Option<Vec<String>>,

    /// Globs over instance types, such as `g5.*`. Any of the group's types may match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub instance_types: Option<Vec<String>>,

    /// Kubernetes labels that the node group must have in EKS. `eks.amazonaws.com/capacityType` and
    /// `eks.amazonaws.com/nodegroup` are among them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::selector_map")]
    pub match_labels: BTreeMap<String, String>,

    /// Requirements on the same labels, as in any Kubernetes label selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST))]
    pub match_expressions: Option<Vec<Expression>>,

    /// AWS tags that the node group itself must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::selector_map")]
    pub match_tags: BTreeMap<String, String>,

    /// `Managed` (the default) is EKS's node groups. `SelfManaged` is other ASGs that are tagged
    /// `kubernetes.io/cluster/<cluster>=owned`.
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

    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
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

    /// Other keys that may hold the value, tried in order after the key itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::KEY)))]
    pub aliases: Vec<String>,

    /// Globs over the values that are allowed. If absent, any is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LIST), inner(length(min = 1, max = limits::VALUE)))]
    pub allowed: Option<Vec<String>>,

    /// Written where no value is found, and never over one. It may use the placeholders of `tags`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::VALUE))]
    pub default: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Inherit {
    /// Copies the node group's own AWS tags. Reserved and Cluster Autoscaler keys are skipped.
    #[serde(default)]
    pub node_group_tags: bool,

    /// Copies the instance tags of the launch template version that the group uses. They beat the node group's tags,
    /// and are not propagated, since instances get them from the template.
    #[serde(default)]
    pub launch_template_tags: bool,

    /// Globs over keys not to copy. This also stops copies by policies of the same or lower precedence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Autoscaler {
    /// `Enabled` adds whichever of the two auto-discovery tags is missing. `Disabled` removes both, which hides the
    /// group from Cluster Autoscaler, and requires `deletionPolicy: Delete`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Discovery>,

    /// The groups' rank in the priority expander's ConfigMap. The highest is tried first; unranked groups have 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub expander_priority: Option<i32>,

    /// Writes the tags that tell Cluster Autoscaler what a node of an empty group would look like. `{}` is the usual
    /// value: labels and taints then come from EKS and user data, and resources from live nodes or the instance type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_template: Option<NodeTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct NodeTemplate {
    /// Labels that the nodes will have, beyond those that EKS knows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    pub labels: BTreeMap<String, String>,

    /// Taints that the nodes will have, beyond those that EKS knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST))]
    pub taints: Vec<Taint>,

    /// Allocatable resources that the nodes will have, such as `nvidia.com/gpu: 4` or `memory: 30Gi`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::resources")]
    pub resources: BTreeMap<String, IntOrString>,

    /// Globs over label, taint and resource names to leave out, unless a policy declares them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub exclude: Vec<String>,

    /// What to learn from the group's live nodes, and keep when it is at zero.
    #[serde(default)]
    pub learn: Learn,

    /// Removes someone else's node-template tags that are shown to be false (`StaleTemplateTag`), or writes over them.
    /// They are put back when this is turned off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Learn {
    /// Globs over the names of allocatable resources.
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub resources: Vec<String>,

    /// Globs over the names of labels that get a tag even if no pending pod asks for them.
    #[schemars(length(max = limits::LIST), inner(length(min = 1, max = limits::NAME)))]
    pub labels: Vec<String>,

    /// Globs over the keys of taints, such as those that a boot script sets.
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

    /// `NoSchedule`, `NoExecute` or `PreferNoSchedule`, spelled as in Kubernetes rather than as in EKS.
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
