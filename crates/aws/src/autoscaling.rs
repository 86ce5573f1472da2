//! The three Auto Scaling calls.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::{
    operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder as Describe,
    types::{self, AutoScalingGroup, Filter},
};
use futures::TryFutureExt;
use nodegroup_tagger_core::{
    api::{GroupKind, Tag},
    inventory::{Asg, CUSTOM_AMI, Group, keys},
    report::{Change, OptionalRead, Problem, Read},
    sync::Failure,
};

use crate::{action::Action, ec2::TemplateVersion, eks::GroupDescription, gate::Gate};

/// In one request, and in one reply.
pub const ASGS_PER_PAGE: usize = 100;

pub struct AutoScaling {
    pub(crate) client: aws_sdk_autoscaling::Client,
    pub(crate) gate: Gate,
}

/// An ASG as Auto Scaling describes it.
pub struct AsgDescription {
    pub asg: Asg,
    pub launch_template: Option<TemplateVersion>,
    /// Those of its mixed instances policy.
    instance_types: Vec<String>,
    is_being_deleted: bool,
}

impl AsgDescription {
    fn new(group: AutoScalingGroup) -> Option<Self> {
        let tag = |tag: types::TagDescription| {
            let propagate = tag.propagate_at_launch.unwrap_or_default();
            Some((
                tag.key?,
                Tag {
                    value: tag.value.unwrap_or_default(),
                    propagate,
                },
            ))
        };
        let mixed = group
            .mixed_instances_policy
            .and_then(|policy| policy.launch_template);
        let (of_mixed, overrides) = mixed
            .map(|it| (it.launch_template_specification, it.overrides))
            .unwrap_or_default();
        let template = group.launch_template.or(of_mixed);
        let size = |size: Option<i32>| size.and_then(|it| it.try_into().ok()).unwrap_or_default();
        let launch = group
            .suspended_processes
            .into_iter()
            .flatten()
            .find(|it| it.process_name() == Some("Launch"));
        Some(Self {
            asg: Asg {
                zones: group.availability_zones.unwrap_or_default(),
                min_size: size(group.min_size),
                desired_size: size(group.desired_capacity),
                max_size: size(group.max_size),
                launch_suspended: launch.map(|it| it.suspension_reason.unwrap_or_default()),
                name: group.auto_scaling_group_name?,
                arn: group.auto_scaling_group_arn?,
                tags: group.tags.into_iter().flatten().filter_map(tag).collect(),
                instance_ids: OptionalRead::Done(
                    group
                        .instances
                        .into_iter()
                        .flatten()
                        .filter_map(|it| it.instance_id)
                        .collect(),
                ),
                ..Asg::default()
            },
            launch_template: template.and_then(|it| {
                TemplateVersion::new(it.launch_template_id, it.launch_template_name, it.version)
            }),
            instance_types: overrides
                .into_iter()
                .flatten()
                .filter_map(|it| it.instance_type)
                .collect(),
            // An ASG has a status only then.
            is_being_deleted: group.status.is_some(),
        })
    }

    /// The group that it is, if it belongs to the cluster without a node group in EKS.
    pub fn as_self_managed(&self, cluster: &str) -> Option<GroupDescription> {
        if self.is_being_deleted || !self.asg.is_self_managed_in(cluster) {
            return None;
        }
        let mut group = Group {
            kind: GroupKind::SelfManaged,
            instance_types: self.instance_types.clone(),
            ami_type: CUSTOM_AMI.to_owned(),
            ..Group::default()
        };
        group.take_from_asg(&self.asg.name, &self.asg.tags);
        Some(GroupDescription::new(
            group,
            vec![self.asg.name.clone()],
            self.launch_template.clone(),
            false,
        ))
    }
}

impl AutoScaling {
    /// A name that is missing from the result belongs to no ASG.
    pub async fn describe(
        &self,
        names: &[String],
        with_instances: bool,
    ) -> Read<Vec<AsgDescription>> {
        let request = self
            .client
            .describe_auto_scaling_groups()
            .include_instances(with_instances);
        let request = request.set_auto_scaling_group_names(Some(names.to_vec()));
        let mut described = self.pages(request, Some).await?;
        if !with_instances {
            for description in &mut described {
                description.asg.instance_ids = OptionalRead::Skipped;
            }
        }
        Ok(described)
    }

    /// The name of each self-managed group, by the name of its ASG.
    pub async fn list_self_managed(&self, cluster: &str) -> Read<BTreeMap<String, String>> {
        let owned = Filter::builder()
            .name(format!("tag:{}", keys::ownership(cluster)))
            .values("owned")
            .build();
        let request = self
            .client
            .describe_auto_scaling_groups()
            .include_instances(false)
            .filters(owned);
        let names = |it: AsgDescription| {
            Some((
                it.asg.name.clone(),
                it.as_self_managed(cluster)?.group.name.clone(),
            ))
        };
        let listed = self.pages(request, names).await;
        let listed = listed.map_err(|it| {
            Problem::new(
                it.reason,
                format!("self-managed groups cannot be listed: {it}"),
            )
        });
        Ok(listed?.into_iter().collect())
    }

    async fn pages<T>(
        &self,
        request: Describe,
        keep: impl Fn(AsgDescription) -> Option<T>,
    ) -> Read<Vec<T>> {
        let page = |token| {
            request
                .clone()
                .max_records(ASGS_PER_PAGE as i32)
                .set_next_token(token)
                .send()
                .map_ok(|page| {
                    let described = page
                        .auto_scaling_groups
                        .into_iter()
                        .flatten()
                        .filter_map(AsgDescription::new);
                    (described.filter_map(&keep).collect(), page.next_token)
                })
        };
        Ok(self
            .gate
            .pages(Action::DescribeAutoScalingGroups, page)
            .await?)
    }

    /// `changes` are all deletions, or none is.
    pub async fn write_tags(
        &self,
        asg: &str,
        changes: &[Change],
        urgent: bool,
    ) -> Result<(), Failure> {
        // With the value attached, AWS leaves a tag alone if someone changed it since our read.
        let tags = || {
            let tags = changes.iter().filter_map(|change| {
                let tag = change.want.as_ref().or(change.found.as_ref())?;
                let builder = types::Tag::builder()
                    .resource_id(asg)
                    .resource_type("auto-scaling-group");
                Some(
                    builder
                        .key(&change.key)
                        .value(&tag.value)
                        .propagate_at_launch(tag.propagate)
                        .build(),
                )
            });
            Some(tags.collect())
        };
        if changes.iter().all(|change| change.want.is_some()) {
            let send = || self.client.create_or_update_tags().set_tags(tags()).send();
            self.gate
                .call_in_lane(Action::CreateOrUpdateTags, urgent, send)
                .await?;
        } else {
            let send = || self.client.delete_tags().set_tags(tags()).send();
            self.gate
                .call_in_lane(Action::DeleteTags, urgent, send)
                .await?;
        }
        Ok(())
    }
}
