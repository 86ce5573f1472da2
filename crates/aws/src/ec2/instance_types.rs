//! Instance types. No table of them is compiled in, so a new one needs no new release.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryFutureExt;
use nodegroup_tagger_core::{inventory::InstanceType, report::Read};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{List, filtered, items},
};
use crate::action::Action;

pub const TYPES_PER_CALL: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    instance_type_set: Option<List<Info>>,
    next_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    instance_type: String,
    processor_info: Processor,
    v_cpu_info: Cpus,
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
#[serde(default, rename_all = "camelCase")]
struct Cpus {
    default_v_cpus: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Memory {
    size_in_mi_b: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Storage {
    total_size_in_g_b: u32,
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
    logical_gpu_count: u16,
    core_info: Cores,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cores {
    count: u8,
}

impl Info {
    fn named(self) -> (String, Arc<InstanceType>) {
        let (gpus, neurons) = (
            items(self.gpu_info.gpus).collect::<Vec<_>>(),
            items(self.neuron_info.neuron_devices).collect::<Vec<_>>(),
        );
        let gpus_by = |maker: &str, count: fn(&Device) -> u16| {
            gpus.iter()
                .filter(|it| it.manufacturer.eq_ignore_ascii_case(maker))
                .map(|it| u32::from(count(it)))
                .sum()
        };
        let network = self.network_info;
        let card = items(network.network_cards)
            .find(|card| card.network_card_index == network.default_network_card_index);
        let facts = InstanceType {
            cpus: self.v_cpu_info.default_v_cpus,
            memory_mib: self.memory_info.size_in_mi_b.into(),
            is_arm: items(self.processor_info.supported_architectures)
                .any(|it| it.starts_with("arm64")),
            instance_store_gb: self.instance_storage_info.total_size_in_g_b.into(),
            interfaces: card.map_or(network.maximum_network_interfaces, |card| {
                card.maximum_network_interfaces
            }),
            addresses_per_interface: network.ipv4_addresses_per_interface,
            whole_nvidia_gpus: gpus_by("NVIDIA", |it| it.count),
            nvidia_gpus: gpus_by("NVIDIA", |it| it.count.max(it.logical_gpu_count)),
            amd_gpus: gpus_by("AMD", |it| it.count),
            neuron_devices: neurons.iter().map(|it| u32::from(it.count)).sum(),
            neuron_cores: neurons
                .iter()
                .map(|it| u32::from(it.count) * u32::from(it.core_info.count))
                .sum(),
        };
        (self.instance_type, Arc::new(facts))
    }
}

impl Ec2 {
    /// By a filter, since one unknown name in a list would fail the call. Such a name is missing from the result.
    pub async fn describe_instance_types(
        &self,
        names: &[String],
    ) -> Read<BTreeMap<String, Arc<InstanceType>>> {
        let names = names.iter().map(String::as_str).collect::<Vec<_>>();
        let page = |token| {
            let reply = self.send(
                Action::DescribeInstanceTypes,
                filtered(&[("instance-type", &names)], TYPES_PER_CALL, token),
            );
            reply.map_ok(|page: Page| {
                (
                    items(page.instance_type_set).map(Info::named).collect(),
                    page.next_token,
                )
            })
        };
        Ok(self
            .gate
            .pages(Action::DescribeInstanceTypes, page)
            .await?
            .into_iter()
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sandbox's catalogue has no such type.
    #[test]
    fn amd_gpus_are_not_taken_for_nvidias() {
        let xml = "<item><gpuInfo><gpus><item><manufacturer>AMD</manufacturer><count>2</count></item></gpus></gpuInfo></item>";
        let (_, facts) = quick_xml::de::from_str::<Info>(xml).unwrap().named();
        assert_eq!((facts.amd_gpus, facts.nvidia_gpus), (2, 0));
    }
}
