//! What a pod needs of a node, and what keeps it from any.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodSpec, Toleration};

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    requests::{self, Amounts},
    selection::{Constraint, keeps_off},
    settings::AutoscalerSettings,
    volumes,
};
use crate::{api::Taint, report::named};

/// A pod, or the pod that a workload would make.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub spec: PodSpec,
    /// A StatefulSet's, by the name that its first pod's claim gets.
    pub claim_templates: BTreeMap<String, PersistentVolumeClaimSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Needs {
    pub constraints: Vec<Constraint>,
    pub tolerations: Vec<Toleration>,
    pub requests: Amounts,
    /// Whichever the group.
    pub causes: Vec<Cause>,
}

impl Needs {
    pub fn of_spec(spec: &PodSpec) -> Self {
        let tolerations = spec.tolerations.clone().unwrap_or_default();
        Self {
            constraints: Constraint::all_of(spec),
            tolerations,
            requests: requests::of_pod(spec),
            causes: Vec::new(),
        }
    }

    pub fn of(pod: &Workload, objects: &SchedulingObjects, settings: &AutoscalerSettings) -> Self {
        let mut spec = Cow::Borrowed(&pod.spec);
        let unread_class = admit_runtime_class(&mut spec, objects);
        let mut needs = Self::of_spec(&spec);
        needs.causes.extend(
            [
                unread_class,
                priority(&spec, objects, settings),
                gates(&spec),
            ]
            .into_iter()
            .flatten(),
        );
        needs.causes.extend(not_modelled(&spec));

        let volumes = spec.volumes.iter().flatten().filter_map(|volume| {
            match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(claim), _) => Some((claim.claim_name.clone(), None)),
                (_, ephemeral) => Some((
                    format!("{}-{}", pod.name, volume.name),
                    Some(&ephemeral.as_ref()?.volume_claim_template.as_ref()?.spec),
                )),
            }
        });
        for (claim, template) in volumes.chain(
            pod.claim_templates
                .iter()
                .map(|(name, it)| (name.clone(), Some(it))),
        ) {
            match volumes::of_claim(&pod.namespace, &claim, template, objects) {
                Ok(constraints) => needs.constraints.extend(constraints),
                Err(cause) => needs.causes.push(*cause),
            }
        }
        needs
    }

    /// For a DaemonSet's pod, which is put on a node whether or not there is room.
    pub fn runs_on<'a>(
        &self,
        labels: &BTreeMap<String, String>,
        mut taints: impl Iterator<Item = &'a Taint>,
    ) -> bool {
        self.constraints.iter().all(|it| it.holds(labels))
            && !taints.any(|taint| keeps_off(taint, &self.tolerations))
    }
}

/// The API server has given every pod that it stored a priority, and so also its class's overhead and selectors.
fn admit_runtime_class(spec: &mut Cow<PodSpec>, objects: &SchedulingObjects) -> Option<Cause> {
    let class = match objects.runtime_classes.get(
        spec.runtime_class_name
            .as_ref()
            .filter(|_| spec.priority.is_none())?,
    ) {
        Ok(class) => class?,
        Err(problem) => return Some(Cause::unreadable("the RuntimeClasses", problem)),
    };
    let (spec, scheduling) = (spec.to_mut(), class.scheduling.clone().unwrap_or_default());
    spec.overhead = class
        .overhead
        .as_ref()
        .and_then(|overhead| overhead.pod_fixed.clone());
    spec.node_selector
        .get_or_insert_default()
        .extend(scheduling.node_selector.into_iter().flatten());
    spec.tolerations
        .get_or_insert_default()
        .extend(scheduling.tolerations.into_iter().flatten());
    None
}

fn priority(
    spec: &PodSpec,
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Option<Cause> {
    let (classes, name) = (
        &objects.priority_classes,
        spec.priority_class_name.as_deref().unwrap_or_default(),
    );
    let stops = |brief, message: String, remedy| {
        Some(Cause::new(
            CauseReason::Priority,
            name,
            AtFault::Pod,
            brief,
            &message,
            remedy,
        ))
    };
    let priority = match (spec.priority, name) {
        (Some(priority), _) => priority,
        (None, "") => {
            classes
                .find(|_, it| it.global_default == Some(true))
                .ok()??
                .value
        }
        (None, _) => match classes.get(name) {
            Ok(Some(class)) => class.value,
            Ok(None) => {
                return stops(
                    "its PriorityClass does not exist",
                    format!(
                        "Its PriorityClass {name:?} does not exist, so the pod would be refused."
                    ),
                    "Make the class, or correct its name.",
                );
            }
            Err(problem) => return Some(Cause::unreadable("the PriorityClasses", problem)),
        },
    };
    let cutoff = settings.priority_cutoff;
    let message = format!(
        "Its priority is {priority}, and the autoscaler adds no node for a pod under {cutoff}."
    );
    stops(
        "the pod's priority is too low",
        message,
        "Give it a higher priority, or lower the autoscaler's --expendable-pods-priority-cutoff.",
    )
    .filter(|_| priority < cutoff)
}

fn gates(spec: &PodSpec) -> Option<Cause> {
    let gates = spec
        .scheduling_gates
        .iter()
        .flatten()
        .map(|gate| gate.name.as_str())
        .collect::<Vec<_>>();
    let message = format!(
        "It has the scheduling {}, and the autoscaler passes over a gated pod.",
        named("gate", &gates)
    );
    Some(Cause::new(
        CauseReason::Gated,
        gates.first()?,
        AtFault::Pod,
        "the pod is gated",
        &message,
        "Ask whatever set the gate why it has not lifted it.",
    ))
}

fn not_modelled(spec: &PodSpec) -> impl Iterator<Item = Cause> {
    let affinity = spec.affinity.clone().unwrap_or_default();
    let towards = affinity
        .pod_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let away = affinity
        .pod_anti_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let mut ports = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
        .flat_map(|it| it.ports.iter().flatten());
    let features = [
        (
            "required pod affinity",
            towards.is_some_and(|terms| !terms.is_empty()),
        ),
        (
            "required pod anti-affinity",
            away.is_some_and(|terms| !terms.is_empty()),
        ),
        (
            "a DoNotSchedule topology spread",
            spec.topology_spread_constraints
                .iter()
                .flatten()
                .any(|it| it.when_unsatisfiable == "DoNotSchedule"),
        ),
        (
            "host ports",
            ports.any(|port| port.host_port > Some(0) || spec.host_network == Some(true)),
        ),
        (
            "resource claims",
            spec.resource_claims.iter().flatten().next().is_some(),
        ),
    ];
    features
        .into_iter()
        .filter(|(_, has)| *has)
        .map(|(feature, _)| {
            let message = format!("It has {feature}, which is not modelled here.");
            Cause::new(
                CauseReason::NotModelled,
                feature,
                AtFault::NotKnown,
                &format!("the pod has {feature}"),
                &message,
                "Check that part by hand.",
            )
        })
}
