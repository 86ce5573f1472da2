//! Instance types never change, so each is read once. Names are gathered and asked for in batches.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    rc::Rc,
    sync::Arc,
};

use nodegroup_tagger_aws::{Ec2, TYPES_PER_CALL};
use nodegroup_tagger_core::{
    inventory::{InstanceType, InstanceTypes},
    policy::Need,
};

use super::{
    cached::{Cached, ReadId},
    in_flight::InFlight,
};

/// The names that are asked for in one call, and its answer.
struct Batch {
    names: Vec<String>,
    answer: Cached<Rc<BTreeMap<String, Arc<InstanceType>>>>,
}

pub struct KnownTypes<'a> {
    ec2: &'a Ec2,
    batch_by_name: BTreeMap<String, Rc<Batch>>,
    /// The names that are wanted, and are in no batch yet.
    gathered: BTreeSet<String>,
}

impl<'a> KnownTypes<'a> {
    pub fn new(ec2: &'a Ec2) -> Self {
        Self {
            ec2,
            batch_by_name: BTreeMap::new(),
            gathered: BTreeSet::new(),
        }
    }

    pub fn outdate_failures(&self) {
        for batch in self.batch_by_name.values() {
            if batch.answer.has_failed() {
                batch.answer.outdate();
            }
        }
    }

    /// A new name is kept for [`Self::ask_for_gathered`]. One whose read failed is read again if
    /// that is due.
    pub fn want(&mut self, name: &str, reads: &mut InFlight<'a>) {
        match self.batch_by_name.get(name) {
            Some(batch) => self.start_if_due(batch, reads),
            None => {
                self.gathered.insert(name.to_owned());
            }
        }
    }

    pub fn ask_for_gathered(&mut self, reads: &mut InFlight<'a>) {
        let gathered: Vec<_> = mem::take(&mut self.gathered).into_iter().collect();
        for names in gathered.chunks(TYPES_PER_CALL) {
            let batch = Rc::new(Batch {
                names: names.to_vec(),
                answer: Cached::default(),
            });
            self.start_if_due(&batch, reads);
            for name in names {
                self.batch_by_name.insert(name.clone(), batch.clone());
            }
        }
    }

    fn start_if_due(&self, batch: &Batch, reads: &mut InFlight<'a>) {
        let ec2 = self.ec2;
        let describe = || {
            let names = batch.names.clone();
            async move { ec2.describe_instance_types(&names).await.map(Rc::new) }
        };
        reads.start_if_due(&batch.answer, Need::Optional, describe);
    }

    pub fn was_asked_for(&self, name: &str) -> bool {
        self.batch_by_name.contains_key(name)
    }

    pub fn read_in_flight(&self, name: &str) -> Option<ReadId> {
        self.batch_by_name.get(name)?.answer.read_in_flight()
    }

    pub fn all(&self) -> InstanceTypes {
        let mut all = InstanceTypes::new();
        for (name, batch) in &self.batch_by_name {
            let answer = batch.answer.get("The instance type");
            all.insert(name.clone(), answer.map(|types| types.get(name).cloned()));
        }
        all
    }
}
