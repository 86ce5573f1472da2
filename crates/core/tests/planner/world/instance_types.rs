//! What EC2 says of the types that the tests use.

use std::sync::{Arc, LazyLock};

use nodegroup_tagger_core::{
    inventory::{InstanceType, InstanceTypes},
    report::Problem,
};

pub fn catalogue(problem: Option<&Problem>) -> InstanceTypes {
    static ALL: LazyLock<Vec<(&str, Arc<InstanceType>)>> = LazyLock::new(|| {
        let plain =
            |cpus, gib: u64, interfaces, addresses_per_interface, instance_store_gb| InstanceType {
                cpus,
                threads_per_core: 2,
                memory_mib: gib * 1024,
                interfaces,
                addresses_per_interface,
                instance_store_gb,
                ..InstanceType::default()
            };
        let with_gpus = |gpus, facts| InstanceType {
            nvidia_gpus: gpus,
            whole_gpus: gpus,
            ..facts
        };
        let all = [
            ("t3.medium", plain(2, 4, 3, 6, 0)),
            ("m5.large", plain(2, 8, 3, 10, 0)),
            ("m5.xlarge", plain(4, 16, 4, 15, 0)),
            ("m5.4xlarge", plain(16, 64, 8, 30, 0)),
            (
                "m6g.large",
                InstanceType {
                    is_arm: true,
                    ..plain(2, 8, 3, 10, 0)
                },
            ),
            ("m6id.4xlarge", plain(16, 64, 8, 30, 950)),
            ("c5.xlarge", plain(4, 8, 4, 15, 0)),
            ("c5.4xlarge", plain(16, 32, 8, 30, 0)),
            ("g4dn.xlarge", with_gpus(1, plain(4, 16, 3, 10, 125))),
            ("g4dn.12xlarge", with_gpus(4, plain(48, 192, 8, 30, 900))),
            ("g5.xlarge", with_gpus(1, plain(4, 16, 4, 15, 250))),
            ("g6.xlarge", with_gpus(1, plain(4, 16, 4, 15, 250))),
            ("p4d.24xlarge", with_gpus(8, plain(96, 1152, 15, 50, 8000))),
            (
                "g6f.large",
                InstanceType {
                    nvidia_gpus: 1,
                    ..plain(2, 8, 2, 10, 100)
                },
            ),
            (
                "g4ad.xlarge",
                InstanceType {
                    amd_gpus: 1,
                    whole_gpus: 1,
                    ..plain(4, 16, 2, 4, 150)
                },
            ),
            (
                "dl1.24xlarge",
                InstanceType {
                    whole_gpus: 8,
                    ..plain(96, 768, 15, 50, 4000)
                },
            ),
            ("trn2u.48xlarge", plain(192, 2048, 2, 50, 0)),
            (
                "trn3.48xlarge",
                InstanceType {
                    whole_gpus: 16,
                    neuron_devices: 16,
                    ..plain(192, 2048, 2, 50, 0)
                },
            ),
            (
                "inf2.xlarge",
                InstanceType {
                    neuron_devices: 1,
                    neuron_cores: 2,
                    ..plain(4, 16, 4, 15, 0)
                },
            ),
        ];
        all.map(|(name, facts)| (name, Arc::new(facts))).into()
    });
    ALL.iter()
        .map(|(name, facts)| {
            (
                (*name).to_owned(),
                problem.cloned().map_or(Ok(Some(facts.clone())), Err),
            )
        })
        .collect()
}
