//! Findings that explain what would still stop a group from scaling up.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    derive,
    names::{STORAGE, could_strand},
    node_template::declared_amount,
};
use crate::{
    api::GroupKind,
    inventory::{Amount, Group, GroupFacts, keys::Facet, taint_values},
    policy::{Claim, NodeTemplate, Policy, Want},
    report::{Problem, Reason, Report, printable_json},
};

/// `policies` compete on this group, and `winners` is what they came to.
pub(crate) fn advise(facts: GroupFacts, policies: &[&Policy], winners: &BTreeMap<String, Claim>, report: &mut Report) {
    let templates = || policies.iter().filter_map(|policy| Some((policy, policy.node_template.as_ref()?)));
    if templates().next().is_none() {
        return;
    }
    let group = facts.group;
    let about_names: Vec<_> =
        underived(group, winners).chain(stale_tags(facts, winners)).chain(startup_taints(group)).collect();
    let general = odd_node(facts).or(facts.snapshot.nodes.as_ref().err().cloned());
    let storage_unread = winners.get(&Facet::Resource.key(STORAGE)).filter(|claim| claim.want == Want::AsIs);
    if let Some((claim, problem)) = storage_unread.zip(group.launch_template_problem()) {
        report.add_finding(&claim.policy.name, problem.clone());
    }

    for (policy, template) in templates() {
        let is_excluded = |name: &str| {
            policies
                .iter()
                .any(|it| it.spec.precedence >= policy.spec.precedence && it.exclusions.node_template.matches(name))
        };
        let named = about_names.iter().filter(|(name, _)| !is_excluded(name)).map(|(_, problem)| problem);
        for problem in named.chain(&general).cloned().chain(shadowed(template, group)) {
            report.add_finding(&policy.name, problem);
        }
    }
}

/// What could not be derived, and no other source has, each with its name.
fn underived<'a>(group: &Group, winners: &BTreeMap<String, Claim>) -> impl Iterator<Item = (&'a str, Problem)> {
    let lacks = |facet: Facet, name| !winners.contains_key(&facet.key(name));
    let disk = match derive::disk(group) {
        derive::Disk::Unknown(cause) if lacks(Facet::Resource, STORAGE) => {
            let message = format!(
                "{cause}, so a pod that asks for {STORAGE} does not wake this group. \
                 Declare it under autoscaler.nodeTemplate.resources, or run a node once."
            );
            Some((STORAGE, Problem::new(Reason::UnknownDisk, message)))
        }
        _ => None,
    };
    let build = (derive::is_windows(group) && lacks(Facet::Label, derive::WINDOWS_BUILD)).then(|| {
        let (ami, label) = (&group.ami_type, derive::WINDOWS_BUILD);
        let message = format!(
            "the build of AMI type {ami:?} is not known. Declare {label} under autoscaler.nodeTemplate.labels."
        );
        (label, Problem::new(Reason::UnknownWindowsBuild, message))
    });
    disk.into_iter().chain(build)
}

/// Label and taint tags that nobody here keeps true, each with its name.
fn stale_tags<'a>(
    input: GroupFacts<'a>,
    winners: &BTreeMap<String, Claim>,
) -> impl Iterator<Item = (&'a str, Problem)> {
    let is_kept =
        |key: &str| winners.contains_key(key) || input.state.ledger.get(key).is_some_and(|it| !it.owner.dormant);
    input.tags.iter().filter(move |(key, _)| !is_kept(key)).filter_map(move |(key, tag)| {
        let (facet, name) = Facet::of(key).filter(|(facet, _)| *facet != Facet::Resource)?;
        let cause = if could_strand(facet, name) {
            "can keep the group at zero"
        } else if is_borne_out(input, facet, name, &tag.value) {
            return None;
        } else {
            "is not borne out by the node group, so Cluster Autoscaler imagines a wrong node"
        };
        let tags =
            json!([{"ResourceId": input.asg.name, "ResourceType": "auto-scaling-group", "Key": key}]).to_string();
        let command = [
            "aws",
            "autoscaling",
            "delete-tags",
            "--region",
            input.snapshot.cluster.region(),
            "--tags",
            &printable_json(&tags),
        ];
        let command = shlex::try_join(command).ok()?;
        let message = format!(
            "tag {key:?} is kept up by no policy, and {cause}. If it is right, declare it under \
             autoscaler.nodeTemplate. If not, run: {command}"
        );
        Some((name, Problem::new(Reason::StaleTemplateTag, message)))
    })
}

