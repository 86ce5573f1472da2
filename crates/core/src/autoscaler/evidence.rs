//! Whether a node-template tag is true of the real node.
//!
//! Advice to delete a true tag can leave a group stuck at zero. So a tag is called false only on
//! evidence, and never because something was not read.

use super::{
    contradictions::is_contradicted,
    fact::{Estimate, FactSource},
    names::{ZONE_LABELS, is_startup_taint},
    real_node::RealNode,
    rules::misleads_autoscaler,
};
use crate::{
    api::Taint,
    inventory::{Amount, TemplateTagKind, parse_taint, strictest_taints},
    report::{named, plain_or_quoted},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Evidence {
    For,
    /// The text completes the sentence "The tag is false: ...".
    Against(String),
    None,
}

impl Evidence {
    fn against(cause: impl Into<String>) -> Self {
        Self::Against(cause.into())
    }

    fn for_if(is_shown: bool) -> Self {
        if is_shown { Self::For } else { Self::None }
    }
}

/// Only tags for labels, taints and resources are judged. Other kinds have no evidence.
pub(crate) fn evidence_on_asg_tag(node: &RealNode, key: &str, value: &str) -> Evidence {
    match TemplateTagKind::of(key) {
        Some((TemplateTagKind::Label, name)) => on_label(node, name, value),
        Some((TemplateTagKind::Taint, name)) => on_taint(node, name, value),
        Some((TemplateTagKind::Resource, name)) => on_resource(node, name, value),
        None => Evidence::None,
    }
}

/// Judges a resource tag on the node group itself. No tag of ours can correct such a tag, since the
/// autoscaler prefers it to the ASG's. So it is also false if its amount is too low.
pub(super) fn evidence_on_node_group_tag(node: &RealNode, name: &str, value: &str) -> Evidence {
    let evidence = on_resource(node, name, value);
    if matches!(evidence, Evidence::Against(_)) {
        return evidence;
    }
    if let Some(learned) = learned_amount(node, name)
        && let Some(tagged) = Amount::parse(value)
        && learned.is_over_percent_of(110, tagged)
    {
        return Evidence::against(format!("nodes had {}", learned.format(name)));
    }
    evidence
}

fn on_label(node: &RealNode, name: &str, value: &str) -> Evidence {
    /// The sources that cannot be wrong, each with its name in a message.
    const CERTAIN: [(FactSource, &str); 3] = [
        (FactSource::AddedByEks, "EKS"),
        (FactSource::Eks, "EKS"),
        (FactSource::Image, "the AMI type"),
    ];

    if misleads_autoscaler(name) {
        return Evidence::against(
            "Cluster Autoscaler takes it for the name of another cluster or node group",
        );
    }
    let zones = &node.facts.asg.zones;
    if ZONE_LABELS.contains(&name) && !zones.is_empty() {
        if zones.iter().any(|zone| zone == value) {
            return Evidence::For;
        }
        return Evidence::against(format!("the ASG has only the {}", named("zone", zones)));
    }
    for (source, source_name) in CERTAIN {
        match node.labels.according_to(source, name) {
            Some(given) if *given == value => return Evidence::For,
            Some(given) => return Evidence::against(format!("{source_name} gives {given:?}")),
            None => {}
        }
    }
    if is_contradicted(node.facts, TemplateTagKind::Label, name, value) {
        return Evidence::against("the group's nodes did not have that label with that value");
    }
    Evidence::for_if(node.labels.according_to(FactSource::Learned, name) == Some(&value))
}

fn on_taint(node: &RealNode, key: &str, value: &str) -> Evidence {
    if is_startup_taint(key) {
        return Evidence::against("nodes remove that taint as they start");
    }
    if is_contradicted(node.facts, TemplateTagKind::Taint, key, value) {
        return Evidence::against("the group's nodes did not have that taint");
    }
    if is_configured_or_learned(node, key, value) {
        return Evidence::For;
    }
    if node.has_only_configured_taints() {
        return Evidence::against("neither the node group nor its user data has that taint");
    }
    Evidence::None
}

fn is_configured_or_learned(node: &RealNode, key: &str, tag_value: &str) -> bool {
    let facts = node.facts;
    let learned = facts.learned_taint(key);
    let mut taints: Vec<&Taint> = facts.group.taints.iter().chain(&learned).collect();
    let all_user_data = [facts.own_user_data(), facts.merged_user_data()];
    for user_data in all_user_data.into_iter().flatten() {
        taints.extend(strictest_taints(&user_data.taints));
    }
    match parse_taint(key, tag_value) {
        Some(tagged) => taints.contains(&&tagged),
        // eksctl leaves the effect out of its tags.
        None => taints
            .iter()
            .any(|it| it.key == key && it.value == tag_value),
    }
}

fn on_resource(node: &RealNode, name: &str, value: &str) -> Evidence {
    let Some(amount) = Amount::parse(value) else {
        return Evidence::against("its value is not a quantity, such as 4 or 30Gi");
    };
    // A plugin may share one device among pods, so only "none" against "some" is a disagreement.
    let count = node.accelerator_count(name);
    if let Some(count) = count
        && amount.is_zero() != (count == 0)
    {
        let instance_type = plain_or_quoted(node.instance_type_name().unwrap_or_default());
        return Evidence::against(format!("each {instance_type} has {count}"));
    }
    if amount.is_zero() {
        return Evidence::for_if(count.is_some());
    }
    if is_contradicted(node.facts, TemplateTagKind::Resource, name, value) {
        return Evidence::against("the group's nodes did not have that resource");
    }
    Evidence::for_if(count.is_some() || learned_amount(node, name).is_some())
}

fn learned_amount(node: &RealNode, name: &str) -> Option<Amount> {
    match node.amounts.according_to(FactSource::Learned, name)? {
        Estimate::Is(amount) => Some(*amount),
        Estimate::Unread { .. } => None,
    }
}
