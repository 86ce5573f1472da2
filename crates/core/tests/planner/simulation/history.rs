//! What can happen to a world, and how histories are drawn. The alphabets are small, so that things collide.

use std::{fmt, sync::Arc};

use nodegroup_tagger_core::{api::Tag, policy::Policy};
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::world::{Mishap, key, tag};

pub const POLICIES: [&str; 3] = ["p", "q", "r"];
const PLAIN_KEYS: [&str; 3] = ["A", "B", "C-old"];
const OTHER_KEYS: [&str; 4] = [
    "…/label/tier",
    "…/taint/use",
    "k8s.io/cluster-autoscaler/enabled",
    "D-old",
];
const VALUES: [&str; 3] = ["1", "2", "3"];

#[derive(Clone)]
pub struct Spec(pub Arc<Policy>);

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.name, json!(self.0.spec))
    }
}

/// A change from outside the controller.
#[derive(Clone, Debug)]
pub enum Change {
    Apply(Spec),
    Delete(&'static str),
    Label(Option<&'static str>),
    Taint(Option<&'static str>),
    GroupTag(&'static str, Option<&'static str>),
    /// A launch template with this instance tag, or one that cannot be read.
    Template(Option<(&'static str, &'static str)>),
    OtherWriter(String, Option<Tag>),
    /// Other tools take all but this many of the free slots.
    Crowd(usize),
    Uncrowd,
    /// AWS begins or ceases to deny every call that holds this key.
    Deny(&'static str, bool),
    Invalidate(&'static str),
    /// Someone takes the finalizer off by hand.
    Vanish(&'static str),
    LoseLedger,
    BackUpLedger,
    RestoreLedger,
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub after_seconds: u64,
    /// How old its read is. Under the time that a write takes to settle.
    pub stale_seconds: u64,
    pub finalizers_are_late: bool,
    pub restarts_first: bool,
    pub mishap: Mishap,
}

#[derive(Clone, Debug)]
pub enum Step {
    Outside(Change),
    Pass(Pass),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    Any,
    /// Valid, enforcing `Delete` policies, and a ledger that is kept.
    Reversible,
    /// Enforce policies that overwrite.
    Overwriting,
}

pub fn spec(
    name: impl Strategy<Value = &'static str>,
    kinds: Kinds,
) -> impl Strategy<Value = Spec> {
    let chance = prop::bool::weighted;
    let value = || select(&["1", "2", "$(label:tier)"]);
    let tags = vec((select(&PLAIN_KEYS), value()), 0..3);
    let group_only = option::weighted(0.3, (select(&["A", "…/label/tier"]), value()));
    let inherit = option::weighted(
        0.4,
        (any::<bool>(), any::<bool>(), vec(select(&PLAIN_KEYS), 0..2)),
    );
    let template = option::weighted(0.4, vec(select(&["tier", "eks.*"]), 0..2));
    let autoscaler = (
        template,
        option::weighted(0.3, any::<bool>()),
        option::weighted(0.2, 1..3),
    );
    let modes = (chance(0.2), chance(0.5), chance(0.2), chance(0.25), 0..2);
    // Both rest on what was written before, and so on the order of applying.
    let often = if kinds == Kinds::Overwriting {
        0.0
    } else {
        0.3
    };
    let compliance = (
        chance(often),
        select(&["A", "B"]),
        chance(0.3),
        option::of(Just("1")),
        chance(often),
    );
    (name, modes, tags, group_only, inherit, autoscaler, compliance).prop_map(move |(name, modes, tags, group_only, inherit, autoscaler, compliance)| {
        let (requires, required_key, is_strict, default, removes) = compliance;
        let required = json!({"key": required_key, "aliases": ["C-old"], "allowed": is_strict.then_some(["1", "2"]), "default": default});
        let ((audits, deletes, keeps, narrow, precedence), (template, discovery, priority)) = (modes, autoscaler);
        let deletes = deletes || kinds == Kinds::Reversible || discovery == Some(false);
        let tags = tags.into_iter().filter(|(key, _)| group_only.is_none_or(|(other, _)| other != *key));
        let spec = json!({
            "selector": if narrow { json!({"matchLabels": {"tier": "1"}}) } else { json!({}) },
            "mode": if audits && kinds == Kinds::Any { "Audit" } else { "Enforce" },
            "deletionPolicy": if deletes { "Delete" } else { "Retain" },
            "existingTags": if keeps && kinds != Kinds::Overwriting { "Keep" } else { "Overwrite" },
            "precedence": precedence,
            "tags": tags.collect::<Value>(),
            "groupOnlyTags": Value::from_iter(group_only.map(|(short, value)| (key(short), value))),
            "inherit": inherit.map(|(own, template, exclude)| json!({"nodeGroupTags": own, "launchTemplateTags": template, "exclude": exclude})),
            "requiredTags": Vec::from_iter(requires.then_some(required)),
            "removeTags": Vec::from_iter(removes.then_some("*-old")),
            "autoscaler": {
                "nodeTemplate": template.map(|exclude| json!({"exclude": exclude})),
                "discovery": discovery.map(|on| if on { "Enabled" } else { "Disabled" }),
                "expanderPriority": priority,
            },
        });
        Spec(Arc::new(Policy::new(name, serde_json::from_value(spec).unwrap()).unwrap()))
    })
}

/// A change to the node group or its ASG.
pub fn change_in_aws() -> impl Strategy<Value = Change> {
    let value = || option::weighted(0.7, select(&VALUES));
    let any_key = prop_oneof![2 => select(&PLAIN_KEYS), 1 => select(&OTHER_KEYS)];
    prop_oneof![
        2 => value().prop_map(Change::Label),
        1 => value().prop_map(Change::Taint),
        2 => (select(&PLAIN_KEYS), value()).prop_map(|(key, value)| Change::GroupTag(key, value)),
        1 => option::weighted(0.7, (select(&PLAIN_KEYS), select(&VALUES))).prop_map(Change::Template),
        8 => (any_key, value(), prop::bool::weighted(0.7))
            .prop_map(|(short, value, propagate)| Change::OtherWriter(key(short), value.map(|it| tag(it, propagate)))),
        1 => (0..3usize).prop_map(Change::Crowd),
        1 => Just(Change::Uncrowd),
    ]
}

pub fn change(kinds: Kinds) -> BoxedStrategy<Change> {
    let name = || select(&POLICIES);
    let usual = prop_oneof![
        4 => spec(name(), kinds).prop_map(Change::Apply),
        1 => name().prop_map(Change::Delete),
        6 => change_in_aws(),
    ];
    let rare = prop_oneof![
        name().prop_map(Change::Invalidate),
        name().prop_map(Change::Vanish),
        (
            select(&["A", "B", "k8s.io/cluster-autoscaler/enabled"]),
            prop::bool::weighted(0.7)
        )
            .prop_map(|(key, on)| Change::Deny(key, on)),
        select(vec![
            Change::LoseLedger,
            Change::BackUpLedger,
            Change::RestoreLedger
        ]),
    ];
    if kinds == Kinds::Any {
        prop_oneof![6 => usual, 1 => rare].boxed()
    } else {
        usual.boxed()
    }
}

pub fn pass() -> impl Strategy<Value = Pass> {
    use Mishap::*;
    let in_a_call = [
        CrashBeforeCall,
        CrashAfterCall,
        Fails,
        HalfDone,
        ReplyLost,
        Hangs,
        ArrivesAndHangs,
        StoreFails,
        StoreReplyLost,
        StoreIsSlow,
    ];
    let mishap = prop_oneof![
        10 => Just(Mishap::None),
        1 => Just(ConfigMapReplyLost),
        10 => (0..in_a_call.len(), select(&[0, 0, 1])).prop_map(move |(kind, call)| in_a_call[kind](call)),
    ];
    let chance = prop::bool::weighted;
    (
        select(&[30, 5, 1, 0]),
        select(&[0, 0, 2, 4]),
        chance(0.1),
        chance(0.15),
        mishap,
    )
        .prop_map(
            |(after_seconds, stale_seconds, finalizers_are_late, restarts_first, mishap)| Pass {
                after_seconds,
                stale_seconds,
                finalizers_are_late,
                restarts_first,
                mishap,
            },
        )
}

pub fn steps(kinds: Kinds) -> impl Strategy<Value = Vec<Step>> {
    vec(
        prop_oneof![
            change(kinds).prop_map(Step::Outside),
            pass().prop_map(Step::Pass)
        ],
        1..60,
    )
}
