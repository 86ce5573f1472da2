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
    DescribeInstances,
    DescribeTags,
    CreateTags,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Service {
    Eks,
    AutoScaling,
    Ec2,
}

impl Action {
    pub(crate) fn service(self) -> Service {
        use Action::*;
        match self {
            DescribeCluster | ListNodegroups | DescribeNodegroup => Service::Eks,
            DescribeAutoScalingGroups | CreateOrUpdateTags | DeleteTags => Service::AutoScaling,
            DescribeLaunchTemplateVersions | DescribeInstances | DescribeTags | CreateTags => Service::Ec2,
        }
    }

    pub(crate) fn time_limit(self) -> Duration {
        let large_reply =
            matches!(self, Self::DescribeAutoScalingGroups | Self::DescribeInstances | Self::DescribeTags);
        Duration::from_secs(if large_reply { 30 } else { 10 })
    }
}

/// The action's name in IAM.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let service = match self.service() {
            Service::Eks => "eks",
            Service::AutoScaling => "autoscaling",
            Service::Ec2 => "ec2",
        };
        write!(f, "{service}:{}", <&str>::from(self))
    }
}
