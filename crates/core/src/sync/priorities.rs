//! Writing the priority ConfigMap: every line that is due, in one call.

use std::time::Instant;

use super::call::Call;
use crate::{
    inventory::{AsgId, Priorities},
    report::{Change, Problem, Reason},
};

/// A change to one ASG's line, or to a line of none.
#[derive(Clone, Debug)]
pub(super) struct LineChange {
    pub asg: Option<AsgId>,
    pub node_group: String,
    pub pattern: String,
    pub change: Change,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PrioritySync {
    /// The lines of a write that is on its way, or that failed and may have arrived, and what to say of them.
    in_doubt: Option<(Vec<LineChange>, Problem)>,
    in_flight: bool,
    ended: Option<Instant>,
    /// The text of the last read has not been compared with what the controller would write.
    pub is_unchecked: bool,
}

impl PrioritySync {
    /// Whether a read that began then shows our last write. If so, it ends all doubt.
    pub fn accept_read(&mut self, began: Option<Instant>) -> bool {
        let accepted = !self.in_flight && began.is_none_or(|began| self.ended <= Some(began));
        self.in_doubt.take_if(|_| accepted);
        self.is_unchecked = accepted;
        accepted
    }

    pub fn doubt_about(&self, asg: &AsgId) -> Option<&Problem> {
        let (lines, problem) = self.in_doubt.as_ref()?;
        lines
            .iter()
            .any(|line| line.asg.as_ref() == Some(asg))
            .then_some(problem)
    }

    pub fn may_write(&self) -> bool {
        self.in_doubt.is_none()
    }

    /// With `tidy`, text that is not as the controller would write it is replaced though no line changes.
    pub fn begin(&mut self, read: &Priorities, due: Vec<LineChange>, tidy: bool) -> Option<Call> {
        self.is_unchecked = false;
        let mut lines = read.lines.clone();
        for LineChange {
            pattern, change, ..
        } in &due
        {
            lines.0.remove(pattern);
            lines.0.extend(
                change
                    .want
                    .as_ref()
                    .and_then(|tag| Some((pattern.clone(), tag.value.parse().ok()?))),
            );
        }
        let text = lines.to_string();
        if text == read.text || (due.is_empty() && !(tidy && read.version.is_some())) {
            return None;
        }
        let problem = Problem::new(
            Reason::Progressing,
            "The priority ConfigMap is being written.",
        );
        (self.in_doubt, self.in_flight) = (Some((due, problem)), true);
        Some(Call::WritePriorities {
            text,
            version: read.version.clone(),
        })
    }

    /// Returns the lines that the write held.
    pub fn call_ended(&mut self, failure: Option<Problem>, now: Instant) -> Vec<LineChange> {
        (self.in_flight, self.ended) = (false, Some(now));
        let lines = self
            .in_doubt
            .take()
            .map(|(lines, _)| lines)
            .unwrap_or_default();
        self.in_doubt = failure.map(|problem| (lines.clone(), problem));
        lines
    }
}
