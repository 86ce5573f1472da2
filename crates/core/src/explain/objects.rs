//! What Kubernetes says of scheduling, beside the pods themselves.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, PodSpec},
    node::v1::RuntimeClass,
    scheduling::v1::PriorityClass,
    storage::v1::StorageClass,
};

use crate::report::{Problem, Read};

/// Objects of one kind by name, or by `namespace/name`. Some may be known from files though the list failed.
#[derive(Clone, Debug)]
pub struct Listed<T> {
    pub by_name: BTreeMap<String, T>,
    pub problem: Option<Problem>,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self {
            by_name: BTreeMap::new(),
            problem: None,
        }
    }
}

impl<T> Listed<T> {
    /// `Ok(None)` only if there is surely none.
    pub(super) fn find(&self, is_it: impl Fn(&str, &T) -> bool) -> Result<Option<&T>, &Problem> {
        let found = self
            .by_name
            .iter()
            .find(|(name, it)| is_it(name, it))
            .map(|(_, it)| it);
        self.problem
            .as_ref()
            .filter(|_| found.is_none())
            .map_or(Ok(found), Err)
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<&T>, &Problem> {
        self.by_name
            .get(name)
            .map_or(self.problem.as_ref().map_or(Ok(None), Err), |it| {
                Ok(Some(it))
            })
    }

    /// What was read from the cluster goes under what files have given.
    pub fn add_read(&mut self, read: Read<Vec<(String, T)>>) {
        match read {
            Ok(all) => all
                .into_iter()
                .for_each(|(name, it)| _ = self.by_name.entry(name).or_insert(it)),
            Err(problem) => self.problem = Some(problem),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SchedulingObjects {
    pub daemon_sets: Listed<PodSpec>,
    pub claims: Listed<PersistentVolumeClaim>,
    pub volumes: Listed<PersistentVolume>,
    pub storage_classes: Listed<StorageClass>,
    pub priority_classes: Listed<PriorityClass>,
    pub runtime_classes: Listed<RuntimeClass>,
}
