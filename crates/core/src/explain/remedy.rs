//! What the user can do about a cause.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::report::{ShellCommand, printable, printable_json};

const INDENT: &str = "    ";
const POLICY_TYPE: [&str; 2] = [
    "apiVersion: nodegroup-tagger.dev/v1alpha1",
    "kind: NodeGroupTagPolicy",
];

/// Lines of advice, and lines to paste. It is displayed with the lines to paste indented.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remedy(Vec<Part>);

/// Every part is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Advice(String),
    /// A command, a flag, or a line of a policy or of a pod.
    ToPaste(String),
    /// A whole policy. Each member of its spec is in YAML's flow style.
    Policy {
        name: String,
        members: Vec<String>,
    },
}

impl Remedy {
    pub(super) fn new(advice: impl AsRef<str>) -> Self {
        Self(vec![Part::Advice(printable(advice.as_ref()))])
    }

    /// Users' text in `snippet` must be quoted as JSON.
    pub(super) fn with_snippet(mut self, snippet: &str) -> Self {
        self.0.push(Part::ToPaste(printable_json(snippet)));
        self
    }

    pub(super) fn with_command(mut self, command: &ShellCommand) -> Self {
        self.0.push(Part::ToPaste(command.to_string()));
        self
    }

    /// Users' text in `members` must be quoted as JSON.
    pub(super) fn with_policy(mut self, name: String, members: &[String]) -> Self {
        let members = members.iter().map(|it| printable_json(it)).collect();
        self.0.push(Part::Policy { name, members });
        self
    }

    pub(super) fn followed_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// The remedy for a place that has no lines. Each step is a piece of advice with what it says
    /// to paste, and must be shown whole or not at all.
    pub(super) fn steps_on_one_line(&self) -> Vec<String> {
        let mut steps: Vec<String> = Vec::new();
        for part in &self.0 {
            let to_paste = match part {
                Part::Advice(advice) => {
                    steps.push(advice.clone());
                    continue;
                }
                Part::ToPaste(text) => text.clone(),
                Part::Policy { name, members } => format!(
                    "{{{}, metadata: {{name: {name}}}, spec: {{{}}}}}",
                    POLICY_TYPE.join(", "),
                    members.join(", ")
                ),
            };
            if let Some(step) = steps.last_mut() {
                *step += &format!(" `{to_paste}`");
            }
        }
        steps
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, part) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_str("\n")?;
            }
            match part {
                Part::Advice(advice) => f.write_str(advice)?,
                Part::ToPaste(text) => write!(f, "{INDENT}{text}")?,
                Part::Policy { name, members } => {
                    for line in POLICY_TYPE {
                        writeln!(f, "{INDENT}{line}")?;
                    }
                    write!(f, "{INDENT}metadata: {{name: {name}}}\n{INDENT}spec:")?;
                    for member in members {
                        write!(f, "\n{INDENT}  {member}")?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}
