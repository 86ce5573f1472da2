//! The `iam-policy` command.

use clap::{ArgGroup, Args, ValueEnum};
use nodegroup_tagger_aws::iam::{Place, Uses};
use nodegroup_tagger_core::api::ResourceKind;
use serde_json::Value;

use super::values;
use crate::kubernetes::calls::CONTROLLER;

pub const EXAMPLES: &str = "\
Examples:
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333 --also-tag
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333 \\
      --trust --oidc-issuer https://oidc.eks.eu-west-1.amazonaws.com/id/EXAMPLE";

#[derive(Args)]
#[command(group = ArgGroup::new("identity").args(["oidc_issuer", "pod_identity"]).requires("trust"))]
pub struct Options {
    /// The EKS cluster's name
    #[arg(long, value_name = "NAME", value_parser = values::cluster_name)]
    cluster_name: String,

    /// The cluster's region, which also decides the partition [default: any, in the partition aws]
    #[arg(long, env = "AWS_REGION", value_parser = values::region)]
    region: Option<String>,

    /// The cluster's AWS account [default: any]
    #[arg(long, value_name = "ID", value_parser = values::account_id)]
    account_id: Option<String>,

    /// Allow alsoTag, for all three kinds or those given
    #[arg(long, value_name = "KINDS", num_args = 0.., value_delimiter = ',', ignore_case = true)]
    #[arg(default_missing_values = ["Instances", "Volumes", "NetworkInterfaces"])]
    also_tag: Vec<Kind>,

    /// Allow only these keys on volumes and network interfaces, which IAM cannot tie to the cluster
    #[arg(
        long,
        value_name = "KEYS",
        value_delimiter = ',',
        requires = "also_tag"
    )]
    tag_keys: Vec<String>,

    /// Allow tagging only the network interfaces in this VPC
    #[arg(long, value_name = "ID", value_parser = values::vpc_id, requires = "also_tag")]
    vpc_id: Option<String>,

    /// Allow tagging self-managed groups
    #[arg(long)]
    self_managed: bool,

    /// Allow no write, which is enough for plan and for Audit
    #[arg(long)]
    read_only: bool,

    /// Print the role's trust policy instead
    #[arg(long, requires = "identity", help_heading = "Trust policy")]
    trust: bool,

    /// For IRSA: the cluster's identity.oidc.issuer
    #[arg(long, value_name = "URL", value_parser = values::issuer, requires = "account_id", help_heading = "Trust policy")]
    oidc_issuer: Option<String>,

    /// For EKS Pod Identity
    #[arg(long, help_heading = "Trust policy")]
    pod_identity: bool,

    /// The controller's namespace
    #[arg(long, default_value = CONTROLLER, value_parser = values::namespace, help_heading = "Trust policy")]
    namespace: String,

    /// The controller's service account
    #[arg(long, value_name = "NAME", default_value = CONTROLLER, value_parser = values::object_name, help_heading = "Trust policy")]
    service_account: String,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum Kind {
    Instances,
    Volumes,
    NetworkInterfaces,
}

pub fn document(options: Options) -> Value {
    let place = Place {
        cluster: options.cluster_name,
        region: options.region,
        account: options.account_id,
    };
    if let Some(issuer) = &options.oidc_issuer {
        return place.trust_by_irsa(issuer, &options.namespace, &options.service_account);
    }
    if options.pod_identity {
        return place.trust_by_pod_identity(&options.namespace, &options.service_account);
    }
    if place.region.is_none() || place.account.is_none() {
        anstream::eprintln!("note: give both --region and --account-id for the narrowest policy");
    }
    let reaches_any = options.also_tag.iter().any(|kind| match kind {
        Kind::Instances => false,
        Kind::Volumes => true,
        Kind::NetworkInterfaces => options.vpc_id.is_none(),
    });
    if reaches_any && options.tag_keys.is_empty() && !options.read_only {
        let reached = if options.vpc_id.is_some() {
            "volume"
        } else {
            "volume or network interface"
        };
        anstream::eprintln!(
            "note: this allows tagging any {reached}; limit the keys with --tag-keys"
        );
    }
    let kind = |kind: &Kind| match kind {
        Kind::Instances => ResourceKind::Instances,
        Kind::Volumes => ResourceKind::Volumes,
        Kind::NetworkInterfaces => ResourceKind::NetworkInterfaces,
    };
    let Options {
        tag_keys,
        vpc_id,
        self_managed,
        read_only,
        ..
    } = options;
    place.permissions(&Uses {
        also_tag: options.also_tag.iter().map(kind).collect(),
        tag_keys,
        vpc: vpc_id,
        self_managed,
        read_only,
    })
}
