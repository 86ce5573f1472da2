//! The node-template tags that let Cluster Autoscaler scale a group up from zero.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{derive, learn};
use crate::{
    api::{GroupKind, Source, Taint},
    inventory::{Amount, keys::Facet},
    policy::{Policy, Subject, Want},
};

pub(super) const STORAGE: &str = "ephemeral-storage";

/// The autoscaler reads these labels to find the node group in EKS.
pub fn misleads_autoscaler(label: &str) -> bool {
    matches!(label, "cluster-name" | "nodegroup-name")
}

/// One that a node sheds as it starts. As a tag it would keep every pod off the imagined node.
fn is_startup_taint(key: &str) -> bool {
    key.ends_with("/agent-not-ready") || key.starts_with("startup-taint.") || key.starts_with("ignore-taint.")
}

pub(super) fn could_strand(facet: Facet, name: &str) -> bool {
    match facet {
        Facet::Label => misleads_autoscaler(name),
        Facet::Taint => is_startup_taint(name),
        Facet::Resource => false,
    }
}

/// Taints as `value:Effect` by key. A tag holds one effect, so the stricter stays.
pub fn taint_values(taints: &[Taint]) -> BTreeMap<String, String> {
    let mut taints: Vec<_> = taints.iter().collect();
    taints.sort_by_key(|taint| (taint.effect, &taint.value));
    taints.into_iter().map(|taint| (taint.key.clone(), format!("{}:{:?}", taint.value, taint.effect))).collect()
}

pub(super) fn declared_amount(amount: &IntOrString) -> String {
    match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The policy's template tags, the better source first.
pub fn wants(policy: &Policy, subject: Subject) -> Vec<(String, Source, Want)> {
    let Some(template) = &policy.template else { return Vec::new() };
    let (spec, group) = (&template.spec, subject.group);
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
    if let Some(learned) = &subject.state.learned {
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
