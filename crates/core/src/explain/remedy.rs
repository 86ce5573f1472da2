//! What the user can do about a cause.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::report::{ShellCommand, printable};

/// Lines of advice, and lines to paste. It is displayed with the lines to paste indented.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remedy(Vec<Line>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Advice(String),
    /// A part of a policy or of a pod, or a flag.
    Snippet(String),
    Command(ShellCommand),
}

impl Remedy {
    pub(super) fn new(advice: impl Into<String>) -> Self {
        Self(vec![Line::Advice(advice.into())])
    }

    pub(super) fn with_snippet(mut self, snippet: String) -> Self {
        self.0.push(Line::Snippet(snippet));
        self
    }

    pub(super) fn with_command(mut self, command: ShellCommand) -> Self {
        self.0.push(Line::Command(command));
        self
    }

    pub(super) fn followed_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Each line as it is shown.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|line| match line {
            Line::Advice(advice) => printable(advice),
            Line::Snippet(snippet) => format!("    {}", printable(snippet)),
            Line::Command(command) => format!("    {command}"),
        })
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.lines().collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
