//! Causes that lie in the pod alone, and so hold for every group.

use super::{
    cause::{AtFault, Cause, CauseReason},
    objects::SchedulingObjects,
    workload::Workload,
};
use crate::{
    autoscaler::AutoscalerSettings,
    inventory::pod::{SchedulingSpec, spec::DEFAULT_SCHEDULER},
    report::named,
};

/// These schedulers mark a pod `Unschedulable` as the default one does, so a manifest that names
/// one of them is judged like any other.
const SCHEDULERS_THAT_MARK_PODS: [&str; 2] = ["volcano", "yunikorn"];

pub(super) fn all(
    pod: &Workload,
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Vec<Cause> {
    let mut causes = Vec::new();
    causes.extend(meant_for_an_existing_node(pod));
    causes.extend(of_another_scheduler(pod, settings));
    causes.extend(priority_cause(&pod.spec, objects, settings));
    causes.extend(gated(&pod.spec));
    if pod.spec.has_resource_claims {
        causes.push(Cause::not_modelled("resource claims").saying(
            "An empty group has no ResourceSlices, so it never scales up for a claim on a node's \
             own devices.",
        ));
    }
    causes
}

fn meant_for_an_existing_node(pod: &Workload) -> Option<Cause> {
    if pod.state.is_of_a_daemon_set {
        let cause = Cause::new(CauseReason::Ignored, "DaemonSet", AtFault::Pod)
            .saying("The pod is a DaemonSet's, so it is meant for one node, and that node is full.")
            .saying("No node is ever added for such a pod.")
            .advising(
                "Make room on that node, or give the DaemonSet a PriorityClass that lets it evict \
                 other pods.",
            );
        return Some(cause);
    }
    let node = pod.state.nominated_node.as_ref()?;
    let cause = Cause::new(CauseReason::Ignored, "nominatedNodeName", AtFault::Pod)
        .saying(format!(
            "The scheduler has nominated the pod to the node {node}, so the autoscaler adds no \
             node for it."
        ))
        .advising("Wait for the pods that are being evicted from that node to stop.");
    Some(cause)
}

fn of_another_scheduler(pod: &Workload, settings: &AutoscalerSettings) -> Option<Cause> {
    let scheduler = pod.spec.scheduler.as_str();
    let cause = Cause::new(CauseReason::Ignored, scheduler, AtFault::Pod);
    if !settings.allows_scheduler(scheduler) {
        let cause = cause
            .saying(format!(
                "The pod's scheduler {scheduler:?} is not in the autoscaler's --allowed-scheduler-names."
            ))
            .advising("Add it to that flag, or use another scheduler.");
        return Some(cause);
    }
    let is_from_manifest = !pod.spec.is_admitted();
    if scheduler == DEFAULT_SCHEDULER
        || pod.state.is_unschedulable
        || settings.bypasses_scheduler(scheduler)
        || (is_from_manifest && SCHEDULERS_THAT_MARK_PODS.contains(&scheduler))
    {
        return None;
    }
    let advice = if is_from_manifest {
        "If that scheduler does mark its pods, ask again once the pod exists. If it does not, \
         add it to the autoscaler's --bypassed-scheduler-names."
    } else {
        "Check that this scheduler runs. If it never marks its pods, add it to the autoscaler's \
         --bypassed-scheduler-names."
    };
    let cause = cause
        .saying(format!(
            "The autoscaler looks at the pod only once its scheduler {scheduler:?} has marked it \
             Unschedulable."
        ))
        .advising(advice);
    Some(cause)
}

fn priority_cause(
    spec: &SchedulingSpec,
    objects: &SchedulingObjects,
    settings: &AutoscalerSettings,
) -> Option<Cause> {
    let classes = &objects.priority_classes;
    let class_name = spec.priority_class.as_deref().unwrap_or_default();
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
    let cause = Cause::new(CauseReason::Priority, class_name, AtFault::Pod)
        .saying(format!(
            "The pod's priority is {priority}, and the autoscaler adds no node for a pod under \
             {cutoff}."
        ))
        .advising(
            "Give the pod a higher priority, or lower the autoscaler's \
             --expendable-pods-priority-cutoff.",
        );
    Some(cause)
}

fn missing_priority_class(name: &str) -> Cause {
    Cause::new(CauseReason::Priority, name, AtFault::Pod)
        .saying(format!(
            "The PriorityClass {name:?} does not exist, so the pod would be refused."
        ))
        .advising("Create the class, or correct its name.")
}

fn gated(spec: &SchedulingSpec) -> Option<Cause> {
    let cause = Cause::new(CauseReason::Gated, spec.gates.first()?, AtFault::Pod)
        .saying(format!(
            "The pod has the scheduling {}, and the autoscaler ignores a gated pod.",
            named("gate", &spec.gates)
        ))
        .advising("Find out why the program that set the gate has not lifted it.");
    Some(cause)
}
