//! Every AWS call that the controller or a command makes.

use std::{fmt, time::Duration};

use nodegroup_tagger_core::sync::WRITE_TIME_LIMIT;
use strum::{EnumIter, IntoStaticStr};
use tokio::sync::Semaphore;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, IntoStaticStr)]
pub enum Action {
    DescribeCluster,
    ListNodegroups,
    DescribeNodegroup,
    DescribeAutoScalingGroups,
    DescribeScalingActivities,
    CreateOrUpdateTags,
    DeleteTags,
    DescribeLaunchTemplateVersions,
    DescribeInstanceTypes,
    DescribeInstances,
    DescribeTags,
    CreateTags,
    GetCallerIdentity,
}

impl Action {
    fn service(self) -> &'static str {
        match self {
            Self::DescribeCluster | Self::ListNodegroups | Self::DescribeNodegroup => "eks",
            Self::DescribeAutoScalingGroups
            | Self::DescribeScalingActivities
            | Self::CreateOrUpdateTags
            | Self::DeleteTags => "autoscaling",
            Self::DescribeLaunchTemplateVersions
            | Self::DescribeInstanceTypes
            | Self::DescribeInstances
            | Self::DescribeTags
            | Self::CreateTags => "ec2",
            Self::GetCallerIdentity => "sts",
        }
    }

    /// Whether `iam-policy` allows this only with `--also-tag`.
    pub(crate) fn is_for_resources(self) -> bool {
        matches!(
            self,
            Self::DescribeInstances | Self::DescribeTags | Self::CreateTags
        )
    }

    fn is_write(self) -> bool {
        matches!(
            self,
            Self::CreateOrUpdateTags | Self::DeleteTags | Self::CreateTags
        )
    }

    fn has_large_reply(self) -> bool {
        matches!(
            self,
            Self::DescribeAutoScalingGroups | Self::DescribeInstances | Self::DescribeTags
        )
    }

    /// How long one attempt may take.
    pub(crate) fn time_limit(self) -> Duration {
        if self.is_write() {
            WRITE_TIME_LIMIT
        } else if self.has_large_reply() {
            Duration::from_secs(30)
        } else {
            Duration::from_secs(10)
        }
    }

    pub(crate) fn most_in_flight(self) -> usize {
        if self.is_write() {
            // The core limits the writes. A second limit here would let writes that hang hold up
            // the others.
            Semaphore::MAX_PERMITS
        } else if self.has_large_reply() {
            // Each reply is held whole in memory while it is parsed.
            3
        } else {
            32
        }
    }
}

/// The action's name in IAM.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.service(), <&str>::from(self))
    }
}
