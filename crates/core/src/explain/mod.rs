//! Why no node comes for a pod.
//!
//! The pod is tried on each group's template node, which is what Cluster Autoscaler does. Where it
//! does not fit, the real node tells whether the pod or the autoscaler is wrong. Where it fits, the
//! real node tells whether the scale-up would be wasted, and the ASG tells whether a node has been
//! asked for already.
//!
//! A [`Question`] gives a [`Judge`], which gives each pod a [`GroupVerdict`] for each group. An
//! [`Answer`] puts those into words, for a terminal or for an Event on the pod.

mod answer;
mod candidate;
mod cause;
mod corrections;
mod daemon_sets;
mod discovery_remedy;
mod fleet_wide;
mod group;
mod group_causes;
mod judge;
mod labels;
mod needs;
mod neighbour_causes;
mod neighbourhood;
mod objects;
mod pod_causes;
mod pod_events;
mod policy_remedies;
mod real_amounts;
mod remedy;
mod requested_nodes;
mod resources;
mod rounds;
mod setting;
mod storage;
mod taints;
mod verdict;
mod volumes;
mod waiting_pods;
mod workload;

pub use self::{
    answer::Answer,
    cause::{AtFault, Cause, CauseReason, Verdict},
    group::GroupModel,
    judge::{Judge, Question},
    objects::{CsiDriver, DaemonSetPod, Listed, PlacedPod, SchedulingObjects},
    pod_events::{PodEventSchedule, UnservedPod},
    remedy::Remedy,
    requested_nodes::{Activities, asgs_waiting_for_a_node},
    rounds::{RoundStep, Rounds},
    verdict::GroupVerdict,
    waiting_pods::{WaitingPod, WaitingPods},
    workload::{PodState, Workload},
};
