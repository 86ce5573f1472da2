//! The three Auto Scaling calls.

use aws_sdk_autoscaling::{
    operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder as Describe,
    types::{self, AutoScalingGroup},
};
use futures::TryFutureExt;
use nodegroup_tagger_core::{
    api::Tag,
    inventory::Asg,
    plan::Plan,
    report::{Change, Problem},
};

use crate::{
    Action, Aws,
    error::{CallError, Fault},
};

/// ASGs in one request and in one reply.
pub const PAGE: usize = 100;

impl Aws {
    /// A name that is missing from the result belongs to no ASG.
    pub(crate) async fn describe_asgs(&self, names: &[String]) -> Result<Vec<Asg>, Problem> {
        let request = self.autoscaling.describe_auto_scaling_groups().include_instances(false);
        self.describe(request.set_auto_scaling_group_names(Some(names.to_vec())), asg).await
    }

    pub(crate) async fn describe<T>(
        &self,
        request: Describe,
        keep: impl Fn(AutoScalingGroup) -> Option<T>,
    ) -> Result<Vec<T>, Problem> {
        let page = |token| {
            request.clone().max_records(PAGE as i32).set_next_token(token).send().map_ok(|page| {
                (page.auto_scaling_groups.into_iter().flatten().filter_map(&keep).collect(), page.next_token)
            })
        };
        Ok(self.gate.pages(Action::DescribeAutoScalingGroups, page).await?)
    }

    /// Makes the plan's changes. Returns those that AWS acknowledged, and what stopped the others.
    pub async fn write(&self, asg: &str, plan: &Plan) -> (Vec<Change>, Result<(), Problem>) {
        let (mut done, mut outcome) = (Vec::new(), Ok(()));
        let mut calls: Vec<_> = plan.calls().collect();
        calls.reverse();
        while let Some(call) = calls.pop() {
            let writes = call.iter().all(|change| change.want.is_some());
            match self.write_once(asg, call).await {
                Ok(()) => done.extend_from_slice(call),
                // One tag that AWS dislikes fails the whole call, and must not hold up the others.
                Err(CallError { fault: Fault::Refused(said), .. }) if writes && is_about_a_tag(&said) => match call {
                    [change] => {
                        let error = CallError { action: Action::CreateOrUpdateTags, fault: Fault::Refused(said) };
                        outcome = Err(Problem::new(error.fault.reason(), format!("tag {:?}: {error}", change.key)));
                    }
                    _ => calls.extend(call.chunks(call.len().div_ceil(2)).rev()),
                },
                Err(error) => return (done, Err(error.into())),
            }
        }
        (done, outcome)
    }

    async fn write_once(&self, asg: &str, changes: &[Change]) -> Result<(), CallError> {
        // With the value attached, AWS leaves a tag alone if someone changed it since our read.
        let tags = || {
            let tags = changes.iter().filter_map(|change| {
                let tag = change.want.as_ref().or(change.found.as_ref())?;
                let builder = types::Tag::builder().resource_id(asg).resource_type("auto-scaling-group");
                Some(builder.key(&change.key).value(&tag.value).propagate_at_launch(tag.propagate).build())
            });
            Some(tags.collect())
        };
        if changes.iter().all(|change| change.want.is_some()) {
            let send = || self.autoscaling.create_or_update_tags().set_tags(tags()).send();
            self.gate.call(Action::CreateOrUpdateTags, send).await.map(drop)
        } else {
            self.gate
                .call(Action::DeleteTags, || self.autoscaling.delete_tags().set_tags(tags()).send())
                .await
                .map(drop)
        }
    }
}

/// A missing ASG is a `ValidationError` too.
fn is_about_a_tag(said: &str) -> bool {
    said.starts_with("ValidationError") && !said.contains("not found")
}

pub fn asg(group: AutoScalingGroup) -> Option<Asg> {
    let tag = |tag: types::TagDescription| {
        let propagate = tag.propagate_at_launch.unwrap_or_default();
        Some((tag.key?, Tag { value: tag.value.unwrap_or_default(), propagate }))
    };
    Some(Asg {
        name: group.auto_scaling_group_name?,
        arn: group.auto_scaling_group_arn?,
        tags: group.tags.into_iter().flatten().filter_map(tag).collect(),
        instance_ids: group.instances.into_iter().flatten().filter_map(|instance| instance.instance_id).collect(),
        ..Asg::default()
    })
}
