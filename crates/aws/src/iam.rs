//! The IAM policies of the controller's role.

use nodegroup_tagger_core::api::ResourceKind;
use serde_json::{Value, json};

use crate::action::Action::{self, *};

/// Where the cluster is. `None` allows any.
pub struct Place {
    pub cluster: String,
    pub region: Option<String>,
    pub account: Option<String>,
}

/// What the role is for, beyond tagging the ASGs of managed node groups.
pub struct Uses {
    pub also_tag: Vec<ResourceKind>,
    /// The only keys that volumes and network interfaces may be given. Empty allows any that is not reserved.
    pub tag_keys: Vec<String>,
    /// The only VPC whose network interfaces may be tagged. `None` allows any.
    pub vpc: Option<String>,
    pub self_managed: bool,
    pub read_only: bool,
}

const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("eu-isoe-", "aws-iso-e"),
    ("eusc-", "aws-eusc"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("us-isof-", "aws-iso-f"),
];

fn document(statements: Vec<Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

fn statement(
    id: &str,
    effect: &str,
    actions: &[Action],
    resources: &[String],
    condition: Option<Value>,
) -> Value {
    let actions: Vec<_> = actions.iter().map(ToString::to_string).collect();
    let mut statement =
        json!({"Sid": id, "Effect": effect, "Action": actions, "Resource": resources});
    if let Some(condition) = condition {
        statement["Condition"] = condition;
    }
    statement
}

impl Place {
    fn partition(&self) -> &'static str {
        let region = self.region.as_deref().unwrap_or_default();
        PARTITIONS
            .iter()
            .find(|(prefix, _)| region.starts_with(prefix))
            .map_or("aws", |(_, partition)| partition)
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        let [region, account] =
            [&self.region, &self.account].map(|part| part.as_deref().unwrap_or("*"));
        format!(
            "arn:{}:{service}:{region}:{account}:{resource}",
            self.partition()
        )
    }

    /// The least that the controller needs.
    pub fn permissions(&self, uses: &Uses) -> Value {
        let cluster = [self.arn("eks", &format!("cluster/{}", self.cluster))];
        let node_groups = [self.arn("eks", &format!("nodegroup/{}/*/*", self.cluster))];
        let mut describes = vec![
            DescribeAutoScalingGroups,
            DescribeLaunchTemplateVersions,
            DescribeInstanceTypes,
        ];
        if !uses.also_tag.is_empty() {
            describes.push(DescribeInstances);
        }
        if uses
            .also_tag
            .iter()
            .any(|kind| *kind != ResourceKind::Instances)
        {
            describes.push(DescribeTags);
        }
        let in_region = self
            .region
            .as_ref()
            .map(|region| json!({"StringEquals": {"aws:RequestedRegion": region}}));
        let mut statements = vec![
            statement(
                "ReadTheCluster",
                "Allow",
                &[DescribeCluster, ListNodegroups],
                &cluster,
                None,
            ),
            statement(
                "ReadItsNodeGroups",
                "Allow",
                &[DescribeNodegroup],
                &node_groups,
                None,
            ),
            // These actions take no narrower resource.
            statement(
                "ReadTags",
                "Allow",
                &describes,
                &["*".to_owned()],
                in_region,
            ),
        ];
        if !uses.read_only {
            statements.extend(self.writes(uses));
        }
        document(statements)
    }

    fn writes(&self, uses: &Uses) -> Vec<Value> {
        let mut owners = vec![(
            "Managed",
            "eks:cluster-name".to_owned(),
            self.cluster.as_str(),
        )];
        if uses.self_managed {
            owners.push((
                "SelfManaged",
                format!("kubernetes.io/cluster/{}", self.cluster),
                "owned",
            ));
        }
        let mut statements = Vec::new();
        let mut allow = |id: &str, actions: &[Action], resources: &[String], condition| {
            statements.push(statement(id, "Allow", actions, resources, condition));
        };
        for (kind, key, value) in owners {
            let owned = || Some(json!({"StringEquals": {format!("aws:ResourceTag/{key}"): value}}));
            let asgs = [self.arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/*")];
            allow(
                &format!("TagIts{kind}Groups"),
                &[CreateOrUpdateTags, DeleteTags],
                &asgs,
                owned(),
            );
            if uses.also_tag.contains(&ResourceKind::Instances) {
                allow(
                    &format!("TagIts{kind}Instances"),
                    &[CreateTags],
                    &[self.arn("ec2", "instance/*")],
                    owned(),
                );
            }
        }
        statements.extend(self.writes_to_attachments(uses));
        let mut writes = vec![CreateOrUpdateTags, DeleteTags];
        writes.extend((!uses.also_tag.is_empty()).then_some(CreateTags));
        let scoping = json!({"ForAnyValue:StringLike": {"aws:TagKeys": ["eks:*", "kubernetes.io/cluster/*"]}});
        statements.push(statement(
            "KeepTheTagsThatScopeThisRole",
            "Deny",
            &writes,
            &["*".to_owned()],
            Some(scoping),
        ));
        statements
    }

    /// No condition ties a volume or a network interface to its instance.
    fn writes_to_attachments(&self, uses: &Uses) -> Vec<Value> {
        let wanted = |kind, resource| {
            Vec::from_iter(
                uses.also_tag
                    .contains(&kind)
                    .then(|| self.arn("ec2", resource)),
            )
        };
        let volumes = wanted(ResourceKind::Volumes, "volume/*");
        let interfaces = wanted(ResourceKind::NetworkInterfaces, "network-interface/*");
        let keys = (!uses.tag_keys.is_empty())
            .then(|| json!({"ForAllValues:StringEquals": {"aws:TagKeys": uses.tag_keys}}));
        let allowed = match &uses.vpc {
            None => vec![(
                "TagVolumesAndInterfaces",
                [volumes, interfaces].concat(),
                keys,
            )],
            // A volume has no VPC, so it cannot share the statement.
            Some(vpc) => {
                // A shared VPC belongs to another account.
                let region = self.region.as_deref().unwrap_or("*");
                let mut in_vpc = keys.clone().unwrap_or_else(|| json!({}));
                in_vpc["ArnLike"] = json!({"ec2:Vpc": format!("arn:{}:ec2:{region}:*:vpc/{vpc}", self.partition())});
                vec![
                    ("TagVolumes", volumes, keys),
                    ("TagInterfacesInItsVpc", interfaces, Some(in_vpc)),
                ]
            }
        };
        let allowed = allowed
            .into_iter()
            .filter(|(_, resources, _)| !resources.is_empty());
        allowed
            .map(|(id, resources, condition)| {
                statement(id, "Allow", &[CreateTags], &resources, condition)
            })
            .collect()
    }

    /// Lets one service account assume the role through IRSA. `issuer` is without its scheme.
    pub fn trust_by_irsa(&self, issuer: &str, namespace: &str, service_account: &str) -> Value {
        let account = self.account.as_deref().unwrap_or("*");
        document(vec![json!({
            "Effect": "Allow",
            "Principal": {"Federated": format!("arn:{}:iam::{account}:oidc-provider/{issuer}", self.partition())},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": {
                format!("{issuer}:aud"): "sts.amazonaws.com",
                format!("{issuer}:sub"): format!("system:serviceaccount:{namespace}:{service_account}"),
            }},
        })])
    }

    /// Lets one service account assume the role through EKS Pod Identity.
    pub fn trust_by_pod_identity(&self, namespace: &str, service_account: &str) -> Value {
        document(vec![json!({
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Condition": {"StringEquals": {
                "aws:RequestTag/eks-cluster-name": self.cluster,
                "aws:RequestTag/kubernetes-namespace": namespace,
                "aws:RequestTag/kubernetes-service-account": service_account,
            }},
        })])
    }
}
