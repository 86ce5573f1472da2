//! Findings that explain what would still stop a group from scaling up.

use std::collections::BTreeMap;

use super::{
    commands, derive,
    evidence::{Evidence, evidence_on, on_resource_of_group},
    launch::Launch,
    names::{STORAGE, WINDOWS_BUILD, is_startup_taint},
    node_template::declared_amount,
    verdicts::is_contradicted,
};
use crate::{
    api::{GroupKind, Tag, Taint},
    inventory::{
        Amount, Group, GroupFacts, GroupStatus, Node, Tags,
        keys::{self, Facet},
    },
    policy::{Claim, NodeTemplate, Policy, Want},
    report::{Problem, Reason, Report, named, some_of},
};

/// `policies` compete on this group, `winners` is what they came to, and `unowned` are the tags that none will own.
pub(crate) fn advise(
    facts: GroupFacts,
    policies: &[&Policy],
    winners: &BTreeMap<String, Claim>,
    unowned: &Tags,
    report: &mut Report,
) {
    let templates = || {
        policies
            .iter()
            .filter_map(|policy| Some((policy, policy.node_template.as_ref()?)))
    };
    bad_options(
        facts,
        &templates().map(|(policy, _)| *policy).collect::<Vec<_>>(),
        winners,
        report,
    );
    if templates().next().is_none() {
        return;
    }
    let launch = Launch(facts);
    let about_names = underived(launch, winners)
        .chain(stale_tags(facts, unowned))
        .chain(startup_taints(launch))
        .collect::<Vec<_>>();
    let general = [
        not_discovered(facts, winners),
        odd_node(launch),
        mixed_sizes(launch),
    ]
    .into_iter()
    .flatten();
    let general = general
        .chain(cannot_grow(facts))
        .chain(failed_reads(launch))
        .collect::<Vec<_>>();

    for (policy, template) in templates() {
        let is_excluded = |name: &str| {
            policies.iter().any(|it| {
                it.spec.precedence >= policy.spec.precedence
                    && it.exclusions.node_template.matches(name)
            })
        };
        let named = about_names
            .iter()
            .filter(|(name, _)| !is_excluded(name))
            .map(|(_, problem)| problem);
        for problem in named
            .chain(&general)
            .cloned()
            .chain(shadowed(template, facts.group))
        {
            report.add_finding(&policy.name, problem);
        }
    }
}

/// For someone else's tag that stays in place of our estimate, unless the two agree.
pub(crate) fn kept_instead_of_estimate(
    facts: GroupFacts,
    key: &str,
    theirs: &str,
    ours: &str,
) -> Option<Problem> {
    let is_resource = matches!(Facet::of(key), Some((Facet::Resource, _)));
    let kept = format!("tag {key:?} is someone else's, and is kept as {theirs:?}");
    match Amount::parse(theirs)
        .zip(Amount::parse(ours))
        .filter(|_| is_resource)
    {
        Some((theirs, estimate)) if theirs.is_under_percent_of(90, estimate) => {
            let command = commands::delete_asg_tag(&facts.snapshot.cluster, facts.asg, key);
            let message = format!(
                "{kept}, though a node may have {ours}. A pod that needs more than the tag says wakes no node. If the tag is wrong, run"
            );
            Some(Problem::new(Reason::LowAmount, message).with_command(command))
        }
        Some((theirs, ours)) if theirs == ours => None,
        _ if theirs == ours => None,
        _ => Some(Problem::new(
            Reason::KeptExisting,
            format!(
                "{kept}, since {ours:?} is only an estimate. If the tag is wrong, remove it or declare the value."
            ),
        )),
    }
}

fn failed_reads(launch: Launch) -> impl Iterator<Item = Problem> {
    let GroupFacts {
        group, snapshot, ..
    } = launch.0;
    let required =
        [snapshot.nodes.problem(), group.launch_template_problem()].map(|problem| problem.cloned());
    let optional = [
        (
            launch.instance_type().err(),
            "what follows from the instance type is not derived",
        ),
        (
            launch.asgs_user_data().err(),
            "what follows from the kubelet's settings is not derived",
        ),
    ];
    let optional = optional.map(|(problem, cost)| {
        Some(
            problem
                .filter(|it| Some(*it) != group.launch_template_problem())?
                .if_denied_costs(cost),
        )
    });
    required.into_iter().chain(optional).flatten()
}

