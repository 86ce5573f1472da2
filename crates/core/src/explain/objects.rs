//! The other objects that bear on where a pod can run.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, PodSpec},
    node::v1::RuntimeClass,
    scheduling::v1::PriorityClass,
    storage::v1::{CSIStorageCapacity, StorageClass},
};

use serde::Deserialize;

use crate::{
    autoscaler::HOSTNAME,
    inventory::pod::{
        Labels, SchedulingSpec,
        neighbours::{AffinityTerm, NeighbourRules},
        ports::HostPort,
        requests::{self, Amounts},
    },
    inventory::{Pairs, Texts},
    report::{OptionalRead, Problem, Read},
};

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

    pub(super) fn found_or_problem<'a>(
        &'a self,
        found: Option<&'a T>,
    ) -> Result<Option<&'a T>, &'a Problem> {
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

/// The pod that a DaemonSet puts on each node that suits it.
#[derive(Clone, Debug)]
pub struct DaemonSetPod {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) labels: Labels,
    pub(super) spec: SchedulingSpec,
    /// For an empty group the autoscaler reads the DaemonSet's template, which lacks what the API
    /// server adds to a pod.
    pub(super) requests_as_written: Amounts,
    pub(super) ports_as_written: Vec<HostPort>,
}

impl DaemonSetPod {
    pub fn new(namespace: &str, name: &str, labels: Labels, spec: &PodSpec) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            spec: SchedulingSpec::of(namespace, name, &labels, spec),
            labels,
            requests_as_written: requests::as_written(spec),
            ports_as_written: HostPort::as_written(spec),
        }
    }
}

/// A pod that has a node, cut down to what affinity and spread look at.
#[derive(Clone, Debug)]
pub struct PlacedPod {
    pub namespace: String,
    pub labels: Pairs,
    pub node: String,
    /// Topology spread does not count a pod that is being deleted.
    pub is_being_deleted: bool,
    pub(super) anti_affinity: Vec<AffinityTerm>,
}

impl PlacedPod {
    /// `texts` lets many pods share their labels' names and values.
    pub fn new(namespace: &str, labels: &Labels, spec: &PodSpec, texts: &mut Texts) -> Self {
        let mut anti_affinity = NeighbourRules::of(namespace, labels, spec).anti_affinity;
        // Keeping others off its own host does not keep them off a new node.
        anti_affinity.retain(|term| term.topology_key != HOSTNAME);
        anti_affinity.shrink_to_fit();
        Self {
            namespace: namespace.to_owned(),
            labels: texts.pairs(labels),
            node: spec.node_name.clone().unwrap_or_default(),
            is_being_deleted: false,
            anti_affinity,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiDriver {
    /// The scheduler takes only nodes for which the driver reports room for the volume.
    pub storage_capacity: bool,
    pub prevent_pod_scheduling_if_missing: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SchedulingObjects {
    pub daemon_sets: Listed<DaemonSetPod>,
    pub placed_pods: OptionalRead<Vec<PlacedPod>>,
    pub csi_drivers: Listed<CsiDriver>,
    pub storage_capacities: Listed<CSIStorageCapacity>,
    pub claims: Listed<PersistentVolumeClaim>,
    pub volumes: Listed<PersistentVolume>,
    pub storage_classes: Listed<StorageClass>,
    pub priority_classes: Listed<PriorityClass>,
    pub runtime_classes: Listed<RuntimeClass>,
}
