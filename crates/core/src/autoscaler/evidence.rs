//! Whether someone else's node-template tag is true. Advice that deletes a true tag strands a group, so only evidence counts.

use super::{
    derive,
    launch::Launch,
    names::{ZONE_LABELS, is_startup_taint, misleads_autoscaler},
    verdicts::is_contradicted,
};
use crate::{
    api::GroupKind,
    inventory::{Amount, GroupFacts, keys::Facet, taint_values},
    report::{named, plain_or_quoted},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Evidence {
    For,
    /// It completes "the tag is false: ".
    Against(String),
    None,
}

fn against(cause: impl Into<String>) -> Evidence {
    Evidence::Against(cause.into())
}

fn if_true(holds: bool) -> Evidence {
    if holds { Evidence::For } else { Evidence::None }
}

/// On a tag of the ASG. Other kinds than labels, taints and resources are not ours to judge.
pub(crate) fn evidence_on(facts: GroupFacts, key: &str, value: &str) -> Evidence {
    match Facet::of(key) {
        Some((Facet::Label, name)) => on_label(Launch(facts), name, value),
        Some((Facet::Taint, name)) => on_taint(Launch(facts), name, value),
        Some((Facet::Resource, name)) => on_resource(Launch(facts), name, value),
        None => Evidence::None,
    }
}

fn on_label(launch: Launch, name: &str, value: &str) -> Evidence {
    let GroupFacts { group, asg, .. } = launch.0;
    let is_zone = ZONE_LABELS.contains(&name);
    let given = group
        .label(name)
        .map(|it| ("EKS", it))
        .or(derive::label_of_image(group, name).map(|it| ("the AMI type", it)));
    match given {
        _ if misleads_autoscaler(name) => {
            against("Cluster Autoscaler takes it for the name of another cluster or node group")
        }
        _ if is_zone && asg.zones.iter().any(|zone| zone == value) => Evidence::For,
        _ if is_zone && !asg.zones.is_empty() => against(format!(
            "the ASG has only the {}",
            named("zone", &asg.zones)
        )),
        Some((_, given)) if given == value => Evidence::For,
        Some((by, given)) => against(format!("{by} gives {given:?}")),
        None if is_contradicted(launch, Facet::Label, name, value) => {
            against("no settled node had that label with that value")
        }
        None => if_true(
            launch
                .learned()
                .is_some_and(|it| it.labels.get(name).is_some_and(|it| it == value)),
        ),
    }
}

fn on_taint(launch: Launch, name: &str, value: &str) -> Evidence {
    let GroupFacts {
        group,
        snapshot,
        nodes,
        ..
    } = launch.0;
    if is_startup_taint(name) {
        return against("nodes shed that taint as they start");
    }
    if is_contradicted(launch, Facet::Taint, name, value) {
        return against("no settled node had that taint");
    }
    let of_eks_part = launch
        .asgs_user_data()
        .into_iter()
        .flat_map(|it| taint_values(&it.taints));
    let of_nodes = launch
        .learned()
        .into_iter()
        .flat_map(|it| it.taints.clone());
    // eksctl leaves out the effect.
    let is_it = |(key, taint): (String, String)| {
        key == name && (taint == value || taint.rsplit_once(':').is_some_and(|it| it.0 == value))
    };
    let in_any_effect = group
        .taints
        .iter()
        .flat_map(|it| taint_values(std::slice::from_ref(it)));
    if launch
        .configured_taints()
        .into_iter()
        .chain(in_any_effect)
        .chain(of_eks_part)
        .chain(of_nodes)
        .any(is_it)
    {
        return Evidence::For;
    }
    let has_seen_no_node =
        launch.learned().is_none() && snapshot.knows_states && nodes.is_some_and(<[_]>::is_empty);
    let says_all = group.kind == GroupKind::Managed
        || launch.users_user_data().is_ok_and(|it| it.hash.is_some());
    if has_seen_no_node && says_all && launch.is_understood() == Ok(true) {
        against("neither the node group nor its user data has that taint")
    } else {
        Evidence::None
    }
}

fn on_resource(launch: Launch, name: &str, value: &str) -> Evidence {
    let Some(amount) = Amount::parse(value) else {
        return against("its value is no quantity");
    };
    let of_type = launch
        .instance_type()
        .ok()
        .flatten()
        .and_then(|it| it.count_of(name))
        .zip(launch.type_name());
    match of_type {
        Some((count, of)) if amount.is_zero() != (count == 0) => {
            against(format!("a {} has {count}", plain_or_quoted(of)))
        }
        _ if !amount.is_zero() && is_contradicted(launch, Facet::Resource, name, value) => {
            against("no settled node had that resource")
        }
        Some(_) => Evidence::For,
        None => if_true(
            !amount.is_zero()
                && launch
                    .learned_amounts()
                    .is_some_and(|it| it.contains_key(name)),
        ),
    }
}

/// The autoscaler prefers a resource tag on the node group itself to any on the ASG, so too low an amount is false too.
pub(crate) fn on_resource_of_group(facts: GroupFacts, name: &str, value: &str) -> Evidence {
    let had = Launch(facts)
        .learned_amounts()
        .and_then(|mut amounts| amounts.remove(name));
    match (
        on_resource(Launch(facts), name, value),
        had.zip(Amount::parse(value)),
    ) {
        (Evidence::For | Evidence::None, Some((had, amount)))
            if had.is_over_percent_of(110, amount) =>
        {
            against(format!("nodes had {}", had.format(name)))
        }
        (evidence, _) => evidence,
    }
}
