//! The ARNs of a cluster's resources.

/// Where the cluster is. A part that is `None` becomes a wildcard in ARNs.
pub struct Place {
    pub cluster: String,
    pub region: Option<String>,
    pub account: Option<String>,
}

/// The prefix of the regions of each partition, other than `aws`.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("eu-isoe-", "aws-iso-e"),
    ("eusc-", "aws-eusc"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("us-isof-", "aws-iso-f"),
];

impl Place {
    pub(super) fn arn(&self, service: &str, resource: &str) -> String {
        let partition = self.partition();
        let region = self.region_or_any();
        let account = self.account_or_any();
        format!("arn:{partition}:{service}:{region}:{account}:{resource}")
    }

    /// Allows any account, because a shared VPC belongs to another one.
    pub(super) fn vpc_arn(&self, vpc_id: &str) -> String {
        let partition = self.partition();
        let region = self.region_or_any();
        format!("arn:{partition}:ec2:{region}:*:vpc/{vpc_id}")
    }

    pub(super) fn oidc_provider_arn(&self, issuer: &str) -> String {
        let partition = self.partition();
        let account = self.account_or_any();
        format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}")
    }

    fn partition(&self) -> &'static str {
        for (prefix, partition) in PARTITIONS {
            if self.region_or_any().starts_with(prefix) {
                return partition;
            }
        }
        "aws"
    }

    fn region_or_any(&self) -> &str {
        self.region.as_deref().unwrap_or("*")
    }

    fn account_or_any(&self) -> &str {
        self.account.as_deref().unwrap_or("*")
    }
}
