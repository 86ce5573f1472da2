//! The flags that commands share.

use std::num::NonZeroU32;

use clap::{Args, ValueEnum};
use nodegroup_tagger_aws::RateLimit;

use super::values;

/// The cluster, and how hard AWS may be asked about it.
#[derive(Args)]
pub struct Target {
    /// The EKS cluster's name
    #[arg(long, env = "NODEGROUP_TAGGER_CLUSTER_NAME", value_name = "NAME", value_parser = values::cluster_name)]
    pub cluster_name: String,

    /// The namespace of Cluster Autoscaler's priority ConfigMap
    #[arg(long, env = "NODEGROUP_TAGGER_AUTOSCALER_NAMESPACE", default_value = "kube-system", value_name = "NAMESPACE", value_parser = values::namespace)]
    pub autoscaler_namespace: String,

    /// Calls a second to each AWS service, once the burst is spent
    #[arg(long, env = "NODEGROUP_TAGGER_AWS_RATE", default_value = "10", value_name = "CALLS")]
    aws_rate: NonZeroU32,

    /// Calls to each AWS service that may be made at once
    #[arg(long, env = "NODEGROUP_TAGGER_AWS_BURST", default_value = "100", value_name = "CALLS")]
    aws_burst: NonZeroU32,
}

impl Target {
    pub fn rate_limit(&self) -> RateLimit {
        RateLimit { per_second: self.aws_rate, burst: self.aws_burst }
    }
}

/// For the commands that only read.
#[derive(Args)]
#[command(next_help_heading = "What to read")]
pub struct ReadFlags {
    #[command(flatten)]
    pub target: Target,

    /// Read only AWS and any files, not Kubernetes
    #[arg(long)]
    pub no_cluster: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
