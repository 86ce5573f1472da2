//! All of a pod's spec that decides where the pod can run.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodSpec};

use super::{
    claims::{ClaimRequest, UsedClaim},
    label_selector::Labels,
    needs::{BYTES_PER_ITEM, PodNeeds},
    neighbours::NeighbourRules,
    ports::HostPort,
    requests,
};

pub(crate) const DEFAULT_SCHEDULER: &str = "default-scheduler";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchedulingSpec {
    pub(crate) needs: PodNeeds,
    pub(crate) neighbours: NeighbourRules,
    pub(crate) host_ports: Vec<HostPort>,
    pub(crate) claims: Vec<UsedClaim>,
    pub(crate) has_resource_claims: bool,
    pub(crate) priority: Option<i32>,
    pub(crate) priority_class: Option<String>,
    pub(crate) runtime_class: Option<String>,
    pub(crate) scheduler: String,
    pub(crate) gates: Vec<String>,
}

impl SchedulingSpec {
    /// `namespace`, `name` and `labels` are the pod's own, which parts of a spec refer to.
    pub fn of(namespace: &str, name: &str, labels: &Labels, spec: &PodSpec) -> Self {
        let unless_empty = |text: &Option<String>| text.clone().filter(|it| !it.is_empty());
        let gates = spec.scheduling_gates.iter().flatten();
        let mut scheduling = Self {
            needs: PodNeeds::of(spec),
            neighbours: NeighbourRules::of(namespace, labels, spec),
            host_ports: HostPort::all_of(spec),
            claims: UsedClaim::all_of(name, spec),
            has_resource_claims: spec
                .resource_claims
                .as_ref()
                .is_some_and(|it| !it.is_empty()),
            priority: spec.priority,
            priority_class: unless_empty(&spec.priority_class_name),
            runtime_class: unless_empty(&spec.runtime_class_name),
            scheduler: unless_empty(&spec.scheduler_name).unwrap_or(DEFAULT_SCHEDULER.to_owned()),
            gates: gates.map(|gate| gate.name.clone()).collect(),
        };
        if !scheduling.is_admitted() {
            scheduling.tolerate_requested_devices();
        }
        scheduling
    }

    /// EKS does this for every pod that it stores, with the plugin ExtendedResourceToleration.
    fn tolerate_requested_devices(&mut self) {
        for resource in self.needs.requests.keys() {
            if requests::is_extended(resource) {
                self.needs.tolerations.add_for_device(resource);
            }
        }
    }

    /// Adds a claim that a StatefulSet makes from one of its templates.
    pub fn add_claim(&mut self, name: String, template: &PersistentVolumeClaimSpec) {
        self.claims.push(UsedClaim {
            name,
            template: Some(ClaimRequest::of(template)),
        });
    }

    /// Whether the API server has already applied the pod's PriorityClass and RuntimeClass. It
    /// gives a priority to every pod that it stores, while a manifest has none.
    pub fn is_admitted(&self) -> bool {
        self.priority.is_some()
    }

    pub fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.claims.iter().map(|claim| claim.name.as_str())
    }

    pub fn awaits_runtime_class(&self) -> bool {
        self.runtime_class.is_some() && !self.is_admitted()
    }

    pub fn needs(&self) -> &PodNeeds {
        &self.needs
    }

    /// About how much memory this takes.
    pub(crate) fn bytes(&self) -> usize {
        let mut texts = self.neighbours.texts();
        texts.extend(&self.gates);
        texts.extend(self.claims.iter().map(|claim| &claim.name));
        let of_texts: usize = texts.iter().map(|text| BYTES_PER_ITEM + text.len()).sum();
        let of_ports = 2 * BYTES_PER_ITEM * self.host_ports.len();
        size_of::<Self>() + self.needs.bytes() + of_texts + of_ports
    }
}
