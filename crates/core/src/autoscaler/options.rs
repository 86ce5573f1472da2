//! Cluster Autoscaler's per-group options, which it ignores in silence if they are misspelt.

use std::sync::LazyLock;

use regex::Regex;

use crate::inventory::keys::pattern;

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";

/// Why the autoscaler would ignore this tag, if it is an option. Without a value, only the name is checked.
pub fn ignored_option(key: &str, value: Option<&str>) -> Option<String> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$")
    });
    type Kind = (fn(&str) -> bool, &'static str);
    let number: Kind = (|it| it.parse::<f64>().is_ok(), "a number, such as 0.5");
    let duration: Kind = (
        |it| DURATION.is_match(it),
        "a duration, such as 10m or 1h30m",
    );
    let boolean: Kind = (
        |it| {
            "1 t T TRUE true True 0 f F FALSE false False"
                .split(' ')
                .any(|word| word == it)
        },
        "true or false",
    );
    let options = [
        ("scaledownutilizationthreshold", number),
        ("scaledowngpuutilizationthreshold", number),
        ("scaledownunneededtime", duration),
        ("scaledownunreadytime", duration),
        ("ignoredaemonsetsutilization", boolean),
    ];
    let name = key.strip_prefix(PREFIX)?;
    match options.iter().find(|(known, _)| *known == name) {
        None => Some(format!(
            "the name must be one of {}",
            options.map(|(name, _)| name).join(", ")
        )),
        Some((_, (fits, kind))) => value
            .filter(|it| !fits(it))
            .map(|it| format!("its value {it:?} must be {kind}")),
    }
}
