//! The 50 tags that an ASG may have, and the 50 that its instances may launch with.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Goal, Step};
use crate::{
    api::{Source, Tag, limits::TAGS},
    autoscaler,
    inventory::{
        Group, Tags,
        keys::{self, Facet},
    },
    report::{Problem, Reason, Report, counted, named, some_of},
};

/// The order in which tags get a slot.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SlotOrder {
    /// Before discovery, or a key that we add could take the slot of one that we removed.
    PutBack,
    Discovery,
    Taint,
    SpelledOut,
    OtherTemplate,
    Inherited,
    /// Nodes may have any number of these, and few pods ask for them.
    OtherLearned,
    /// The autoscaler can ask EKS for these.
    LabelFromEks,
    /// These only prevent a start in vain, so they are the cheapest to lose.
    Size,
}

fn slot_order(step: &Step) -> SlotOrder {
    match (step.entry.source, Facet::of(&step.key)) {
        _ if matches!(step.goal, Goal::Release(_)) => SlotOrder::PutBack,
        (Source::Discovery, _) if step.entry.previous.is_some() => SlotOrder::PutBack,
        (Source::Discovery, _) => SlotOrder::Discovery,
        (_, Some((Facet::Taint, _))) => SlotOrder::Taint,
        (
            Source::Tags
            | Source::GroupOnlyTags
            | Source::Declared
            | Source::Required
            | Source::Default,
            _,
        ) => SlotOrder::SpelledOut,
        (Source::NodeGroupTags | Source::LaunchTemplateTags, _) => SlotOrder::Inherited,
        (Source::Eks, _) | (_, Some((_, keys::NODE_GROUP_LABEL | keys::CAPACITY_TYPE_LABEL))) => {
            SlotOrder::LabelFromEks
        }
        (_, Some((Facet::Resource, name))) if autoscaler::is_of_the_size(name) => SlotOrder::Size,
        (Source::Learned | Source::Shared, Some((Facet::Label, name)))
            if !autoscaler::is_windows_label(name) =>
        {
            SlotOrder::OtherLearned
        }
        (Source::Learned | Source::Shared, Some((Facet::Resource, name)))
            if !autoscaler::is_derivable(name) =>
        {
            SlotOrder::OtherLearned
        }
        (
            Source::Misplaced
            | Source::UserData
            | Source::Learned
            | Source::Shared
            | Source::Derived
            | Source::Pruned
            | Source::Removed,
            _,
        ) => SlotOrder::OtherTemplate,
    }
}

/// Changes the goals of the steps that do not fit, and reports them.
pub fn fit(steps: &mut [Step], live: &Tags, group: &Group, report: &mut Report) {
    steps.sort_by(|a, b| (slot_order(a), &a.key).cmp(&(slot_order(b), &b.key)));
    fit_instances(steps, live, group, report);
    fit_asg(steps, live, report);
}

/// A slot can be won or lost only where that costs nobody else a tag.
fn competes(step: &Step) -> bool {
    step.goal != Goal::Leave
        && !step.is_stuck
        && step.target().is_some()
        && (step.live.is_none() || step.entry.previous.is_none())
}

fn fit_asg(steps: &mut [Step], live: &Tags, report: &mut Report) {
    let used = live.keys().filter(|key| keys::uses_a_slot(key)).count();
    let ours = steps.iter().filter(|step| step.live.is_some());
    let freed = ours
        .clone()
        .filter(|step| competes(step) || (step.target().is_none() && !step.is_stuck))
        .count();
    let foreign = used - ours.filter(|step| step.entry.previous.is_none()).count();

    let losers = steps
        .iter_mut()
        .filter(|step| competes(step))
        .skip(TAGS.saturating_sub(used - freed));
    let (sizes, losers): (Vec<_>, Vec<_>) =
        losers.partition(|step| slot_order(step) == SlotOrder::Size);
    let give_up = |step: &Step| {
        if step.entry.previous.is_some() {
            Goal::Leave
        } else {
            Goal::Release(None)
        }
    };
    // Their absence is no drift, or the policy would never be Ready.
    for (policy, keys) in refuse(sizes.into_iter(), give_up, &mut Report::default()) {
        let message = format!(
            "no room for the {}, so a node may start for a pod that does not fit on it. Remove other tags.",
            named("tag", &keys)
        );
        report.add_finding(&policy, Problem::new(Reason::NoRoomForEstimate, message));
    }
    for (policy, keys) in refuse(losers.into_iter(), give_up, report) {
        let message = format!(
            "no room for {} ({}): the ASG may have {TAGS}, and {foreign} are from other tools. \
             Remove some there or from the policy, or list copied keys under inherit.exclude or autoscaler.nodeTemplate.exclude.",
            counted(keys.len(), "tag"),
            some_of(&keys),
        );
        report.add_finding(&policy, Problem::new(Reason::TagLimit, message));
    }
}

