//! Fits a plan within two limits of 50 tags: the ASG's own, and that of the instances it launches.

use std::collections::{BTreeMap, BTreeSet};

use super::key_plan::{Goal, KeyPlan};
use crate::{
    api::{Source, Tag, limits::TAGS},
    autoscaler,
    inventory::{
        GroupFacts, LaunchTemplate, Tags,
        keys::{self, TemplateTagKind},
    },
    report::{Problem, Reason, Report, counted, named, some_of},
};

/// The order in which tags get a slot.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SlotOrder {
    /// These come first, or a key that we add could take the slot of one that we removed.
    PutBack,
    Discovery,
    Taint,
    SetOrRequired,
    OtherNodeTemplate,
    Inherited,
    /// Nodes may have any number of learned labels and resources, and few pods ask for them.
    OtherLearned,
    /// The autoscaler can ask EKS for these.
    LabelFromEks,
    /// Anyone who can create a pod can ask for these, so they take no other tag's slot.
    RequestedLabel {
        rank: usize,
    },
    /// `cpu`, `memory` and `pods` only prevent a wasted scale-up, so they are the cheapest to lose.
    NodeSize,
}

fn slot_order(plan: &KeyPlan) -> SlotOrder {
    if plan.is_let_go() {
        return SlotOrder::PutBack;
    }
    if let Some(request) = plan.request {
        return SlotOrder::RequestedLabel { rank: request.rank };
    }
    let template_key = TemplateTagKind::of(plan.key);
    match plan.entry.source {
        Source::Discovery if plan.entry.previous.is_some() => SlotOrder::PutBack,
        Source::Discovery => SlotOrder::Discovery,
        _ if matches!(template_key, Some((TemplateTagKind::Taint, _))) => SlotOrder::Taint,
        Source::Tags
        | Source::GroupOnlyTags
        | Source::Declared
        | Source::Required
        | Source::Default => SlotOrder::SetOrRequired,
        Source::NodeGroupTags | Source::LaunchTemplateTags => SlotOrder::Inherited,
        Source::Eks => SlotOrder::LabelFromEks,
        Source::Learned | Source::Shared => order_of_node_fact(template_key, true),
        Source::Misplaced
        | Source::UserData
        | Source::Script
        | Source::Derived
        | Source::Pruned
        | Source::Removed => order_of_node_fact(template_key, false),
    }
}

fn order_of_node_fact(
    template_key: Option<(TemplateTagKind, &str)>,
    is_learned: bool,
) -> SlotOrder {
    match template_key {
        Some((_, keys::NODE_GROUP_LABEL | keys::CAPACITY_TYPE_LABEL)) => SlotOrder::LabelFromEks,
        Some((TemplateTagKind::Resource, name)) if autoscaler::is_of_the_size(name) => {
            SlotOrder::NodeSize
        }
        Some((TemplateTagKind::Label, name))
            if is_learned && !autoscaler::is_windows_label(name) =>
        {
            SlotOrder::OtherLearned
        }
        Some((TemplateTagKind::Resource, name))
            if is_learned && !autoscaler::is_derivable(name) =>
        {
            SlotOrder::OtherLearned
        }
        _ => SlotOrder::OtherNodeTemplate,
    }
}

/// Changes the goals of the keys that do not fit, and reports them.
///
/// The tags at the `undeletable` keys cannot or must not be deleted just now, so their slots are
/// not free.
pub(super) fn fit(
    plans: &mut [KeyPlan],
    facts: GroupFacts,
    undeletable: &BTreeSet<&str>,
    report: &mut Report,
) {
    plans.sort_by_cached_key(|plan| (slot_order(plan), plan.key));
    match &facts.group.launch_template {
        None => {}
        Some(Ok(template)) => fit_instances(plans, facts.tags, template, report),
        Some(Err(problem)) if problem.is_denial() => warn_of_no_check(plans, problem, report),
        Some(Err(problem)) => hold_new_propagated_keys(plans, problem, report),
    }
    fit_asg(plans, facts.tags, undeletable, report);
}

