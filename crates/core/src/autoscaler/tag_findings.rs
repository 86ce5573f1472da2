//! Findings about a value that does not reach Cluster Autoscaler: it is ignored, overridden by EKS,
//! or left unwritten for someone else's tag.

use std::collections::BTreeMap;

use super::{
    commands,
    fact::{FactSource, Known},
    options::ignored_option,
    real_node::RealNode,
    rules,
    template_tags::{declared_amount, format_amount_tag},
};
use crate::{
    inventory::{Amount, Group, GroupFacts, TemplateTagKind},
    policy::{Claim, NodeTemplate, Policy, Want},
    report::{Problem, Reason, Report},
};

/// The finding for someone else's tag that stays in place of our estimate.
pub(super) fn kept_instead_of_estimate(
    facts: GroupFacts,
    key: &str,
    theirs: &str,
    ours: &str,
) -> Option<Problem> {
    if theirs == ours {
        return None;
    }
    let kept = format!("tag {key:?} was set by someone else, and is kept as {theirs:?}");
    if let Some((TemplateTagKind::Resource, _)) = TemplateTagKind::of(key)
        && let Some(their_amount) = Amount::parse(theirs)
        && let Some(estimate) = Amount::parse(ours)
    {
        if their_amount == estimate {
            return None;
        }
        if their_amount.is_under_percent_of(90, estimate) {
            let message = format!(
                "{kept}, though a node may have {ours}. A pod that needs more than the tag says \
                 gets no node. If the tag is wrong, run"
            );
            let command = commands::delete_asg_tag(&facts.snapshot.cluster, facts.asg, key);
            return Some(Problem::new(Reason::LowAmount, message).with_command(command));
        }
    }
    let message = format!(
        "{kept}, because the controller's value {ours:?} is only an estimate. If the tag is \
         wrong, remove it from the ASG."
    );
    Some(Problem::new(Reason::KeptExisting, message))
}

/// The findings for other people's resource tags that are well under our estimate.
pub(super) fn low_amounts(node: &RealNode) -> Vec<Problem> {
    let facts = node.facts;
    let mut problems = Vec::new();
    for (key, tag) in facts.foreign_tags.iter() {
        let Some((TemplateTagKind::Resource, name)) = TemplateTagKind::of(key) else {
            continue;
        };
        let Known::Present(fact) = node.amount(name) else {
            continue;
        };
        let is_estimate = matches!(fact.source, FactSource::Shared | FactSource::Derived);
        if !is_estimate || overriding_amount(facts.group, name).is_some() {
            continue;
        }
        let ours = format_amount_tag(name, fact.value);
        if let Some(problem) = kept_instead_of_estimate(facts, key, &tag.value, &ours)
            && problem.reason == Reason::LowAmount
        {
            problems.push(problem);
        }
    }
    problems
}

fn overriding_amount<'a>(group: &'a Group, resource: &str) -> Option<&'a str> {
    let (_, value) = rules::overriding_amounts(group).find(|(name, _)| *name == resource)?;
    Some(value)
}

/// The findings for declared labels and resources that the node group's own values override.
pub(super) fn shadowed_declarations(template: &NodeTemplate, group: &Group) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, declared) in &template.spec.labels {
        if let Some(theirs) = rules::overriding_label(group, name)
            && theirs != declared
        {
            problems.push(shadowed(&format!("label {name:?}"), theirs, declared));
        }
    }
    for (name, declared) in &template.spec.resources {
        let Some(theirs) = overriding_amount(group, name) else {
            continue;
        };
        let declared = declared_amount(declared);
        let their_amount = Amount::parse(theirs);
        if their_amount.is_some() && their_amount != Amount::parse(&declared) {
            let key = TemplateTagKind::Resource.key(name);
            problems.push(shadowed(&format!("tag {key:?}"), theirs, &declared));
        }
    }
    problems
}

fn shadowed(what: &str, theirs: &str, declared: &str) -> Problem {
    let message = format!(
        "the node group's own {what} is {theirs:?}, and Cluster Autoscaler prefers that to the \
         declared {declared:?}. Change or remove one of the two."
    );
    Problem::new(Reason::Shadowed, message)
}

/// Each policy hears of the bad options that it sets. The policies that have a node template also
/// hear of those that someone else set.
pub(super) fn report_ignored_options(
    facts: GroupFacts,
    policies: &[&Policy],
    winners: &BTreeMap<String, Claim>,
    report: &mut Report,
) {
    for claim in winners.values() {
        if let Want::Tag(tag) = &claim.want
            && let Some(problem) = bad_option(&claim.key, &tag.value)
        {
            report.add_finding(&claim.policy.name, problem);
        }
    }
    for (key, tag) in facts.tags.iter() {
        let Some(problem) = bad_option(key, &tag.value) else {
            continue;
        };
        if winners.contains_key(key) {
            continue;
        }
        for policy in policies.iter().filter(|it| it.node_template.is_some()) {
            report.add_finding(&policy.name, problem.clone());
        }
    }
}

fn bad_option(key: &str, value: &str) -> Option<Problem> {
    let cause = ignored_option(key, Some(value))?;
    let message = format!(
        "Cluster Autoscaler ignores tag {key:?}: {cause}. Correct or remove the tag where it is \
         set."
    );
    Some(Problem::new(Reason::BadOption, message))
}
