//! Names of labels, taints and resources that need special care.

use std::sync::LazyLock;

use crate::{
    inventory::{AMD_GPU, NEURON, NEURON_CORE, NVIDIA_GPU, keys::Facet},
    policy::Globs,
};

pub(crate) const STORAGE: &str = "ephemeral-storage";
pub(crate) const WINDOWS_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
pub(crate) const EFA: &str = "vpc.amazonaws.com/efa";
pub(crate) const OS: &str = "kubernetes.io/os";
pub(crate) const ARCH: &str = "kubernetes.io/arch";
pub(crate) const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";

pub(crate) const ZONE_LABELS: [&str; 3] = [
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
];

/// Labels that differ from node to node, or over a node's life.
const OF_ONE_NODE: [&str; 9] = [
    "kubernetes.io/hostname",
    "*/zone",
    "topology.k8s.aws/*",
    "*/instance-id",
    "*kubernetes.io/instance-type",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "aws-node-termination-handler/*",
    "*cluster-autoscaler.kubernetes.io/*",
    "eks.amazonaws.com/nodegroup-image",
];

/// Taints that mark a moment in a node's life.
const OF_ONE_MOMENT: [&str; 7] = [
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "*ClusterAutoscaler",
    "*cluster-autoscaler.kubernetes.io/*",
    "aws-node-termination-handler/*",
    "karpenter.sh/*",
    "eks.amazonaws.com/nodegroup",
];

/// Whether one node's label or taint says nothing of the next node.
pub(super) fn is_of_one_node(facet: Facet, name: &str) -> bool {
    static NAMES: LazyLock<[Globs; 2]> =
        LazyLock::new(|| [Globs::new(&OF_ONE_NODE), Globs::new(&OF_ONE_MOMENT)]);
    facet != Facet::Resource && NAMES[usize::from(facet == Facet::Taint)].matches(name)
}

/// The autoscaler reads these labels to find the node group in EKS.
pub(crate) fn misleads_autoscaler(label: &str) -> bool {
    matches!(label, "cluster-name" | "nodegroup-name")
}

/// One that a node sheds as it starts. As a tag it would keep every pod off the imagined node.
pub(crate) fn is_startup_taint(key: &str) -> bool {
    ["/agent-not-ready", "/not-ready"]
        .iter()
        .any(|end| key.ends_with(end))
        || ["readiness.k8s.io/", "startup-taint.", "ignore-taint."]
            .iter()
            .any(|start| key.starts_with(start))
}

pub(super) fn could_strand(facet: Facet, name: &str) -> bool {
    match facet {
        Facet::Label => misleads_autoscaler(name),
        Facet::Taint => is_startup_taint(name),
        Facet::Resource => false,
    }
}

/// Without a tag the autoscaler imagines more of these than a node has, which only starts one in vain.
pub(crate) fn is_of_the_size(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory" | "pods")
}

/// Follows from the instance type and the launch template.
pub(crate) fn is_derivable(resource: &str) -> bool {
    is_of_the_size(resource)
        || [
            STORAGE,
            WINDOWS_ADDRESS,
            EFA,
            NVIDIA_GPU,
            AMD_GPU,
            NEURON,
            NEURON_CORE,
        ]
        .contains(&resource)
}

pub(crate) fn is_windows_label(name: &str) -> bool {
    name == OS || name == WINDOWS_BUILD
}
