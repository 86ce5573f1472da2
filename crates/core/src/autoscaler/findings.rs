//! Findings about what would still stop a group from scaling up, whichever policy selects it.

use super::{
    commands,
    discovery::DiscoveryTag,
    evidence::{Evidence, evidence_on_asg_tag, evidence_on_node_group_tag},
    names::{STORAGE, WINDOWS_BUILD},
    plausibility::{Implausibility, implausibility},
    real_node::{RealNode, is_removed_at_startup},
    rules,
};
use crate::{
    inventory::{GroupFacts, GroupStatus, InstanceType, Node, Tags, TemplateTagKind, keys},
    report::{Problem, Reason, named, some_of},
};

pub(super) struct Finding<'a> {
    /// The label, taint or resource that the finding is about. A policy that lists this name under
    /// `exclude` does not get the finding.
    pub about: Option<&'a str>,
    pub problem: Problem,
}

impl<'a> Finding<'a> {
    pub fn about(name: &'a str, problem: Problem) -> Self {
        Self {
            about: Some(name),
            problem,
        }
    }
}

/// `is_wanted` says whether a key is going to be taken care of, and `unowned` are the
/// node-template tags that no policy will own.
pub(super) fn of_group<'a>(
    node: &RealNode<'a>,
    is_wanted: &dyn Fn(&str) -> bool,
    unowned: &'a Tags,
) -> Vec<Finding<'a>> {
    let facts = node.facts;
    let stays_untagged = |key: &str| !is_wanted(key) && !facts.tags.contains_key(key);

    let mut findings = Vec::new();
    findings.extend(unknown_disk(node, &stays_untagged));
    findings.extend(unknown_windows_build(facts, &stays_untagged));
    findings.extend(stale_asg_tags(node, unowned));
    findings.extend(stale_node_group_tags(node));
    findings.extend(startup_taints(facts));
    if let Some(problem) = facts.snapshot.csi_drivers.problem() {
        findings.push(Finding::about(keys::CSI_DRIVER_NAME, problem.clone()));
    }

    let mut problems = Vec::new();
    problems.extend(not_discovered(facts, is_wanted));
    problems.extend(implausible_node(facts));
    problems.extend(mixed_sizes(facts));
    problems.extend(max_size_zero(facts));
    problems.extend(degraded(facts));
    for problem in problems {
        findings.push(Finding {
            about: None,
            problem,
        });
    }
    findings
}

fn unknown_disk(
    node: &RealNode,
    stays_untagged: &dyn Fn(&str) -> bool,
) -> Option<Finding<'static>> {
    let cause = node.unknown_disk.as_ref()?;
    if !stays_untagged(&TemplateTagKind::Resource.key(STORAGE)) {
        return None;
    }
    let message = format!(
        "{cause}, so this group does not scale up from zero for a pod that asks for {STORAGE}. \
         Run a node once, or declare the amount under autoscaler.nodeTemplate.resources, in a \
         policy that selects only this group."
    );
    let problem = Problem::new(Reason::UnknownDisk, message);
    Some(Finding::about(STORAGE, problem))
}

fn unknown_windows_build(
    facts: GroupFacts,
    stays_untagged: &dyn Fn(&str) -> bool,
) -> Option<Finding<'static>> {
    if !facts.is_windows() || !stays_untagged(&TemplateTagKind::Label.key(WINDOWS_BUILD)) {
        return None;
    }
    let message = format!(
        "the Windows build of the AMI type {:?} is not known. Declare {WINDOWS_BUILD} under \
         autoscaler.nodeTemplate.labels, in a policy that selects only this group.",
        facts.group.ami_type
    );
    let problem = Problem::new(Reason::UnknownWindowsBuild, message);
    Some(Finding::about(WINDOWS_BUILD, problem))
}

fn stale_asg_tags<'a>(node: &RealNode, unowned: &'a Tags) -> Vec<Finding<'a>> {
    let facts = node.facts;
    let mut findings = Vec::new();
    for (key, tag) in unowned.iter() {
        let Some((_, name)) = TemplateTagKind::of(key) else {
            continue;
        };
        let Evidence::Against(cause) = evidence_on_asg_tag(node, key, &tag.value) else {
            continue;
        };
        let message = format!(
            "tag {key:?} = {:?} is wrong: {cause}. Set autoscaler.nodeTemplate.prune: true, or \
             run",
            tag.value
        );
        let command = commands::delete_asg_tag(&facts.snapshot.cluster, facts.asg, key);
        let problem = Problem::new(Reason::StaleTemplateTag, message).with_command(command);
        findings.push(Finding::about(name, problem));
    }
    findings
}

fn stale_node_group_tags<'a>(node: &RealNode<'a>) -> Vec<Finding<'a>> {
    let facts = node.facts;
    let mut findings = Vec::new();
    for (name, value) in rules::overriding_amounts(facts.group) {
        let Evidence::Against(cause) = evidence_on_node_group_tag(node, name, value) else {
            continue;
        };
        let key = TemplateTagKind::Resource.key(name);
        let message = format!(
            "the node group's own tag {key:?} = {value:?} is wrong: {cause}. Cluster Autoscaler \
             uses this tag instead of the ASG's. To remove it, run"
        );
        let command = commands::delete_group_tag(&facts.snapshot.cluster, facts.group, &key);
        let problem = Problem::new(Reason::StaleTemplateTag, message).with_command(command);
        findings.push(Finding::about(name, problem));
    }
    findings
}