fn not_discovered(facts: GroupFacts, winners: &BTreeMap<String, Claim>) -> Option<Problem> {
    let is_seen_to =
        |key: &String| winners.contains_key(key) || facts.state.ledger.contains_key(key);
    let wanted = keys::discovery(&facts.snapshot.cluster.name).map(|(key, _)| key);
    let missing = wanted
        .into_iter()
        .filter(|key| !facts.tags.contains_key(key) && !is_seen_to(key))
        .collect::<Vec<_>>();
    let message = format!(
        "the ASG lacks the {}, so Cluster Autoscaler may not find it. Set autoscaler.discovery: Enabled.",
        named("tag", &missing)
    );
    (!missing.is_empty()).then(|| Problem::new(Reason::NotDiscovered, message))
}

fn cannot_grow(GroupFacts { group, asg, .. }: GroupFacts) -> impl Iterator<Item = Problem> {
    let no_room = (asg.max_size == 0).then(|| {
        Problem::new(
            Reason::MaxSizeZero,
            "the ASG's maximum size is 0, so it gets no node. Raise the node group's maxSize.",
        )
    });
    let degraded = match &group.status {
        GroupStatus::Degraded(cause) => Some(Problem::new(
            Reason::Degraded,
            format!(
                "EKS reports the node group as degraded, so new nodes may not join. Mend this: {cause}"
            ),
        )),
        GroupStatus::Active | GroupStatus::Changing => None,
    };
    no_room.into_iter().chain(degraded)
}

fn mixed_sizes(launch: Launch) -> Option<Problem> {
    let size = |name: &str| {
        launch
            .type_named(name)
            .ok()
            .flatten()
            .map(|it| (it.cpus, it.memory_mib, it.accelerators()))
    };
    let (first, others) = launch.0.group.known_instance_types()?.split_first()?;
    let modelled = size(first)?;
    let unlike = others
        .iter()
        .filter(|name| size(name).is_some_and(|it| it != modelled))
        .collect::<Vec<_>>();
    let message = format!(
        "Cluster Autoscaler imagines every node as a {first:?}, and the group also has another size: {}. Give each size a group of its own.",
        some_of(&unlike)
    );
    (!unlike.is_empty()).then(|| Problem::new(Reason::MixedSizes, message))
}

/// What could not be derived, and no other source has, each with its name.
fn underived<'a>(
    launch: Launch,
    winners: &BTreeMap<String, Claim>,
) -> impl Iterator<Item = (&'a str, Problem)> {
    let lacks = |facet: Facet, name| {
        !winners.contains_key(&facet.key(name)) && !launch.0.tags.contains_key(&facet.key(name))
    };
    let disk = derive::storage(launch)
        .err()
        .filter(|_| lacks(Facet::Resource, STORAGE))
        .map(|cause| {
            let message = format!(
                "{cause}, so a pod that asks for {STORAGE} does not wake this group. \
             Declare it under autoscaler.nodeTemplate.resources, or run a node once."
            );
            (STORAGE, Problem::new(Reason::UnknownDisk, message))
        });
    let build = (launch.is_windows() && lacks(Facet::Label, WINDOWS_BUILD)).then(|| {
        let ami = &launch.0.group.ami_type;
        let message = format!(
            "the build of AMI type {ami:?} is not known. Declare {WINDOWS_BUILD} under autoscaler.nodeTemplate.labels."
        );
        (WINDOWS_BUILD, Problem::new(Reason::UnknownWindowsBuild, message))
    });
    disk.into_iter().chain(build)
}

