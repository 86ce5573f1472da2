//! Tries each read that the controller makes in AWS.

use std::collections::BTreeMap;

use kube::Client;
use nodegroup_tagger_aws::{Action, AsgDescription, Aws};
use nodegroup_tagger_core::policy::Globs;

use super::checklist::Checklist;
use crate::{
    commands::place::{Place, ensure_same_account},
    kubernetes::issuer,
    snapshot::wrong_cluster,
};

const THE_CLUSTER: &str = "The cluster";

/// Returns whether AWS shows the cluster that is meant. `client` is `None` if Kubernetes need not be
/// the same cluster.
pub async fn check_cluster(
    aws: &Aws,
    place: &Place,
    client: Option<&Client>,
    checklist: &mut Checklist,
) -> bool {
    let described = aws.eks.describe_cluster(&place.cluster_name).await;
    let Some(cluster) = checklist.record(Action::DescribeCluster, described) else {
        checklist.skipped(THE_CLUSTER, "EKS has not described it.");
        return false;
    };
    if let Err(error) = ensure_same_account(&cluster, place.account.as_deref()) {
        checklist.failed(THE_CLUSTER, error);
        return false;
    }
    if let Some(client) = client
        && let Some(issuer) = issuer::read(client).await
        && cluster.is_other_than(&issuer)
    {
        checklist.failed(THE_CLUSTER, wrong_cluster(&cluster, &issuer));
        return false;
    }
    checklist.ok(THE_CLUSTER, &cluster.arn);
    true
}

/// Which groups the checks may be tried on.
pub struct GroupChoice {
    /// If there are any globs, only the groups that match one.
    pub globs: Globs,
    pub with_self_managed: bool,
}

impl GroupChoice {
    pub fn includes(&self, group: &str) -> bool {
        self.globs.is_empty() || self.globs.matches(group)
    }
}

/// What the first reads have found, for the later checks to be tried on.
#[derive(Default)]
pub struct Survey {
    /// `None` if the managed groups could not be listed.
    pub managed_groups: Option<Vec<String>>,
    /// `None` if the ASGs could not be read.
    pub managed_asgs: Option<Vec<AsgDescription>>,
    /// The name of each self-managed group, by the name of its ASG. `None` if they were not listed.
    pub self_managed: Option<BTreeMap<String, String>>,
}

impl Survey {
    pub async fn read(
        aws: &Aws,
        cluster: &str,
        choice: GroupChoice,
        checklist: &mut Checklist,
    ) -> Self {
        let managed_groups = checklist.record(
            Action::ListNodegroups,
            aws.eks.list_node_groups(cluster).await,
        );
        match managed_groups
            .iter()
            .flatten()
            .find(|name| choice.includes(name))
        {
            Some(name) => {
                checklist.record(
                    Action::DescribeNodegroup,
                    aws.eks.describe_node_group(cluster, name).await,
                );
            }
            None => checklist.skipped(
                Action::DescribeNodegroup,
                "No node group is known to try it on.",
            ),
        }

        let described = aws.autoscaling.describe_managed(cluster, false).await;
        let mut survey = Self {
            managed_groups,
            managed_asgs: checklist.record(Action::DescribeAutoScalingGroups, described),
            self_managed: None,
        };
        if choice.with_self_managed {
            survey.read_self_managed(aws, cluster, checklist).await;
        }
        if let Some(asgs) = &mut survey.managed_asgs {
            asgs.retain(|it| {
                it.asg
                    .tags
                    .get("eks:nodegroup-name")
                    .is_none_or(|tag| choice.includes(&tag.value))
            });
        }
        if let Some(groups) = &mut survey.self_managed {
            groups.retain(|_, name| choice.includes(name));
        }
        survey
    }

    async fn read_self_managed(&mut self, aws: &Aws, cluster: &str, checklist: &mut Checklist) {
        const SUBJECT: &str = "Self-managed groups";
        if self.managed_asgs.is_none() {
            checklist.skipped(SUBJECT, "The ASGs cannot be read.");
            return;
        }
        match aws.autoscaling.list_self_managed(cluster).await {
            Ok(groups) => {
                checklist.ok(SUBJECT, format!("Found {}.", groups.len()));
                self.self_managed = Some(groups);
            }
            Err(problem) => checklist.failed(SUBJECT, problem),
        }
    }

    pub fn managed_asg_names(&self) -> Vec<&str> {
        let asgs = self.managed_asgs.iter().flatten();
        asgs.map(|it| it.asg.name.as_str()).collect()
    }

    pub fn self_managed_asg_names(&self) -> Vec<&str> {
        let groups = self.self_managed.iter().flatten();
        groups.map(|(asg, _)| asg.as_str()).collect()
    }
}

/// Tries the reads that follow once the ASGs are known.
pub async fn check_details(aws: &Aws, survey: &Survey, checklist: &mut Checklist) {
    let asgs = [survey.managed_asg_names(), survey.self_managed_asg_names()].concat();
    match asgs.first() {
        Some(asg) => {
            checklist.record(
                Action::DescribeScalingActivities,
                aws.autoscaling.describe_activities(asg).await,
            );
        }
        None => checklist.skipped(
            Action::DescribeScalingActivities,
            "No ASG is known to try it on.",
        ),
    }

    let mut managed = survey.managed_asgs.iter().flatten();
    let template = managed.find_map(|it| it.launch_template.as_ref());
    checklist.record(
        Action::DescribeLaunchTemplateVersions,
        aws.ec2.probe_launch_templates(template).await,
    );
    let any_type = ["m5.large".to_owned()];
    checklist.record(
        Action::DescribeInstanceTypes,
        aws.ec2.describe_instance_types(&any_type).await,
    );
}