/// An instance gets the launch template's tags and the propagated ones, and fails to launch with too many.
fn fit_instances(steps: &mut [Step], live: &Tags, group: &Group, report: &mut Report) {
    let template = match &group.launch_template {
        None => return,
        Some(Ok(template)) => template,
        Some(Err(problem)) => return hold_new_keys(steps, problem, report),
    };
    let propagated = live
        .iter()
        .filter(|(_, tag)| tag.propagate)
        .map(|(key, _)| key);
    let at_launch: BTreeSet<_> = propagated
        .chain(template.instance_tags.keys())
        .filter(|key| keys::uses_a_slot(key))
        .collect();
    let adds = |step: &&mut Step| {
        matches!(&step.goal, Goal::Own(Some(tag)) if tag.propagate)
            && !at_launch.contains(&step.key)
    };
    let losers = steps
        .iter_mut()
        .filter(adds)
        .skip(TAGS.saturating_sub(at_launch.len()));
    for (policy, keys) in refuse(losers, |_| Goal::Leave, report) {
        let message = format!(
            "no room for {} ({}): with the launch template's {}, new instances would have more than {TAGS} tags \
             and fail to launch. Remove some, or move some to groupOnlyTags.",
            counted(keys.len(), "tag"),
            some_of(&keys),
            template.instance_tags.len(),
        );
        report.add_finding(&policy, Problem::new(Reason::TagLimit, message));
    }
}

/// Without the launch template, nothing tells whether one more propagated tag would fail launches.
fn hold_new_keys(steps: &mut [Step], problem: &Problem, report: &mut Report) {
    let propagates = |tag: Option<&Tag>| tag.is_some_and(|tag| tag.propagate);
    let own = steps
        .iter_mut()
        .filter(|step| matches!(&step.goal, Goal::Own(tag) if propagates(tag.as_ref())));
    if problem.is_denial() {
        let problem = problem
            .if_denied_costs("tags are propagated without a check that new instances keep to 50");
        let unwarned = own.filter(|step| step.entry.source == Source::Tags);
        return unwarned.for_each(|step| {
            report.add_finding_unless(
                &step.entry.owner.policy,
                problem.clone(),
                Reason::AccessDenied,
            );
        });
    }
    let is_new = |step: &&mut Step| {
        let confirmed = step
            .entry
            .confirmed
            .as_ref()
            .and_then(|written| written.tag.as_ref());
        !propagates(step.live.as_ref()) && !propagates(confirmed)
    };
    for policy in refuse(own.filter(is_new), |_| Goal::Leave, report).keys() {
        report.add_finding(policy, problem.clone());
    }
}

/// Gives each loser its new goal, and returns their keys by policy.
fn refuse<'a>(
    losers: impl Iterator<Item = &'a mut Step>,
    instead: impl Fn(&Step) -> Goal,
    report: &mut Report,
) -> BTreeMap<String, Vec<String>> {
    let mut keys: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for step in losers {
        let missed = step.change();
        step.goal = instead(step);
        if let (Some(missed), None) = (missed, step.change()) {
            report.add_drift(&missed);
        }
        keys.entry(step.entry.owner.policy.clone())
            .or_default()
            .push(step.key.clone());
    }
    keys
}
