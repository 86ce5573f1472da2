//! How the policies of a history are drawn.

use std::{fmt, sync::Arc};

use nodegroup_tagger_core::policy::Policy;
use proptest::{bool::weighted as chance, collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::world::key;

pub const POLICIES: [&str; 3] = ["p", "q", "r"];
pub const PLAIN_KEYS: [&str; 3] = ["A", "B", "C-old"];

#[derive(Clone)]
pub struct Spec(pub Arc<Policy>);

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.name, json!(self.0.spec))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    Any,
    /// Valid, enforcing `Delete` policies, and a ledger that is never lost.
    Reversible,
    /// Enforcing policies that overwrite, and whose tags do not rest on what was written before.
    Overwriting,
}

pub fn spec(
    name: impl Strategy<Value = &'static str>,
    kinds: Kinds,
) -> impl Strategy<Value = Spec> {
    let parts = (name, modes(kinds), tags(), compliance(kinds), autoscaler());
    parts.prop_map(|(name, mut spec, tags, compliance, autoscaler)| {
        // Hiding a group from the autoscaler is valid only in a `Delete` policy.
        if autoscaler["discovery"] == "Disabled" {
            spec["deletionPolicy"] = json!("Delete");
        }
        spec["autoscaler"] = autoscaler;
        for mut part in [tags, compliance] {
            spec.as_object_mut()
                .unwrap()
                .append(part.as_object_mut().unwrap());
        }
        Spec(Arc::new(
            Policy::new(name, serde_json::from_value(spec).unwrap()).unwrap(),
        ))
    })
}

prop_compose! {
    fn modes(kinds: Kinds)(
        audits in chance(if kinds == Kinds::Any { 0.2 } else { 0.0 }),
        deletes in chance(if kinds == Kinds::Reversible { 1.0 } else { 0.5 }),
        keeps in chance(if kinds == Kinds::Overwriting { 0.0 } else { 0.2 }),
        is_narrow in chance(0.25),
        precedence in 0..2,
        also_tag in select(vec![vec![], vec![], vec!["Instances"], vec!["Instances", "Volumes"]]),
    ) -> Value {
        json!({
            "selector": if is_narrow { json!({"matchLabels": {"tier": "1"}}) } else { json!({}) },
            "mode": if audits { "Audit" } else { "Enforce" },
            "deletionPolicy": if deletes { "Delete" } else { "Retain" },
            "existingTags": if keeps { "Keep" } else { "Overwrite" },
            "precedence": precedence,
            "alsoTag": also_tag,
        })
    }
}

fn value() -> impl Strategy<Value = &'static str> {
    select(&["1", "2", "$(label:tier)"])
}

prop_compose! {
    fn inherit()(
        from_group in any::<bool>(),
        from_template in any::<bool>(),
        exclude in vec(select(&PLAIN_KEYS), 0..2),
    ) -> Value {
        json!({"nodeGroupTags": from_group, "launchTemplateTags": from_template, "exclude": exclude})
    }
}

prop_compose! {
    fn tags()(
        mut tags in vec((select(&PLAIN_KEYS), value()), 0..3),
        group_only in option::weighted(0.3, (select(&["A", "…/label/tier"]), value())),
        inherit in option::weighted(0.4, inherit()),
    ) -> Value {
        let mut group_only_tags = json!({});
        if let Some((short, value)) = group_only {
            tags.retain(|(key, _)| *key != short);
            group_only_tags[key(short)] = json!(value);
        }
        let tags: Value = tags.into_iter().collect();
        json!({"tags": tags, "groupOnlyTags": group_only_tags, "inherit": inherit})
    }
}

prop_compose! {
    fn required_tag()(
        key in select(&["A", "B"]),
        allowed in option::weighted(0.3, Just(["1", "2"])),
        default in option::of(Just("1")),
    ) -> Value {
        json!({"key": key, "aliases": ["C-old"], "allowed": allowed, "default": default})
    }
}

/// Required and removed tags rest on what was written before, and so on the order of applying.
fn compliance(kinds: Kinds) -> impl Strategy<Value = Value> {
    let often = if kinds == Kinds::Overwriting {
        0.0
    } else {
        0.3
    };
    (chance(often), required_tag(), chance(often)).prop_map(|(requires, required, removes)| {
        json!({
            "requiredTags": if requires { vec![required] } else { vec![] },
            "removeTags": if removes { vec!["*-old"] } else { vec![] },
        })
    })
}

prop_compose! {
    fn autoscaler()(
        exclude in option::weighted(0.4, vec(select(&["tier", "eks.*"]), 0..2)),
        discovery in option::weighted(0.3, select(&["Enabled", "Disabled"])),
        priority in option::weighted(0.2, 1..3),
    ) -> Value {
        json!({
            "nodeTemplate": exclude.map(|exclude| json!({"exclude": exclude})),
            "discovery": discovery,
            "expanderPriority": priority,
        })
    }
}
