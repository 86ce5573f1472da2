//! The node-template tags that let Cluster Autoscaler scale a group up from zero.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{
    derive, learn,
    names::{STORAGE, could_strand},
};
use crate::{
    api::{GroupKind, Source},
    inventory::{Amount, GroupFacts, keys::Facet, taint_values},
    policy::{Policy, Want, Wants},
};

pub(super) fn declared_amount(amount: &IntOrString) -> String {
    match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The policy's template tags, the better source first.
pub(super) fn wants(policy: &Policy, facts: GroupFacts) -> Wants {
    let Some(template) = &policy.node_template else { return Vec::new() };
    let (spec, group) = (&template.spec, facts.group);
    let mut wants = Vec::new();
    let mut add = |source, facet: Facet, name: &str, value: &str| {
        if source == Source::Declared || !could_strand(facet, name) {
            wants.push((facet.key(name), source, Want::tag(value, false)));
        }
    };

    spec.resources
        .iter()
        .for_each(|(name, amount)| add(Source::Declared, Facet::Resource, name, &declared_amount(amount)));
    for (source, labels, taints) in
        [(Source::Declared, &spec.labels, &spec.taints), (Source::Eks, &group.labels, &group.taints)]
    {
        labels.iter().for_each(|(name, value)| add(source, Facet::Label, name, value));
        taint_values(taints).iter().for_each(|(key, value)| add(source, Facet::Taint, key, value));
    }
    // A self-managed group's own tags are on its ASG already.
    for (key, value) in group.tags.iter().filter(|_| group.kind == GroupKind::Managed) {
        match Facet::of(key) {
            Some((Facet::Label, name)) => add(Source::Misplaced, Facet::Label, name, value),
            Some((Facet::Resource, name)) if Amount::parse(value).is_some() => {
                add(Source::Misplaced, Facet::Resource, name, value)
            }
            _ => {}
        }
    }
    if let Some(learned) = &facts.state.learned {
        let resources = learn::smallest(learned);
        for (facet, all, list) in [
            (Facet::Label, &learned.labels, &template.learn_labels),
            (Facet::Taint, &learned.taints, &template.learn_taints),
            (Facet::Resource, &resources, &template.learn_resources),
        ] {
            all.iter()
                .filter(|(name, _)| list.matches(name))
                .for_each(|(name, value)| add(Source::Learned, facet, name, value));
        }
    }
    derive::from_kind_of_node(group)
        .into_iter()
        .for_each(|(facet, name, value)| add(Source::Derived, facet, name, value));
    match derive::disk(group) {
        derive::Disk::Gib(size) => {
            derive::storage(size).iter().for_each(|it| add(Source::Derived, Facet::Resource, STORAGE, it))
        }
        derive::Disk::Unread => wants.push((Facet::Resource.key(STORAGE), Source::Derived, Want::AsIs)),
        derive::Disk::Unknown(_) => {}
    }
    wants
}
