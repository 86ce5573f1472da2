//! The outcome of each check, and how it is printed.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};
use nodegroup_tagger_core::report::{Read, printable};

use crate::commands::output::DIM;

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ok,
    Failed,
    Skipped,
}

struct Line {
    outcome: Outcome,
    subject: String,
    /// What was found, the remedy, or why the check was not made.
    remark: String,
}

#[derive(Default)]
pub struct Checklist(Vec<Line>);

impl Checklist {
    pub fn ok(&mut self, subject: impl Display, remark: impl Display) {
        self.add(Outcome::Ok, subject, remark);
    }

    pub fn failed(&mut self, subject: impl Display, remedy: impl Display) {
        self.add(Outcome::Failed, subject, remedy);
    }

    pub fn skipped(&mut self, subject: impl Display, why: impl Display) {
        self.add(Outcome::Skipped, subject, why);
    }

    /// Adds the outcome of a call, and returns what it has read.
    pub fn record<T>(&mut self, subject: impl Display, read: Read<T>) -> Option<T> {
        match &read {
            Ok(_) => self.ok(subject, ""),
            Err(problem) => self.failed(subject, problem),
        }
        read.ok()
    }

    fn add(&mut self, outcome: Outcome, subject: impl Display, remark: impl Display) {
        self.0.push(Line {
            outcome,
            subject: printable(&subject.to_string()),
            remark: printable(&remark.to_string()),
        });
    }

    pub fn has_a_failure(&self) -> bool {
        self.count(Outcome::Failed) > 0
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.0.iter().filter(|line| line.outcome == outcome).count()
    }
}

impl Display for Checklist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Line {
            outcome,
            subject,
            remark,
        } in &self.0
        {
            let (word, style): (_, Style) = match outcome {
                Outcome::Ok => ("OK", AnsiColor::Green.on_default()),
                Outcome::Failed => ("FAILED", AnsiColor::Red.on_default()),
                Outcome::Skipped => ("SKIPPED", DIM),
            };
            let separator = if remark.is_empty() { "" } else { ": " };
            writeln!(f, "{style}{word:7}{style:#}  {subject}{separator}{remark}")?;
        }
        writeln!(
            f,
            "\n{} passed, {} failed, {} skipped.",
            self.count(Outcome::Ok),
            self.count(Outcome::Failed),
            self.count(Outcome::Skipped)
        )
    }
}
