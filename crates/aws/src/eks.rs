//! Reads the cluster and its managed node groups from EKS.

use std::sync::Arc;

use aws_sdk_eks::types::{self as sdk, Nodegroup, NodegroupStatus, TaintEffect};
use nodegroup_tagger_core::{
    api::{Effect, GroupKind, Taint},
    inventory::{Cluster, Group, GroupStatus},
    report::{Problem, Reason, clip},
};

use crate::{
    action::Action,
    ec2::TemplateVersion,
    error::{CallError, Fault, LONGEST_QUOTE},
    gate::Gate,
};

/// This is the most that EKS allows.
const NODE_GROUPS_PER_PAGE: i32 = 100;

pub struct Eks {
    pub(crate) client: aws_sdk_eks::Client,
    pub(crate) gate: Gate,
    pub(crate) region: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupDescription {
    /// The group's launch template, if it has one, is marked as not read yet.
    pub group: Arc<Group>,
    pub asg_names: Vec<String>,
    pub launch_template: Option<TemplateVersion>,
    /// Whether EKS is still creating or updating the group.
    pub unfinished: bool,
}

impl GroupDescription {
    pub(crate) fn new(
        mut group: Group,
        asg_names: Vec<String>,
        launch_template: Option<TemplateVersion>,
        unfinished: bool,
    ) -> Self {
        group.launch_template = launch_template
            .as_ref()
            .map(|_| Err(Problem::unread("The launch template")));
        Self {
            group: Arc::new(group),
            asg_names,
            launch_template,
            unfinished,
        }
    }
}

impl Eks {
    pub async fn describe_cluster(&self, name: &str) -> Result<Cluster, Problem> {
        let send = || self.client.describe_cluster().name(name).send();
        let reply = self.gate.call(Action::DescribeCluster, send).await;
        let reply = reply.map_err(|error| self.cluster_problem(name, error))?;
        let Some(arn) = reply.cluster().and_then(sdk::Cluster::arn) else {
            let message = "EKS described the cluster without an ARN.";
            return Err(Problem::new(Reason::AwsError, message));
        };
        Ok(Cluster {
            name: name.to_owned(),
            arn: arn.to_owned(),
            issuer: reply.cluster().and_then(oidc_issuer),
            minor: minor_of(reply.cluster().and_then(sdk::Cluster::version)),
        })
    }

    pub async fn list_node_groups(&self, cluster: &str) -> Result<Vec<String>, Problem> {
        let send = |token| self.page_of_node_groups(cluster, token);
        let names = self.gate.pages(Action::ListNodegroups, send).await;
        names.map_err(|error| self.cluster_problem(cluster, error))
    }

    /// Returns one page of names, and the token of the next page.
    async fn page_of_node_groups(
        &self,
        cluster: &str,
        token: Option<String>,
    ) -> Result<(Vec<String>, Option<String>), Fault> {
        let page = self
            .client
            .list_nodegroups()
            .cluster_name(cluster)
            .max_results(NODE_GROUPS_PER_PAGE)
            .set_next_token(token)
            .send()
            .await?;
        Ok((page.nodegroups.unwrap_or_default(), page.next_token))
    }

    /// Returns `None` if the group is gone, is being deleted, or failed before it had an ASG.
    pub async fn describe_node_group(
        &self,
        cluster: &str,
        name: &str,
    ) -> Result<Option<GroupDescription>, Problem> {
        let request = self
            .client
            .describe_nodegroup()
            .cluster_name(cluster)
            .nodegroup_name(name);
        let send = || request.clone().send();
        match self.gate.call(Action::DescribeNodegroup, send).await {
            Ok(reply) => Ok(reply.nodegroup.and_then(|group| description(name, group))),
            Err(error) if matches!(error.fault, Fault::NotFound(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Adds advice to the errors that a wrong cluster name or region would cause.
    fn cluster_problem(&self, cluster: &str, error: CallError) -> Problem {
        let place = format!("cluster {cluster:?} in region {}", self.region);
        let settings = "--cluster-name and AWS_REGION (the chart values clusterName and region)";
        match error.fault {
            Fault::NotFound(_) => {
                let message = format!(
                    "EKS has no {place}. \
                     Check {settings}, and the account that the credentials belong to."
                );
                Problem::new(Reason::ClusterNotFound, message)
            }
            // A role that is scoped to one cluster is denied any other, whether or not it exists.
            Fault::Denied(_) | Fault::Unreachable(_) => {
                let message = format!("{error} If {place} is not the right one, fix {settings}.");
                Problem::new(error.fault.reason(), message)
            }
            _ => error.into(),
        }
    }
}

fn oidc_issuer(cluster: &sdk::Cluster) -> Option<String> {
    cluster.identity()?.oidc()?.issuer.clone()
}

fn description(name: &str, described: Nodegroup) -> Option<GroupDescription> {
    let asg_names = asg_names(&described);
    let unfinished = match described.status() {
        Some(NodegroupStatus::Deleting) => return None,
        Some(NodegroupStatus::CreateFailed) if asg_names.is_empty() => return None,
        Some(NodegroupStatus::Creating | NodegroupStatus::Updating) => true,
        _ => asg_names.is_empty(),
    };
    let status = status(&described);
    let launch_template = described
        .launch_template
        .and_then(|template| TemplateVersion::new(template.id, template.name, template.version));
    let taints = described.taints.unwrap_or_default();
    let ami_type = described.ami_type.map(|ami| ami.as_str().to_owned());
    let capacity_type = described.capacity_type.map(|it| it.as_str().to_owned());
    let group = Group {
        name: name.to_owned(),
        arn: described.nodegroup_arn.unwrap_or_default(),
        status,
        kind: GroupKind::Managed,
        labels: described.labels.unwrap_or_default().into_iter().collect(),
        taints: taints.into_iter().filter_map(taint).collect(),
        tags: described.tags.unwrap_or_default().into_iter().collect(),
        instance_types: described.instance_types.unwrap_or_default(),
        ami_type: ami_type.unwrap_or_default(),
        capacity_type,
        disk_gib: described.disk_size.and_then(|size| size.try_into().ok()),
        minor: minor_of(described.version.as_deref()),
        launch_template: None,
    };
    let description = GroupDescription::new(group, asg_names, launch_template, unfinished);
    Some(description)
}

/// EKS gives a version of Kubernetes as `1.35`.
fn minor_of(version: Option<&str>) -> Option<u32> {
    version?.strip_prefix("1.")?.parse().ok()
}

fn asg_names(group: &Nodegroup) -> Vec<String> {
    let Some(resources) = group.resources() else {
        return Vec::new();
    };
    let asgs = resources.auto_scaling_groups();
    asgs.iter().filter_map(|asg| asg.name.clone()).collect()
}

fn status(group: &Nodegroup) -> GroupStatus {
    match group.status() {
        Some(NodegroupStatus::Active) => GroupStatus::Active,
        Some(NodegroupStatus::Degraded | NodegroupStatus::CreateFailed) => {
            GroupStatus::Degraded(health_issues(group))
        }
        _ => GroupStatus::Changing,
    }
}

fn health_issues(group: &Nodegroup) -> String {
    let Some(health) = group.health() else {
        return String::new();
    };
    let mut texts = Vec::new();
    for issue in health.issues() {
        let code = issue.code().map_or("", |code| code.as_str());
        let message = issue.message().unwrap_or_default();
        texts.push(format!("{code}: {message}"));
    }
    clip(&texts.join("; "), LONGEST_QUOTE)
}

/// Returns `None` for a taint without a key, or with an effect that this version does not know.
fn taint(taint: sdk::Taint) -> Option<Taint> {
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
