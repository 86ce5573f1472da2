//! Where a snapshot comes from.

use kube::Client;
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{
    inventory::{Nodes, pod::PendingPods},
    report::OptionalRead,
};

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub aws: &'a Aws,
    pub cluster_name: &'a str,
    pub kubernetes: Option<&'a Client>,
    pub autoscaler_namespace: &'a str,
    /// Whether `kubernetes` may be another EKS cluster than the named one.
    pub allow_other_cluster: bool,
}

/// The parts of a snapshot that the reader is handed. The controller has them from its watches.
#[derive(Clone, Default)]
pub struct NodesAndPods {
    pub nodes: OptionalRead<Nodes>,
    pub pending_pods: OptionalRead<PendingPods>,
}
