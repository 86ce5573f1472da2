//! The priority expander's ConfigMap.

use std::{collections::BTreeMap, fmt};

pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub const PRIORITY_KEY: &str = "priorities";
/// An existing ConfigMap is touched only while this annotation is `"true"`.
pub const MANAGED_ANNOTATION: &str = "nodegroup-tagger.dev/managed";

/// This pattern is always written, with priority 0. Without it, the autoscaler would not use an
/// unranked group while a ranked one could take the pod.
const EVERY_GROUP: &str = ".*";

/// Each priority, by the regular expression for its ASG's name. The line for every group is left
/// out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityLines(pub(crate) BTreeMap<String, i32>);

impl PriorityLines {
    /// The regular expression that matches only this name, in Go's syntax.
    pub(crate) fn pattern(asg: &str) -> String {
        let mut pattern = String::from("^");
        for c in asg.chars() {
            if r"\.+*?()|[]{}^$".contains(c) {
                pattern.push('\\');
            }
            pattern.push(c);
        }
        pattern + "$"
    }

    /// Reads the ConfigMap's text. Invalid text ranks nothing, as the autoscaler cannot read it
    /// either.
    pub fn parse(text: &str) -> Self {
        let patterns_by_priority: BTreeMap<i32, Vec<String>> =
            serde_saphyr::from_str(text).unwrap_or_default();
        let mut lines = BTreeMap::new();
        for (priority, patterns) in patterns_by_priority {
            for pattern in patterns {
                lines.insert(pattern, priority);
            }
        }
        lines.remove(EVERY_GROUP);
        Self(lines)
    }

    pub fn of(&self, asg: &str) -> Option<i32> {
        self.0.get(&Self::pattern(asg)).copied()
    }

    pub fn set(&mut self, asg: &str, priority: Option<i32>) {
        match priority {
            Some(priority) => self.0.insert(Self::pattern(asg), priority),
            None => self.0.remove(&Self::pattern(asg)),
        };
    }
}

impl fmt::Display for PriorityLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut patterns_by_priority = BTreeMap::from([(0, vec![EVERY_GROUP])]);
        for (pattern, &priority) in &self.0 {
            patterns_by_priority
                .entry(priority)
                .or_default()
                .push(pattern);
        }
        for (priority, patterns) in patterns_by_priority.into_iter().rev() {
            writeln!(f, "{priority}:")?;
            for pattern in patterns {
                // A JSON string is also a YAML string.
                writeln!(f, "  - {}", serde_json::Value::from(pattern))?;
            }
        }
        Ok(())
    }
}

/// The ConfigMap as it was read. The default means that there is none, or that no policy needs it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Priorities {
    pub lines: PriorityLines,
    pub text: String,
    /// The resource version. It is `None` if there is no ConfigMap.
    pub version: Option<String>,
    /// If the ConfigMap is someone else's, this is its namespace.
    pub foreign_in: Option<String>,
}

impl Priorities {
    pub fn ours(text: String, version: Option<String>) -> Self {
        Self {
            lines: PriorityLines::parse(&text),
            text,
            version,
            foreign_in: None,
        }
    }
}
