//! Describes ASGs, and writes and deletes their tags.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use aws_sdk_autoscaling::{
    operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder,
    types::{self, AutoScalingGroup, Filter},
};
use futures::TryFutureExt;
use nodegroup_tagger_core::{
    api::{GroupKind, Tag},
    inventory::{Asg, CUSTOM_AMI, Group, Pool, Tags, UnnamedType, keys},
    report::{Change, OptionalRead, Problem, Read},
    sync::Failure,
};

use crate::{action::Action, ec2::TemplateVersion, eks::GroupDescription, gate::Gate};

/// The most ASGs that one request may name, and that one reply may hold.
pub const ASGS_PER_PAGE: usize = 100;

type TagPool = Pool<(String, Tag)>;

pub struct AutoScaling {
    /// Most ASGs have the same tags, and have them again at the next poll. Each is held only once.
    pub(crate) tag_pool: Mutex<TagPool>,
    pub(crate) client: aws_sdk_autoscaling::Client,
    pub(crate) gate: Gate,
}

/// An ASG as Auto Scaling describes it.
pub struct AsgDescription {
    pub asg: Asg,
    pub launch_template: Option<TemplateVersion>,
    /// The types that the ASG's mixed instances policy lists.
    instance_types: Vec<String>,
    is_being_deleted: bool,
}

impl AsgDescription {
    fn new(mut group: AutoScalingGroup, with_instances: bool, pool: &mut TagPool) -> Option<Self> {
        let instance_ids = if with_instances {
            OptionalRead::Done(instance_ids(&group))
        } else {
            OptionalRead::Skipped
        };
        Some(Self {
            launch_template: launch_template(&group),
            instance_types: mixed_instance_types(&group),
            // An ASG has a status only while it is being deleted.
            is_being_deleted: group.status.is_some(),
            asg: Asg {
                tags: take_tags(&mut group).shared_through(pool),
                launch_suspended: why_launch_is_suspended(&group),
                unnamed_type: unnamed_type(&group),
                name: group.auto_scaling_group_name?,
                arn: group.auto_scaling_group_arn?,
                zones: group.availability_zones.unwrap_or_default(),
                zone_ids: group.availability_zone_ids.unwrap_or_default(),
                min_size: size(group.min_size),
                desired_size: size(group.desired_capacity),
                max_size: size(group.max_size),
                instance_ids,
                ..Asg::default()
            },
        })
    }

    /// The ASG as a group, if it belongs to the cluster but to no node group in EKS.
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

fn take_tags(group: &mut AutoScalingGroup) -> Tags {
    let mut tags = Tags::new();
    for described in group.tags.take().unwrap_or_default() {
        let Some(key) = described.key else {
            continue;
        };
        let tag = Tag {
            value: described.value.unwrap_or_default(),
            propagate: described.propagate_at_launch.unwrap_or_default(),
        };
        tags.insert(key, tag);
    }
    tags
}

fn instance_ids(group: &AutoScalingGroup) -> Vec<String> {
    let instances = group.instances().iter();
    instances.filter_map(|it| it.instance_id.clone()).collect()
}

/// An ASG names its launch template either directly or in its mixed instances policy.
fn launch_template(group: &AutoScalingGroup) -> Option<TemplateVersion> {
    let template = match group.launch_template() {
        Some(template) => template,
        None => mixed_template(group)?.launch_template_specification()?,
    };
    TemplateVersion::new(
        template.launch_template_id.clone(),
        template.launch_template_name.clone(),
        template.version.clone(),
    )
}

fn mixed_template(group: &AutoScalingGroup) -> Option<&types::LaunchTemplate> {
    group.mixed_instances_policy()?.launch_template()
}

fn mixed_instance_types(group: &AutoScalingGroup) -> Vec<String> {
    let Some(template) = mixed_template(group) else {
        return Vec::new();
    };
    let overrides = template.overrides().iter();
    overrides
        .filter_map(|it| it.instance_type.clone())
        .collect()
}

fn unnamed_type(group: &AutoScalingGroup) -> Option<UnnamedType> {
    let overrides = mixed_template(group).map_or(&[][..], |template| template.overrides());
    let Some(requirements) = overrides.iter().find_map(|it| it.instance_requirements()) else {
        return group
            .launch_configuration_name()
            .map(|_| UnnamedType::LaunchConfiguration);
    };
    let has_nvidia_gpus = requirements
        .accelerator_manufacturers()
        .contains(&types::AcceleratorManufacturer::Nvidia)
        && requirements
            .accelerator_types()
            .contains(&types::AcceleratorType::Gpu);
    let gpus = requirements.accelerator_count().filter(|_| has_nvidia_gpus);
    Some(UnnamedType::Requirements {
        cpus: size(requirements.v_cpu_count().and_then(|count| count.min)),
        memory_mib: size(requirements.memory_mib().and_then(|memory| memory.min)).into(),
        nvidia_gpus: size(gpus.and_then(|count| count.min)),
    })
}

fn why_launch_is_suspended(group: &AutoScalingGroup) -> Option<String> {
    let mut suspended = group.suspended_processes().iter();
    let launch = suspended.find(|process| process.process_name() == Some("Launch"))?;
    Some(launch.suspension_reason.clone().unwrap_or_default())
}

fn size(size: Option<i32>) -> u32 {
    size.unwrap_or_default().try_into().unwrap_or_default()
}

impl AutoScaling {
    /// A name that is missing from the result belongs to no ASG.
    pub async fn describe(
        &self,
        names: &[String],
        with_instances: bool,
    ) -> Read<Vec<AsgDescription>> {
        let request = self.client.describe_auto_scaling_groups();
        let request = request.set_auto_scaling_group_names(Some(names.to_vec()));
        self.pages(request, with_instances).await
    }

