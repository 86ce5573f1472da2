//! A node's `ephemeral-storage`, worked out from its disks.

use super::{fact::Estimate, image::Family};
use crate::{
    inventory::{Amount, CUSTOM_AMI, Group, GroupFacts, LaunchTemplate},
    report::Problem,
};

/// Why the size of the kubelet's volume is not known.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum UnknownDisk {
    #[error("AMI type {0:?} is not known")]
    UnknownImage(String),
    #[error("the group has a custom image and no launch template")]
    NoLaunchTemplate,
    #[error("the image is custom, and the launch template does not size exactly one volume")]
    NoSingleVolume,
}

/// `Ok(None)` means that the disk is too small to leave anything for pods.
pub(super) fn storage(facts: GroupFacts) -> Result<Option<Estimate>, UnknownDisk> {
    let template = match &facts.group.launch_template {
        Some(Ok(template)) => Some(&**template),
        Some(Err(_)) => return Ok(Some(Estimate::UNREAD)),
        None => None,
    };
    let is_understood = facts.is_user_data_understood();
    let gib = match template {
        Some(template) if is_understood == Ok(false) => largest_volume_gib(facts.group, template),
        _ => volume_gib(facts.group, template),
    };
    let volume = gib.map(|gib| u64::from(gib) << 30);
    let instance_store = instance_store_bytes(facts);
    let raid_divisor = [facts.merged_user_data(), facts.own_user_data()]
        .into_iter()
        .find_map(|user_data| user_data.ok()?.instance_store_divisor);

    let bytes = match (is_understood, instance_store, raid_divisor) {
        // The type has no instance store, or the user data does not put the kubelet on it.
        (_, Ok(0), _) | (Ok(true), _, None) => volume?,
        (Ok(true), Ok(instance_store), Some(divisor)) => instance_store / divisor,
        // A script could put the kubelet on either disk.
        (Ok(false), Ok(instance_store), _) => volume?.max(instance_store),
        (Err(problem), ..) | (_, Err(problem), _) => {
            // A denied read will never succeed, and having no tag would promise no storage at all.
            let fallback = match volume {
                Ok(bytes) if problem.is_denial() && raid_divisor.is_none() => allocatable(bytes),
                _ => None,
            };
            return Ok(Some(Estimate::Unread { fallback }));
        }
    };
    Ok(allocatable(bytes).map(Estimate::Is))
}

/// Pods get at most 90% of the disk, less 1 GiB.
fn allocatable(disk_bytes: u64) -> Option<Amount> {
    let mebibytes = (disk_bytes * 9 / 10) >> 20;
    mebibytes.checked_sub(1024).map(Amount::mebibytes)
}

fn instance_store_bytes(facts: GroupFacts<'_>) -> Result<u64, &Problem> {
    let gigabytes = facts.assumed_type()?.map_or(0, |it| it.instance_store_gb);
    Ok(gigabytes * 1_000_000_000)
}

/// A custom image is known to be Bottlerocket by its user data.
fn family(group: &Group, template: Option<&LaunchTemplate>) -> Option<Family> {
    let has_its_toml = template.is_some_and(|it| it.user_data.is_bottlerocket);
    if group.ami_type == CUSTOM_AMI && has_its_toml {
        return Some(Family::Bottlerocket);
    }
    Family::of(group)
}

/// A script could put the kubelet's folder on any volume.
fn largest_volume_gib(group: &Group, template: &LaunchTemplate) -> Result<u32, UnknownDisk> {
    let default = family(group, Some(template)).map(|it| it.kubelet_disk().default_gib);
    if default.is_none() && group.ami_type != CUSTOM_AMI {
        return Err(UnknownDisk::UnknownImage(group.ami_type.clone()));
    }
    let mapped = template.disks.values().copied().flatten();
    mapped
        .chain(default)
        .max()
        .ok_or(UnknownDisk::NoSingleVolume)
}

/// The size of the EBS volume that holds the kubelet's folder.
fn volume_gib(group: &Group, template: Option<&LaunchTemplate>) -> Result<u32, UnknownDisk> {
    if let Some(family) = family(group, template) {
        let disk = family.kubelet_disk();
        let configured = match template {
            Some(template) => template.disks.get(disk.device).copied().flatten(),
            None => group.disk_gib,
        };
        return Ok(configured.unwrap_or(disk.default_gib));
    }
    if group.ami_type != CUSTOM_AMI {
        return Err(UnknownDisk::UnknownImage(group.ami_type.clone()));
    }
    let template = template.ok_or(UnknownDisk::NoLaunchTemplate)?;
    let sizes: Vec<_> = template.disks.values().collect();
    match sizes[..] {
        [Some(gib)] => Ok(*gib),
        _ => Err(UnknownDisk::NoSingleVolume),
    }
}

/// A text that changes with the group's disks, and not with its image. It is `None` while the
/// launch template is not read.
///
/// States store this text, so its form must not change.
pub(super) fn describe(group: &Group) -> Option<String> {
    let Some(template) = &group.launch_template else {
        return Some(describe_size(group.disk_gib));
    };
    let mut disks = Vec::new();
    for (device, gib) in &template.as_ref().ok()?.disks {
        disks.push(format!("{device}={}", describe_size(*gib)));
    }
    Some(disks.join(","))
}

fn describe_size(gib: Option<u32>) -> String {
    match gib {
        Some(gib) => format!("{gib}Gi"),
        None => "default".to_owned(),
    }
}
