//! Writes one tag to one ASG, reads it back and deletes it. Auto Scaling has no dry run.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nodegroup_tagger_aws::{Action, Aws};
use nodegroup_tagger_core::{
    api::{Source, Tag},
    autoscaler::commands::delete_asg_tag_in,
    report::{Change, Purpose, Read, Reason, suggestion},
    sync::Failure,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{aws_reads::Survey, checklist::Checklist};

/// The key of the only tag that a command ever writes. Dry runs use it too.
pub const TRIAL_KEY: &str = "nodegroup-tagger.dev/check";

/// A read just after a write may be stale, so it is repeated for this long.
const LONGEST_WAIT_FOR_TAG: Duration = Duration::from_secs(10);
const BETWEEN_READS: Duration = Duration::from_millis(500);

pub fn skip(why: &str, checklist: &mut Checklist) {
    checklist.skipped(Action::CreateOrUpdateTags, why);
    checklist.skipped(Action::DeleteTags, why);
}

/// It fails only if the cluster is known to have no such group.
pub async fn check(
    aws: &Aws,
    cluster: &str,
    group: &str,
    survey: &Survey,
    checklist: &mut Checklist,
) -> Result<()> {
    let Some(asg) = find_asg(aws, cluster, group, survey).await? else {
        skip(
            "The group's ASG cannot be found until the reads above are OK.",
            checklist,
        );
        return Ok(());
    };
    // Ending between the write and the deletion would leave the tag behind.
    let _held_signals = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    ];

    let mut may_be_there = true;
    match send(aws, &asg, None, Some(trial_tag())).await {
        Ok(()) => read_back(aws, &asg, checklist).await,
        Err(failure) => {
            // After a timeout or a server error, the write may have arrived all the same.
            let was_refused = matches!(failure, Failure::Refused(_));
            let problem = failure.problem();
            may_be_there = !was_refused && problem.reason != Reason::TagLimit;
            checklist.failed(Action::CreateOrUpdateTags, problem);
        }
    }
    if !may_be_there {
        checklist.skipped(
            Action::DeleteTags,
            "No tag was written that could be deleted.",
        );
        return Ok(());
    }
    match send(aws, &asg, Some(trial_tag()), None).await {
        Ok(()) => checklist.ok(Action::DeleteTags, "The tag was deleted again."),
        Err(failure) => {
            let command = delete_asg_tag_in(&aws.region, &asg, TRIAL_KEY);
            let remedy = format!(
                "{} The tag may still be on the ASG. To delete it, run: {command}",
                failure.problem()
            );
            checklist.failed(Action::DeleteTags, remedy);
        }
    }
    Ok(())
}

/// Returns `None` if a read that is needed for this has failed.
async fn find_asg(
    aws: &Aws,
    cluster: &str,
    group: &str,
    survey: &Survey,
) -> Result<Option<String>> {
    let (Some(managed), Some(_)) = (&survey.managed_groups, &survey.managed_asgs) else {
        return Ok(None);
    };
    if managed.iter().any(|name| name == group) {
        let Ok(described) = aws.eks.describe_node_group(cluster, group).await else {
            return Ok(None);
        };
        match described.and_then(|it| it.asg_names.into_iter().next()) {
            Some(asg) => return Ok(Some(asg)),
            None => bail!("the node group {group:?} has no ASG. Give --try-write another."),
        }
    }

    let self_managed = aws.autoscaling.list_self_managed(cluster).await?;
    if let Some((asg, _)) = self_managed.iter().find(|(_, name)| *name == group) {
        return Ok(Some(asg.clone()));
    }
    let names: Vec<_> = managed
        .iter()
        .chain(self_managed.values())
        .map(String::as_str)
        .collect();
    bail!(
        "the cluster has no node group {group:?}. {}",
        suggestion(group, &names)
    );
}

fn trial_tag() -> Tag {
    Tag {
        value: "safe to delete".to_owned(),
        propagate: false,
    }
}

async fn send(aws: &Aws, asg: &str, found: Option<Tag>, want: Option<Tag>) -> Result<(), Failure> {
    let change = Change {
        resource: None,
        key: TRIAL_KEY.to_owned(),
        policy: String::new(),
        source: Source::GroupOnlyTags,
        found,
        want,
        purpose: Purpose::Apply,
    };
    aws.autoscaling
        .write_tags(asg, &[change], false, &|| {})
        .await
}

async fn read_back(aws: &Aws, asg: &str, checklist: &mut Checklist) {
    let written = format!("The tag {TRIAL_KEY} was written to the ASG {asg}");
    match wait_for_tag(aws, asg).await {
        Ok(true) => checklist.ok(
            Action::CreateOrUpdateTags,
            format!("{written}, and read back."),
        ),
        Ok(false) => checklist.failed(
            Action::CreateOrUpdateTags,
            format!(
                "{written}, and no read showed it. Check whether another tool deletes tags there."
            ),
        ),
        Err(problem) => checklist.failed(
            Action::CreateOrUpdateTags,
            format!("{written}, and not read back: {problem}"),
        ),
    }
}

async fn wait_for_tag(aws: &Aws, asg: &str) -> Read<bool> {
    let began = Instant::now();
    loop {
        let described = aws.autoscaling.describe(&[asg.to_owned()], false).await?;
        let is_there = described
            .iter()
            .any(|it| it.asg.tags.get(TRIAL_KEY) == Some(&trial_tag()));
        if is_there || began.elapsed() >= LONGEST_WAIT_FOR_TAG {
            return Ok(is_there);
        }
        sleep(BETWEEN_READS).await;
    }
}
