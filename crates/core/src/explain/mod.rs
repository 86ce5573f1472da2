//! Why no node comes for a pod.
//!
//! The pod is tried on each group's template node, which is what Cluster Autoscaler does. Where it
//! does not fit, the real node tells whether the pod or the autoscaler is wrong. Where it fits, the
//! real node tells whether the scale-up would be wasted.

mod cause;
mod corrections;
mod group;
mod group_causes;
mod label_hints;
mod labels;
mod needs;
mod objects;
mod pod_causes;
mod remedy;
mod resources;
mod taints;
mod verdict;
mod volumes;

pub use self::{
    cause::{AtFault, Cause, CauseReason, Verdict},
    group::GroupModel,
    needs::Workload,
    objects::{Listed, SchedulingObjects},
    remedy::Remedy,
    verdict::{Explanation, GroupVerdict, PodVerdicts, explain},
};
