//! The node-template tags that let Cluster Autoscaler scale a group up from zero.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{
    api::{Source, Taint},
    claim::{Subject, Want},
    keys::Facet,
    policy::Policy,
};

/// The autoscaler reads these labels to find the node group in EKS.
pub fn misleads_autoscaler(label: &str) -> bool {
    matches!(label, "cluster-name" | "nodegroup-name")
}

/// One that a node sheds as it starts. As a tag it would keep every pod off the imagined node.
fn is_startup_taint(key: &str) -> bool {
    key.ends_with("/agent-not-ready") || key.starts_with("startup-taint.") || key.starts_with("ignore-taint.")
}

/// Taints as `value:Effect` by key. A tag holds one effect, so the stricter stays.
fn taint_values(taints: &[Taint]) -> BTreeMap<String, String> {
    let mut taints: Vec<_> = taints.iter().collect();
    taints.sort_by_key(|taint| (taint.effect, &taint.value));
    taints.into_iter().map(|taint| (taint.key.clone(), format!("{}:{:?}", taint.value, taint.effect))).collect()
}

/// The policy's template tags, the better source first.
pub fn wants(policy: &Policy, subject: Subject) -> Vec<(String, Source, Want)> {
    let Some(template) = &policy.template else { return Vec::new() };
    let (spec, group) = (&template.spec, subject.group);
    let mut wants = Vec::new();
    let mut add = |source, facet: Facet, name: &str, value: &str| {
        let strands = match facet {
            Facet::Label => misleads_autoscaler(name),
            Facet::Taint => is_startup_taint(name),
            Facet::Resource => false,
        };
        if source == Source::Declared || !strands {
            wants.push((facet.key(name), source, Want::tag(value, false)));
        }
    };

    for (source, labels, taints) in
        [(Source::Declared, &spec.labels, &spec.taints), (Source::Eks, &group.labels, &group.taints)]
    {
        labels.iter().for_each(|(name, value)| add(source, Facet::Label, name, value));
        taint_values(taints).iter().for_each(|(key, value)| add(source, Facet::Taint, key, value));
    }
    for (name, amount) in &spec.resources {
        match amount {
            IntOrString::Int(number) => add(Source::Declared, Facet::Resource, name, &number.to_string()),
            IntOrString::String(text) => add(Source::Declared, Facet::Resource, name, text),
        }
    }
    wants
}
