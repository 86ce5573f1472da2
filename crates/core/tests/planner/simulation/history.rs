//! What can happen to a world, and how histories are drawn. There are few keys and few values, so
//! that things often collide.

use std::time::Duration;

use nodegroup_tagger_core::api::Tag;
use proptest::{bool::weighted as chance, collection::vec, option, prelude::*, sample::select};

use super::specs::{Kinds, PLAIN_KEYS, POLICIES, Spec, spec};
use crate::world::{Mishap, key, tag};

const OTHER_KEYS: [&str; 4] = [
    "…/label/tier",
    "…/taint/use",
    "k8s.io/cluster-autoscaler/enabled",
    "D-old",
];
const VALUES: [&str; 3] = ["1", "2", "3"];

/// A change from outside the controller.
#[derive(Clone, Debug)]
pub enum Event {
    Apply(Spec),
    Delete(&'static str),
    Label(Option<&'static str>),
    Taint(Option<&'static str>),
    GroupTag(&'static str, Option<&'static str>),
    /// The group gets a launch template with this instance tag, or one that cannot be read.
    Template(Option<(&'static str, &'static str)>),
    OtherWriter(String, Option<Tag>),
    OtherWriterOnInstance(&'static str, &'static str),
    /// An instance launches with the ASG's propagated tags, and a volume with none.
    Launch,
    /// Other tools take all but this many of the free slots.
    Crowd(usize),
    Uncrowd,
    /// AWS begins to deny every call that holds this key.
    Deny(&'static str),
    Allow(&'static str),
    Invalidate(&'static str),
    /// Someone deletes the policy and takes its finalizer off by hand.
    Vanish(&'static str),
    /// The policy gets or loses the annotation `release-retained`.
    ReleaseRetained(&'static str, bool),
    LoseLedger,
    BackUpLedger,
    RestoreLedger,
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub after_seconds: u64,
    /// How old its read is. That is always less than the time in which a write settles.
    pub stale_seconds: u64,
    pub finalizers_are_late: bool,
    pub restarts_first: bool,
    pub mishap: Mishap,
}

#[derive(Clone, Debug)]
pub enum Step {
    Outside(Event),
    Pass(Pass),
    /// The controller works at its own pace. A short time leaves its calls in flight.
    RunFor(Duration),
}

/// A change to the node group, its ASG or its instances.
pub fn event_in_aws() -> impl Strategy<Value = Event> {
    let value = || option::weighted(0.7, select(&VALUES));
    let plain_tag = || (select(&PLAIN_KEYS), select(&VALUES));
    let any_key = prop_oneof![2 => select(&PLAIN_KEYS), 1 => select(&OTHER_KEYS)];
    let other_writer = (any_key, value(), chance(0.7)).prop_map(|(short, value, propagate)| {
        Event::OtherWriter(key(short), value.map(|value| tag(value, propagate)))
    });
    prop_oneof![
        2 => value().prop_map(Event::Label),
        1 => value().prop_map(Event::Taint),
        2 => (select(&PLAIN_KEYS), value()).prop_map(|(key, value)| Event::GroupTag(key, value)),
        1 => option::weighted(0.7, plain_tag()).prop_map(Event::Template),
        8 => other_writer,
        1 => plain_tag().prop_map(|(key, value)| Event::OtherWriterOnInstance(key, value)),
        1 => Just(Event::Launch),
        1 => (0..3usize).prop_map(Event::Crowd),
        1 => Just(Event::Uncrowd),
    ]
}

pub fn event(kinds: Kinds) -> BoxedStrategy<Event> {
    let name = || select(&POLICIES);
    let usual = prop_oneof![
        4 => spec(name(), kinds).prop_map(Event::Apply),
        1 => name().prop_map(Event::Delete),
        6 => event_in_aws(),
    ];
    if !kinds.has_faults() {
        return usual.boxed();
    }
    let deniable = || select(&["A", "B-old", "C-old", "k8s.io/cluster-autoscaler/enabled"]);
    let rare = prop_oneof![
        3 => name().prop_map(Event::Invalidate),
        3 => name().prop_map(Event::Vanish),
        2 => (name(), chance(0.7)).prop_map(|(name, is_set)| Event::ReleaseRetained(name, is_set)),
        4 => deniable().prop_map(Event::Deny),
        2 => deniable().prop_map(Event::Allow),
        3 => select(vec![Event::LoseLedger, Event::BackUpLedger, Event::RestoreLedger]),
    ];
    prop_oneof![6 => usual, 1 => rare].boxed()
}

fn mishap() -> impl Strategy<Value = Mishap> {
    let in_one_call = [
        Mishap::CrashBeforeCall,
        Mishap::CrashAfterCall,
        Mishap::Fails,
        Mishap::HalfDone,
        Mishap::ReplyLost,
        Mishap::Hangs,
        Mishap::ArrivesAndHangs,
        Mishap::ArrivesLateAndHangs,
        Mishap::StoreFails,
        Mishap::StoreReplyLost,
        Mishap::StoreIsSlow,
    ];
    let kind_and_call = (0..in_one_call.len(), select(&[0, 0, 1]));
    prop_oneof![
        9 => Just(Mishap::None),
        1 => Just(Mishap::TemplateIsReadLater),
        1 => Just(Mishap::ConfigMapReplyLost),
        11 => kind_and_call.prop_map(move |(kind, call)| in_one_call[kind](call)),
    ]
}

prop_compose! {
    pub fn pass()(
        after_seconds in select(&[30, 5, 1, 0]),
        stale_seconds in select(&[0, 0, 2, 4]),
        finalizers_are_late in chance(0.1),
        restarts_first in chance(0.15),
        mishap in mishap(),
    ) -> Pass {
        Pass { after_seconds, stale_seconds, finalizers_are_late, restarts_first, mishap }
    }
}

pub fn steps(kinds: Kinds) -> impl Strategy<Value = Vec<Step>> {
    let milliseconds = select(&[50, 150, 250, 1500, 6000, 40_000]);
    let step = prop_oneof![
        5 => event(kinds).prop_map(Step::Outside),
        4 => pass().prop_map(Step::Pass),
        1 => milliseconds.prop_map(|time| Step::RunFor(Duration::from_millis(time))),
    ];
    vec(step, 1..60)
}