    /// The ASGs that EKS has tagged as those of the cluster's managed node groups.
    pub async fn describe_managed(
        &self,
        cluster: &str,
        with_instances: bool,
    ) -> Read<Vec<AsgDescription>> {
        let request = self.request_by_tag("eks:cluster-name", cluster);
        self.pages(request, with_instances).await
    }

    /// The name of each self-managed group, by the name of its ASG.
    pub async fn list_self_managed(&self, cluster: &str) -> Read<BTreeMap<String, String>> {
        let request = self.request_by_tag(&keys::ownership(cluster), "owned");
        let owned = self.pages(request, false).await.map_err(|problem| {
            let message = format!("self-managed groups cannot be listed: {problem}");
            Problem::new(problem.reason, message)
        })?;
        let mut names = BTreeMap::new();
        for described in owned {
            if let Some(self_managed) = described.as_self_managed(cluster) {
                names.insert(described.asg.name, self_managed.group.name.clone());
            }
        }
        Ok(names)
    }

    fn request_by_tag(&self, key: &str, value: &str) -> DescribeAutoScalingGroupsFluentBuilder {
        let filter = Filter::builder().name(format!("tag:{key}")).values(value);
        let request = self.client.describe_auto_scaling_groups();
        request.filters(filter.build())
    }

    async fn pages(
        &self,
        request: DescribeAutoScalingGroupsFluentBuilder,
        with_instances: bool,
    ) -> Read<Vec<AsgDescription>> {
        let request = request
            .include_instances(with_instances)
            .max_records(ASGS_PER_PAGE as i32);
        let send = |token| {
            let reply = request.clone().set_next_token(token).send();
            reply.map_ok(|page| {
                let groups = page.auto_scaling_groups.unwrap_or_default();
                (self.parse_page(groups, with_instances), page.next_token)
            })
        };
        let action = Action::DescribeAutoScalingGroups;
        Ok(self.gate.pages(action, send).await?)
    }

    fn parse_page(&self, page: Vec<AutoScalingGroup>, with_instances: bool) -> Vec<AsgDescription> {
        let mut pool = self.tag_pool.lock().unwrap_or_else(PoisonError::into_inner);
        page.into_iter()
            .filter_map(|group| AsgDescription::new(group, with_instances, &mut pool))
            .collect()
    }

    /// Either all of `changes` are deletions, or none is. `on_sent` is called each time that an
    /// attempt has got past the rate limit.
    pub async fn write_tags(
        &self,
        asg: &str,
        changes: &[Change],
        is_urgent: bool,
        on_sent: &dyn Fn(),
    ) -> Result<(), Failure> {
        if changes.iter().all(|change| change.want.is_some()) {
            let send = || {
                on_sent();
                let request = self.client.create_or_update_tags();
                request.set_tags(Some(tags_to_send(asg, changes))).send()
            };
            let action = Action::CreateOrUpdateTags;
            self.gate.call_in_lane(action, is_urgent, send).await?;
        } else {
            let send = || {
                on_sent();
                let request = self.client.delete_tags();
                request.set_tags(Some(tags_to_send(asg, changes))).send()
            };
            let action = Action::DeleteTags;
            self.gate.call_in_lane(action, is_urgent, send).await?;
        }
        Ok(())
    }
}

fn tags_to_send(asg: &str, changes: &[Change]) -> Vec<types::Tag> {
    let mut tags = Vec::new();
    for change in changes {
        // A deletion carries the value that was found. With the value attached, AWS leaves the tag
        // alone if someone changed it since our read.
        let Some(tag) = change.want.as_ref().or(change.found.as_ref()) else {
            continue;
        };
        let builder = types::Tag::builder()
            .resource_id(asg)
            .resource_type("auto-scaling-group")
            .key(&change.key)
            .value(&tag.value)
            .propagate_at_launch(tag.propagate);
        tags.push(builder.build());
    }
    tags
}
