//! EC2's own facts about an instance type.

use std::{collections::BTreeMap, sync::Arc};

use crate::report::Read;

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const NEURON: &str = "aws.amazon.com/neuron";
pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";

pub const ACCELERATORS: [&str; 4] = [NVIDIA_GPU, AMD_GPU, NEURON, NEURON_CORE];

/// Instance types by name. `Ok(None)` stands for a name that EC2 does not know in this region.
pub type InstanceTypes = BTreeMap<String, Read<Option<Arc<InstanceType>>>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceType {
    pub cpus: u32,
    pub threads_per_core: u32,
    pub memory_mib: u64,
    pub is_arm: bool,
    /// The size of all instance store volumes together, in decimal gigabytes.
    pub instance_store_gb: u64,
    /// How many network interfaces the default network card takes.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    /// The whole GPUs of any maker. The autoscaler counts them all as NVIDIA's.
    pub whole_gpus: u32,
    /// The GPUs that a device plugin reports. It counts a fraction of a GPU as one.
    pub nvidia_gpus: u32,
    pub amd_gpus: u32,
    pub neuron_devices: u32,
    pub neuron_cores: u32,
}

impl InstanceType {
    /// The count of each kind of accelerator by resource name, zeros included.
    pub fn accelerators(&self) -> [(&'static str, u32); 4] {
        [
            (NVIDIA_GPU, self.nvidia_gpus),
            (AMD_GPU, self.amd_gpus),
            (NEURON, self.neuron_devices),
            (NEURON_CORE, self.neuron_cores),
        ]
    }

    /// How many of this accelerator the type has, or `None` if the resource is no accelerator.
    pub fn count_of(&self, resource: &str) -> Option<u32> {
        self.accelerators()
            .into_iter()
            .find(|(name, _)| *name == resource)
            .map(|(_, count)| count)
    }
}
