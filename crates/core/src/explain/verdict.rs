//! What one group would do for one pod.

use std::{cmp::Reverse, rc::Rc};

use serde::{Serialize, Serializer};

use super::{
    cause::{AtFault, Cause, CauseReason, Verdict},
    remedy::Remedy,
};
use crate::inventory::Amount;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupVerdict {
    pub name: String,
    pub verdict: Verdict,
    /// Many pods and groups have the same cause, and share it.
    #[serde(serialize_with = "serialize_causes")]
    pub causes: Vec<Rc<Cause>>,
}

fn serialize_causes<S: Serializer>(causes: &[Rc<Cause>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(causes.iter().map(Rc::as_ref))
}

impl GroupVerdict {
    /// The worst cause decides, and milder ones are left out.
    pub(super) fn new(name: &str, mut causes: Vec<Rc<Cause>>) -> Self {
        let worst = causes.iter().map(|cause| cause.verdict()).max();
        let verdict = worst.unwrap_or(Verdict::WouldWake);
        causes.retain(|cause| cause.verdict() == verdict);
        causes.dedup();
        Self {
            name: name.to_owned(),
            verdict,
            causes,
        }
    }

    /// Whether the group would add a node that takes the pod, or is adding one already.
    pub fn serves(&self) -> bool {
        self.causes
            .iter()
            .all(|cause| cause.reason == CauseReason::NodeRequested)
    }

    /// The group with the lowest distance is the one that the pod was most likely meant for.
    pub fn distance(&self) -> usize {
        self.causes.iter().map(|cause| cause.distance).sum()
    }

    /// Orders groups from the closest to the farthest.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        // The autoscaler has chosen a group that waits for a node, whatever else is wrong with it.
        let is_chosen = self.causes.iter().any(|cause| cause.distance == 0);
        let rooms = self.causes.iter().map(|cause| cause.room);
        let room = rooms.fold(Amount::default(), Amount::plus);
        (
            !self.serves(),
            self.verdict,
            !is_chosen,
            self.distance(),
            Reverse(room),
        )
    }
}

/// A way in which the real node would not take the pod.
pub(super) struct Misfit {
    pub cause: Cause,
    /// How to let the autoscaler know, if a tag can do that.
    pub correction: Option<Remedy>,
}

impl Misfit {
    /// The cause if the autoscaler would add the node all the same.
    pub fn into_wasted_scale_up(self) -> Cause {
        let mut wasted = Cause::new(CauseReason::InVain, &self.cause.name, AtFault::Autoscaler);
        wasted.message = self.cause.message;
        let wasted = wasted
            .saying("The autoscaler does not know that.")
            .with_remedy(self.cause.remedy);
        match self.correction {
            Some(correction) => wasted
                .advising("A correct tag on the ASG would also prevent these wasted scale-ups.")
                .with_remedy(correction),
            None => wasted,
        }
    }
}
