//! What stands between a pod and a node of one group.
//!
//! These types are the JSON of `explain`, so their names keep their released spelling.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::IntoStaticStr;

use super::remedy::Remedy;
use crate::{
    inventory::Amount,
    report::{Problem, printable},
};

/// Whether the autoscaler would scale a group up for a pod. Ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    WouldWake,
    Unknown,
    WouldNotWake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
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
    /// A node that takes the pod is on its way.
    NodeRequested,
    LaunchFailed,
    NotJoined,
    AutoscalerDown,
    Ignored,
    /// The autoscaler has refused the pod, and we cannot tell why.
    Disagrees,
    Affinity,
    Spread,
    Port,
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

/// Which groups a cause is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    OneGroup,
    /// It lies in the pod or in the cluster, and holds for every group alike.
    EveryGroup,
    /// No group is known to have what the pod needs, so no group may be named as the answer.
    NoGroupKnown,
}

/// Sentences that are safe to print. A terminal shows each on a line of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message(Vec<String>);

impl Message {
    pub(super) fn sentences(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: CauseReason,
    /// The name of the label, taint, resource, claim, ASG or feature.
    pub name: String,
    pub at_fault: AtFault,
    pub message: Message,
    pub remedy: Remedy,
    #[serde(skip)]
    pub(super) scope: Scope,
    /// How strongly this cause suggests that the pod was not meant for the group.
    #[serde(skip)]
    pub(super) distance: usize,
    /// How much the group has of a resource that is too scarce. The largest group is the closest.
    #[serde(skip)]
    pub(super) room: Amount,
}

impl Cause {
    pub(super) fn new(reason: CauseReason, name: &str, at_fault: AtFault) -> Self {
        Self {
            reason,
            name: name.to_owned(),
            at_fault,
            message: Message::default(),
            remedy: Remedy::default(),
            scope: Scope::OneGroup,
            distance: usual_distance(reason, at_fault),
            room: Amount::default(),
        }
    }

    pub(super) fn unreadable(what: &str, problem: &Problem) -> Self {
        Self::new(CauseReason::Unreadable, what, AtFault::NotKnown)
            .saying(format!(
                "The answer depends on {what}, which could not be read: {problem}"
            ))
            .advising(format!("Ask again with credentials that may read {what}."))
    }

    /// `feature` completes the words "The pod has". The JSON names the cause by it.
    pub(super) fn not_modelled(feature: &str) -> Self {
        Self::new(CauseReason::NotModelled, feature, AtFault::NotKnown)
            .saying(format!(
                "The pod has {feature}, which is not modelled here."
            ))
            .advising("Check that part by hand.")
    }

    /// Adds a sentence. It may quote users and other programs, who must not control a terminal.
    pub(super) fn saying(mut self, sentence: impl AsRef<str>) -> Self {
        self.message.0.push(printable(sentence.as_ref()));
        self
    }

    pub(super) fn saying_if_any(self, sentence: Option<String>) -> Self {
        match sentence {
            Some(sentence) => self.saying(sentence),
            None => self,
        }
    }

    pub(super) fn advising(self, advice: impl AsRef<str>) -> Self {
        self.with_remedy(Remedy::new(advice))
    }

    /// Adds to the remedy.
    pub(super) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.remedy = self.remedy.followed_by(remedy);
        self
    }

    pub(super) fn with_scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub(super) fn at_distance(self, distance: usize) -> Self {
        Self { distance, ..self }
    }

    /// The verdict that a group gets if this is its only cause.
    pub(super) fn verdict(&self) -> Verdict {
        match self.reason {
            CauseReason::InVain | CauseReason::NodeRequested => Verdict::WouldWake,
            CauseReason::NotModelled | CauseReason::Unreadable | CauseReason::Disagrees => {
                Verdict::Unknown
            }
            _ => Verdict::WouldNotWake,
        }
    }
}

fn usual_distance(reason: CauseReason, at_fault: AtFault) -> usize {
    match (reason, at_fault) {
        // The pod fits such a group, and the autoscaler has chosen it.
        (CauseReason::NodeRequested | CauseReason::LaunchFailed | CauseReason::NotJoined, _) => 0,
        // A pod's selector says most about the group that it was meant for.
        (CauseReason::Label, AtFault::Pod | AtFault::NotKnown) => 8,
        // It is easier to add a toleration than to do without something that the pod needs.
        (CauseReason::Taint, AtFault::Pod) => 3,
        (_, AtFault::Pod) => 4,
        (_, AtFault::NotKnown) => 2,
        (_, AtFault::Autoscaler | AtFault::NodeGroup) => 1,
    }
}
