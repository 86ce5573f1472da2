//! Causes that lie in a node's taints.

use k8s_openapi::api::core::v1::Toleration;
use serde_json::json;

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    imagined::Origin,
    selection::keeps_off,
    settings::AutoscalerSettings,
};
use crate::{
    api::Taint,
    autoscaler::is_startup_taint,
    inventory::keys::Facet,
    report::{plain_or_quoted, printable_json},
};

fn shown(Taint { key, value, effect }: &Taint) -> String {
    plain_or_quoted(&format!(
        "{key}{}{value}:{effect:?}",
        if value.is_empty() { "" } else { "=" }
    ))
    .trim_matches('"')
    .to_owned()
}

fn toleration(taint: &Taint) -> String {
    let toleration = json!([{"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect}]);
    format!(
        "If it is meant to run there, add to the pod:\n    tolerations: {}",
        printable_json(&toleration.to_string())
    )
}

impl GroupModel<'_> {
    pub(super) fn taint_causes(&self, tolerations: &[Toleration]) -> impl Iterator<Item = Cause> {
        self.imagined
            .taints
            .iter()
            .filter(|(taint, _)| keeps_off(taint, tolerations))
            .map(|(taint, origin)| {
                let (name, whence) = (
                    taint.key.as_str(),
                    self.imagined.whence(Facet::Taint, &taint.key, *origin),
                );
                let tag = self
                    .tags
                    .get(&Facet::Taint.key(name))
                    .filter(|_| *origin == Origin::AsgTag);
                let is_real = self.real.taints.contains(taint);
                let is_shed = *origin == Origin::Eks
                    && !is_real
                    && !self.real.taints.iter().any(|it| it.key == name);
                let (at_fault, more, remedy) = match tag.and_then(|tag| tag.false_since.as_ref()) {
                    Some(cause) => (
                        AtFault::Autoscaler,
                        format!("That tag is false: {cause}."),
                        self.correction(Facet::Taint, name, *origin, None),
                    ),
                    None if is_shed || is_startup_taint(name) => {
                        let remedy = format!(
                            "Give the autoscaler this flag:\n    --startup-taint={}",
                            plain_or_quoted(name)
                        );
                        (
                            AtFault::Autoscaler,
                            "Nodes shed that taint as they start.".to_owned(),
                            remedy,
                        )
                    }
                    None if is_real || *origin != Origin::AsgTag => (
                        AtFault::Pod,
                        "Its nodes have that taint.".to_owned(),
                        toleration(taint),
                    ),
                    None => {
                        let remedy = format!(
                            "{}\nIf the tag is wrong: {}",
                            toleration(taint),
                            self.correction(Facet::Taint, name, *origin, None)
                        );
                        (
                            AtFault::NotKnown,
                            "Whether its nodes have it is not known until one has run.".to_owned(),
                            remedy,
                        )
                    }
                };
                let message = format!(
                    "It does not tolerate {}, which the autoscaler imagines{whence}. {more}",
                    shown(taint)
                );
                Cause::new(
                    CauseReason::Taint,
                    name,
                    at_fault,
                    &format!("the taint {} is not tolerated", shown(taint)),
                    &message,
                    &remedy,
                )
            })
    }

    pub(super) fn taints_in_vain(
        &self,
        tolerations: &[Toleration],
        settings: &AutoscalerSettings,
    ) -> impl Iterator<Item = Cause> {
        self.real
            .taints
            .iter()
            .filter(|taint| keeps_off(taint, tolerations) && !settings.ignores_taint(&taint.key))
            .map(|taint| {
                let message = format!(
                    "It does not tolerate {}, which a real node has and the autoscaler does not imagine.",
                    shown(taint)
                );
                let remedy = format!(
                    "{}\n{}",
                    toleration(taint),
                    self.correction(Facet::Taint, &taint.key, Origin::Assumed, Some(""))
                );
                Cause::new(
                    CauseReason::InVain,
                    &taint.key,
                    AtFault::Autoscaler,
                    &format!("real nodes have the taint {}", shown(taint)),
                    &message,
                    &remedy,
                )
            })
    }
}
