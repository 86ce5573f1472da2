//! The node-template tags that let Cluster Autoscaler scale a group up from zero, source by source.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{
    derive::{self, Estimate},
    launch::Launch,
    names::{could_strand, is_windows_label},
    share,
    verdicts::is_contradicted,
};
use crate::{
    api::Source,
    inventory::{Amount, GroupFacts, keys::Facet, taint_values},
    policy::{NodeTemplate, Want, WantedTag, Wants, is_estimate},
};

pub(super) fn declared_amount(amount: &IntOrString) -> String {
    match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The autoscaler puts a kube-proxy pod of its own on the imagined node, beside the real DaemonSet's.
pub(crate) fn share_of_extra_pod(resource: &str) -> Amount {
    match resource {
        "cpu" => Amount::thousandths(100),
        "pods" => Amount::whole(1u32),
        _ => Amount::default(),
    }
}

struct Collector<'a> {
    launch: Launch<'a>,
    wants: Wants,
}

impl Collector<'_> {
    fn add(&mut self, source: Source, facet: Facet, name: &str, value: &str) {
        let is_doubted = match (source, facet) {
            (Source::Declared, _) => false,
            _ if could_strand(facet, name) => true,
            (_, Facet::Taint) | (Source::Misplaced | Source::UserData, Facet::Label) => {
                is_contradicted(self.launch, facet, name, value)
            }
            _ => false,
        };
        self.wants.extend(
            (!is_doubted).then(|| WantedTag::new(facet.key(name), source, Want::tag(value, false))),
        );
    }

    fn add_all(
        &mut self,
        source: Source,
        facet: Facet,
        all: &BTreeMap<String, String>,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) {
        for (name, value) in all.iter().filter(|(name, value)| is_wanted(name, value)) {
            self.add(source, facet, name, value);
        }
    }

    fn add_amount(&mut self, source: Source, name: &str, estimate: Estimate) {
        let key = Facet::Resource.key(name);
        let entry = self.launch.0.state.ledger.get(&key);
        let tag =
            |amount: Amount| Want::tag(amount.plus(share_of_extra_pod(name)).format(name), false);
        let is_there = entry.is_some_and(|it| {
            it.source != Source::Pruned && (is_estimate(it.source) || source == Source::Shared)
        });
        let want = match estimate {
            Estimate::Is(amount) => tag(amount),
            // A tag that stays as it is still gets its repairs.
            Estimate::Unread(at_least) if is_there => {
                let written = entry
                    .filter(|it| it.unconfirmed.is_empty())
                    .and_then(|it| it.confirmed.clone()?.tag);
                let is_absent = !self.launch.0.tags.contains_key(&key);
                written
                    .map(Want::Tag)
                    .or(at_least.filter(|_| is_absent).map(tag))
                    .unwrap_or(Want::AsIs)
            }
            Estimate::Unread(Some(amount)) => tag(amount),
            Estimate::Unread(None) => return,
        };
        self.wants.push(WantedTag::new(key, source, want));
    }

    /// For the tags that came from a read which now fails.
    fn keep(&mut self, came_from_it: impl Fn(Source, Facet) -> bool) {
        for (key, entry) in &self.launch.0.state.ledger {
            if Facet::of(key).is_some_and(|(facet, _)| came_from_it(entry.source, facet)) {
                self.wants
                    .push(WantedTag::new(key.clone(), entry.source, Want::AsIs));
            }
        }
    }
}

/// The better source comes first.
pub(crate) fn wants(template: &NodeTemplate, facts: GroupFacts) -> Wants {
    let (launch, spec, group, any) = (
        Launch(facts),
        &template.spec,
        facts.group,
        |_: &str, _: &str| true,
    );
    let mut tags = Collector {
        launch,
        wants: Wants::new(),
    };

    for (name, it) in &spec.resources {
        tags.add(
            Source::Declared,
            Facet::Resource,
            name,
            &declared_amount(it),
        );
    }
    for (source, labels, taints) in [
        (Source::Declared, &spec.labels, &spec.taints),
        (Source::Eks, &group.labels, &group.taints),
    ] {
        tags.add_all(source, Facet::Label, labels, any);
        tags.add_all(source, Facet::Taint, &taint_values(taints), any);
    }
    for (facet, name, value) in group.misplaced_tags() {
        if facet == Facet::Label || (facet == Facet::Resource && Amount::parse(value).is_some()) {
            tags.add(Source::Misplaced, facet, name, value);
        }
    }
    match launch.users_user_data() {
        Ok(user_data) => {
            tags.add_all(Source::UserData, Facet::Label, &user_data.labels, any);
            // Many are shed at start-up.
            let stays = |key: &str, value: &str| {
                launch
                    .learned()
                    .is_some_and(|it| it.taints.get(key).is_some_and(|it| it == value))
            };
            tags.add_all(
                Source::UserData,
                Facet::Taint,
                &taint_values(&user_data.taints),
                stays,
            );
        }
        Err(_) => tags.keep(|source, _| source == Source::UserData),
    }
    if let Some(learned) = launch.learned() {
        let is_wanted = |name: &str, _: &str| {
            template.learn_labels.matches(name) || (launch.is_windows() && is_windows_label(name))
        };
        tags.add_all(Source::Learned, Facet::Label, &learned.labels, is_wanted);
        tags.add_all(Source::Learned, Facet::Taint, &learned.taints, |name, _| {
            template.learn_taints.matches(name)
        });
    }

    if group.known_instance_types().is_none() {
        tags.keep(|source, facet| {
            facet == Facet::Resource && (source == Source::Learned || is_estimate(source))
        });
    }
    let derived = derive::resources(launch);
    let learned = launch
        .learned_amounts()
        .into_iter()
        .flatten()
        .map(|(name, it)| (Source::Learned, name, Estimate::Is(it)));
    let shared = share::resources(launch, &derived)
        .into_iter()
        .map(|(name, it)| (Source::Shared, name, it));
    for (source, name, estimate) in learned
        .chain(shared)
        .filter(|(_, name, _)| template.learn_resources.matches(name))
    {
        tags.add_amount(source, &name, estimate);
    }
    for (name, value) in derive::labels(group) {
        tags.add(Source::Derived, Facet::Label, name, value);
    }
    for (name, estimate) in derived {
        tags.add_amount(Source::Derived, name, estimate);
    }
    tags.wants
}
