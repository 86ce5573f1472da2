//! The text form of a taint, `value:Effect`.
//!
//! Node-template tags and stored states hold taints in this form, each under its key. Everywhere
//! else a taint is a [`Taint`].

use std::collections::BTreeMap;

use crate::api::{Effect, Taint};

/// The effect as Kubernetes spells it.
pub fn effect_name(effect: Effect) -> &'static str {
    match effect {
        Effect::PreferNoSchedule => "PreferNoSchedule",
        Effect::NoSchedule => "NoSchedule",
        Effect::NoExecute => "NoExecute",
    }
}

pub fn parse_effect(name: &str) -> Option<Effect> {
    [
        Effect::PreferNoSchedule,
        Effect::NoSchedule,
        Effect::NoExecute,
    ]
    .into_iter()
    .find(|effect| effect_name(*effect) == name)
}

/// Writes `value:Effect`.
pub fn format_taint(taint: &Taint) -> String {
    format!("{}:{}", taint.value, effect_name(taint.effect))
}

/// Reads `value:Effect`.
pub fn parse_taint(key: &str, text: &str) -> Option<Taint> {
    let (value, effect) = text.rsplit_once(':')?;
    Some(Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect: parse_effect(effect)?,
    })
}

/// One taint for each key, in the order of the keys. A tag holds only one effect, so of two taints
/// with the same key the stricter one stays.
pub fn strictest_taints(taints: &[Taint]) -> Vec<&Taint> {
    let mut by_key = BTreeMap::new();
    for taint in taints {
        let kept = by_key.entry(&taint.key).or_insert(taint);
        if (taint.effect, &taint.value) > (kept.effect, &kept.value) {
            *kept = taint;
        }
    }
    by_key.into_values().collect()
}

/// The strictest taint of each key, as `value:Effect`.
pub fn taint_values(taints: &[Taint]) -> BTreeMap<String, String> {
    strictest_taints(taints)
        .into_iter()
        .map(|taint| (taint.key.clone(), format_taint(taint)))
        .collect()
}