/// Each with its name.
fn stale_tags<'a>(
    facts: GroupFacts<'a>,
    unowned: &'a Tags,
) -> impl Iterator<Item = (&'a str, Problem)> {
    let on_asg = unowned.iter().filter_map(move |(key, Tag { value, .. })| {
        let Evidence::Against(cause) = evidence_on(facts, key, value) else { return None };
        let command = commands::delete_asg_tag(&facts.snapshot.cluster, facts.asg, key);
        let message = format!(
            "tag {key:?} = {value:?} is false: {cause}. Set autoscaler.nodeTemplate.prune: true, or run"
        );
        Some((Facet::of(key)?.1, message, command))
    });
    let on_group = facts.group.misplaced_tags().filter(|(facet, ..)| *facet == Facet::Resource).filter_map(move |(facet, name, value)| {
        let (key, Evidence::Against(cause)) = (facet.key(name), on_resource_of_group(facts, name, value)) else { return None };
        let command = commands::delete_group_tag(&facts.snapshot.cluster, facts.group, &key);
        Some((name, format!("the node group's own tag {key:?} = {value:?} is false: {cause}. Cluster Autoscaler prefers it to the ASG's. To remove it, run"), command))
    });
    on_asg.chain(on_group).map(|(name, message, command)| {
        (
            name,
            Problem::new(Reason::StaleTemplateTag, message).with_command(command),
        )
    })
}

/// The autoscaler skips a taint that has no value, and knows its own prefixes.
fn startup_taints<'a>(launch: Launch<'a>) -> impl Iterator<Item = (&'a str, Problem)> {
    let is_shed = move |it: &Taint| {
        is_startup_taint(&it.key)
            || is_contradicted(
                launch,
                Facet::Taint,
                &it.key,
                &format!("{}:{:?}", it.value, it.effect),
            )
    };
    let is_read_from_eks = |it: &&Taint| {
        !it.value.is_empty() && !it.key.contains("-taint.cluster-autoscaler.kubernetes.io/")
    };
    launch.0.group.taints.iter().filter(is_read_from_eks).filter(move |it| is_shed(it)).map(|taint| {
        let message = format!(
            "Cluster Autoscaler reads the start-up taint {:?} from EKS, and then wakes this group for no pod. \
             Give that key to its --startup-taint flag, and then list it under autoscaler.nodeTemplate.exclude.",
            taint.key
        );
        (taint.key.as_str(), Problem::new(Reason::StartupTaint, message))
    })
}

fn odd_node(launch: Launch) -> Option<Problem> {
    const UNTYPED: &str = "has no label node.kubernetes.io/instance-type, so its resources are not learned. \
                           Check its cloud provider settings, or declare them under autoscaler.nodeTemplate.resources.";
    let is_untyped =
        |node: &Node| node.is_settled(launch.0.snapshot.now) && node.instance_type().is_none();
    let (node, cause) = launch.0.nodes?.iter().find_map(|node| {
        Some((
            node,
            launch
                .oddity(node)
                .or(is_untyped(node).then_some(UNTYPED))?,
        ))
    })?;
    Some(Problem::new(
        Reason::OddNode,
        format!("node {:?} {cause}", node.name),
    ))
}

fn shadowed(template: &NodeTemplate, group: &Group) -> impl Iterator<Item = Problem> {
    let labels = template.spec.labels.iter().filter_map(|(name, declared)| {
        let theirs = group.label(name).filter(|theirs| theirs != declared)?;
        Some((format!("label {name:?}"), theirs, declared.clone()))
    });
    let resources = template
        .spec
        .resources
        .iter()
        .filter_map(|(name, declared)| {
            let (key, declared) = (Facet::Resource.key(name), declared_amount(declared));
            let theirs = group
                .tags
                .get(&key)
                .filter(|_| group.kind == GroupKind::Managed)?;
            let differs = Amount::parse(theirs)
                .is_some_and(|amount| Some(amount) != Amount::parse(&declared));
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

/// A policy hears of its own, and those with a node template hear of the rest.
fn bad_options(
    facts: GroupFacts,
    with_template: &[&Policy],
    winners: &BTreeMap<String, Claim>,
    report: &mut Report,
) {
    let wanted = winners.values().filter_map(|claim| match &claim.want {
        Want::Tag(tag) => Some((&claim.key, tag, std::slice::from_ref(&claim.policy))),
        _ => None,
    });
    let others = facts
        .tags
        .iter()
        .filter(|(key, _)| !winners.contains_key(*key));
    for (key, tag, policies) in wanted.chain(others.map(|(key, tag)| (key, tag, with_template))) {
        let Some(cause) = super::options::ignored_option(key, Some(&tag.value)) else {
            continue;
        };
        let problem = Problem::new(
            Reason::BadOption,
            format!("Cluster Autoscaler ignores tag {key:?}: {cause}."),
        );
        for policy in policies {
            report.add_finding(&policy.name, problem.clone());
        }
    }
}
