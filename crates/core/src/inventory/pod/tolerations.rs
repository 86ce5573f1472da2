//! Tolerations, by Kubernetes' own rules.

use k8s_openapi::api::core::v1::{self, PodSpec};

use crate::{
    api::{Effect, Taint},
    inventory::taint::effect_name,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tolerations(Vec<Toleration>);

/// A field that is `None` matches any taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Toleration {
    key: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Tolerations {
    pub fn of(spec: &PodSpec) -> Self {
        let tolerations = spec.tolerations.iter().flatten();
        Self(tolerations.filter_map(Toleration::new).collect())
    }

    pub fn extend(&mut self, others: &[v1::Toleration]) {
        self.0.extend(others.iter().filter_map(Toleration::new));
    }

    /// Adds the toleration that EKS gives a pod for a device that it asks for.
    pub fn add_for_device(&mut self, resource: &str) {
        self.0.push(Toleration {
            key: Some(resource.to_owned()),
            value: None,
            effect: Some(effect_name(Effect::NoSchedule).to_owned()),
        });
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the pod may run on a node that has this taint.
    pub fn allow(&self, taint: &Taint) -> bool {
        taint.effect == Effect::PreferNoSchedule || self.0.iter().any(|it| it.matches(taint))
    }
}

impl Toleration {
    /// A toleration with an unknown operator matches nothing, and is left out.
    fn new(toleration: &v1::Toleration) -> Option<Self> {
        let value = match toleration.operator.as_deref().unwrap_or_default() {
            "Exists" => None,
            "" | "Equal" => Some(toleration.value.clone().unwrap_or_default()),
            _ => return None,
        };
        Some(Self {
            key: toleration.key.clone().filter(|key| !key.is_empty()),
            value,
            effect: toleration.effect.clone().filter(|it| !it.is_empty()),
        })
    }

    fn matches(&self, taint: &Taint) -> bool {
        let effect = effect_name(taint.effect);
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|it| *it == taint.value)
            && self.effect.as_ref().is_none_or(|it| it == effect)
    }
}
