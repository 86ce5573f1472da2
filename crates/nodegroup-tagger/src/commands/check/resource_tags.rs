//! Tries what `alsoTag` needs. Its write is only a dry run.

use nodegroup_tagger_aws::{Action, Aws};
use nodegroup_tagger_core::{
    api::ResourceKind,
    report::{Read, listed, named},
};

use super::{aws_reads::Survey, checklist::Checklist};

pub async fn check(
    aws: &Aws,
    survey: &Survey,
    kinds: &[ResourceKind],
    keys: &[String],
    checklist: &mut Checklist,
) {
    let samples = checklist.record(Action::DescribeInstances, samples(aws, survey, kinds).await);
    if kinds.iter().any(|kind| *kind != ResourceKind::Instances) {
        checklist.record(Action::DescribeTags, aws.ec2.probe_tags().await);
    }

    // IAM decides by the resource's own tags, so a made-up id would prove nothing.
    let ids = samples.unwrap_or_default();
    if ids.is_empty() {
        checklist.skipped(
            Action::CreateTags,
            "No running instance is known to try it on.",
        );
        return;
    }
    let mut refused = Vec::new();
    let mut first_problem = None;
    for id in &ids {
        if let Err(problem) = aws.ec2.probe_tagging(id, keys).await {
            refused.push(id);
            first_problem.get_or_insert(problem);
        }
    }
    let Some(problem) = first_problem else {
        checklist.ok(
            Action::CreateTags,
            format!("A dry run passed on {}.", listed(&ids, "and")),
        );
        return;
    };
    let mut remedy = format!(
        "A dry run with the {} failed on {}. {problem}",
        named("key", keys),
        listed(&refused, "and")
    );
    if problem.is_denial() {
        remedy += " For self-managed groups, also pass --self-managed to `iam-policy`. If the \
                   role was made with --tag-keys, pass the same keys to `check`.";
    }
    checklist.failed(Action::CreateTags, remedy);
}

/// One resource of each kind from the managed groups, and from the self-managed ones, whose
/// instances the role allows by another tag.
async fn samples(aws: &Aws, survey: &Survey, kinds: &[ResourceKind]) -> Read<Vec<String>> {
    let mut found = Vec::from_iter(
        aws.ec2
            .sample_resources(&survey.managed_asg_names())
            .await?,
    );
    let self_managed = survey.self_managed_asg_names();
    if !self_managed.is_empty() {
        found.extend(aws.ec2.sample_resources(&self_managed).await?);
    }
    found.retain(|(kind, _)| kinds.contains(kind));
    Ok(found.into_iter().map(|(_, id)| id).collect())
}
