//! The activities of the ASGs that are waiting for a node.

use futures::{StreamExt, stream};
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{
    explain::{Activities, asgs_waiting_for_a_node},
    inventory::Snapshot,
    report::Problem,
};

/// Makes at most `at_once` calls at a time. IAM allows or denies this read for all ASGs alike, so
/// a denial ends it.
pub async fn read(aws: &Aws, snapshot: &Snapshot, at_once: usize) -> Activities {
    let waiting = asgs_waiting_for_a_node(snapshot);
    let calls = waiting.iter().map(|asg| async {
        (
            asg.name.clone(),
            aws.autoscaling.describe_activities(&asg.name).await,
        )
    });
    let mut replies = stream::iter(calls).buffer_unordered(at_once);
    let mut activities = Activities::new();
    while let Some((name, read)) = replies.next().await {
        if let Err(problem) = &read
            && problem.is_denial()
        {
            return all_failed(snapshot, problem);
        }
        activities.insert(name, read);
    }
    activities
}

pub fn all_failed(snapshot: &Snapshot, problem: &Problem) -> Activities {
    let waiting = asgs_waiting_for_a_node(snapshot).into_iter();
    waiting
        .map(|asg| (asg.name.clone(), Err(problem.clone())))
        .collect()
}

/// Why some activities could not be read, if that is so.
pub fn first_problem(activities: &Activities) -> Option<&Problem> {
    activities.values().find_map(|read| read.as_ref().err())
}