fn fit_asg(plans: &mut [KeyPlan], live: &Tags, undeletable: &BTreeSet<&str>, report: &mut Report) {
    // The slots to hand out are the free ones, and those that our own tags can give up.
    let mut taken_for_good = live.slots_used();
    let mut from_other_tools = live.slots_used();
    let mut competing = Vec::new();
    for plan in plans {
        let is_live = plan.live.is_some();
        let replaced_a_tag = plan.has_a_tag_to_put_back();
        if is_live && !replaced_a_tag {
            from_other_tools -= 1;
        }
        if plan.goal == Goal::Leave || (is_live && undeletable.contains(plan.key)) {
            continue;
        }
        let is_wanted = plan.target().is_some();
        // Evicting a tag that replaced someone else's would cost them their tag.
        if is_wanted && is_live && replaced_a_tag {
            continue;
        }
        if is_live {
            taken_for_good -= 1;
        }
        if is_wanted {
            competing.push(plan);
        }
    }

    let mut without_room = Losers::default();
    let mut sizes_without_room = Losers::default();
    let mut labels_without_room = Losers::default();
    let slots = TAGS.saturating_sub(taken_for_good);
    for plan in competing.into_iter().skip(slots) {
        // An entry with a previous tag is kept, so that the tag is put back once there is room.
        let goal = if plan.has_a_tag_to_put_back() {
            Goal::Leave
        } else {
            Goal::Release(None)
        };
        if slot_order(plan) == SlotOrder::NodeSize {
            // A missing size is not counted as drift, or the policy would never be Ready.
            sizes_without_room.add(plan);
            plan.goal = goal;
        } else if let Some(request) = plan.request {
            // Nor is this, or a pod could keep the policy from being Ready.
            if request.is_pending {
                labels_without_room.add(plan);
            }
            plan.goal = goal;
        } else {
            without_room.add_with_drift(plan, goal, report);
        }
    }

    for (policy, keys) in labels_without_room.keys_by_policy {
        let message = format!(
            "the ASG has no room for the {}, so this group does not scale up from zero for a \
             pending pod that needs that label. Remove other tags from the ASG.",
            named("tag", &keys)
        );
        report.add_finding(&policy, Problem::new(Reason::NoRoomForLabel, message));
    }
    for (policy, keys) in sizes_without_room.keys_by_policy {
        let message = format!(
            "the ASG has no room for the {}, so a node may start for a pod that does not fit on \
             it. Remove other tags from the ASG.",
            named("tag", &keys)
        );
        report.add_finding(&policy, Problem::new(Reason::NoRoomForEstimate, message));
    }
    for (policy, keys) in without_room.keys_by_policy {
        let message = format!(
            "no room for {} ({}): an ASG can have {TAGS} tags, and {from_other_tools} on this \
             one are from other tools. Remove some from the ASG or from the policy, or list \
             copied keys under inherit.exclude or autoscaler.nodeTemplate.exclude.",
            counted(keys.len(), "tag"),
            some_of(&keys),
        );
        report.add_finding(&policy, Problem::new(Reason::TagLimit, message));
    }
}

/// An instance gets the launch template's tags and the ASG's propagated ones. With more than 50
/// together, it fails to launch.
fn fit_instances(
    plans: &mut [KeyPlan],
    live: &Tags,
    template: &LaunchTemplate,
    report: &mut Report,
) {
    let mut keys_at_launch: BTreeSet<&str> =
        template.instance_tags.keys().map(String::as_str).collect();
    for (key, tag) in live.iter() {
        if tag.propagate {
            keys_at_launch.insert(key);
        }
    }
    keys_at_launch.retain(|key| keys::uses_a_slot(key));

    let mut without_room = Losers::default();
    let new_at_launch = plans
        .iter_mut()
        .filter(|plan| wants_to_propagate(plan) && !keys_at_launch.contains(plan.key));
    for plan in new_at_launch.skip(TAGS.saturating_sub(keys_at_launch.len())) {
        without_room.add_with_drift(plan, Goal::Leave, report);
    }
    for (policy, keys) in without_room.keys_by_policy {
        let message = format!(
            "no room for {} ({}): counting the launch template's tags ({}), new instances would \
             have more than {TAGS} tags and fail to launch. Remove some tags, or move some to \
             groupOnlyTags.",
            counted(keys.len(), "tag"),
            some_of(&keys),
            template.instance_tags.len(),
        );
        report.add_finding(&policy, Problem::new(Reason::TagLimit, message));
    }
}

fn wants_to_propagate(plan: &KeyPlan) -> bool {
    matches!(&plan.goal, Goal::Own(Some(tag)) if tag.propagate)
}

/// A role that may not read the launch template never will, so the tags do not wait for it.
fn warn_of_no_check(plans: &[KeyPlan], denial: &Problem, report: &mut Report) {
    let cost = "the controller cannot check that new instances stay within 50 tags";
    let finding = denial.if_denied_costs(cost);
    for plan in plans {
        if wants_to_propagate(plan) && plan.entry.source == Source::Tags {
            report.add_finding_unless(plan.policy(), finding.clone(), Reason::AccessDenied);
        }
    }
}

/// Without the launch template, nothing tells whether one more propagated tag would fail launches.
fn hold_new_propagated_keys(plans: &mut [KeyPlan], problem: &Problem, report: &mut Report) {
    let propagates = |tag: Option<&Tag>| tag.is_some_and(|tag| tag.propagate);
    let mut held = Losers::default();
    for plan in plans {
        let confirmed = plan.entry.confirmed.as_ref().and_then(|it| it.tag.as_ref());
        let is_new = !propagates(plan.live) && !propagates(confirmed);
        if wants_to_propagate(plan) && is_new {
            held.add_with_drift(plan, Goal::Leave, report);
        }
    }
    for policy in held.keys_by_policy.keys() {
        report.add_finding(policy, problem.clone());
    }
}

/// The keys that do not get what their policies want.
#[derive(Default)]
struct Losers {
    keys_by_policy: BTreeMap<String, Vec<String>>,
}

impl Losers {
    fn add(&mut self, plan: &KeyPlan) {
        let keys = self.keys_by_policy.entry(plan.policy().to_owned());
        keys.or_default().push(plan.key.to_owned());
    }

    /// Also gives the key a new goal, and reports the change that it misses as drift.
    fn add_with_drift(&mut self, plan: &mut KeyPlan, new_goal: Goal, report: &mut Report) {
        self.add(plan);
        let missed = plan.change();
        plan.goal = new_goal;
        // If the new goal takes a write too, that write is reported with the others.
        if let Some(missed) = missed
            && plan.change().is_none()
        {
            report.add_drift(&missed);
        }
    }
}
