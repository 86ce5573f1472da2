//! What a pod needs of a node, once the objects that it refers to are looked up.

use std::rc::Rc;

use k8s_openapi::api::node::v1::RuntimeClass;

use super::{
    cause::{Cause, Scope},
    neighbourhood::{Census, Neighbourhood},
    objects::SchedulingObjects,
    pod_causes,
    storage::StorageNeed,
    volumes::VolumeClaim,
    workload::Workload,
};
use crate::{
    autoscaler::AutoscalerSettings,
    inventory::pod::{
        PodNeeds,
        ports::HostPort,
        requests,
        selection::{Constraint, Requirement},
    },
};

/// Pods with equal needs get the same verdicts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Needs {
    /// What the pod's own spec asks for.
    pub own: PodNeeds,
    pub volume_constraints: Vec<Constraint>,
    pub storage: Vec<StorageNeed>,
    pub host_ports: Vec<HostPort>,
    pub neighbourhood: Neighbourhood,
    /// The causes that hold for every group.
    pub causes: Vec<Rc<Cause>>,
    /// The pod is meant for a node that exists, so it is not tried on new ones.
    pub has_its_node: bool,
    pub is_from_manifest: bool,
    /// The autoscaler's words, if it has recently refused the pod.
    pub refusal: Option<String>,
}

impl Needs {
    pub fn of(
        pod: &Workload,
        objects: &SchedulingObjects,
        census: &Census,
        settings: &AutoscalerSettings,
    ) -> Self {
        let spec = &pod.spec;
        let mut causes = pod_causes::all(pod, objects, settings);
        let mut own = spec.needs.clone();
        if let Some(name) = spec.runtime_class.as_ref().filter(|_| !spec.is_admitted()) {
            match objects.runtime_classes.get(name) {
                Ok(Some(class)) => apply_runtime_class(&mut own, class),
                Ok(None) => {}
                Err(problem) => causes.push(Cause::unreadable("the RuntimeClasses", problem)),
            }
        }

        let mut volume_constraints = Vec::new();
        let mut storage = Vec::new();
        for used in &spec.claims {
            match VolumeClaim::new(&pod.namespace, used).needs(objects) {
                Ok(needs) => {
                    volume_constraints.extend(needs.constraints);
                    storage.extend(needs.storage);
                }
                Err(cause) => causes.push(*cause),
            }
        }
        let neighbourhood = census.around(pod, &own, &mut causes);

        let has_its_node = pod.state.is_of_a_daemon_set || pod.state.nominated_node.is_some();
        let for_every_group = |cause: Cause| Rc::new(cause.with_scope(Scope::EveryGroup));
        Self {
            own,
            volume_constraints,
            storage,
            host_ports: spec.host_ports.clone(),
            neighbourhood,
            causes: causes.into_iter().map(for_every_group).collect(),
            has_its_node,
            is_from_manifest: !spec.is_admitted(),
            refusal: pod.state.refusal.clone(),
        }
    }

    /// All that the pod and its volumes ask of a node's labels.
    pub fn constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.own.constraints.iter().chain(&self.volume_constraints)
    }

    /// Whether a DaemonSet could take something that the pod needs, besides its place among the
    /// node's `pods`.
    pub fn competes_with_daemon_sets(&self) -> bool {
        self.own.requests.len() > 1
            || !self.host_ports.is_empty()
            || !self.neighbourhood.wanted.is_empty()
    }
}

fn apply_runtime_class(needs: &mut PodNeeds, class: &RuntimeClass) {
    if let Some(overhead) = &class.overhead {
        requests::add(
            &mut needs.requests,
            &requests::parse(overhead.pod_fixed.as_ref()),
        );
    }
    let Some(scheduling) = &class.scheduling else {
        return;
    };
    let mut selected = Vec::new();
    for (name, value) in scheduling.node_selector.iter().flatten() {
        selected.push(Requirement::one_of(name, vec![value.clone()]));
    }
    needs.constraints.push(Constraint {
        claim: None,
        terms: vec![selected],
    });
    needs
        .tolerations
        .extend(scheduling.tolerations.as_deref().unwrap_or_default());
}
