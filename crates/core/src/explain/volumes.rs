//! Where a pod's volumes let it run.

use std::cmp::Reverse;

use jiff::Timestamp;
use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::StorageClass};

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    storage::StorageNeed,
};
use crate::{
    autoscaler::KUBERNETES_ZONE_LABELS,
    inventory::pod::{
        claims::{ClaimRequest, UsedClaim},
        selection::{Constraint, Requirement},
    },
    report::Problem,
};

/// The error is the cause that keeps the pod from every node.
type OrCause<T> = Result<T, Box<Cause>>;

/// What one claim asks of the pod's node.
#[derive(Default)]
pub(super) struct ClaimNeeds {
    pub constraints: Vec<Constraint>,
    pub storage: Option<StorageNeed>,
}

/// A PersistentVolumeClaim that a pod uses.
pub(super) struct VolumeClaim<'a> {
    namespace: &'a str,
    name: &'a str,
    template: Option<&'a ClaimRequest>,
}

impl<'a> VolumeClaim<'a> {
    pub fn new(namespace: &'a str, used: &'a UsedClaim) -> Self {
        Self {
            namespace,
            name: &used.name,
            template: used.template.as_ref(),
        }
    }

    pub fn needs(&self, objects: &SchedulingObjects) -> OrCause<ClaimNeeds> {
        let key = format!("{}/{}", self.namespace, self.name);
        let claim = readable(objects.claims.get(&key), "the PersistentVolumeClaims")?;
        if claim.is_some_and(|it| it.metadata.deletion_timestamp.is_some()) {
            return Err(self.blocks("is being deleted", "Create the claim again."));
        }
        let request = claim.and_then(|it| it.spec.as_ref()).map(ClaimRequest::of);
        let Some(request) = request.as_ref().or(self.template) else {
            return Err(self.blocks("does not exist", "Create the claim, or correct its name."));
        };
        if let Some(volume) = &request.volume {
            return self.when_bound(volume, objects);
        }

        let class = self.storage_class(request, objects)?;
        // A claim from a file has no uid.
        let is_in_cluster = claim.is_some_and(|it| it.metadata.uid.is_some());
        Ok(ClaimNeeds {
            constraints: self.when_unbound(class, is_in_cluster)?,
            storage: Some(StorageNeed::of_unbound(
                self.name,
                class,
                request.size,
                objects,
            )?),
        })
    }

    fn when_bound(&self, volume: &str, objects: &SchedulingObjects) -> OrCause<ClaimNeeds> {
        let Some(volume) = readable(objects.volumes.get(volume), "the PersistentVolumes")? else {
            return Err(self.blocks(
                "names a volume that does not exist",
                "Create the volume, or a new claim.",
            ));
        };
        let mut needs = ClaimNeeds::default();
        if let Some(spec) = &volume.spec {
            if let Some(affinity) = &spec.node_affinity
                && let Some(selector) = &affinity.required
            {
                let claim = Some(self.name.to_owned());
                needs
                    .constraints
                    .push(Constraint::of_selector(selector, claim));
            }
            if let Some(csi) = &spec.csi {
                needs.storage = Some(StorageNeed::of_bound(self.name, &csi.driver, objects));
            }
        }
        needs
            .constraints
            .push(self.constraint(vec![zones_in_labels(volume)]));
        Ok(needs)
    }

    fn storage_class<'o>(
        &self,
        request: &ClaimRequest,
        objects: &'o SchedulingObjects,
    ) -> OrCause<&'o StorageClass> {
        let classes = &objects.storage_classes;
        let class = match &request.storage_class {
            Some(name) => classes.get(name),
            None => classes.found_or_problem(newest_default(classes.by_name.values())),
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
            claim: Some(self.name.to_owned()),
            terms,
        }
    }

    /// `trouble` completes the sentence "The claim ...".
    fn blocks(&self, trouble: &str, advice: &str) -> Box<Cause> {
        let name = self.name;
        let cause = Cause::new(CauseReason::Volume, name, AtFault::Pod)
            .saying(format!(
                "The claim {name:?} {trouble}, so no node would take the pod."
            ))
            .advising(advice);
        Box::new(cause)
    }

    fn zone_is_not_known(&self) -> Box<Cause> {
        let name = self.name;
        let cause = Cause::new(CauseReason::NotModelled, name, AtFault::NotKnown)
            .saying(format!(
                "The claim {name:?} will be bound at once, in a zone that is not known yet."
            ))
            .advising("Use a StorageClass with volumeBindingMode: WaitForFirstConsumer.");
        Box::new(cause)
    }
}

/// Of several default classes, Kubernetes takes the newest. One from a file has yet to be created.
fn newest_default<'a>(classes: impl Iterator<Item = &'a StorageClass>) -> Option<&'a StorageClass> {
    let created = |class: &StorageClass| match &class.metadata.creation_timestamp {
        Some(time) => time.0,
        None => Timestamp::MAX,
    };
    let defaults = classes.filter(|class| is_default_class(class));
    defaults.min_by_key(|class| Reverse(created(class)))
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
