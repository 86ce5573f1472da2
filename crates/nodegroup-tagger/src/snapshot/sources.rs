//! Where a snapshot comes from.

use kube::Client;
use nodegroup_tagger_aws::Aws;

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub aws: &'a Aws,
    pub cluster_name: &'a str,
    pub kubernetes: Option<&'a Client>,
    pub autoscaler_namespace: &'a str,
    /// Whether `kubernetes` may be another EKS cluster than the named one.
    pub allow_other_cluster: bool,
}
