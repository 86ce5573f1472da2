//! The `check` command: whether the identity that it runs as can do the controller's work.

mod aws_reads;
mod checklist;
mod kubernetes;
mod resource_tags;
mod trial_write;

use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use clap::Args;
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{api::ResourceKind, policy::Globs, report::Reason};

use self::{
    aws_reads::{GroupChoice, Survey},
    checklist::Checklist,
    kubernetes::Namespaces,
    trial_write::TRIAL_KEY,
};
use super::{
    flags::{Kind, ReadFlags, WatchPods},
    output::print,
    place::{self, Place},
    values,
};

pub const EXAMPLES: &str = "\
Only reads, unless --try-write is given. Exits with 0 if nothing failed, 1 if something did, and 2
for an error. It checks the identity that it runs as: `helm test` runs it as the controller.

Examples:
  nodegroup-tagger check
  nodegroup-tagger check --also-tag --self-managed
  nodegroup-tagger check --try-write web";

const CREDENTIALS: &str = "AWS credentials";

#[derive(Args)]
pub struct Options {
    /// Also check the permissions for alsoTag, with EC2's dry run. Without a value, all three
    /// kinds are checked
    #[arg(long, value_name = "KINDS", num_args = 0.., value_delimiter = ',', ignore_case = true)]
    #[arg(default_missing_values = ["Instances", "Volumes", "NetworkInterfaces"])]
    also_tag: Vec<Kind>,

    /// The keys to try with --also-tag. Give this if the role was made with --tag-keys
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_value = TRIAL_KEY)]
    #[arg(requires = "also_tag")]
    tag_keys: Vec<String>,

    /// Also check the permissions for self-managed groups
    #[arg(long)]
    self_managed: bool,

    /// Write the tag nodegroup-tagger.dev/check to this node group's ASG, read it back and delete it
    #[arg(long, value_name = "GROUP")]
    try_write: Option<String>,

    /// The namespace of the controller's Lease [default: the pod's or the context's namespace]
    #[arg(long, env = "NODEGROUP_TAGGER_NAMESPACE", value_parser = values::namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    pods: WatchPods,

    #[command(flatten)]
    read: ReadFlags,
}

impl Options {
    fn group_choice(&self) -> GroupChoice {
        GroupChoice {
            globs: Globs::new(&self.read.node_groups),
            with_self_managed: self.self_managed,
        }
    }
}

pub async fn run(options: Options) -> Result<ExitCode> {
    if let Some(group) = &options.try_write {
        ensure!(
            options.group_choice().includes(group),
            "--try-write names {group:?}, which --node-group leaves out"
        );
    }
    let place = place::find(&options.read).await?;
    let mut checklist = Checklist::default();
    check_aws(&options, &place, &mut checklist).await?;
    match &place.client {
        Some(client) => {
            let namespaces = Namespaces {
                lease: options
                    .namespace
                    .as_deref()
                    .unwrap_or(client.default_namespace()),
                autoscaler: &options.read.target.autoscaler_namespace,
            };
            kubernetes::check(client, namespaces, options.pods.watch_pods, &mut checklist).await;
        }
        None => checklist.skipped("Kubernetes", "--no-cluster is given."),
    }
    let code = if checklist.has_a_failure() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    };
    print(&checklist.to_string(), code)
}

/// It fails only if `--try-write` names no group.
async fn check_aws(options: &Options, place: &Place, checklist: &mut Checklist) -> Result<()> {
    let Some(aws) = sign_in(options, place, checklist).await else {
        checklist.skipped(
            "AWS permissions",
            "They cannot be tried until the line above is OK.",
        );
        return Ok(());
    };
    let client = place
        .client
        .as_ref()
        .filter(|_| !options.read.target.allow_other_cluster);
    let is_the_cluster = aws_reads::check_cluster(&aws, place, client, checklist).await;
    let survey = Survey::read(&aws, &place.cluster_name, options.group_choice(), checklist).await;
    aws_reads::check_details(&aws, &survey, checklist).await;

    let kinds: Vec<ResourceKind> = options.also_tag.iter().map(|kind| (*kind).into()).collect();
    if !kinds.is_empty() {
        resource_tags::check(&aws, &survey, &kinds, &options.tag_keys, checklist).await;
    }
    match &options.try_write {
        Some(_) if !is_the_cluster => {
            trial_write::skip("Nothing is written until the cluster is OK.", checklist);
        }
        Some(group) => {
            trial_write::check(&aws, &place.cluster_name, group, &survey, checklist).await?;
        }
        None => trial_write::skip(
            "Auto Scaling has no dry run. To write and delete one tag, add --try-write GROUP.",
            checklist,
        ),
    }
    Ok(())
}

async fn sign_in(options: &Options, place: &Place, checklist: &mut Checklist) -> Option<Aws> {
    let limit = options.read.target.rate_limit();
    let aws = match Aws::new(place.aws.clone(), limit, Arc::new(|_, _| {})).await {
        Ok(aws) => aws,
        Err(problem) => {
            checklist.failed("AWS region", problem);
            return None;
        }
    };
    match aws.sts.caller().await {
        Ok(arn) => checklist.ok(CREDENTIALS, format!("They belong to {arn}.")),
        Err(problem) if problem.reason == Reason::NoCredentials => {
            checklist.failed(CREDENTIALS, problem);
            return None;
        }
        // Under Pod Identity the controller never calls STS, so it need not be reachable.
        Err(problem) => checklist.skipped(
            CREDENTIALS,
            format!("Their identity is not known: {problem}"),
        ),
    }
    Some(aws)
}