/// Leaving out a start-up taint's tag is not enough if the autoscaler reads the taint from EKS.
fn startup_taints(facts: GroupFacts<'_>) -> Vec<Finding<'_>> {
    let mut findings = Vec::new();
    for taint in rules::taints_read_from_eks(facts.group) {
        if rules::always_ignores_taint(&taint.key) || !is_removed_at_startup(facts, taint) {
            continue;
        }
        let message = format!(
            "Cluster Autoscaler reads the start-up taint {:?} from EKS, so it does not scale \
             this group up from zero for a pod that lacks the toleration. Give that key to the \
             autoscaler's --startup-taint flag, and then list the key under \
             autoscaler.nodeTemplate.exclude.",
            taint.key
        );
        let problem = Problem::new(Reason::StartupTaint, message);
        findings.push(Finding::about(&taint.key, problem));
    }
    findings
}

fn not_discovered(facts: GroupFacts, is_wanted: &dyn Fn(&str) -> bool) -> Option<Problem> {
    let mut missing = Vec::new();
    for tag in DiscoveryTag::usual(&facts.snapshot.cluster.name) {
        // A policy is about to add such a tag, or has removed it on purpose.
        let is_managed = is_wanted(&tag.key) || facts.state.ledger.contains_key(&tag.key);
        if !tag.is_among(facts.tags) && !is_managed {
            missing.push(tag.key);
        }
    }
    if missing.is_empty() {
        return None;
    }
    let message = format!(
        "the ASG lacks the {}, so Cluster Autoscaler may not find it. \
         Set autoscaler.discovery: Enabled, in a policy that selects only this group.",
        named("tag", &missing)
    );
    Some(Problem::new(Reason::NotDiscovered, message))
}

fn implausible_node(facts: GroupFacts) -> Option<Problem> {
    for node in facts.nodes? {
        if let Some(cause) = why_not_learned_from(node, facts) {
            let message = format!("node {:?} {cause}", node.name);
            return Some(Problem::new(Reason::OddNode, message));
        }
    }
    None
}

fn why_not_learned_from(node: &Node, facts: GroupFacts) -> Option<&'static str> {
    let cause = match implausibility(facts, node) {
        Some(Implausibility::ImpossibleTime) => {
            "has a time that cannot be right, so nothing is learned from it. Check its clock."
        }
        Some(Implausibility::InvalidAmount) => {
            "reports an amount that is not a valid quantity, so nothing is learned from it. \
             Check its kubelet and device plugins."
        }
        Some(Implausibility::LargerThanItsType) => {
            "reports more CPU or memory than its instance type has, so nothing is learned from \
             it. Check its kubelet."
        }
        None if node.is_settled(facts.snapshot.now) && node.instance_type().is_none() => {
            "has no label node.kubernetes.io/instance-type, so its resources are not learned. \
             Check its cloud provider settings, or declare the resources under \
             autoscaler.nodeTemplate.resources, in a policy that selects only this group."
        }
        None => return None,
    };
    Some(cause)
}

fn mixed_sizes(facts: GroupFacts) -> Option<Problem> {
    let assumed_name = facts.assumed_type_name()?;
    let assumed = facts.assumed_type().ok()??;
    let mut other_sizes = Vec::new();
    for name in facts.group.known_instance_types()? {
        if let Ok(Some(other)) = facts.instance_type_named(name)
            && !have_same_size(assumed, other)
        {
            other_sizes.push(name);
        }
    }
    if other_sizes.is_empty() {
        return None;
    }
    let message = format!(
        "Cluster Autoscaler assumes that every node is of the type {assumed_name:?}, but the \
         group also has another size: {}. Give each size a group of its own.",
        some_of(&other_sizes)
    );
    Some(Problem::new(Reason::MixedSizes, message))
}

fn have_same_size(one: &InstanceType, other: &InstanceType) -> bool {
    one.cpus == other.cpus
        && one.memory_mib == other.memory_mib
        && one.accelerators() == other.accelerators()
}

fn max_size_zero(facts: GroupFacts) -> Option<Problem> {
    let message =
        "the ASG's maximum size is 0, so it gets no node. Raise the node group's maxSize.";
    (facts.asg.max_size == 0).then(|| Problem::new(Reason::MaxSizeZero, message))
}

fn degraded(facts: GroupFacts) -> Option<Problem> {
    let GroupStatus::Degraded(cause) = &facts.group.status else {
        return None;
    };
    let message = format!(
        "EKS reports the node group as degraded, so new nodes may not join. Fix this: {cause}"
    );
    Some(Problem::new(Reason::Degraded, message))
}

/// The reads that the real node depends on, and that failed.
pub(super) fn failed_reads(facts: GroupFacts) -> Vec<Problem> {
    let launch_template_problem = facts.group.launch_template_problem();
    let mut problems = Vec::new();
    problems.extend(facts.snapshot.nodes.problem().cloned());
    problems.extend(facts.snapshot.pending_pods.problem().cloned());
    problems.extend(facts.asg.instance_ids.problem().cloned());
    problems.extend(launch_template_problem.cloned());

    // An IAM role from the first release may not allow these two reads. Each also fails whenever
    // the launch template's read does, and that is reported only once.
    if let Err(problem) = facts.assumed_type()
        && Some(problem) != launch_template_problem
    {
        let cost = "tags that depend on the instance type are not written";
        problems.push(problem.if_denied_costs(cost));
    }
    if let Err(problem) = facts.merged_user_data()
        && Some(problem) != launch_template_problem
    {
        let cost = "tags that depend on the kubelet's settings are not written";
        problems.push(problem.if_denied_costs(cost));
    }
    problems
}
