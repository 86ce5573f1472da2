//! Where a pod's volumes let it run.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
    storage::v1::StorageClass,
};

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    selection::{Constraint, Requirement},
};
use crate::{autoscaler::ZONE_LABELS, report::Problem};

/// Where one claim ties the pod to, or why it keeps the pod from every node. `template` makes the claim if it is absent.
pub(super) fn of_claim(
    namespace: &str,
    name: &str,
    template: Option<&PersistentVolumeClaimSpec>,
    objects: &SchedulingObjects,
) -> Result<Vec<Constraint>, Box<Cause>> {
    let stops = |fault: &str, remedy: &str| {
        let message = format!("Its claim {name:?} {fault}, so no node would take it.");
        Box::new(Cause::new(
            CauseReason::Volume,
            name,
            AtFault::Pod,
            &format!("the claim {name:?} {fault}"),
            &message,
            remedy,
        ))
    };
    let unreadable =
        |what: &'static str| move |problem: &Problem| Box::new(Cause::unreadable(what, problem));
    let claim = objects
        .claims
        .get(&format!("{namespace}/{name}"))
        .map_err(unreadable("the PersistentVolumeClaims"))?;
    if claim.is_some_and(|it| it.metadata.deletion_timestamp.is_some()) {
        return Err(stops("is being deleted", "Make the claim again."));
    }
    let spec = claim
        .and_then(|it| it.spec.as_ref())
        .or(template)
        .ok_or_else(|| stops("does not exist", "Make the claim, or correct its name."))?;
    if let Some(volume) = spec.volume_name.as_deref().filter(|it| !it.is_empty()) {
        let volume = objects
            .volumes
            .get(volume)
            .map_err(unreadable("the PersistentVolumes"))?;
        return Ok(of_volume(
            volume.ok_or_else(|| {
                stops(
                    "names a volume that does not exist",
                    "Make the volume, or a new claim.",
                )
            })?,
            name,
        ));
    }

    let is_default = |_: &str, it: &StorageClass| {
        it.metadata
            .annotations
            .iter()
            .flatten()
            .any(|(key, value)| key.ends_with("/is-default-class") && value == "true")
    };
    let class = spec.storage_class_name.as_ref().map_or_else(
        || objects.storage_classes.find(is_default),
        |it| objects.storage_classes.get(it),
    );
    let class = class.map_err(unreadable("the StorageClasses"))?;
    let class = class.ok_or_else(|| {
        stops(
            "is not bound, and has no StorageClass that exists",
            "Name a StorageClass that exists, or bind the claim.",
        )
    })?;
    let is_made = |claim: &PersistentVolumeClaim| claim.metadata.uid.is_some();
    match class.volume_binding_mode.as_deref() {
        Some("WaitForFirstConsumer") if class.provisioner == "kubernetes.io/no-provisioner" => {
            Err(stops(
                "waits for a local volume, which a new node does not have",
                "Add a node with such a volume by hand.",
            ))
        }
        Some("WaitForFirstConsumer") => {
            let terms = class.allowed_topologies.iter().flatten().map(|term| {
                term.match_label_expressions
                    .iter()
                    .flatten()
                    .map(|it| Requirement::one_of(&it.key, it.values.clone()))
                    .collect::<Vec<_>>()
            });
            let constraint = Constraint {
                claim: Some(name.to_owned()),
                terms: terms.collect(),
            };
            Ok(Vec::from_iter(
                Some(constraint).filter(|it| !it.terms.is_empty()),
            ))
        }
        _ if claim.is_some_and(is_made) => Err(stops(
            "is not bound yet",
            "See the claim's Events for why it gets no volume.",
        )),
        _ => {
            let (message, remedy) = (
                format!(
                    "Its claim {name:?} will be bound at once, in a zone that is not known yet."
                ),
                "Use a StorageClass with volumeBindingMode: WaitForFirstConsumer.",
            );
            Err(Box::new(Cause::new(
                CauseReason::NotModelled,
                name,
                AtFault::NotKnown,
                "the volume's zone is not known yet",
                &message,
                remedy,
            )))
        }
    }
}

fn of_volume(volume: &PersistentVolume, claim: &str) -> Vec<Constraint> {
    let required = volume
        .spec
        .as_ref()
        .and_then(|it| it.node_affinity.as_ref()?.required.as_ref());
    // Older volumes name their zones in a label.
    let zones = volume
        .metadata
        .labels
        .iter()
        .flatten()
        .filter(|(name, _)| ZONE_LABELS[..2].contains(&name.as_str()));
    let zones = zones.map(|(name, zones)| {
        Requirement::one_of(name, zones.split("__").map(str::to_owned).collect())
    });
    let by_label = Constraint {
        claim: Some(claim.to_owned()),
        terms: vec![zones.collect()],
    };
    required
        .map(|it| Constraint::of_selector(it, Some(claim.to_owned())))
        .into_iter()
        .chain([by_label])
        .collect()
}
