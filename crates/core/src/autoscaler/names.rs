//! Names of labels, taints and resources that need special care.

use crate::inventory::keys::Facet;

pub(super) const STORAGE: &str = "ephemeral-storage";

/// The autoscaler reads these labels to find the node group in EKS.
pub(crate) fn misleads_autoscaler(label: &str) -> bool {
    matches!(label, "cluster-name" | "nodegroup-name")
}

/// One that a node sheds as it starts. As a tag it would keep every pod off the imagined node.
fn is_startup_taint(key: &str) -> bool {
    key.ends_with("/agent-not-ready") || key.starts_with("startup-taint.") || key.starts_with("ignore-taint.")
}

pub(super) fn could_strand(facet: Facet, name: &str) -> bool {
    match facet {
        Facet::Label => misleads_autoscaler(name),
        Facet::Taint => is_startup_taint(name),
        Facet::Resource => false,
    }
}
