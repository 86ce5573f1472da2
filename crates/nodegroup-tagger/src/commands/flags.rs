//! The flags that commands share.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{ArgAction, Args, ValueEnum};
use nodegroup_tagger_aws::RateLimit;
use nodegroup_tagger_core::api::ResourceKind;

use super::values;

pub const CLUSTER_NAME_VARIABLE: &str = "NODEGROUP_TAGGER_CLUSTER_NAME";

/// The flags of both the controller and the commands that only read.
#[derive(Args)]
pub struct Target {
    /// Continue even if the Kubernetes cluster is not the EKS cluster that --cluster-name names
    #[arg(long, env = "NODEGROUP_TAGGER_ALLOW_OTHER_CLUSTER")]
    pub allow_other_cluster: bool,

    /// The namespace of Cluster Autoscaler and of its priority ConfigMap
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_AUTOSCALER_NAMESPACE",
        default_value = "kube-system",
        value_name = "NAMESPACE",
        value_parser = values::namespace
    )]
    pub autoscaler_namespace: String,

    /// The most calls a second to each AWS service, after the first --aws-burst calls
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_AWS_RATE",
        default_value = "10",
        value_name = "CALLS"
    )]
    aws_rate: NonZeroU32,

    /// How many calls may go to each AWS service before --aws-rate slows them down
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_AWS_BURST",
        default_value = "100",
        value_name = "CALLS"
    )]
    aws_burst: NonZeroU32,
}

impl Target {
    pub fn rate_limit(&self) -> RateLimit {
        RateLimit {
            per_second: self.aws_rate,
            burst: self.aws_burst,
        }
    }
}

/// The flags of the commands that only read.
#[derive(Args)]
#[command(next_help_heading = "What to read")]
pub struct ReadFlags {
    /// The EKS cluster's name [default: taken from the kubeconfig context]
    #[arg(
        long,
        env = CLUSTER_NAME_VARIABLE,
        value_name = "NAME",
        value_parser = values::cluster_name
    )]
    pub cluster_name: Option<String>,

    /// The AWS region [default: the context's region; with --cluster-name, the AWS CLI's region]
    #[arg(long, value_parser = values::region)]
    pub region: Option<String>,

    /// The AWS profile [default: AWS_PROFILE, or else the context's profile]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,

    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context. Only `report` takes more than one [default: the current context]
    #[arg(long = "context", value_name = "NAME", action = ArgAction::Set)]
    pub contexts: Vec<String>,

    /// Do not read Kubernetes, only AWS and the files
    #[arg(long)]
    pub no_cluster: bool,

    /// Read only the node groups whose names match this glob. May be repeated
    #[arg(long = "node-group", value_name = "GLOB")]
    pub node_groups: Vec<String>,

    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

/// A [`ResourceKind`] as `--also-tag` takes it. The API crate does not depend on clap.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub enum Kind {
    Instances,
    Volumes,
    NetworkInterfaces,
}

impl From<Kind> for ResourceKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Instances => Self::Instances,
            Kind::Volumes => Self::Volumes,
            Kind::NetworkInterfaces => Self::NetworkInterfaces,
        }
    }
}

// `check` takes this too, since it decides which RBAC the controller needs.
#[derive(Args)]
pub struct WatchPods {
    /// Whether the controller watches pending pods, to write the tags for the labels that they ask
    /// for, and to post an Event when no node group will scale up
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_WATCH_PODS",
        default_value = "true",
        default_missing_value = "true",
        num_args = 0..=1,
        value_name = "BOOL",
        action = ArgAction::Set
    )]
    pub watch_pods: bool,
}
