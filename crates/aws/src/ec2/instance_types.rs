//! Reads instance types. No table of them is compiled in, so a new type needs no new release.

use std::{collections::BTreeMap, sync::Arc};

use nodegroup_tagger_core::{inventory::InstanceType, report::Read};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{Filter, List, items, page_request},
};
use crate::{action::Action, error::Fault};

pub const TYPES_PER_CALL: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    instance_type_set: Option<List<TypeInfo>>,
    next_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TypeInfo {
    instance_type: String,
    processor_info: Processor,
    #[serde(rename = "vCpuInfo")]
    cpu_info: Cpus,
    memory_info: Memory,
    instance_storage_info: Storage,
    network_info: Network,
    gpu_info: Gpus,
    neuron_info: Neuron,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Processor {
    supported_architectures: Option<List<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cpus {
    #[serde(rename = "defaultVCpus")]
    count: u32,
    #[serde(rename = "defaultThreadsPerCore")]
    threads_per_core: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memory {
    #[serde(rename = "sizeInMiB")]
    mib: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Storage {
    #[serde(rename = "totalSizeInGB")]
    total_gb: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    maximum_network_interfaces: u32,
    default_network_card_index: u32,
    network_cards: Option<List<Card>>,
    ipv4_addresses_per_interface: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Card {
    network_card_index: u32,
    maximum_network_interfaces: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gpus {
    gpus: Option<List<Device>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Neuron {
    neuron_devices: Option<List<Device>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    manufacturer: String,
    count: u16,
    /// A type with a fraction of a GPU has a `count` of 0, and counts that fraction here.
    logical_gpu_count: u16,
    core_info: Cores,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cores {
    count: u8,
}

impl Network {
    /// A type with several network cards gives pods addresses on its default card only.
    fn interfaces_of_default_card(self) -> u32 {
        for card in items(self.network_cards) {
            if card.network_card_index == self.default_network_card_index {
                return card.maximum_network_interfaces;
            }
        }
        self.maximum_network_interfaces
    }
}

impl From<TypeInfo> for InstanceType {
    fn from(info: TypeInfo) -> Self {
        let mut architectures = items(info.processor_info.supported_architectures);
        let mut instance_type = Self {
            cpus: info.cpu_info.count,
            threads_per_core: info.cpu_info.threads_per_core,
            memory_mib: info.memory_info.mib.into(),
            is_arm: architectures.any(|name| name.starts_with("arm64")),
            instance_store_gb: info.instance_storage_info.total_gb.into(),
            addresses_per_interface: info.network_info.ipv4_addresses_per_interface,
            interfaces: info.network_info.interfaces_of_default_card(),
            whole_gpus: 0,
            nvidia_gpus: 0,
            amd_gpus: 0,
            neuron_devices: 0,
            neuron_cores: 0,
        };
        let mut neuron_devices_among_gpus = 0;
        for gpu in items(info.gpu_info.gpus) {
            let count = u32::from(gpu.count);
            instance_type.whole_gpus += count;
            if gpu.manufacturer.eq_ignore_ascii_case("NVIDIA") {
                instance_type.nvidia_gpus += count.max(gpu.logical_gpu_count.into());
            } else if gpu.manufacturer.eq_ignore_ascii_case("AMD") {
                instance_type.amd_gpus += count;
            } else if gpu.manufacturer.to_lowercase().starts_with("annapurna") {
                neuron_devices_among_gpus += count;
            }
        }
        for device in items(info.neuron_info.neuron_devices) {
            let count = u32::from(device.count);
            instance_type.neuron_devices += count;
            instance_type.neuron_cores += count * u32::from(device.core_info.count);
        }
        instance_type.neuron_devices = instance_type.neuron_devices.max(neuron_devices_among_gpus);
        instance_type
    }
}

impl Ec2 {
    /// Returns the types by name. A name that EC2 does not know is missing from the result.
    pub async fn describe_instance_types(
        &self,
        names: &[String],
    ) -> Read<BTreeMap<String, Arc<InstanceType>>> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let send = |token| self.page_of_instance_types(&names, token);
        let mut by_name = BTreeMap::new();
        for info in self.gate.pages(Action::DescribeInstanceTypes, send).await? {
            let name = info.instance_type.clone();
            by_name.insert(name, Arc::new(InstanceType::from(info)));
        }
        Ok(by_name)
    }

    /// Returns one page of types, and the token of the next page.
    async fn page_of_instance_types(
        &self,
        names: &[&str],
        token: Option<String>,
    ) -> Result<(Vec<TypeInfo>, Option<String>), Fault> {
        // A filter ignores an unknown name. In a list of types, that name would fail the call.
        let filter = Filter {
            name: "instance-type",
            values: names,
        };
        let form = page_request(&[filter], TYPES_PER_CALL, token);
        let page: Page = self.send(Action::DescribeInstanceTypes, form).await?;
        Ok((items(page.instance_type_set).collect(), page.next_token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sandbox's catalogue has no type with AMD GPUs, so no end-to-end test covers this.
    #[test]
    fn amd_gpus_are_not_taken_for_nvidias() {
        let gpu = "<item><manufacturer>AMD</manufacturer><count>2</count></item>";
        let xml = format!("<item><gpuInfo><gpus>{gpu}</gpus></gpuInfo></item>");
        let info: TypeInfo = quick_xml::de::from_str(&xml).unwrap();
        let instance_type = InstanceType::from(info);
        assert_eq!(instance_type.amd_gpus, 2);
        assert_eq!(instance_type.nvidia_gpus, 0);
        assert_eq!(instance_type.whole_gpus, 2);
    }
}
