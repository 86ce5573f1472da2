//! How the policies of a history are drawn.

use std::{fmt, sync::Arc};

use nodegroup_tagger_core::policy::Policy;
use proptest::{
    bool::weighted as chance,
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};

use crate::world::key;

pub const POLICIES: [&str; 3] = ["p", "q", "r"];
pub const PLAIN_KEYS: [&str; 3] = ["A", "B-old", "C-old"];
/// Every required key that has a default has this one, and nothing else has this value.
pub const DEFAULT: &str = "d";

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
    /// As `Any`, but most policies require or remove keys, and none is for the autoscaler.
    CostTags,
    /// Valid, enforcing `Delete` policies, and a ledger that is never lost.
    Reversible,
    /// Enforcing policies that overwrite, and whose tags do not rest on what was written before.
    Overwriting,
}

impl Kinds {
    pub fn has_faults(self) -> bool {
        matches!(self, Self::Any | Self::CostTags)
    }
}

pub fn spec(
    name: impl Strategy<Value = &'static str>,
    kinds: Kinds,
) -> impl Strategy<Value = Spec> {
    let parts = (name, modes(kinds), tags(), compliance(kinds), autoscaler());
    parts.prop_map(move |(name, mut spec, tags, compliance, mut autoscaler)| {
        if kinds == Kinds::CostTags {
            autoscaler = Value::Null;
        }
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
        audits in chance(if kinds.has_faults() { 0.15 } else { 0.0 }),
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
    fn required_tag(key: &'static str)(
        mut aliases in subsequence(&PLAIN_KEYS, 0..=3).prop_shuffle(),
        allowed in option::weighted(0.3, Just(["1", "2", DEFAULT])),
        default in option::weighted(0.6, Just(DEFAULT)),
    ) -> Value {
        aliases.retain(|alias| *alias != key);
        json!({"key": key, "aliases": aliases, "allowed": allowed, "default": default})
    }
}

/// Required and removed tags rest on what was written before, and so on the order of applying.
fn compliance(kinds: Kinds) -> impl Strategy<Value = Value> {
    let often = match kinds {
        Kinds::Overwriting => 0.0,
        Kinds::Any | Kinds::Reversible => 0.3,
        Kinds::CostTags => 0.6,
    };
    let required = |key, often| (chance(often), required_tag(key));
    let keys = [required("A", often), required("B-old", often / 3.0)];
    let glob = select(&["*-old", "C-old"]);
    (keys, chance(often), glob).prop_map(|(keys, removes, glob)| {
        let chosen = keys.into_iter().filter(|(is_chosen, _)| *is_chosen);
        json!({
            "requiredTags": chosen.map(|(_, tag)| tag).collect::<Vec<_>>(),
            "removeTags": if removes { vec![glob] } else { vec![] },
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
