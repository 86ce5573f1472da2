//! The PersistentVolumeClaims that a pod uses.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodSpec};

use super::requests;
use crate::inventory::quantity::Amount;

/// What a claim asks for, as far as that decides where its pod can run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClaimRequest {
    /// `None` asks for the default class.
    pub storage_class: Option<String>,
    /// The volume that the claim is bound to.
    pub volume: Option<String>,
    pub size: Amount,
}

impl ClaimRequest {
    pub fn of(spec: &PersistentVolumeClaimSpec) -> Self {
        let resources = spec.resources.as_ref();
        let requests = requests::parse(resources.and_then(|it| it.requests.as_ref()));
        Self {
            storage_class: spec.storage_class_name.clone(),
            volume: spec.volume_name.clone().filter(|name| !name.is_empty()),
            size: requests.get("storage").copied().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UsedClaim {
    pub name: String,
    /// What Kubernetes makes the claim from, if it does not exist yet.
    pub template: Option<ClaimRequest>,
}

impl UsedClaim {
    pub fn all_of(pod_name: &str, spec: &PodSpec) -> Vec<Self> {
        let mut claims = Vec::new();
        for volume in spec.volumes.iter().flatten() {
            if let Some(claim) = &volume.persistent_volume_claim {
                claims.push(Self {
                    name: claim.claim_name.clone(),
                    template: None,
                });
            } else if let Some(ephemeral) = &volume.ephemeral
                && let Some(template) = &ephemeral.volume_claim_template
            {
                claims.push(Self {
                    name: format!("{pod_name}-{}", volume.name),
                    template: Some(ClaimRequest::of(&template.spec)),
                });
            }
        }
        claims
    }
}
