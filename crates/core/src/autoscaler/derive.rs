//! What can be said of a group's nodes before any has run.

use crate::inventory::{
    CUSTOM_AMI, Group,
    keys::{self, Facet},
};

pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";

/// By the start of the AMI type: the kubelet's device, and its size in GiB unless another is set.
const KUBELET_DISKS: [(&str, &str, u32); 4] = [
    ("AL2_", "/dev/xvda", 20),
    ("AL2023_", "/dev/xvda", 20),
    ("BOTTLEROCKET_", "/dev/xvdb", 20),
    ("WINDOWS_", "/dev/sda1", 50),
];

const WINDOWS_BUILDS: [(&str, &str); 3] =
    [("_2019_", "10.0.17763"), ("_2022_", "10.0.20348"), ("_2025_", "10.0.26100")];

pub enum Disk {
    Gib(u32),
    /// The launch template would tell.
    Unread,
    /// With the cause.
    Unknown(String),
}

pub fn is_windows(group: &Group) -> bool {
    group.ami_type.starts_with("WINDOWS_")
}

pub fn from_kind_of_node(group: &Group) -> Vec<(Facet, &str, &str)> {
    let from_eks = [keys::NODE_GROUP_LABEL, keys::CAPACITY_TYPE_LABEL].into_iter();
    let mut derived: Vec<_> = from_eks.filter_map(|name| Some((Facet::Label, name, group.label(name)?))).collect();
    if is_windows(group) {
        derived.push((Facet::Label, "kubernetes.io/os", "windows"));
        derived.push((Facet::Resource, "vpc.amazonaws.com/PrivateIPv4Address", "1"));
        let build = WINDOWS_BUILDS.iter().find(|(year, _)| group.ami_type.contains(year));
        derived.extend(build.map(|(_, build)| (Facet::Label, WINDOWS_BUILD, *build)));
    }
    derived
}

pub fn disk(group: &Group) -> Disk {
    let known = KUBELET_DISKS.iter().find(|(start, ..)| group.ami_type.starts_with(start));
    match (known, &group.launch_template) {
        (None, _) if group.ami_type != CUSTOM_AMI => {
            Disk::Unknown(format!("AMI type {:?} is not known", group.ami_type))
        }
        (_, Some(Err(_))) => Disk::Unread,
        (Some((_, _, usual)), None) => Disk::Gib(group.disk_gib.unwrap_or(*usual)),
        (Some((_, device, usual)), Some(Ok(template))) => {
            Disk::Gib(template.disks.get(*device).copied().flatten().unwrap_or(*usual))
        }
        (None, None) => Disk::Unknown("the group has a custom image and no launch template".to_owned()),
        (None, Some(Ok(template))) => match Vec::from_iter(template.disks.values())[..] {
            [Some(size)] => Disk::Gib(*size),
            _ => Disk::Unknown(
                "the image is custom, and the launch template does not size exactly one volume".to_owned(),
            ),
        },
    }
}

/// An estimate that stays under what kubelets report: overstating wakes a node that the pod cannot use.
pub fn storage(disk_gib: u32) -> Option<String> {
    (u64::from(disk_gib) * 1024 * 87 / 100).checked_sub(1024).map(|mebibytes| format!("{mebibytes}Mi"))
}

/// Changes with the group's disks, and not with its image. `None` while the launch template is not read.
pub fn fingerprint(group: &Group) -> Option<String> {
    let size = |gib: Option<u32>| gib.map_or("default".to_owned(), |gib| format!("{gib}Gi"));
    match &group.launch_template {
        None => Some(size(group.disk_gib)),
        Some(Ok(template)) => Some(
            Vec::from_iter(template.disks.iter().map(|(device, gib)| format!("{device}={}", size(*gib)))).join(","),
        ),
        Some(Err(_)) => None,
    }
}
