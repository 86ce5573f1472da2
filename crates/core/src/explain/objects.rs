//! The objects, other than pods, that bear on where a pod can run.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, PodSpec},
    node::v1::RuntimeClass,
    scheduling::v1::PriorityClass,
    storage::v1::StorageClass,
};

use crate::report::{Problem, Read};

/// The objects of one kind.
#[derive(Clone, Debug)]
pub struct Listed<T> {
    /// The key of a namespaced object is `namespace/name`.
    pub by_name: BTreeMap<String, T>,
    /// Why the cluster's objects are missing, if they are. Those from files are there all the same.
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
    /// `Ok(None)` means that there is surely no such object.
    pub(super) fn get(&self, name: &str) -> Result<Option<&T>, &Problem> {
        self.found_or_problem(self.by_name.get(name))
    }

    /// `Ok(None)` means that there is surely no such object.
    pub(super) fn find(&self, matches: impl Fn(&T) -> bool) -> Result<Option<&T>, &Problem> {
        self.found_or_problem(self.by_name.values().find(|object| matches(object)))
    }

    fn found_or_problem<'a>(&'a self, found: Option<&'a T>) -> Result<Option<&'a T>, &'a Problem> {
        match (found, &self.problem) {
            (None, Some(problem)) => Err(problem),
            _ => Ok(found),
        }
    }

    /// Adds what was read from the cluster. An object from a file wins over one of the same name.
    pub fn add_read(&mut self, read: Read<Vec<(String, T)>>) {
        match read {
            Ok(objects) => {
                for (name, object) in objects {
                    self.by_name.entry(name).or_insert(object);
                }
            }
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
