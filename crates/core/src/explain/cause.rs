//! What stands between a pod and a node of one group.
//!
//! These types are the JSON of `explain`, so their names keep their released spelling.

use serde::Serialize;

use super::remedy::Remedy;
use crate::report::{Problem, printable};

/// Whether the autoscaler would scale a group up for a pod. Ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    WouldWake,
    Unknown,
    WouldNotWake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum CauseReason {
    NotDiscovered,
    AtMaxSize,
    Unhealthy,
    Label,
    Taint,
    Resource,
    Zone,
    Priority,
    Gated,
    Volume,
    /// A wasted scale-up: the autoscaler would add a node, and that node would not take the pod.
    InVain,
    NotModelled,
    Unreadable,
}

/// Which side is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum AtFault {
    /// The autoscaler is wrong about the node, because a tag is false or missing.
    Autoscaler,
    /// The pod would not fit on a real node either.
    Pod,
    NodeGroup,
    /// Nobody can tell until a node has run, or until something can be read.
    NotKnown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: CauseReason,
    /// The name of the label, taint, resource, claim, ASG or feature.
    pub name: String,
    pub at_fault: AtFault,
    pub message: String,
    pub remedy: Remedy,
    /// A clause that completes "For these groups, ...". It is the same for all groups that have
    /// this cause, so that they can be listed in one line.
    #[serde(skip)]
    pub summary: String,
}

/// The part of a cause that depends on how the template node compares with the real node.
pub(super) struct Diagnosis {
    pub at_fault: AtFault,
    /// The sentences that end the cause's message.
    pub conclusion: String,
    pub remedy: Remedy,
}

impl Cause {
    pub(super) fn unreadable(what: &str, problem: &Problem) -> Self {
        Self {
            reason: CauseReason::Unreadable,
            name: what.to_owned(),
            at_fault: AtFault::NotKnown,
            message: format!("The answer depends on {what}, which could not be read: {problem}"),
            remedy: Remedy::new(format!("Ask again with credentials that may read {what}.")),
            summary: format!("{what} could not be read"),
        }
    }

    /// Messages quote what users and other programs wrote, which must not control a terminal.
    pub(super) fn escape_unprintable(&mut self) {
        self.message = printable(&self.message);
        self.summary = printable(&self.summary);
    }

    /// The verdict that a group gets if this is its only cause.
    pub(super) fn verdict(&self) -> Verdict {
        match self.reason {
            CauseReason::InVain => Verdict::WouldWake,
            CauseReason::NotModelled | CauseReason::Unreadable => Verdict::Unknown,
            _ => Verdict::WouldNotWake,
        }
    }

    /// How strongly this cause suggests that the pod was not meant for the group.
    pub fn distance(&self) -> usize {
        match (self.reason, self.at_fault) {
            // A pod's selector says most about the group that it was meant for.
            (CauseReason::Label, AtFault::Pod | AtFault::NotKnown) => 8,
            // It is easier to add a toleration than to do without something that the pod needs.
            (CauseReason::Taint, AtFault::Pod) => 3,
            (_, AtFault::Pod) => 4,
            (_, AtFault::NotKnown) => 2,
            (_, AtFault::Autoscaler | AtFault::NodeGroup) => 1,
        }
    }
}
