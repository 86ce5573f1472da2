//! A cause and its remedy.

use std::fmt;

use super::{
    command::ShellCommand,
    reason::Reason,
    text::{clip, printable},
};
use crate::api::limits;

/// Something that users should know, with what to do about it.
///
/// The text must hold nothing that varies between passes, such as a time or a request id.
/// Otherwise the status would be written again at every pass.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub struct Problem {
    pub reason: Reason,
    text: String,
    command: Option<ShellCommand>,
}

impl Problem {
    pub fn new(reason: Reason, text: impl fmt::Display) -> Self {
        Self {
            reason,
            text: clip(&printable(&text.to_string()), limits::MESSAGE),
            command: None,
        }
    }

    /// Adds a command for the user to run. The text must lead up to it and end with "run".
    pub fn with_command(self, command: ShellCommand) -> Self {
        Self {
            command: Some(command),
            ..self
        }
    }

    /// The same problem, with `prefix` and a colon before its text.
    pub fn prefixed(&self, prefix: impl fmt::Display) -> Self {
        Self {
            command: self.command.clone(),
            ..Self::new(self.reason, format!("{prefix}: {}", self.text))
        }
    }

    /// Stands for a read that has had no answer so far.
    pub fn unread(what: &str) -> Self {
        Self::new(
            Reason::Progressing,
            format!("{what} will be read in a moment."),
        )
    }

    pub fn is_denial(&self) -> bool {
        self.reason == Reason::AccessDenied
    }

    /// Softens a read that an older IAM role may not allow. If IAM denied the read, the result
    /// says that this costs `what`, and leaves the policy Ready. Any other problem stays as it is.
    pub fn if_denied_costs(&self, what: &str) -> Self {
        if !self.is_denial() {
            return self.clone();
        }
        Self {
            reason: Reason::MissingPermission,
            ..self.prefixed(what)
        }
    }

    /// The whole text, as a status shows it.
    pub fn message(&self) -> String {
        self.message_within(limits::MESSAGE)
    }

    /// The text in at most `most_bytes`. A command is shown whole or not at all, because half a
    /// command could do something else.
    pub fn message_within(&self, most_bytes: usize) -> String {
        let Some(command) = &self.command else {
            return clip(&self.text, most_bytes);
        };
        let whole = format!("{}: {command}", self.text);
        if whole.len() <= most_bytes {
            return whole;
        }
        let without_command = format!("{} a command too long to show here.", self.text);
        clip(&without_command, most_bytes)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())
    }
}
