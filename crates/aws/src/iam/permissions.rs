//! The permissions policy: the least that the controller needs.

use nodegroup_tagger_core::api::ResourceKind;
use serde::Serialize;
use serde_json::Value;

use super::{
    document::{Statement, document},
    place::Place,
};
use crate::action::Action;

/// What the role is used for, besides tagging the ASGs of managed node groups.
pub struct Uses {
    pub also_tag: Vec<ResourceKind>,
    /// The only keys that volumes and network interfaces may be given. If it is empty, they may be
    /// given any key that is not reserved.
    pub tag_keys: Vec<String>,
    /// The only VPC whose network interfaces may be tagged. `None` allows any VPC.
    pub vpc: Option<String>,
    /// Globs over the keys that the role may never write or delete.
    pub denied_keys: Vec<String>,
    pub self_managed: bool,
    pub read_only: bool,
}

impl Uses {
    fn tags(&self, kind: ResourceKind) -> bool {
        self.also_tag.contains(&kind)
    }
}

/// The tag that shows that an ASG or an instance of one kind of group belongs to the cluster.
struct ClusterTag<'a> {
    /// Names the kind of group in the ids of statements.
    group_kind: &'static str,
    key: String,
    value: &'a str,
}

impl ClusterTag<'_> {
    fn required_by(&self, statement: Statement) -> Statement {
        let key = format!("aws:ResourceTag/{}", self.key);
        statement.when("StringEquals", &key, self.value)
    }
}

impl Place {
    pub fn permissions(&self, uses: &Uses) -> Value {
        let mut statements = self.reads(uses);
        if !uses.read_only {
            statements.extend(self.writes_to_groups_and_instances(uses));
            statements.extend(self.writes_to_attachments(uses));
            // The other statements depend on the tags that name a cluster.
            let cluster_keys = ["eks:*", "kubernetes.io/cluster/*"];
            statements.push(deny_keys(
                "KeepTheTagsThatScopeThisRole",
                &cluster_keys,
                uses,
            ));
            if !uses.denied_keys.is_empty() {
                statements.push(deny_keys(
                    "KeepTheTagsThatGrantAccess",
                    &uses.denied_keys,
                    uses,
                ));
            }
        }
        document(&statements)
    }

    fn reads(&self, uses: &Uses) -> Vec<Statement> {
        let read_cluster = Statement::allow(
            "ReadTheCluster",
            &[Action::DescribeCluster, Action::ListNodegroups],
            vec![self.arn("eks", &format!("cluster/{}", self.cluster))],
        );
        let read_node_groups = Statement::allow(
            "ReadItsNodeGroups",
            &[Action::DescribeNodegroup],
            vec![self.arn("eks", &format!("nodegroup/{}/*/*", self.cluster))],
        );

        let mut actions = vec![
            Action::DescribeAutoScalingGroups,
            Action::DescribeScalingActivities,
            Action::DescribeLaunchTemplateVersions,
            Action::DescribeInstanceTypes,
        ];
        if !uses.also_tag.is_empty() {
            actions.push(Action::DescribeInstances);
        }
        if uses.tags(ResourceKind::Volumes) || uses.tags(ResourceKind::NetworkInterfaces) {
            actions.push(Action::DescribeTags);
        }
        // IAM cannot limit these actions to some resources, but it can limit them to a region.
        let mut read_tags = Statement::allow("ReadTags", &actions, vec!["*".to_owned()]);
        if let Some(region) = &self.region {
            read_tags = read_tags.when("StringEquals", "aws:RequestedRegion", region);
        }
        vec![read_cluster, read_node_groups, read_tags]
    }

    fn writes_to_groups_and_instances(&self, uses: &Uses) -> Vec<Statement> {
        let mut cluster_tags = vec![ClusterTag {
            group_kind: "Managed",
            key: "eks:cluster-name".to_owned(),
            value: &self.cluster,
        }];
        if uses.self_managed {
            cluster_tags.push(ClusterTag {
                group_kind: "SelfManaged",
                key: format!("kubernetes.io/cluster/{}", self.cluster),
                value: "owned",
            });
        }

        let mut statements = Vec::new();
        for cluster_tag in cluster_tags {
            let kind = cluster_tag.group_kind;
            statements.push(cluster_tag.required_by(Statement::allow(
                &format!("TagIts{kind}Groups"),
                &[Action::CreateOrUpdateTags, Action::DeleteTags],
                vec![self.arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/*")],
            )));
            if uses.tags(ResourceKind::Instances) {
                statements.push(cluster_tag.required_by(Statement::allow(
                    &format!("TagIts{kind}Instances"),
                    &[Action::CreateTags],
                    vec![self.arn("ec2", "instance/*")],
                )));
            }
        }
        statements
    }

    /// No IAM condition ties a volume or a network interface to its instance. So only the tag keys
    /// and the VPC can narrow these statements.
    fn writes_to_attachments(&self, uses: &Uses) -> Vec<Statement> {
        let mut volumes = Vec::new();
        if uses.tags(ResourceKind::Volumes) {
            volumes.push(self.arn("ec2", "volume/*"));
        }
        let mut interfaces = Vec::new();
        if uses.tags(ResourceKind::NetworkInterfaces) {
            interfaces.push(self.arn("ec2", "network-interface/*"));
        }

        let mut statements = Vec::new();
        let Some(vpc) = &uses.vpc else {
            let resources = [volumes, interfaces].concat();
            if !resources.is_empty() {
                statements.push(allow_tag_keys("TagVolumesAndInterfaces", resources, uses));
            }
            return statements;
        };
        // A volume has no VPC, so it cannot share a statement with the interfaces.
        if !volumes.is_empty() {
            statements.push(allow_tag_keys("TagVolumes", volumes, uses));
        }
        if !interfaces.is_empty() {
            let statement = allow_tag_keys("TagInterfacesInItsVpc", interfaces, uses);
            statements.push(statement.when("ArnLike", "ec2:Vpc", self.vpc_arn(vpc)));
        }
        statements
    }
}

fn allow_tag_keys(id: &str, resources: Vec<String>, uses: &Uses) -> Statement {
    let statement = Statement::allow(id, &[Action::CreateTags], resources);
    if uses.tag_keys.is_empty() {
        return statement;
    }
    statement.when("ForAllValues:StringEquals", "aws:TagKeys", &uses.tag_keys)
}

fn deny_keys(id: &str, globs: &[impl Serialize], uses: &Uses) -> Statement {
    let mut actions = vec![Action::CreateOrUpdateTags, Action::DeleteTags];
    if !uses.also_tag.is_empty() {
        actions.push(Action::CreateTags);
    }
    let statement = Statement::deny(id, &actions, vec!["*".to_owned()]);
    statement.when("ForAnyValue:StringLike", "aws:TagKeys", globs)
}
