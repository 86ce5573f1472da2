//! Commands and flags.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;
use nodegroup_tagger_aws::Budget;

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
    #[arg(long, env = "NODEGROUP_TAGGER_NAMESPACE", value_parser = namespace)]
    pub namespace: Option<String>,

    /// How often the ASGs' tags are read
    #[arg(long, env = "NODEGROUP_TAGGER_POLL_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = interval)]
    pub poll_interval: Duration,

    /// How often every node group is described afresh
    #[arg(long, env = "NODEGROUP_TAGGER_RESYNC_INTERVAL", default_value = "5m", value_name = "TIME", value_parser = interval)]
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
    #[arg(long, env = "NODEGROUP_TAGGER_CLUSTER_NAME", value_name = "NAME", value_parser = cluster_name)]
    pub cluster_name: String,

    /// The namespace of Cluster Autoscaler's priority ConfigMap
    #[arg(long, env = "NODEGROUP_TAGGER_AUTOSCALER_NAMESPACE", default_value = "kube-system", value_name = "NAMESPACE", value_parser = namespace)]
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

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    let parsed = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    parsed.filter(|duration| allowed.contains(duration)).ok_or("give a time from 100ms to 24h, such as 30s or 5m")
}

/// Whether `text` has 1 to `longest` characters, each a letter, a digit or one of `others`, and starts with neither.
fn is_name(text: &str, longest: usize, others: &str) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    let rule = "give the cluster's name, not its ARN: up to 100 letters, digits, '-' and '_'";
    is_name(text, 100, "-_").then(|| text.to_owned()).ok_or(rule)
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = is_name(text, 63, "-") && text == text.to_ascii_lowercase();
    valid.then(|| text.to_owned()).ok_or("a namespace has up to 63 lower-case letters, digits and '-'")
}
