//! The priority expander's ConfigMap.

use std::{collections::BTreeMap, fmt};

pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub const PRIORITY_KEY: &str = "priorities";
/// An existing ConfigMap is touched only while this annotation is `"true"`.
pub const MANAGED_ANNOTATION: &str = "nodegroup-tagger.dev/managed";

/// Without it, the autoscaler would not use an unranked group while a ranked one could take the pod.
const EVERY_GROUP: &str = ".*";

/// Priorities by regular expression, without the one for every group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityLines(pub(crate) BTreeMap<String, i32>);

impl PriorityLines {
    /// Matches this name alone, in Go's syntax.
    pub(crate) fn pattern(asg: &str) -> String {
        let escaped = asg.chars().flat_map(|c| {
            r"\.+*?()|[]{}^$"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        });
        format!("^{}$", escaped.collect::<String>())
    }

    /// Text that the autoscaler could not read either ranks nothing.
    pub fn parse(text: &str) -> Self {
        let levels: BTreeMap<i32, Vec<String>> = serde_saphyr::from_str(text).unwrap_or_default();
        let lines = levels
            .into_iter()
            .flat_map(|(level, patterns)| patterns.into_iter().map(move |it| (it, level)));
        Self(
            lines
                .filter(|(pattern, _)| pattern != EVERY_GROUP)
                .collect(),
        )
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
        let mut levels = BTreeMap::from([(0, vec![EVERY_GROUP])]);
        for (pattern, level) in &self.0 {
            levels.entry(*level).or_default().push(pattern);
        }
        for (level, patterns) in levels.iter().rev() {
            writeln!(f, "{level}:")?;
            // A JSON string is a YAML string.
            patterns
                .iter()
                .try_for_each(|pattern| writeln!(f, "  - {}", serde_json::Value::from(*pattern)))?;
        }
        Ok(())
    }
}

/// The default stands for no ConfigMap, or no need to look.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Priorities {
    pub lines: PriorityLines,
    pub text: String,
    /// `None` if there is no ConfigMap.
    pub version: Option<String>,
    /// Its namespace, if it is someone else's.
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
