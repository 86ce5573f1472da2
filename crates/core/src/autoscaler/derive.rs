//! What can be said of a group's nodes before any has run. `docs/scale-from-zero.md` has the formulas' reasons.

use super::{
    launch::Launch,
    names::{ARCH, EFA, OS, STORAGE, WINDOWS_ADDRESS, WINDOWS_BUILD},
};
use crate::{
    inventory::{
        AMD_GPU, Amount, CUSTOM_AMI, Group, LaunchTemplate, NEURON, NEURON_CORE, NVIDIA_GPU, keys,
    },
    report::Problem,
};

/// By the start of the AMI type: the kubelet's device, and its size in GiB unless another is set.
const KUBELET_DISKS: [(&str, &str, u32); 4] = [
    ("AL2_", "/dev/xvda", 20),
    ("AL2023_", "/dev/xvda", 20),
    ("BOTTLEROCKET_", "/dev/xvdb", 20),
    ("WINDOWS_", "/dev/sda1", 50),
];
const LINUX_IMAGES: [&str; 3] = ["AL2_", "AL2023_", "BOTTLEROCKET_"];
const WINDOWS_BUILDS: [(&str, &str); 3] = [
    ("_2019_", "10.0.17763"),
    ("_2022_", "10.0.20348"),
    ("_2025_", "10.0.26100"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Estimate {
    Is(Amount),
    /// A read that it depends on failed, so a tag that is there stays. If none is, this amount beats none at all.
    Unread(Option<Amount>),
}

/// What the AMI type says of a label.
pub(crate) fn label_of_image(group: &Group, name: &str) -> Option<&'static str> {
    let ami = group.ami_type.as_str();
    let is_windows = ami.starts_with("WINDOWS_");
    let is_known = is_windows || LINUX_IMAGES.iter().any(|start| ami.starts_with(start));
    match name {
        OS if is_known => Some(if is_windows { "windows" } else { "linux" }),
        ARCH if is_known && ami.contains("_ARM_64") => Some("arm64"),
        ARCH if is_known && ami.contains("_x86_64") => Some("amd64"),
        WINDOWS_BUILD if is_windows => WINDOWS_BUILDS
            .iter()
            .find(|(year, _)| ami.contains(year))
            .map(|(_, build)| *build),
        _ => None,
    }
}

pub(super) fn labels(group: &Group) -> impl Iterator<Item = (&str, &str)> {
    let from_eks = [keys::NODE_GROUP_LABEL, keys::CAPACITY_TYPE_LABEL]
        .map(|name| Some((name, group.label(name)?)));
    let of_windows = [OS, WINDOWS_BUILD].map(|name| {
        Some((
            name,
            label_of_image(group, name).filter(|it| *it != "linux")?,
        ))
    });
    from_eks.into_iter().chain(of_windows).flatten()
}

pub(super) fn resources(launch: Launch) -> Vec<(&'static str, Estimate)> {
    let mut all = Vec::from_iter(
        storage(launch)
            .ok()
            .flatten()
            .map(|estimate| (STORAGE, estimate)),
    );
    let count = |count: u32| (count > 0).then(|| Estimate::Is(Amount::whole(count)));
    match size(launch) {
        Ok(size) => all.extend(
            size.into_iter()
                .flatten()
                .map(|(name, amount)| (name, Estimate::Is(amount))),
        ),
        Err(_) => all.extend(["cpu", "memory", "pods"].map(|name| (name, Estimate::Unread(None)))),
    }
    match launch.instance_type() {
        Ok(Some(it)) => {
            let uncounted = it
                .accelerators()
                .into_iter()
                .filter(|(name, _)| *name != NVIDIA_GPU || it.whole_nvidia_gpus == 0);
            all.extend(uncounted.filter_map(|(name, devices)| Some((name, count(devices)?))));
        }
        Ok(None) => {}
        Err(_) => all.extend(
            [NVIDIA_GPU, AMD_GPU, NEURON, NEURON_CORE].map(|name| (name, Estimate::Unread(None))),
        ),
    }
    if launch.is_windows() {
        let addresses = launch
            .instance_type()
            .ok()
            .flatten()
            .and_then(|it| count(it.addresses_per_interface.saturating_sub(1)));
        all.push((
            WINDOWS_ADDRESS,
            addresses.unwrap_or(Estimate::Unread(Some(Amount::whole(1u32)))),
        ));
    }
    match &launch.0.group.launch_template {
        Some(Ok(template)) => {
            all.extend(count(template.efa_interfaces).map(|estimate| (EFA, estimate)));
        }
        Some(Err(_)) => all.push((EFA, Estimate::Unread(None))),
        None => {}
    }
    all
}

/// `cpu`, `memory` and `pods`, where nothing could have changed how the image works them out.
fn size<'a>(launch: Launch<'a>) -> Result<Option<[(&'static str, Amount); 3]>, &'a Problem> {
    let ami = &launch.0.group.ami_type;
    if !LINUX_IMAGES.iter().any(|start| ami.starts_with(start)) || !launch.is_understood()? {
        return Ok(None);
    }
    let (settings, of_user) = (launch.asgs_user_data()?, launch.users_user_data()?);
    let is_usual = !settings.changes_reservations && !of_user.changes_reservations;
    let Some(max_pods) = settings.max_pods.filter(|pods| is_usual && *pods > 0) else {
        return Ok(None);
    };
    let Some(instance) = launch.instance_type()? else {
        return Ok(None);
    };

    let in_halves = (1..=instance.cpus).map(|core| match core {
        1 => 120,
        2 => 20,
        3 | 4 => 10,
        _ => 5,
    });
    let cpu = u64::from(instance.cpus) * 1000 - in_halves.sum::<u64>() / 2;
    let reserved_for = if ami.starts_with("BOTTLEROCKET_") {
        u64::from(max_pods)
    } else {
        u64::from(instance.interfaces)
            * u64::from(instance.addresses_per_interface.saturating_sub(1))
            + 2
    };
    let memory = (instance.memory_mib * 63 / 64)
        .checked_sub(355 + 11 * reserved_for)
        .filter(|it| *it > 0);
    Ok(memory.map(|it| {
        [
            ("cpu", Amount::thousandths(cpu)),
            ("memory", Amount::mebibytes(it)),
            ("pods", Amount::whole(max_pods)),
        ]
    }))
}

/// In bytes. `Err` has the cause if it cannot be told.
fn volume(group: &Group, template: Option<&LaunchTemplate>) -> Result<u64, String> {
    let gib = match (
        KUBELET_DISKS
            .iter()
            .find(|(start, ..)| group.ami_type.starts_with(start)),
        template,
    ) {
        (None, _) if group.ami_type != CUSTOM_AMI => {
            Err(format!("AMI type {:?} is not known", group.ami_type))
        }
        (Some((_, _, usual)), None) => Ok(group.disk_gib.unwrap_or(*usual)),
        (Some((_, device, usual)), Some(template)) => Ok(template
            .disks
            .get(*device)
            .copied()
            .flatten()
            .unwrap_or(*usual)),
        (None, None) => Err("the group has a custom image and no launch template".to_owned()),
        (None, Some(template)) => match template.disks.values().collect::<Vec<_>>()[..] {
            [Some(size)] => Ok(*size),
            _ => Err(
                "the image is custom, and the launch template does not size exactly one volume"
                    .to_owned(),
            ),
        },
    };
    Ok(u64::from(gib?) << 30)
}

/// `Err` has the cause if the disk is not known.
pub(super) fn storage(launch: Launch) -> Result<Option<Estimate>, String> {
    let group = launch.0.group;
    let Ok(template) = group.launch_template.clone().transpose() else {
        return Ok(Some(Estimate::Unread(None)));
    };
    let ceiling = |bytes: u64| {
        ((bytes * 9 / 10) >> 20)
            .checked_sub(1024)
            .map(Amount::mebibytes)
    };
    let volume = volume(group, template.as_deref());
    let store = launch
        .instance_type()
        .map(|it| it.map_or(0, |it| it.instance_store_gb * 1_000_000_000));
    let divisor = [launch.asgs_user_data(), launch.users_user_data()]
        .into_iter()
        .find_map(|it| it.ok()?.instance_store_divisor);
    let bytes = match (launch.is_understood(), store, divisor) {
        (_, Ok(0), _) | (Ok(true), _, None) => volume?,
        (Ok(true), Ok(store), Some(divisor)) => store / divisor,
        (Ok(false), Ok(store), _) => volume?.max(store),
        (Err(problem), ..) | (_, Err(problem), _) => {
            // Under a role that will never tell, no tag would be a promise of no storage at all.
            let at_least = volume
                .ok()
                .filter(|_| problem.is_denial() && divisor.is_none());
            return Ok(Some(Estimate::Unread(at_least.and_then(ceiling))));
        }
    };
    Ok(ceiling(bytes).map(Estimate::Is))
}

/// Changes with the group's disks, and not with its image. `None` while the launch template is not read.
pub(super) fn disks(group: &Group) -> Option<String> {
    let size = |gib: Option<u32>| gib.map_or("default".to_owned(), |gib| format!("{gib}Gi"));
    let Some(template) = &group.launch_template else {
        return Some(size(group.disk_gib));
    };
    let sizes = template
        .as_ref()
        .ok()?
        .disks
        .iter()
        .map(|(device, gib)| format!("{device}={}", size(*gib)));
    Some(sizes.collect::<Vec<_>>().join(","))
}
