//! What a node group's AMI type says about its nodes.

use super::names::{ARCH, OS, WINDOWS_BUILD};
use crate::inventory::Group;

/// The families of EKS's own images.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    AmazonLinux,
    Bottlerocket,
    Windows,
}

/// The volume that holds the kubelet's folder.
pub(super) struct KubeletDisk {
    pub device: &'static str,
    /// The size that it has unless another is set.
    pub default_gib: u32,
}

impl Family {
    /// New AMI types appear often, so they are matched by prefix. A custom image has no family.
    pub fn of(group: &Group) -> Option<Self> {
        let (prefix, _) = group.ami_type.split_once('_')?;
        match prefix {
            "AL2" | "AL2023" => Some(Self::AmazonLinux),
            "BOTTLEROCKET" => Some(Self::Bottlerocket),
            "WINDOWS" => Some(Self::Windows),
            _ => None,
        }
    }

    pub fn kubelet_disk(self) -> KubeletDisk {
        let (device, default_gib) = match self {
            Self::AmazonLinux => ("/dev/xvda", 20),
            Self::Bottlerocket => ("/dev/xvdb", 20),
            Self::Windows => ("/dev/sda1", 50),
        };
        KubeletDisk {
            device,
            default_gib,
        }
    }
}

/// The labels that follow from the AMI type.
pub(super) fn labels(group: &Group) -> Vec<(&'static str, &'static str)> {
    let Some(family) = Family::of(group) else {
        return Vec::new();
    };
    let mut labels = Vec::new();
    if family == Family::Windows {
        labels.push((OS, "windows"));
        if let Some(build) = windows_build(&group.ami_type) {
            labels.push((WINDOWS_BUILD, build));
        }
    } else {
        labels.push((OS, "linux"));
    }
    if let Some(architecture) = architecture(group) {
        labels.push((ARCH, architecture));
    }
    labels
}

pub(super) fn architecture(group: &Group) -> Option<&'static str> {
    Family::of(group)?;
    if group.ami_type.contains("_ARM_64") {
        Some("arm64")
    } else if group.ami_type.contains("_x86_64") {
        Some("amd64")
    } else {
        None
    }
}

fn windows_build(ami_type: &str) -> Option<&'static str> {
    const BUILDS: [(&str, &str); 3] = [
        ("_2019_", "10.0.17763"),
        ("_2022_", "10.0.20348"),
        ("_2025_", "10.0.26100"),
    ];
    let (_, build) = BUILDS.iter().find(|(year, _)| ami_type.contains(year))?;
    Some(build)
}
