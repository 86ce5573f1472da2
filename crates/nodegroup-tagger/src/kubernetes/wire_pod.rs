//! A pod, with only the fields that decide where it can run.
//!
//! A pod's environment and commands may hold secrets. They are skipped as the pod is parsed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{
        self, Affinity, ContainerPort, EphemeralVolumeSource, PersistentVolumeClaimVolumeSource,
        PodResourceClaim, PodSchedulingGate, PodSpec, ResourceRequirements, Toleration,
        TopologySpreadConstraint,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Time},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use nodegroup_tagger_core::explain::{WaitingPod, Workload};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = v1::Pod)]
#[serde(default)]
pub struct WirePod {
    pub metadata: ObjectMeta,
    pub spec: WireSpec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WireSpec {
    node_name: Option<String>,
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Option<Affinity>,
    topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    tolerations: Option<Vec<Toleration>>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Option<ResourceRequirements>,
    resource_claims: Option<Vec<PodResourceClaim>>,
    overhead: Option<BTreeMap<String, Quantity>>,
    host_network: Option<bool>,
    volumes: Vec<Volume>,
    priority: Option<i32>,
    priority_class_name: Option<String>,
    runtime_class_name: Option<String>,
    scheduler_name: Option<String>,
    scheduling_gates: Option<Vec<PodSchedulingGate>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Option<ResourceRequirements>,
    restart_policy: Option<String>,
    ports: Option<Vec<ContainerPort>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<Box<EphemeralVolumeSource>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    nominated_node_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    last_transition_time: Option<Time>,
}

impl WirePod {
    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_of_a_daemon_set(&self) -> bool {
        self.owner_references()
            .iter()
            .any(|owner| owner.kind == "DaemonSet")
    }

    /// Since when its scheduler has found no node for the pod, if that is so.
    pub fn unschedulable_since(&self) -> Option<Timestamp> {
        let is_unschedulable = |it: &&Condition| {
            it.r#type == "PodScheduled" && it.status == "False" && it.reason == "Unschedulable"
        };
        let condition = self.status.conditions.iter().find(is_unschedulable)?;
        let since = condition.last_transition_time.as_ref();
        let time = since.or(self.metadata.creation_timestamp.as_ref());
        Some(time.map(|time| time.0).unwrap_or_default())
    }

    pub fn into_workload(self) -> Workload {
        let is_unschedulable = self.unschedulable_since().is_some();
        let is_of_a_daemon_set = self.is_of_a_daemon_set();
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let mut workload = Workload::new(
            &metadata.namespace.unwrap_or_default(),
            &metadata.name.unwrap_or_default(),
            metadata.labels.unwrap_or_default(),
            &spec.into(),
        );
        let state = &mut workload.state;
        // A pod that has its node is asked about as if it had yet to get one.
        state.is_unschedulable = is_unschedulable || state.node.is_some();
        state.is_of_a_daemon_set = is_of_a_daemon_set;
        if state.node.is_none() && !status.nominated_node_name.is_empty() {
            state.nominated_node = Some(status.nominated_node_name);
        }
        workload
    }

    /// Returns `None` unless the pod is unschedulable and is here to stay.
    pub fn into_waiting(self) -> Option<WaitingPod> {
        let unschedulable_since = self
            .unschedulable_since()
            .filter(|_| !self.is_being_deleted())?;
        let uid = self.uid().unwrap_or_default();
        let mut owners = self.owner_references().iter();
        let controller = owners.find(|owner| owner.controller == Some(true));
        let owner = controller.or(self.owner_references().first());
        Some(WaitingPod {
            owner: owner.map_or(&uid, |owner| &owner.uid).clone(),
            uid,
            unschedulable_since,
            workload: self.into_workload(),
        })
    }
}

impl From<WireSpec> for PodSpec {
    fn from(spec: WireSpec) -> Self {
        let container = |it: Container| v1::Container {
            resources: it.resources,
            restart_policy: it.restart_policy,
            ports: it.ports,
            ..v1::Container::default()
        };
        let volume = |it: Volume| v1::Volume {
            name: it.name,
            persistent_volume_claim: it.persistent_volume_claim,
            ephemeral: it.ephemeral.map(|source| *source),
            ..v1::Volume::default()
        };
        Self {
            node_name: spec.node_name,
            node_selector: spec.node_selector,
            affinity: spec.affinity,
            topology_spread_constraints: spec.topology_spread_constraints,
            tolerations: spec.tolerations,
            init_containers: Some(spec.init_containers.into_iter().map(container).collect()),
            containers: spec.containers.into_iter().map(container).collect(),
            resources: spec.resources,
            resource_claims: spec.resource_claims,
            overhead: spec.overhead,
            host_network: spec.host_network,
            volumes: Some(spec.volumes.into_iter().map(volume).collect()),
            priority: spec.priority,
            priority_class_name: spec.priority_class_name,
            runtime_class_name: spec.runtime_class_name,
            scheduler_name: spec.scheduler_name,
            scheduling_gates: spec.scheduling_gates,
            ..Self::default()
        }
    }
}