fn is_borne_out(GroupFacts { group, nodes, snapshot, .. }: GroupFacts, facet: Facet, name: &str, value: &str) -> bool {
    let now = snapshot.now;
    match (group.kind, facet) {
        (GroupKind::Managed, Facet::Label) => group.label(name) == Some(value),
        (GroupKind::Managed, _) => taint_values(&group.taints).get(name).is_some_and(|it| it == value),
        // Such tags are all that describes a self-managed group, so only its nodes can speak against one.
        (GroupKind::SelfManaged, _) => {
            let mut settled = nodes.iter().filter(|node| node.is_settled(now)).peekable();
            settled.peek().is_none()
                || settled.any(|node| {
                    if facet == Facet::Label { &node.labels } else { &node.taints }.get(name) == Some(value)
                })
        }
    }
}

/// The autoscaler skips a taint that has no value, and knows its own two prefixes.
fn startup_taints(group: &Group) -> impl Iterator<Item = (&str, Problem)> {
    let read_from_eks = group.taints.iter().filter(|it| it.key.ends_with("/agent-not-ready") && !it.value.is_empty());
    read_from_eks.map(|taint| {
        let message = format!(
            "Cluster Autoscaler reads the start-up taint {:?} from EKS, and then wakes this group for no pod. \
             Give that key to its --startup-taint flag, and then list it under autoscaler.nodeTemplate.exclude.",
            taint.key
        );
        (taint.key.as_str(), Problem::new(Reason::StartupTaint, message))
    })
}

fn odd_node(GroupFacts { nodes, snapshot, .. }: GroupFacts) -> Option<Problem> {
    let now = snapshot.now;
    if let Some(node) = nodes.iter().find(|node| !node.is_believable(now)) {
        let message =
            format!("node {:?} has a time that cannot be right, so it teaches nothing. Check its clock.", node.name);
        return Some(Problem::new(Reason::OddNode, message));
    }
    let message = "a node has no label node.kubernetes.io/instance-type, so its resources are not learned. \
                   Check its cloud provider settings, or declare them under autoscaler.nodeTemplate.resources.";
    let is_there = nodes.iter().any(|node| node.is_settled(now) && node.instance_type().is_none());
    is_there.then(|| Problem::new(Reason::OddNode, message))
}

fn shadowed(template: &NodeTemplate, group: &Group) -> impl Iterator<Item = Problem> {
    let labels = template.spec.labels.iter().filter_map(|(name, declared)| {
        let theirs = group.label(name).filter(|theirs| theirs != declared)?;
        Some((format!("label {name:?}"), theirs, declared.clone()))
    });
    let resources = template.spec.resources.iter().filter_map(|(name, declared)| {
        let (key, declared) = (Facet::Resource.key(name), declared_amount(declared));
        let theirs = group.tags.get(&key).filter(|_| group.kind == GroupKind::Managed)?;
        let differs = Amount::parse(theirs).is_some_and(|amount| Some(amount) != Amount::parse(&declared));
        differs.then(|| (format!("tag {key:?}"), theirs.as_str(), declared))
    });
    labels.chain(resources).map(|(what, theirs, declared)| {
        let message = format!(
            "the node group's own {what} is {theirs:?}, and Cluster Autoscaler prefers that to the declared \
             {declared:?}. Change or remove one of the two."
        );
        Problem::new(Reason::Shadowed, message)
    })
}
