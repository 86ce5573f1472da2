//! The `iam-policy` command: the permissions of the controller's role, or its trust policy.

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args};
use nodegroup_tagger_aws::iam::{Place, Uses};
use serde_json::Value;

use super::{flags::Kind, output::print, values};
use crate::kubernetes::calls::CONTROLLER;

pub const EXAMPLES: &str = "\
Examples:
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333 \\
      --also-tag
  nodegroup-tagger iam-policy --cluster-name prod --region eu-west-1 --account-id 111122223333 \\
      --trust --oidc-issuer https://oidc.eks.eu-west-1.amazonaws.com/id/EXAMPLE";

#[derive(Args)]
#[command(
    group = ArgGroup::new("identity").args(["oidc_issuer", "pod_identity"]).requires("trust")
)]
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

    /// Allow tagging these kinds of resource, for alsoTag. Without a value, all three are allowed
    #[arg(long, value_name = "KINDS", num_args = 0.., value_delimiter = ',', ignore_case = true)]
    #[arg(default_missing_values = ["Instances", "Volumes", "NetworkInterfaces"])]
    also_tag: Vec<Kind>,

    /// Allow only these exact keys on volumes and network interfaces. Without this, --also-tag
    /// allows any key on all of them in the region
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

    /// Never let the role write or delete these keys, such as tags that grant access. * and ? are
    /// wildcards
    #[arg(long, value_name = "GLOBS", value_delimiter = ',', value_parser = values::key_glob)]
    deny_keys: Vec<String>,

    /// Allow tagging self-managed groups
    #[arg(long)]
    self_managed: bool,

    /// Allow only reads. That is enough for plan, and for policies in Audit
    #[arg(long)]
    read_only: bool,

    /// Print the role's trust policy instead
    #[arg(long, requires = "identity", help_heading = "Trust policy")]
    trust: bool,

    /// Trust IRSA. Give the cluster's identity.oidc.issuer, from `aws eks describe-cluster`
    #[arg(
        long,
        value_name = "URL",
        value_parser = values::issuer,
        requires = "account_id",
        help_heading = "Trust policy"
    )]
    oidc_issuer: Option<String>,

    /// Trust EKS Pod Identity
    #[arg(long, help_heading = "Trust policy")]
    pod_identity: bool,

    /// The controller's namespace
    #[arg(
        long,
        default_value = CONTROLLER,
        value_parser = values::namespace,
        help_heading = "Trust policy"
    )]
    namespace: String,

    /// The controller's service account
    #[arg(
        long,
        value_name = "NAME",
        default_value = CONTROLLER,
        value_parser = values::object_name,
        help_heading = "Trust policy"
    )]
    service_account: String,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let document = document(options);
    print(&format!("{document:#}\n"), ExitCode::SUCCESS)
}

fn document(options: Options) -> Value {
    let place = Place {
        cluster: options.cluster_name.clone(),
        region: options.region.clone(),
        account: options.account_id.clone(),
    };
    if let Some(issuer) = &options.oidc_issuer {
        return place.trust_by_irsa(issuer, &options.namespace, &options.service_account);
    }
    if options.pod_identity {
        return place.trust_by_pod_identity(&options.namespace, &options.service_account);
    }

    print_ways_to_narrow(&options);
    place.permissions(&Uses {
        also_tag: options.also_tag.into_iter().map(Kind::into).collect(),
        tag_keys: options.tag_keys,
        vpc: options.vpc_id,
        denied_keys: options.deny_keys,
        self_managed: options.self_managed,
        read_only: options.read_only,
    })
}

/// Names on standard error the flags that would make the role's permissions narrower.
fn print_ways_to_narrow(options: &Options) {
    if options.region.is_none() || options.account_id.is_none() {
        anstream::eprintln!("note: give both --region and --account-id for the narrowest policy");
    }
    if options.read_only || !options.tag_keys.is_empty() {
        return;
    }

    // IAM can tie an instance to the cluster and a network interface to a VPC, but not a volume.
    let tags_any_volume = options.also_tag.contains(&Kind::Volumes);
    let tags_any_interface =
        options.also_tag.contains(&Kind::NetworkInterfaces) && options.vpc_id.is_none();
    if tags_any_volume || tags_any_interface {
        let resource = if options.vpc_id.is_some() {
            "volume"
        } else {
            "volume or network interface"
        };
        anstream::eprintln!(
            "note: this allows tagging any {resource}; limit the keys with --tag-keys"
        );
    }
}
