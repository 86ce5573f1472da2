//! Names of labels, taints and resources that need special care.

use std::sync::LazyLock;

use crate::{inventory::ACCELERATORS, policy::Globs};

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub(super) const PODS: &str = "pods";
pub(super) const STORAGE: &str = "ephemeral-storage";
pub(super) const WINDOWS_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
pub(super) const EFA: &str = "vpc.amazonaws.com/efa";

pub(super) const OS: &str = "kubernetes.io/os";
pub(super) const ARCH: &str = "kubernetes.io/arch";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(super) const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub(super) const GPU_PRESENT: &str = "nvidia.com/gpu.present";
pub(super) const ACCELERATOR: &str = "k8s.amazonaws.com/accelerator";
pub(crate) const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// The labels in which Kubernetes itself puts a zone's name.
pub(crate) const KUBERNETES_ZONE_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
];

/// All the labels that hold a zone's name.
pub(crate) const ZONE_LABELS: [&str; 3] = [
    KUBERNETES_ZONE_LABELS[0],
    KUBERNETES_ZONE_LABELS[1],
    "topology.ebs.csi.aws.com/zone",
];

pub(super) const REGION_LABELS: [&str; 2] = [
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region",
];

/// Whether the label differs from node to node, or over a node's life. One node's value then says
/// nothing about the next node.
pub(super) fn is_per_node_label(name: &str) -> bool {
    static LABELS: LazyLock<Globs> = LazyLock::new(|| {
        Globs::new(&[
            HOSTNAME,
            "*/zone",
            "topology.k8s.aws/*",
            "*/instance-id",
            "*kubernetes.io/instance-type",
            "node.kubernetes.io/exclude-from-external-load-balancers",
            "aws-node-termination-handler/*",
            "*cluster-autoscaler.kubernetes.io/*",
            "eks.amazonaws.com/nodegroup-image",
        ])
    });
    LABELS.matches(name)
}

/// Whether the label describes the hardware, and so holds for the nodes of a similar group too.
pub(super) fn is_hardware_label(name: &str) -> bool {
    name.starts_with("nvidia.com/") || name.starts_with("feature.node.kubernetes.io/")
}

/// Whether the taint marks a moment in one node's life, such as being drained.
pub(super) fn is_temporary_taint(key: &str) -> bool {
    static TAINTS: LazyLock<Globs> = LazyLock::new(|| {
        Globs::new(&[
            "node.kubernetes.io/*",
            "node.cloudprovider.kubernetes.io/*",
            "*ClusterAutoscaler",
            "*cluster-autoscaler.kubernetes.io/*",
            "aws-node-termination-handler/*",
            "karpenter.sh/*",
            "eks.amazonaws.com/nodegroup",
        ])
    });
    TAINTS.matches(key)
}

/// Whether the name shows that nodes remove the taint at start-up. A tag for such a taint would
/// keep every pod off the template node.
pub(crate) fn is_startup_taint(key: &str) -> bool {
    const SUFFIXES: [&str; 2] = ["/agent-not-ready", "/not-ready"];
    const PREFIXES: [&str; 3] = ["readiness.k8s.io/", "startup-taint.", "ignore-taint."];
    SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
        || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether the resource is one of the three that make up a node's size. Without a tag, the
/// autoscaler assumes more of these than a node has, which costs at most a wasted scale-up.
pub(crate) fn is_of_the_size(resource: &str) -> bool {
    matches!(resource, CPU | MEMORY | PODS)
}

/// Whether the amount follows from the instance type and the launch template.
pub(crate) fn is_derivable(resource: &str) -> bool {
    is_of_the_size(resource)
        || matches!(resource, STORAGE | WINDOWS_ADDRESS | EFA)
        || ACCELERATORS.contains(&resource)
}

/// Whether pods select Windows nodes by this label.
pub(crate) fn is_windows_label(name: &str) -> bool {
    matches!(name, OS | WINDOWS_BUILD)
}
