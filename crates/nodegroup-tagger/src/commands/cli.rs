//! Commands and flags.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use nodegroup_tagger_aws::Budget;

use super::{iam_policy, plan, values};

/// Keeps the Auto Scaling groups (ASGs) of EKS node groups tagged, as NodeGroupTagPolicy objects say.
#[derive(Parser)]
#[command(name = "nodegroup-tagger", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the controller
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunOptions),

    /// Show what the controller would change
    #[command(after_help = plan::EXAMPLES)]
    Plan(plan::Options),

    /// Print the least IAM policy for the controller's role, or the role's trust policy
    #[command(after_help = iam_policy::EXAMPLES)]
    IamPolicy(iam_policy::Options),

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(nodegroup-tagger completions bash)")]
    Completions { shell: clap_complete::Shell },
}

const RUN_EXAMPLES: &str = "\
Kubernetes and AWS are found the standard ways: KUBECONFIG or the pod's service account, and the AWS SDK's default chain.

Examples:
  nodegroup-tagger run --cluster-name prod
  nodegroup-tagger run --cluster-name prod --poll-interval 10s --log-format text";

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub target: Target,

    /// The namespace that holds the Lease [default: the controller's own]
    #[arg(long, env = "NODEGROUP_TAGGER_NAMESPACE", value_parser = values::namespace)]
    pub namespace: Option<String>,

    /// How often the ASGs' tags are read
    #[arg(long, env = "NODEGROUP_TAGGER_POLL_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = values::interval)]
    pub poll_interval: Duration,

    /// How often every node group is described afresh
    #[arg(long, env = "NODEGROUP_TAGGER_RESYNC_INTERVAL", default_value = "5m", value_name = "TIME", value_parser = values::interval)]
    pub resync_interval: Duration,

    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, env = "NODEGROUP_TAGGER_HTTP_ADDRESS", default_value = "0.0.0.0:8080", value_name = "IP:PORT")]
    pub http_address: SocketAddr,

    /// How log lines are written. RUST_LOG=nodegroup_tagger=debug adds detail
    #[arg(long, env = "NODEGROUP_TAGGER_LOG_FORMAT", default_value = "json", value_name = "FORMAT")]
    pub log_format: LogFormat,
}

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
    pub fn budget(&self) -> Budget {
        Budget { per_second: self.aws_rate, burst: self.aws_burst }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}
