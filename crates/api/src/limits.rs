//! The bounds and patterns that the schema and the controller's own check share.

/// The most tags on one ASG or EC2 resource, not counting `aws:` ones. It is also the most entries
/// in any map of a policy.
pub const TAGS: usize = 50;
/// The most characters in a tag key.
pub const KEY: usize = 128;
/// The most characters in a tag value.
pub const VALUE: usize = 256;
/// The most items in any list of a policy.
pub const LIST: usize = 100;
/// The most characters in a glob, or in a name that a selector refers to.
pub const NAME: usize = 317;
/// The most characters in a label or taint name. Its prefix takes the rest of the tag key.
pub const LABEL_NAME: usize = 82;
/// The most characters in a resource name. Its prefix takes the rest of the tag key.
pub const RESOURCE_NAME: usize = 78;
/// The most characters in a label or taint value.
pub const LABEL_VALUE: usize = 63;
/// The most characters in a quantity.
pub const QUANTITY: usize = 32;
/// The most entries in a status's `drift`, and in its `findings`.
pub const REPORTED: usize = 50;
/// The most entries in a status's `recentRepairs`.
pub const REPAIRS: usize = 20;
/// The most entries in a status's `letThrough`.
pub const LET_THROUGH: usize = 5;
/// The most characters in a message.
pub const MESSAGE: usize = 2048;

/// The prefix of every key that Cluster Autoscaler reads.
pub const AUTOSCALER_PREFIX: &str = "k8s.io/cluster-autoscaler/";
/// Keys that belong to AWS or EKS.
pub const RESERVED_KEY_PATTERN: &str = r"^[aA][wW][sS]:|eks:|^kubernetes\.io/cluster/";
/// The discovery keys. The schema cannot know the cluster's name, so any single segment counts.
pub const DISCOVERY_KEY_PATTERN: &str = r"^k8s\.io/cluster-autoscaler/[^/]*$";
/// Text in which every `$(` is escaped or starts a known placeholder.
pub const PLACEHOLDERS_PATTERN: &str =
    r"^([^$]|\$+[^$(]|\$\$+\(|\$\((cluster|nodeGroup|(label|tag):[^)]+)\))*\$*$";
/// A glob with two characters that are not wildcards.
pub const NARROW_GLOB_PATTERN: &str = r"[^*?][*?]*[^*?]";
/// A Kubernetes quantity that is not negative.
pub const QUANTITY_PATTERN: &str =
    r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$";
/// The name of a label, taint or resource.
pub const QUALIFIED_NAME_PATTERN: &str =
    r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";
/// The value of a label or taint.
pub const LABEL_VALUE_PATTERN: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
