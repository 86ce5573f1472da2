//! How Cluster Autoscaler behaves whatever its flags are.
//!
//! The template node is built from these rules. The controller does not know the autoscaler's
//! flags, so its tags and findings use the rules directly.

use super::names::{CPU, KUBERNETES_ZONE_LABELS, PODS, REGION_LABELS};
use crate::{
    api::Taint,
    inventory::{Amount, Asg, Group, INSTANCE_TYPE_LABELS, InstanceType, TemplateTagKind, keys},
};

/// The operating system of a template node that no tag corrects.
pub(super) const ASSUMED_OS: &str = "linux";
/// The room for pods on a template node that no tag corrects.
pub(super) const ASSUMED_PODS: u32 = 110;

/// The autoscaler asks EKS about the node group that these two template labels name.
pub(super) const CLUSTER_NAME_LABEL: &str = "cluster-name";
pub(super) const NODE_GROUP_NAME_LABEL: &str = "nodegroup-name";

/// Recent versions put this label on a template node that is no copy, with the value `true`.
pub(super) const TEMPLATE_NODE_LABEL: &str = "cluster-autoscaler.kubernetes.io/template-node";

/// Each label that the autoscaler copies to an older name, with that name. It does so after it has
/// applied the tags.
pub(super) const COPIED_LABELS: [[&str; 2]; 3] =
    [INSTANCE_TYPE_LABELS, REGION_LABELS, KUBERNETES_ZONE_LABELS];

/// Whether a tag for this label would send the autoscaler to another cluster or node group.
pub(crate) fn misleads_autoscaler(label: &str) -> bool {
    matches!(label, CLUSTER_NAME_LABEL | NODE_GROUP_NAME_LABEL)
}

/// The autoscaler assumes that every node has the group's first instance type.
pub(super) fn assumed_type(group: &Group) -> Option<&str> {
    group.known_instance_types()?.first().map(String::as_str)
}

/// The autoscaler assumes that every node is in the ASG's first zone.
pub(super) fn assumed_zone(asg: &Asg) -> Option<&str> {
    asg.zones.first().map(String::as_str)
}

/// The autoscaler counts whole GPUs as `nvidia.com/gpu`, whoever made them. It knows nothing of
/// fractional ones.
pub(super) fn counted_gpus(instance_type: &InstanceType) -> u32 {
    instance_type.whole_gpus
}

/// The requests of the kube-proxy pod that the autoscaler adds to a template node, beside the pod
/// of the real DaemonSet.
pub(super) fn extra_pod_requests() -> [(&'static str, Amount); 2] {
    [(CPU, Amount::thousandths(100)), (PODS, Amount::whole(1u32))]
}

/// What the label is on the template node, whatever the ASG's tags say, if EKS has that label.
pub(super) fn overriding_label<'a>(group: &'a Group, name: &str) -> Option<&'a str> {
    group.label(name)
}

/// All the labels for which [`overriding_label`] has a value.
pub(super) fn overriding_labels(group: &Group) -> impl Iterator<Item = (&str, &str)> {
    let own = group.labels.keys().map(String::as_str);
    own.chain([keys::NODE_GROUP_LABEL, keys::CAPACITY_TYPE_LABEL])
        .filter_map(|name| Some((name, overriding_label(group, name)?)))
}

/// The name and value of each resource tag on the node group itself. The autoscaler prefers these
/// to the ASG's tags.
pub(super) fn overriding_amounts(group: &Group) -> impl Iterator<Item = (&str, &str)> {
    group
        .misplaced_tags()
        .filter(|tag| tag.tag_kind == TemplateTagKind::Resource)
        .map(|tag| (tag.name, tag.value))
}

/// The taints that the autoscaler reads from EKS. It skips a taint that has no value.
pub(super) fn taints_read_from_eks(group: &Group) -> impl Iterator<Item = &Taint> {
    group.taints.iter().filter(|taint| !taint.value.is_empty())
}

/// Whether the autoscaler leaves this taint off every template node, with no flag that says so.
pub(super) fn always_ignores_taint(key: &str) -> bool {
    const KEYS: [&str; 12] = [
        "NodeWithImpairedVolumes",
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/unschedulable",
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
    ];
    const PREFIXES: [&str; 3] = [
        "startup-taint.cluster-autoscaler.kubernetes.io/",
        "ignore-taint.cluster-autoscaler.kubernetes.io/",
        "status-taint.cluster-autoscaler.kubernetes.io/",
    ];
    KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// The part of the template node that an ASG's tag describes, and its name.
pub(super) fn described_by_tag(key: &str) -> Option<(TemplateTagKind, &str)> {
    if let Some(described) = TemplateTagKind::of(key) {
        return Some(described);
    }
    // Any key that holds "eks:" becomes a label. That is how `eks:nodegroup-name` is found.
    let name = key.split("eks:").nth(1)?;
    (!name.is_empty()).then_some((TemplateTagKind::Label, name))
}
