//! Where a pod's volumes let it run.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaimSpec},
    storage::v1::StorageClass,
};

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    remedy::Remedy,
};
use crate::{
    autoscaler::KUBERNETES_ZONE_LABELS,
    inventory::pod::selection::{Constraint, Requirement},
    report::Problem,
};

/// The error is the cause that keeps the pod from every node.
type OrCause<T> = Result<T, Box<Cause>>;

/// A PersistentVolumeClaim that a pod uses.
pub(super) struct VolumeClaim<'a> {
    pub namespace: &'a str,
    pub name: String,
    /// What Kubernetes makes the claim from, if it does not exist yet.
    pub template: Option<&'a PersistentVolumeClaimSpec>,
}

impl VolumeClaim<'_> {
    /// What the claim asks of the pod's node.
    pub fn constraints(&self, objects: &SchedulingObjects) -> OrCause<Vec<Constraint>> {
        let key = format!("{}/{}", self.namespace, self.name);
        let claim = readable(objects.claims.get(&key), "the PersistentVolumeClaims")?;
        if claim.is_some_and(|it| it.metadata.deletion_timestamp.is_some()) {
            return Err(self.blocks("is being deleted", "Make the claim again."));
        }
        let Some(spec) = claim.and_then(|it| it.spec.as_ref()).or(self.template) else {
            return Err(self.blocks("does not exist", "Make the claim, or correct its name."));
        };

        match spec.volume_name.as_deref() {
            Some(volume) if !volume.is_empty() => self.when_bound(volume, objects),
            _ => {
                // A claim from a file has no uid.
                let is_in_cluster = claim.is_some_and(|it| it.metadata.uid.is_some());
                self.when_unbound(self.storage_class(spec, objects)?, is_in_cluster)
            }
        }
    }

    fn when_bound(&self, volume: &str, objects: &SchedulingObjects) -> OrCause<Vec<Constraint>> {
        let Some(volume) = readable(objects.volumes.get(volume), "the PersistentVolumes")? else {
            return Err(self.blocks(
                "names a volume that does not exist",
                "Make the volume, or a new claim.",
            ));
        };
        let mut constraints = Vec::new();
        if let Some(spec) = &volume.spec
            && let Some(affinity) = &spec.node_affinity
            && let Some(selector) = &affinity.required
        {
            constraints.push(Constraint::of_selector(selector, Some(self.name.clone())));
        }
        constraints.push(self.constraint(vec![zones_in_labels(volume)]));
        Ok(constraints)
    }

    fn storage_class<'a>(
        &self,
        spec: &PersistentVolumeClaimSpec,
        objects: &'a SchedulingObjects,
    ) -> OrCause<&'a StorageClass> {
        let class = match &spec.storage_class_name {
            Some(name) => objects.storage_classes.get(name),
            None => objects.storage_classes.find(is_default_class),
        };
        match readable(class, "the StorageClasses")? {
            Some(class) => Ok(class),
            None => Err(self.blocks(
                "is not bound, and has no StorageClass that exists",
                "Name a StorageClass that exists, or bind the claim.",
            )),
        }
    }

    fn when_unbound(&self, class: &StorageClass, is_in_cluster: bool) -> OrCause<Vec<Constraint>> {
        let waits_for_pod = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
        if !waits_for_pod && is_in_cluster {
            return Err(self.blocks(
                "is not bound yet",
                "See the claim's Events for why it gets no volume.",
            ));
        }
        if !waits_for_pod {
            return Err(self.zone_is_not_known());
        }
        if class.provisioner == "kubernetes.io/no-provisioner" {
            return Err(self.blocks(
                "waits for a local volume, which a new node does not have",
                "Add a node with such a volume by hand.",
            ));
        }
        let terms = allowed_topologies(class);
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![self.constraint(terms)])
    }

    fn constraint(&self, terms: Vec<Vec<Requirement>>) -> Constraint {
        Constraint {
            claim: Some(self.name.clone()),
            terms,
        }
    }

    /// `trouble` completes the sentence "The claim ...".
    fn blocks(&self, trouble: &str, advice: &str) -> Box<Cause> {
        let name = &self.name;
        Box::new(Cause {
            reason: CauseReason::Volume,
            name: name.clone(),
            at_fault: AtFault::Pod,
            message: format!("The claim {name:?} {trouble}, so no node would take the pod."),
            remedy: Remedy::new(advice),
            summary: format!("the claim {name:?} {trouble}"),
        })
    }

    fn zone_is_not_known(&self) -> Box<Cause> {
        let name = &self.name;
        Box::new(Cause {
            reason: CauseReason::NotModelled,
            name: name.clone(),
            at_fault: AtFault::NotKnown,
            message: format!(
                "The claim {name:?} will be bound at once, in a zone that is not known yet."
            ),
            remedy: Remedy::new("Use a StorageClass with volumeBindingMode: WaitForFirstConsumer."),
            summary: "the volume's zone is not known yet".to_owned(),
        })
    }
}

fn readable<T>(lookup: Result<T, &Problem>, what: &str) -> OrCause<T> {
    lookup.map_err(|problem| Box::new(Cause::unreadable(what, problem)))
}

fn is_default_class(class: &StorageClass) -> bool {
    let mut annotations = class.metadata.annotations.iter().flatten();
    annotations.any(|(key, value)| key.ends_with("/is-default-class") && value == "true")
}

fn allowed_topologies(class: &StorageClass) -> Vec<Vec<Requirement>> {
    let mut terms = Vec::new();
    for topology in class.allowed_topologies.iter().flatten() {
        let mut term = Vec::new();
        for label in topology.match_label_expressions.iter().flatten() {
            term.push(Requirement::one_of(&label.key, label.values.clone()));
        }
        terms.push(term);
    }
    terms
}

/// An older volume names its zones in a label, with two underscores between them.
fn zones_in_labels(volume: &PersistentVolume) -> Vec<Requirement> {
    let mut requirements = Vec::new();
    for (name, value) in volume.metadata.labels.iter().flatten() {
        if KUBERNETES_ZONE_LABELS.contains(&name.as_str()) {
            let zones = value.split("__").map(str::to_owned).collect();
            requirements.push(Requirement::one_of(name, zones));
        }
    }
    requirements
}
