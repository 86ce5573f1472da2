//! Reads an ASG's activity history.

use aws_sdk_autoscaling::types::{self, ScalingActivityStatusCode};
use jiff::Timestamp;
use nodegroup_tagger_core::{inventory::Activity, report::Read};

use crate::{action::Action, autoscaling::AutoScaling};

/// The most activities that one reply may hold.
const ONE_PAGE: i32 = 100;

impl AutoScaling {
    /// The ASG's latest activities, newest first.
    pub async fn describe_activities(&self, asg: &str) -> Read<Vec<Activity>> {
        let request = self.client.describe_scaling_activities();
        let request = request.auto_scaling_group_name(asg).max_records(ONE_PAGE);
        let send = || request.clone().send();
        let reply = self
            .gate
            .call(Action::DescribeScalingActivities, send)
            .await?;
        Ok(reply.activities().iter().map(activity).collect())
    }
}

fn activity(described: &types::Activity) -> Activity {
    let has_failed = matches!(
        described.status_code(),
        Some(ScalingActivityStatusCode::Failed | ScalingActivityStatusCode::Cancelled)
    );
    let began = described
        .start_time()
        .and_then(|time| Timestamp::from_second(time.secs()).ok());
    let description = described.description().unwrap_or_default();
    Activity {
        // An activity without a time must not make its instance look overdue.
        began: began.unwrap_or_else(Timestamp::now),
        description: description.to_owned(),
        failure: has_failed.then(|| described.status_message().unwrap_or(description).to_owned()),
    }
}
