//! What stands between a pod and a node of one group.

use serde::Serialize;

use crate::report::{Problem, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    WouldWake,
    Unknown,
    WouldNotWake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
    /// The autoscaler would add a node, and that node would not take the pod.
    InVain,
    NotModelled,
    Unreadable,
}

/// Which side is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum AtFault {
    /// It is wrong about the node: a tag is false or missing.
    Autoscaler,
    /// It does not fit.
    Pod,
    NodeGroup,
    /// Until a node has run, or until what is named can be read.
    NotKnown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: CauseReason,
    /// Of the label, taint, resource, claim or feature.
    pub name: String,
    pub at_fault: AtFault,
    pub message: String,
    /// Lines that start with spaces are to be pasted.
    pub remedy: String,
    /// It completes "the group ...", and is the same for groups that are alike in this.
    #[serde(skip)]
    pub brief: String,
}

impl Cause {
    pub(super) fn new(
        reason: CauseReason,
        name: &str,
        at_fault: AtFault,
        brief: &str,
        message: &str,
        remedy: &str,
    ) -> Self {
        let remedy = remedy
            .split('\n')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n");
        Self {
            reason,
            name: name.to_owned(),
            at_fault,
            message: printable(message),
            remedy,
            brief: printable(brief),
        }
    }

    pub(super) fn unreadable(what: &str, problem: &Problem) -> Self {
        let message = format!("The answer depends on {what}, which could not be read: {problem}");
        Self::new(
            CauseReason::Unreadable,
            what,
            AtFault::NotKnown,
            &format!("{what} could not be read"),
            &message,
            "Ask again with credentials that may read it.",
        )
    }

    pub(super) fn verdict(&self) -> Verdict {
        match self.reason {
            CauseReason::InVain => Verdict::WouldWake,
            CauseReason::NotModelled | CauseReason::Unreadable => Verdict::Unknown,
            _ => Verdict::WouldNotWake,
        }
    }

    /// How far it puts a group from being the one that was meant. A label says most about what was meant.
    pub fn distance(&self) -> usize {
        match (self.reason, self.at_fault) {
            (CauseReason::Label, AtFault::Pod | AtFault::NotKnown) => 8,
            // A toleration is sooner added than a need is given up.
            (CauseReason::Taint, AtFault::Pod) => 3,
            (_, AtFault::Pod) => 4,
            (_, AtFault::NotKnown) => 2,
            (_, AtFault::Autoscaler | AtFault::NodeGroup) => 1,
        }
    }
}
