//! Causes that lie in the pod alone, and so hold for every group.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec};

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    remedy::Remedy,
};
use crate::{autoscaler::AutoscalerSettings, report::named};

pub(super) fn all(
    spec: &PodSpec,
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Vec<Cause> {
    let mut causes = Vec::new();
    causes.extend(priority_cause(spec, objects, settings));
    causes.extend(gated(spec));
    for feature in features_not_modelled(spec) {
        causes.push(Cause {
            reason: CauseReason::NotModelled,
            name: feature.to_owned(),
            at_fault: AtFault::NotKnown,
            message: format!("The pod has {feature}, which is not modelled here."),
            remedy: Remedy::new("Check that part by hand."),
            summary: format!("the pod has {feature}"),
        });
    }
    causes
}

fn priority_cause(
    spec: &PodSpec,
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Option<Cause> {
    let classes = &objects.priority_classes;
    let class_name = spec.priority_class_name.as_deref().unwrap_or_default();
    let priority = if let Some(priority) = spec.priority {
        priority
    } else if class_name.is_empty() {
        let default_class = classes.find(|class| class.global_default == Some(true));
        default_class.ok()??.value
    } else {
        match classes.get(class_name) {
            Ok(Some(class)) => class.value,
            Ok(None) => return Some(missing_priority_class(class_name)),
            Err(problem) => return Some(Cause::unreadable("the PriorityClasses", problem)),
        }
    };

    let cutoff = settings.priority_cutoff;
    if priority >= cutoff {
        return None;
    }
    Some(Cause {
        reason: CauseReason::Priority,
        name: class_name.to_owned(),
        at_fault: AtFault::Pod,
        message: format!(
            "The pod's priority is {priority}, and the autoscaler adds no node for a pod under \
             {cutoff}."
        ),
        remedy: Remedy::new(
            "Give the pod a higher priority, or lower the autoscaler's \
             --expendable-pods-priority-cutoff.",
        ),
        summary: "the pod's priority is too low".to_owned(),
    })
}

fn missing_priority_class(name: &str) -> Cause {
    Cause {
        reason: CauseReason::Priority,
        name: name.to_owned(),
        at_fault: AtFault::Pod,
        message: format!("The PriorityClass {name:?} does not exist, so the pod would be refused."),
        remedy: Remedy::new("Make the class, or correct its name."),
        summary: "the pod's PriorityClass does not exist".to_owned(),
    }
}

fn gated(spec: &PodSpec) -> Option<Cause> {
    let gates = spec.scheduling_gates.iter().flatten();
    let names: Vec<_> = gates.map(|gate| &gate.name).collect();
    let first = *names.first()?;
    Some(Cause {
        reason: CauseReason::Gated,
        name: first.clone(),
        at_fault: AtFault::Pod,
        message: format!(
            "The pod has the scheduling {}, and the autoscaler ignores a gated pod.",
            named("gate", &names)
        ),
        remedy: Remedy::new("Find out why the program that set the gate has not lifted it."),
        summary: "the pod is gated".to_owned(),
    })
}

/// The JSON names a cause by these words, so they keep their spelling.
fn features_not_modelled(spec: &PodSpec) -> Vec<&'static str> {
    let mut features = Vec::new();
    if let Some(affinity) = &spec.affinity {
        if let Some(towards) = &affinity.pod_affinity
            && has_terms(&towards.required_during_scheduling_ignored_during_execution)
        {
            features.push("required pod affinity");
        }
        if let Some(away) = &affinity.pod_anti_affinity
            && has_terms(&away.required_during_scheduling_ignored_during_execution)
        {
            features.push("required pod anti-affinity");
        }
    }
    let mut spreads = spec.topology_spread_constraints.iter().flatten();
    if spreads.any(|spread| spread.when_unsatisfiable == "DoNotSchedule") {
        features.push("a DoNotSchedule topology spread");
    }
    if has_host_ports(spec) {
        features.push("host ports");
    }
    let resource_claims = spec.resource_claims.as_deref().unwrap_or_default();
    if !resource_claims.is_empty() {
        features.push("resource claims");
    }
    features
}

fn has_terms(terms: &Option<Vec<PodAffinityTerm>>) -> bool {
    terms.as_ref().is_some_and(|terms| !terms.is_empty())
}

/// On the host's network, every port of a container is a host port.
fn has_host_ports(spec: &PodSpec) -> bool {
    let is_on_host_network = spec.host_network == Some(true);
    let init_containers = spec.init_containers.iter().flatten();
    let containers = spec.containers.iter().chain(init_containers);
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    ports.any(|port| is_on_host_network || port.host_port.is_some_and(|number| number > 0))
}
