//! Instance types never change, so each is read once, in batches.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use nodegroup_tagger_aws::{Ec2, TYPES_PER_CALL};
use nodegroup_tagger_core::{
    inventory::{InstanceType, InstanceTypes},
    policy::Need,
};

use super::in_flight::{Cached, InFlight};

type Batch = (Vec<String>, Cached<BTreeMap<String, Arc<InstanceType>>>);

#[derive(Default)]
pub struct KnownTypes(Vec<Batch>);

impl KnownTypes {
    pub fn outdate_failures(&self) {
        for (_, cached) in self
            .0
            .iter()
            .filter(|(_, cached)| cached.problem().is_some())
        {
            cached.outdate();
        }
    }

    pub fn start_reads<'a>(
        &mut self,
        mut wanted: BTreeSet<String>,
        ec2: &'a Ec2,
        reads: &mut InFlight<'a>,
    ) {
        self.0.retain(|(names, cached)| {
            cached.problem().is_none() || names.iter().any(|name| wanted.contains(name))
        });
        for name in self.0.iter().flat_map(|(names, _)| names) {
            wanted.remove(name);
        }
        self.0.extend(
            Vec::from_iter(wanted)
                .chunks(TYPES_PER_CALL)
                .map(|names| (names.to_vec(), Cached::default())),
        );
        for (names, cached) in &self.0 {
            reads.start_if_due(cached, Need::Optional, || {
                let names = names.clone();
                async move { ec2.describe_instance_types(&names).await }
            });
        }
    }

    pub fn all(&self) -> InstanceTypes {
        let of_batch = |(names, cached): &Batch| {
            let read = cached.get("The instance type");
            names
                .iter()
                .map(|name| {
                    (
                        name.clone(),
                        read.as_ref()
                            .map(|it| it.get(name).cloned())
                            .map_err(Clone::clone),
                    )
                })
                .collect::<Vec<_>>()
        };
        self.0.iter().flat_map(of_batch).collect()
    }
}
