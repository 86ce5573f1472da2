//! One version of a launch template.

use std::collections::BTreeMap;

use super::{instance_type::InstanceType, user_data::UserData};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    /// The tags that the template gives to instances.
    pub instance_tags: BTreeMap<String, String>,
    /// EBS volumes by device name, with their size in GiB where the mapping gives one.
    pub disks: BTreeMap<String, Option<u32>>,
    pub instance_type: Option<String>,
    /// Instances expose their tags in the metadata service. That restricts the characters that a
    /// tag's key may have.
    pub metadata_tags: bool,
    /// How many of the network interfaces are Elastic Fabric Adapters.
    pub efa_interfaces: u32,
    pub cpu_options: CpuOptions,
    pub user_data: UserData,
}

/// What is not set here is as the instance type has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuOptions {
    pub cores: Option<u32>,
    pub threads_per_core: Option<u32>,
}

impl CpuOptions {
    pub(crate) fn are_set(self) -> bool {
        self != Self::default()
    }

    /// How many CPUs an instance of this type has with these options.
    pub(crate) fn cpus_of(self, instance_type: &InstanceType) -> u32 {
        let usual_threads = instance_type.threads_per_core.max(1);
        let cores = self.cores.unwrap_or(instance_type.cpus / usual_threads);
        cores.saturating_mul(self.threads_per_core.unwrap_or(usual_threads))
    }

    /// A text that changes with the options, or `None` if none is set. States store it, so its form
    /// must not change.
    pub(crate) fn describe(self) -> Option<String> {
        let text = |count: Option<u32>| count.map_or("default".to_owned(), |it| it.to_string());
        self.are_set()
            .then(|| format!("{}x{}", text(self.cores), text(self.threads_per_core)))
    }
}
