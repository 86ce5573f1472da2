//! The resources that can be worked out before any node has run, other than storage.
//!
//! `docs/internals/node-formulas.md` gives the reasons for the formulas.

use super::{
    fact::Estimate,
    image::Family,
    names::{CPU, EFA, MEMORY, PODS, WINDOWS_ADDRESS},
    rules,
};
use crate::{
    inventory::{ACCELERATORS, Amount, GroupFacts, InstanceType, NVIDIA_GPU},
    report::Problem,
};

type Estimates = Vec<(&'static str, Estimate)>;

pub(super) fn all(facts: GroupFacts) -> Estimates {
    let mut estimates = Estimates::new();
    add_size(&mut estimates, facts);
    add_accelerators(&mut estimates, facts);
    if facts.is_windows() {
        estimates.push((WINDOWS_ADDRESS, windows_addresses(facts)));
    }
    match &facts.group.launch_template {
        Some(Ok(template)) if template.efa_interfaces > 0 => {
            estimates.push((EFA, count(template.efa_interfaces)));
        }
        Some(Err(_)) => estimates.push((EFA, Estimate::UNREAD)),
        Some(Ok(_)) | None => {}
    }
    estimates
}

fn count(devices: u32) -> Estimate {
    Estimate::Is(Amount::whole(devices))
}

fn add_accelerators(estimates: &mut Estimates, facts: GroupFacts) {
    let instance_type = match facts.assumed_type() {
        Ok(Some(instance_type)) => instance_type,
        Ok(None) => return,
        Err(_) => {
            estimates.extend(ACCELERATORS.map(|name| (name, Estimate::UNREAD)));
            return;
        }
    };
    for (name, devices) in instance_type.accelerators() {
        let assumed = if name == NVIDIA_GPU {
            rules::counted_gpus(instance_type)
        } else {
            0
        };
        // The second case is that of another maker's GPUs, which must not count as NVIDIA's.
        if (devices > 0 && assumed == 0) || (devices == 0 && assumed > 0) {
            estimates.push((name, count(devices)));
        }
    }
}

/// Each Windows pod asks for one address, and the node keeps one for itself.
fn windows_addresses(facts: GroupFacts) -> Estimate {
    match facts.assumed_type() {
        Ok(Some(instance_type)) if instance_type.addresses_per_interface > 1 => {
            count(instance_type.addresses_per_interface - 1)
        }
        _ => Estimate::Unread {
            fallback: Some(Amount::whole(1u32)),
        },
    }
}

/// A node's allocatable CPU, memory and pods.
struct Size {
    cpu: Amount,
    memory: Amount,
    pods: Amount,
}

fn add_size(estimates: &mut Estimates, facts: GroupFacts) {
    match size(facts) {
        Ok(Some(size)) => {
            estimates.push((CPU, Estimate::Is(size.cpu)));
            estimates.push((MEMORY, Estimate::Is(size.memory)));
            estimates.push((PODS, Estimate::Is(size.pods)));
        }
        // Whatever the kubelet reserves, a node has no more CPUs than its launch template gives it.
        Ok(None) => estimates.extend(cpus_from_options(facts).map(|cpus| (CPU, cpus))),
        Err(_) => estimates.extend([CPU, MEMORY, PODS].map(|name| (name, Estimate::UNREAD))),
    }
}

fn cpus_from_options(facts: GroupFacts) -> Option<Estimate> {
    let Some(options) = facts.cpu_options() else {
        return Some(Estimate::UNREAD);
    };
    if !options.are_set() {
        return None;
    }
    match facts.assumed_type() {
        Ok(instance_type) => Some(count(options.cpus_of(instance_type?))),
        Err(_) => Some(Estimate::UNREAD),
    }
}

/// There is no size if anything could have changed how the image works it out.
fn size(facts: GroupFacts<'_>) -> Result<Option<Size>, &Problem> {
    let Some(family @ (Family::AmazonLinux | Family::Bottlerocket)) = Family::of(facts.group)
    else {
        return Ok(None);
    };
    if !facts.is_user_data_understood()? {
        return Ok(None);
    }
    let merged = facts.merged_user_data()?;
    if merged.changes_reservations || facts.own_user_data()?.changes_reservations {
        return Ok(None);
    }
    let Some(max_pods) = merged.max_pods.filter(|pods| *pods > 0) else {
        return Ok(None);
    };
    let Some(instance_type) = facts.assumed_type()? else {
        return Ok(None);
    };

    // Amazon Linux reserves memory for as many pods as have an address, whatever max pods says.
    let pods_reserved_for = if family == Family::Bottlerocket {
        u64::from(max_pods)
    } else {
        pods_with_an_address(instance_type)
    };
    let Some(memory) = allocatable_memory(instance_type, pods_reserved_for) else {
        return Ok(None);
    };
    Ok(Some(Size {
        cpu: allocatable_cpu(
            facts
                .cpu_options()
                .unwrap_or_default()
                .cpus_of(instance_type),
        ),
        memory,
        pods: Amount::whole(max_pods),
    }))
}

fn pods_with_an_address(instance_type: &InstanceType) -> u64 {
    let per_interface = instance_type.addresses_per_interface.saturating_sub(1);
    u64::from(instance_type.interfaces) * u64::from(per_interface) + 2
}

fn allocatable_cpu(cpus: u32) -> Amount {
    // The fifth and later cores reserve 2.5m each, so the sum is kept in halves of a millicore.
    let mut reserved_halves = 0;
    for core in 1..=cpus {
        reserved_halves += match core {
            1 => 120,
            2 => 20,
            3 | 4 => 10,
            _ => 5,
        };
    }
    Amount::thousandths(u64::from(cpus) * 1000 - reserved_halves / 2)
}

fn allocatable_memory(instance_type: &InstanceType, pods: u64) -> Option<Amount> {
    // The kernel takes at least 1/64 of the nominal size.
    let usable_mib = instance_type.memory_mib * 63 / 64;
    let reserved_mib = 355 + 11 * pods;
    (usable_mib > reserved_mib).then(|| Amount::mebibytes(usable_mib - reserved_mib))
}
