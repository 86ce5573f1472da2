//! Every AWS call that the controller makes.

use std::{fmt, time::Duration};

use strum::{EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, IntoStaticStr)]
pub enum Action {
    DescribeCluster,
    ListNodegroups,
    DescribeNodegroup,
    DescribeAutoScalingGroups,
    CreateOrUpdateTags,
    DeleteTags,
    DescribeLaunchTemplateVersions,
    DescribeInstanceTypes,
    DescribeInstances,
    DescribeTags,
    CreateTags,
}

impl Action {
    fn has_large_reply(self) -> bool {
        matches!(
            self,
            Self::DescribeAutoScalingGroups | Self::DescribeInstances | Self::DescribeTags
        )
    }

    pub(crate) fn time_limit(self) -> Duration {
        Duration::from_secs(if self.has_large_reply() { 30 } else { 10 })
    }

    pub(crate) fn most_in_flight(self) -> usize {
        match self {
            // There is one for each group, and every first write waits for the last of them.
            Self::DescribeNodegroup | Self::DescribeLaunchTemplateVersions => 32,
            // Each is held whole while it is parsed.
            _ if self.has_large_reply() => 3,
            _ => 16,
        }
    }
}

/// The action's name in IAM.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Action::*;
        let service = match self {
            DescribeCluster | ListNodegroups | DescribeNodegroup => "eks",
            DescribeAutoScalingGroups | CreateOrUpdateTags | DeleteTags => "autoscaling",
            DescribeLaunchTemplateVersions
            | DescribeInstanceTypes
            | DescribeInstances
            | DescribeTags
            | CreateTags => "ec2",
        };
        write!(f, "{service}:{}", <&str>::from(self))
    }
}
