//! A pod that is asked about.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;

use crate::{
    autoscaler::HOSTNAME,
    inventory::pod::{Labels, SchedulingSpec},
};

/// A pod, or the pod that a manifest would make.
#[derive(Clone, Debug)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    pub spec: Arc<SchedulingSpec>,
    pub state: PodState,
}

/// What has happened to a pod so far. Nothing has happened to the pod of a manifest.
#[derive(Clone, Debug, Default)]
pub struct PodState {
    /// Its scheduler has tried it, and has found no node.
    pub is_unschedulable: bool,
    pub is_of_a_daemon_set: bool,
    /// The node on which the scheduler is evicting other pods to make room.
    pub nominated_node: Option<String>,
    /// The node that it has already.
    pub node: Option<String>,
    /// The message of the autoscaler's recent `NotTriggerScaleUp` Event.
    pub refusal: Option<String>,
}

impl Workload {
    pub fn new(namespace: &str, name: &str, labels: Labels, spec: &PodSpec) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            spec: Arc::new(SchedulingSpec::of(namespace, name, &labels, spec)),
            labels,
            state: PodState {
                node: spec.node_name.clone().filter(|name| !name.is_empty()),
                ..PodState::default()
            },
        }
    }

    /// Whether the pod's own rules depend on where other pods run. A rule that keeps it apart by
    /// host does not, because no other pod runs on a new node.
    pub fn depends_on_placed_pods(&self) -> bool {
        let rules = &self.spec.neighbours;
        let apart = rules.anti_affinity.iter().map(|term| &term.topology_key);
        let spread = rules.spreads.iter().map(|spread| &spread.topology_key);
        !rules.affinity.is_empty() || apart.chain(spread).any(|key| key != HOSTNAME)
    }

    /// The namespaces whose pods the pod's own rules look at, or `None` if that may be any.
    pub fn namespaces_looked_at(&self) -> Option<Vec<&str>> {
        let rules = &self.spec.neighbours;
        let mut namespaces = vec![self.namespace.as_str()];
        for term in rules.affinity.iter().chain(&rules.anti_affinity) {
            namespaces.extend(term.listed_namespaces()?.iter().map(String::as_str));
        }
        Some(namespaces)
    }
}
