//! The three EKS calls.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use aws_sdk_eks::types::{Nodegroup, NodegroupStatus, TaintEffect};
use futures::TryFutureExt;
use nodegroup_tagger_core::{
    api::{Effect, GroupKind, Taint},
    inventory::{Cluster, Group, GroupStatus},
    report::{Problem, Reason, clip},
};

use crate::{
    action::Action,
    ec2::TemplateVersion,
    error::{CallError, Fault},
    gate::Gate,
};

pub struct Eks {
    pub(crate) client: aws_sdk_eks::Client,
    pub(crate) gate: Gate,
    pub(crate) region: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupDescription {
    /// Its launch template is not read yet.
    pub group: Arc<Group>,
    pub asg_names: Vec<String>,
    pub launch_template: Option<TemplateVersion>,
    /// EKS is still making or changing it.
    pub unfinished: bool,
}

impl GroupDescription {
    pub(crate) fn new(
        group: Group,
        asg_names: Vec<String>,
        launch_template: Option<TemplateVersion>,
        unfinished: bool,
    ) -> Self {
        let unread = launch_template
            .as_ref()
            .map(|_| Err(Problem::unread("The launch template")));
        Self {
            group: Arc::new(Group {
                launch_template: unread,
                ..group
            }),
            asg_names,
            launch_template,
            unfinished,
        }
    }
}

impl Eks {
    pub async fn describe_cluster(&self, name: &str) -> Result<Cluster, Problem> {
        let reply = self
            .gate
            .call(Action::DescribeCluster, || {
                self.client.describe_cluster().name(name).send()
            })
            .await;
        let cluster = reply
            .map_err(|error| self.cluster_problem(name, error))?
            .cluster;
        let issuer = cluster
            .as_ref()
            .and_then(|it| it.identity()?.oidc()?.issuer.clone());
        let arn = cluster.and_then(|cluster| cluster.arn);
        let arn = arn.ok_or_else(|| {
            Problem::new(
                Reason::AwsError,
                "EKS described the cluster without an ARN.",
            )
        })?;
        Ok(Cluster {
            name: name.to_owned(),
            arn,
            issuer,
        })
    }

    pub async fn list_node_groups(&self, cluster: &str) -> Result<Vec<String>, Problem> {
        let page = |token| {
            let request = self
                .client
                .list_nodegroups()
                .cluster_name(cluster)
                .max_results(100)
                .set_next_token(token);
            request
                .send()
                .map_ok(|page| (page.nodegroups.unwrap_or_default(), page.next_token))
        };
        self.gate
            .pages(Action::ListNodegroups, page)
            .await
            .map_err(|error| self.cluster_problem(cluster, error))
    }

    /// `None` for a group that is gone or going, or that failed before it had an ASG.
    pub async fn describe_node_group(
        &self,
        cluster: &str,
        name: &str,
    ) -> Result<Option<GroupDescription>, Problem> {
        let send = || {
            self.client
                .describe_nodegroup()
                .cluster_name(cluster)
                .nodegroup_name(name)
                .send()
        };
        match self.gate.call(Action::DescribeNodegroup, send).await {
            Ok(reply) => Ok(reply.nodegroup.and_then(|group| description(name, group))),
            Err(CallError {
                fault: Fault::NotFound(_),
                ..
            }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn cluster_problem(&self, cluster: &str, error: CallError) -> Problem {
        let place = format!("cluster {cluster:?} in region {}", self.region);
        let remedy = "--cluster-name and AWS_REGION (the chart values clusterName and region)";
        match error.fault {
            Fault::NotFound(_) => Problem::new(
                Reason::ClusterNotFound,
                format!(
                    "EKS has no {place}. Check {remedy}, and the account that the credentials belong to."
                ),
            ),
            // A role that is scoped to one cluster is denied any other, whether or not it exists.
            Fault::Denied(_) | Fault::Unreachable(_) => Problem::new(
                error.fault.reason(),
                format!("{error} If {place} is not the right one, mend {remedy}."),
            ),
            _ => error.into(),
        }
    }
}

fn description(name: &str, group: Nodegroup) -> Option<GroupDescription> {
    let asgs = group
        .resources
        .and_then(|resources| resources.auto_scaling_groups)
        .unwrap_or_default();
    let asg_names: Vec<_> = asgs.into_iter().filter_map(|asg| asg.name).collect();
    match group.status {
        Some(NodegroupStatus::Deleting) => return None,
        Some(NodegroupStatus::CreateFailed) if asg_names.is_empty() => return None,
        _ => {}
    }
    let sorted = |map: Option<HashMap<String, String>>| {
        map.into_iter().flatten().collect::<BTreeMap<_, _>>()
    };
    let template = group
        .launch_template
        .and_then(|t| TemplateVersion::new(t.id, t.name, t.version));
    let unfinished = asg_names.is_empty()
        || matches!(
            group.status,
            Some(NodegroupStatus::Creating | NodegroupStatus::Updating)
        );
    let issues = group
        .health
        .and_then(|health| health.issues)
        .unwrap_or_default();
    let issues = issues.iter().map(|it| {
        format!(
            "{}: {}",
            it.code().map_or("", |code| code.as_str()),
            it.message().unwrap_or_default()
        )
    });
    let group = Group {
        name: name.to_owned(),
        arn: group.nodegroup_arn.unwrap_or_default(),
        status: match group.status {
            Some(NodegroupStatus::Active) => GroupStatus::Active,
            Some(NodegroupStatus::Degraded | NodegroupStatus::CreateFailed) => {
                GroupStatus::Degraded(clip(&issues.collect::<Vec<_>>().join("; "), 600))
            }
            _ => GroupStatus::Changing,
        },
        kind: GroupKind::Managed,
        labels: sorted(group.labels),
        taints: group
            .taints
            .into_iter()
            .flatten()
            .filter_map(taint)
            .collect(),
        tags: sorted(group.tags),
        instance_types: group.instance_types.unwrap_or_default(),
        ami_type: group
            .ami_type
            .map(|ami| ami.as_str().to_owned())
            .unwrap_or_default(),
        capacity_type: group
            .capacity_type
            .map(|capacity| capacity.as_str().to_owned()),
        disk_gib: group.disk_size.and_then(|size| size.try_into().ok()),
        launch_template: None,
    };
    Some(GroupDescription::new(
        group, asg_names, template, unfinished,
    ))
}

fn taint(taint: aws_sdk_eks::types::Taint) -> Option<Taint> {
    let effect = match taint.effect? {
        TaintEffect::NoExecute => Effect::NoExecute,
        TaintEffect::NoSchedule => Effect::NoSchedule,
        TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
        _ => return None,
    };
    Some(Taint {
        key: taint.key?,
        value: taint.value.unwrap_or_default(),
        effect,
    })
}
