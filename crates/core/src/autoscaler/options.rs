//! Cluster Autoscaler's per-group options. It ignores a misspelt one without a word.

use std::sync::LazyLock;

use regex::Regex;

use crate::inventory::keys::pattern;

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";

const OPTIONS: [(&str, ValueKind); 5] = [
    ("scaledownutilizationthreshold", ValueKind::Number),
    ("scaledowngpuutilizationthreshold", ValueKind::Number),
    ("scaledownunneededtime", ValueKind::Duration),
    ("scaledownunreadytime", ValueKind::Duration),
    ("ignoredaemonsetsutilization", ValueKind::Boolean),
];

#[derive(Clone, Copy)]
enum ValueKind {
    Number,
    Duration,
    Boolean,
}

impl ValueKind {
    /// Whether Go, in which the autoscaler is written, would parse the value.
    fn accepts(self, value: &str) -> bool {
        static DURATION: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$")
        });
        const BOOLEANS: [&str; 12] = [
            "1", "t", "T", "TRUE", "true", "True", "0", "f", "F", "FALSE", "false", "False",
        ];
        match self {
            Self::Number => value.parse::<f64>().is_ok(),
            Self::Duration => DURATION.is_match(value),
            Self::Boolean => BOOLEANS.contains(&value),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Number => "a number, such as 0.5",
            Self::Duration => "a duration, such as 10m or 1h30m",
            Self::Boolean => "true or false",
        }
    }
}

/// Why the autoscaler would ignore this tag, if the tag is an option. Without a value, only the
/// name is checked.
pub fn ignored_option(key: &str, value: Option<&str>) -> Option<String> {
    let name = key.strip_prefix(PREFIX)?;
    let Some((_, kind)) = OPTIONS.iter().find(|(known, _)| *known == name) else {
        let names = OPTIONS.map(|(name, _)| name).join(", ");
        return Some(format!("the name must be one of {names}"));
    };
    let value = value?;
    if kind.accepts(value) {
        return None;
    }
    Some(format!(
        "its value {value:?} must be {}",
        kind.description()
    ))
}
