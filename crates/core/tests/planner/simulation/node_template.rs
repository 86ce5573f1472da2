//! Histories of nodes, instance types, user data and other people's node-template tags.

use std::time::Duration;

use nodegroup_tagger_core::{
    api::{Effect, Source},
    report::{Purpose, Reason},
};
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::json;

use super::simulate;
use crate::world::{
    GPU, MEMORY, POLL, STORAGE, TIMING, Witness, World, node_config, pairs, problem, taint, usual,
};

const KEYS: [&str; 6] = [
    STORAGE,
    MEMORY,
    GPU,
    "…/resources/aws.amazon.com/neuron",
    "…/label/rack",
    "…/taint/hold",
];

#[derive(Clone, Debug)]
enum Event {
    Policy {
        prune: bool,
        keep: bool,
        learn: bool,
    },
    Types(&'static [&'static str]),
    UserData(&'static str),
    Taint(bool),
    TheirTag(&'static str, Option<&'static str>),
    Node {
        minutes: u64,
        memory: &'static str,
        gpus: Option<&'static str>,
        labelled: bool,
        tainted: bool,
    },
    ScaleToZero,
    TypesAreReadable(bool),
    LoseLedger,
}

fn event() -> impl Strategy<Value = Event> {
    let types: Vec<&[_]> = vec![
        &["m5.large"],
        &["g5.xlarge"],
        &["inf2.xlarge", "m5.large"],
        &["g4dn.12xlarge", "g5.xlarge"],
    ];
    let user_data = [
        "",
        "#!/bin/bash",
        "kubelet: {flags: ['--node-labels=rack=1', '--register-with-taints=hold:NoSchedule']}",
    ];
    let node = (
        select(vec![3, 60]),
        select(vec!["4Gi", "7Gi"]),
        option::of(select(vec!["0", "4"])),
        any::<(bool, bool)>(),
    );
    prop_oneof![
        2 => any::<(bool, bool, bool)>().prop_map(|(prune, keep, learn)| Event::Policy { prune, keep, learn }),
        2 => select(types).prop_map(Event::Types),
        2 => select(user_data.to_vec()).prop_map(Event::UserData),
        1 => any::<bool>().prop_map(Event::Taint),
        5 => (select(&KEYS), option::weighted(0.8, select(vec!["0", "1", "3Gi", ":NoSchedule"]))).prop_map(|(key, value)| Event::TheirTag(key, value)),
        3 => node.prop_map(|(minutes, memory, gpus, (labelled, tainted))| Event::Node { minutes, memory, gpus, labelled, tainted }),
        2 => Just(Event::ScaleToZero),
        1 => any::<bool>().prop_map(Event::TypesAreReadable),
        1 => Just(Event::LoseLedger),
    ]
}

fn play(world: &mut World, event: &Event) {
    match *event {
        Event::Policy { prune, keep, learn } => {
            let (existing, lists) = (
                if keep { "Keep" } else { "Overwrite" },
                if learn {
                    "labels: ['*'], taints: ['*']"
                } else {
                    ""
                },
            );
            world.apply(
                "zero",
                &format!(
                    "existingTags: {existing}, autoscaler: {{nodeTemplate: {{prune: {prune}, learn: {{{lists}}}}}}}"
                ),
            );
        }
        Event::Types(types) => _ = world.of_types(types),
        Event::UserData(text) => {
            _ = world.with_user_data(&if text.starts_with("kubelet") {
                node_config(text)
            } else {
                text.to_owned()
            });
        }
        Event::Taint(on) => {
            world.group.taints = Vec::from_iter(on.then(|| taint("hold", "", Effect::NoSchedule)));
        }
        Event::TheirTag(key, Some(value)) => _ = world.tagged(key, value),
        Event::TheirTag(key, None) => _ = world.untagged(key),
        Event::Node {
            minutes,
            memory,
            gpus,
            labelled,
            tainted,
        } => {
            let node = world.node(minutes, [("memory", memory)]);
            gpus.inspect(|gpus| {
                node.allocatable = node.allocatable.merged(&pairs([("nvidia.com/gpu", gpus)]));
            });
            node.labels = node.labels.merged(&if labelled {
                pairs([("rack", "1")])
            } else {
                pairs([])
            });
            node.taints = if tainted {
                vec![taint("hold", "", Effect::NoSchedule)]
            } else {
                Vec::new()
            };
        }
        Event::ScaleToZero => world.nodes.clear(),
        Event::TypesAreReadable(readable) => {
            world.instance_types_problem = (!readable).then(|| problem(Reason::AccessDenied));
        }
        Event::LoseLedger => world.state = None,
    }
}

/// Other people's tags propagate and ours do not, which tells them apart without asking the ledger.
struct NoEstimateReplaces;

impl Witness for NoEstimateReplaces {
    fn writes(&mut self, world: &World, change: &nodegroup_tagger_core::report::Change) {
        let is_estimate = matches!(change.source, Source::Shared | Source::Derived)
            && change.purpose != Purpose::Release;
        let entry = &world.stored().ledger[&change.key];
        if is_estimate
            && (entry.previous.is_some() || change.found.as_ref().is_some_and(|tag| tag.propagate))
        {
            let prunes = json!(world.policies.0["zero"].active().unwrap().spec)["autoscaler"]["nodeTemplate"]
                ["prune"]
                == true;
            assert!(
                prunes && entry.pruned_by.is_some(),
                "an estimate replaces someone's tag: {change}"
            );
        }
    }
}

#[test]
fn no_estimate_replaces_a_tag_that_is_not_pruned_and_every_history_comes_to_rest() {
    simulate(vec((event(), any::<bool>()), 1..20), |history| {
        let mut world = usual();
        world.with_max_pods(29);
        for (event, rests) in &history {
            play(&mut world, event);
            if *rests {
                world.settle_every(TIMING.resync, &mut NoEstimateReplaces);
            } else {
                world.poll_after(POLL, &mut NoEstimateReplaces);
            }
        }
        let hour = Duration::from_secs(3600);
        let at_rest = world
            .settle_every(hour, &mut NoEstimateReplaces)
            .calls
            .len();
        assert_eq!(
            (0..3)
                .fold(&mut world, |world, _| world.poll_after(hour, &mut ()))
                .calls
                .len(),
            at_rest
        );
        for (key, entry) in world
            .stored()
            .ledger
            .iter()
            .filter(|(_, it)| matches!(it.source, Source::Shared | Source::Derived))
        {
            assert!(
                entry.previous.is_none() || entry.pruned_by.is_some(),
                "an estimate stays in place of {key}"
            );
        }
    });
}
