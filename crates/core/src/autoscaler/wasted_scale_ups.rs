//! Findings about what makes the autoscaler start a node that no pod can use.

use super::{
    contradictions::is_contradicted, fact::Known, findings::Finding, names::ACCELERATOR,
    real_node::RealNode, rules, template_tags::declared_amount,
};
use crate::{
    api::{Effect, Taint},
    inventory::{Amount, GroupFacts, TemplateTagKind},
    policy::NodeTemplate,
    report::{Problem, Reason},
};

/// `is_wanted` says whether a policy wants a tag with a key.
pub(super) fn of_group<'a>(
    node: &'a RealNode,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Vec<Finding<'a>> {
    let mut findings = untagged_taints(node, is_wanted);
    findings.extend(no_accelerator_label(node));
    findings
}

fn untagged_taints<'a>(node: &'a RealNode, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Finding<'a>> {
    let facts = node.facts;
    let lacks_its_tag = |taint: &&Taint| {
        let key = TemplateTagKind::Taint.key(&taint.key);
        let keeps_pods_off =
            taint.effect != Effect::PreferNoSchedule && !rules::always_ignores_taint(&taint.key);
        let is_from_eks = facts.group.taints.iter().any(|it| it.key == taint.key);
        keeps_pods_off && !is_from_eks && !is_wanted(&key) && !facts.tags.contains_key(&key)
    };
    let finding = |taint: &'a Taint, cause: &str, remedy: &str| {
        let message = format!(
            "{cause} the taint {:?}, but the ASG has no tag for it, so a pod that does not \
             tolerate it can cause a wasted scale-up. {remedy}",
            taint.key
        );
        Finding::about(&taint.key, Problem::new(Reason::UntaggedTaint, message))
    };

    let mut findings = Vec::new();
    for taint in node.taints().filter(lacks_its_tag) {
        let remedy = "If every node keeps it, list it under autoscaler.nodeTemplate.learn.taints.";
        findings.push(finding(taint, "after start-up, nodes still had", remedy));
    }
    for taint in node.unconfirmed_taints().filter(lacks_its_tag) {
        let remedy = "The tag is written once a node still has the taint after start-up. If you \
                      know that nodes keep it, declare it under autoscaler.nodeTemplate.taints, \
                      in a policy that selects only this group.";
        findings.push(finding(taint, "user data sets", remedy));
    }
    findings
}

fn no_accelerator_label(node: &RealNode) -> Option<Finding<'static>> {
    let lacks_the_label = match node.label(ACCELERATOR) {
        Known::Present(_) => false,
        Known::Absent => true,
        Known::Unknown => node.facts.own_user_data().is_ok_and(|it| !it.is_opaque),
    };
    if !lacks_the_label || node.facts.assumed_type().ok()??.nvidia_gpus == 0 {
        return None;
    }
    let message = format!(
        "its nodes have GPUs and lack the label {ACCELERATOR}, so Cluster Autoscaler does not \
         wait for a new node's GPU, and one pod can cause two scale-ups. Give the node group that \
         label, with the GPU's name as its value. An ASG tag is not enough, because the label \
         must be on the real node."
    );
    let problem = Problem::new(Reason::NoAcceleratorLabel, message);
    Some(Finding::about(ACCELERATOR, problem))
}

/// The findings for what `template` declares, and nodes have shown not to have.
pub(super) fn declared_but_absent(template: &NodeTemplate, facts: GroupFacts) -> Vec<Problem> {
    let mut absent = Vec::new();
    for (name, value) in &template.spec.labels {
        // If EKS gives the label another value, the finding is `Shadowed`.
        if facts.group.label(name).is_none()
            && is_contradicted(facts, TemplateTagKind::Label, name, value)
        {
            absent.push(format!("label {name:?} = {value:?}"));
        }
    }
    for (name, amount) in &template.spec.resources {
        let amount = declared_amount(amount);
        if Amount::parse(&amount).is_some_and(|it| !it.is_zero())
            && is_contradicted(facts, TemplateTagKind::Resource, name, &amount)
        {
            absent.push(format!("resource {name:?}"));
        }
    }
    let finding = |what| {
        let message = format!(
            "the policy declares the {what}, but the group's nodes did not have that. A pod that \
             needs it causes wasted scale-ups. Declare it only for the groups whose nodes have \
             it."
        );
        Problem::new(Reason::DeclaredButAbsent, message)
    };
    absent.into_iter().map(finding).collect()
}
