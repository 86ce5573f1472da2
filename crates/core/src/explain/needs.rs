//! What a pod needs of a node.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaimSpec, PodSpec},
    node::v1::RuntimeClass,
};

use super::{cause::Cause, objects::SchedulingObjects, pod_causes, volumes::VolumeClaim};
use crate::{
    autoscaler::{AutoscalerSettings, RealNode, TemplateNode},
    inventory::pod::{
        PodNeeds,
        requests::{self, Amounts},
        selection::Constraint,
        tolerations::Tolerations,
    },
    report::Problem,
};

/// A pod, or the pod that a workload would make.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub spec: PodSpec,
    /// A StatefulSet's claim templates, by the name that its first pod's claim gets.
    pub claim_templates: BTreeMap<String, PersistentVolumeClaimSpec>,
}

impl Workload {
    pub fn has_volume_claims(&self) -> bool {
        !self.volume_claims().is_empty()
    }

    /// Whether the API server has already applied the pod's PriorityClass and RuntimeClass. It
    /// gives a priority to every pod that it stores, while a manifest has none.
    pub fn is_admitted(&self) -> bool {
        self.spec.priority.is_some()
    }

    fn volume_claims(&self) -> Vec<VolumeClaim<'_>> {
        let mut claims = Vec::new();
        let mut add = |name, template| {
            claims.push(VolumeClaim {
                namespace: &self.namespace,
                name,
                template,
            });
        };
        for volume in self.spec.volumes.iter().flatten() {
            if let Some(claim) = &volume.persistent_volume_claim {
                add(claim.claim_name.clone(), None);
            } else if let Some(ephemeral) = &volume.ephemeral
                && let Some(template) = &ephemeral.volume_claim_template
            {
                let name = format!("{}-{}", self.name, volume.name);
                add(name, Some(&template.spec));
            }
        }
        for (name, template) in &self.claim_templates {
            add(name.clone(), Some(template));
        }
        claims
    }

    /// The RuntimeClass that the API server has yet to apply to the pod.
    fn runtime_class<'a>(
        &self,
        objects: &'a SchedulingObjects,
    ) -> Result<Option<&'a RuntimeClass>, &'a Problem> {
        match &self.spec.runtime_class_name {
            Some(name) if !self.is_admitted() => objects.runtime_classes.get(name),
            _ => Ok(None),
        }
    }
}

/// Pods with equal needs get the same verdicts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Needs {
    pub constraints: Vec<Constraint>,
    pub tolerations: Tolerations,
    pub requests: Amounts,
    /// The causes that hold for every group.
    pub causes: Vec<Cause>,
    /// What the controller would see of a manifest's pod, once that is pending.
    pub once_pending: Option<PodNeeds>,
}

impl Needs {
    /// What the spec itself asks for, with no look at other objects.
    pub fn of_spec(spec: &PodSpec) -> Self {
        Self {
            constraints: Constraint::all_of(spec),
            tolerations: Tolerations::of(spec),
            requests: requests::of_pod(spec),
            causes: Vec::new(),
            once_pending: None,
        }
    }

    pub fn of(pod: &Workload, objects: &SchedulingObjects, settings: &AutoscalerSettings) -> Self {
        let mut spec = Cow::Borrowed(&pod.spec);
        let mut causes = Vec::new();
        match pod.runtime_class(objects) {
            Ok(Some(class)) => apply_runtime_class(spec.to_mut(), class),
            Ok(None) => {}
            Err(problem) => causes.push(Cause::unreadable("the RuntimeClasses", problem)),
        }
        causes.extend(pod_causes::all(&spec, objects, settings));

        let mut needs = Self {
            causes,
            once_pending: (!pod.is_admitted()).then(|| PodNeeds::of(&spec)),
            ..Self::of_spec(&spec)
        };
        for claim in pod.volume_claims() {
            match claim.constraints(objects) {
                Ok(constraints) => needs.constraints.extend(constraints),
                Err(cause) => needs.causes.push(*cause),
            }
        }
        needs
    }

    /// Whether the pod asks for anything besides its place among the node's `pods`.
    pub fn has_requests(&self) -> bool {
        self.requests.len() > 1
    }

    /// Whether the node's labels and taints suit the pod. That is all that a DaemonSet asks.
    pub fn selects_template_node(&self, node: &TemplateNode) -> bool {
        let mut taints = node.taints.iter();
        self.accepts_labels(|name| node.label(name))
            && taints.all(|taint| self.tolerations.allow(&taint.value))
    }

    /// The same for the real node. A label that is not known counts as absent here, since leaving
    /// a DaemonSet out never calls a pod too large.
    pub fn selects_real_node(&self, node: &RealNode) -> bool {
        self.accepts_labels(|name| node.label_value(name))
            && node.taints().all(|taint| self.tolerations.allow(taint))
    }

    /// `label` gives the value that a node has for a label's name.
    pub fn accepts_labels<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.constraints.iter().all(|it| it.holds(&label))
    }
}

fn apply_runtime_class(spec: &mut PodSpec, class: &RuntimeClass) {
    spec.overhead = class.overhead.as_ref().and_then(|it| it.pod_fixed.clone());
    let scheduling = class.scheduling.clone().unwrap_or_default();
    if let Some(selector) = scheduling.node_selector {
        spec.node_selector.get_or_insert_default().extend(selector);
    }
    if let Some(tolerations) = scheduling.tolerations {
        spec.tolerations.get_or_insert_default().extend(tolerations);
    }
}
