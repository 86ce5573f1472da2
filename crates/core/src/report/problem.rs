//! A cause and its remedy.

use std::fmt;

use super::{
    reason::Reason,
    text::{clip_advice, printable},
};
use crate::api::limits;

/// The message holds nothing that varies between passes, or the status would never rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

/// One read, which fails or is late on its own. So a failed read cannot look like "nothing there".
pub type Read<T> = Result<T, Problem>;

impl Problem {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self {
            reason,
            message: clip_advice(&printable(&message.to_string()), limits::MESSAGE),
        }
    }

    /// For a read that has had no answer so far.
    pub fn unread(what: &str) -> Self {
        Self::new(
            Reason::Progressing,
            format!("{what} will be read in a moment."),
        )
    }

    pub fn is_denial(&self) -> bool {
        self.reason == Reason::AccessDenied
    }

    /// For a read that an older role may not allow. If IAM refused it, that costs `what`, and the policy stays Ready.
    pub fn if_denied_costs(&self, what: &str) -> Self {
        if self.is_denial() {
            Self::new(Reason::MissingPermission, format!("{what}: {self}"))
        } else {
            self.clone()
        }
    }
}
