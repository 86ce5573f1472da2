//! EC2's own facts about an instance type.

use std::{collections::BTreeMap, sync::Arc};

use crate::report::Read;

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const NEURON: &str = "aws.amazon.com/neuron";
pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";

/// By name. `Ok(None)` is a name that EC2 does not know in this region.
pub type InstanceTypes = BTreeMap<String, Read<Option<Arc<InstanceType>>>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceType {
    pub cpus: u32,
    pub memory_mib: u64,
    pub is_arm: bool,
    /// Decimal gigabytes.
    pub instance_store_gb: u64,
    /// Of the default network card.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    /// The autoscaler counts these itself.
    pub whole_nvidia_gpus: u32,
    /// As a device plugin counts them: a fraction of a GPU is one.
    pub nvidia_gpus: u32,
    pub amd_gpus: u32,
    pub neuron_devices: u32,
    pub neuron_cores: u32,
}

impl InstanceType {
    /// By resource name, also those of which it has none.
    pub fn accelerators(&self) -> [(&'static str, u32); 4] {
        [
            (NVIDIA_GPU, self.nvidia_gpus),
            (AMD_GPU, self.amd_gpus),
            (NEURON, self.neuron_devices),
            (NEURON_CORE, self.neuron_cores),
        ]
    }

    /// `None` if the resource is no accelerator.
    pub fn count_of(&self, resource: &str) -> Option<u32> {
        self.accelerators()
            .into_iter()
            .find(|(name, _)| *name == resource)
            .map(|(_, count)| count)
    }
}
