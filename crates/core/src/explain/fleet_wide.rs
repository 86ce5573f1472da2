//! What a pod needs and no group is known to have.
//!
//! Nothing then says which group the pod was meant for, so the cause names none. It lists the
//! groups that have never run a node, and leaves it to the user to say whether one of them has it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    cause::{AtFault, Cause, CauseReason, Scope},
    group::GroupModel,
    policy_remedies::Declaration,
    remedy::Remedy,
};
use crate::{
    autoscaler::{HOSTNAME, History, Known, ZONE_ID, ZONE_LABELS, misleads_autoscaler},
    inventory::{
        Amount, INSTANCE_TYPE_LABELS, TemplateTagKind, keys,
        pod::selection::{NAME_FIELD, Requirement},
    },
    report::{listed, near, plain_or_quoted, some_of},
};

/// A pod is tried on one group after another, so only the latest few answers are worth keeping.
const MOST_REMEMBERED: usize = 64;

/// What was asked for, and by which claim if the pod did not ask itself.
type LabelQuestion = (Requirement, Option<String>);

pub(super) struct FleetWide<'a> {
    groups: &'a [GroupModel<'a>],
    /// Each label that a group has, may have or is about to be tagged with, with all its values.
    label_values: BTreeMap<&'a str, BTreeSet<&'a str>>,
    label_causes: RefCell<BTreeMap<LabelQuestion, Cause>>,
    resource_causes: RefCell<BTreeMap<(String, Amount), Option<Cause>>>,
}

impl<'a> FleetWide<'a> {
    pub fn new(groups: &'a [GroupModel<'a>]) -> Self {
        let mut label_values: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for group in groups {
            for (name, value) in labels_of(group) {
                label_values.entry(name).or_default().insert(value);
            }
        }
        Self {
            groups,
            label_values,
            label_causes: RefCell::default(),
            resource_causes: RefCell::default(),
        }
    }

    /// The cause if no group is known to meet the requirement. The caller sets who is at fault.
    pub fn missing_label(&self, wanted: &Requirement, claim: Option<&str>) -> Option<Cause> {
        let mut values = self.values_of(&wanted.name);
        if !wanted.needs_the_label() || values.any(|value| wanted.holds(Some(value))) {
            return None;
        }
        let question = (wanted.clone(), claim.map(str::to_owned));
        Some(remembered(&self.label_causes, question, || {
            self.describe_missing_label(wanted, claim)
                .with_scope(Scope::NoGroupKnown)
        }))
    }

    fn values_of(&self, label: &str) -> impl Iterator<Item = &'a str> {
        self.label_values.get(label).into_iter().flatten().copied()
    }

    fn describe_missing_label(&self, wanted: &Requirement, claim: Option<&str>) -> Cause {
        let name = wanted.name.as_str();
        let cause = Cause::new(label_reason(name, claim), name, AtFault::Pod);
        let subject = if claim.is_some() {
            "The volume"
        } else {
            "The pod"
        };
        let of_claim =
            claim.map(|claim| format!("The pod uses that volume through the claim {claim:?}."));
        let zones: Vec<_> = self.values_of(name).collect();

        if is_zone_label(name) && !wanted.values.is_empty() && !zones.is_empty() {
            let verb = if claim.is_some() { "is" } else { "must be" };
            let zone = listed(&wanted.values, "or");
            return cause
                .saying(format!("{subject} {verb} in {zone}, and no node group is."))
                .saying(format!("The groups are in {}.", listed(&zones, "and")))
                .saying_if_any(of_claim)
                .advising(format!("Add a node group in {zone}."));
        }
        if name == HOSTNAME || name == NAME_FIELD {
            return cause
                .saying(format!(
                    "{subject} needs a node with {wanted}, and a new node gets a new name."
                ))
                .saying_if_any(of_claim)
                .advising("Make room on that node, or let the pod run on others too.");
        }

        let lack = match wanted.values[..] {
            [] => format!("{subject} needs the label {}", plain_or_quoted(name)),
            _ => format!("{subject} needs the label {wanted}"),
        };
        let cause = cause
            .saying(format!("{lack}, and no node group is known to have it."))
            .saying_if_any(of_claim);
        if name.starts_with("karpenter.sh/") || name.starts_with("karpenter.k8s.aws/") {
            return cause
                .saying(
                    "Karpenter gives that label to its own nodes, which belong to no node group.",
                )
                .advising(
                    "If Karpenter should serve the pod, see the pod's Events. Otherwise drop the \
                     label.",
                );
        }
        let cause = cause.saying_if_any(self.hint(wanted));
        if is_given_by_platform(name) {
            return cause.advising("Correct the selector, or add a node group of that kind.");
        }

        let may_have_it = |group: &&GroupModel| {
            group.real.label(name) == Known::Unknown
                && group.could_have(name)
                && !misleads_autoscaler(name)
        };
        let candidates: Vec<_> = self.groups.iter().filter(may_have_it).collect();
        let value = match wanted.values.first() {
            Some(value) if wanted.holds(Some(value)) => value.as_str(),
            _ => "VALUE",
        };
        let declaration = Declaration {
            tag_kind: TemplateTagKind::Label,
            name,
            value,
        };
        let advice = match value {
            "VALUE" => {
                "If you know that a group has the label, put the group's name in this policy, \
                 replace VALUE with the label's value, and apply it:"
            }
            _ => {
                "If you know that a group has the label, put the group's name in this policy and \
                 apply it:"
            }
        };
        cause
            .saying_if_any(list_candidates(&candidates))
            .with_remedy(declaration.for_a_group_to_be_named(advice, &candidates))
            .with_remedy(otherwise(
                &candidates,
                "correct the selector, or add the label to a node group.",
            ))
    }

    /// A selector that nothing meets is often a typing mistake.
    fn hint(&self, wanted: &Requirement) -> Option<String> {
        let values: Vec<_> = self.values_of(&wanted.name).collect();
        let mut meant = Vec::new();
        if values.is_empty() {
            meant = near(&wanted.name, self.label_values.keys().copied());
        }
        // The names of instance types are all alike, so nearness says nothing there.
        if !INSTANCE_TYPE_LABELS.contains(&wanted.name.as_str()) {
            for typed in &wanted.values {
                meant.extend(near(typed, values.iter().copied()));
            }
        }
        if !meant.is_empty() {
            return Some(format!("Did you mean {}?", some_of(meant)));
        }
        (!values.is_empty()).then(|| format!("The known values are {}.", some_of(values)))
    }

    /// The cause if no group is known to have any of the resource. The caller sets who is at fault.
    pub fn missing_resource(&self, name: &str, wanted: Amount) -> Option<Cause> {
        remembered(&self.resource_causes, (name.to_owned(), wanted), || {
            let is_missing = !self.groups.iter().any(|group| group.has_some_of(name));
            is_missing.then(|| self.describe_missing_resource(name, wanted))
        })
    }

    fn describe_missing_resource(&self, name: &str, wanted: Amount) -> Cause {
        let candidates: Vec<_> = self
            .groups
            .iter()
            .filter(|it| it.could_have(name) && it.real_amount(name).is_none())
            .collect();
        let value = &wanted.show(name);
        let declaration = Declaration {
            tag_kind: TemplateTagKind::Resource,
            name,
            value,
        };
        let advice = "If you know that a group has it, put the group's name and the amount per \
                      node in this policy and apply it:";
        Cause::new(CauseReason::Resource, name, AtFault::Pod)
            .with_scope(Scope::NoGroupKnown)
            .saying(format!(
                "The pod needs {}: {value}, and no node group is known to have any.",
                plain_or_quoted(name)
            ))
            .saying_if_any(list_candidates(&candidates))
            .with_remedy(declaration.for_a_group_to_be_named(advice, &candidates))
            .with_remedy(otherwise(
                &candidates,
                "correct the request, or add a node group that has the resource.",
            ))
    }
}

fn remembered<K: Ord, V: Clone>(
    memory: &RefCell<BTreeMap<K, V>>,
    key: K,
    work_out: impl FnOnce() -> V,
) -> V {
    let mut memory = memory.borrow_mut();
    if memory.len() > MOST_REMEMBERED {
        memory.clear();
    }
    memory.entry(key).or_insert_with(work_out).clone()
}

fn labels_of<'a>(group: &'a GroupModel<'a>) -> Vec<(&'a str, &'a str)> {
    let mut labels: Vec<_> = group.template.labels().chain(group.real.labels()).collect();
    let asg = group.facts.asg;
    for (names, values) in [
        (&ZONE_LABELS[..], &asg.zones),
        (&[ZONE_ID], &asg.zone_ids),
        (&INSTANCE_TYPE_LABELS, &group.facts.group.instance_types),
    ] {
        for name in names {
            labels.extend(values.iter().map(|value| (*name, value.as_str())));
        }
    }
    // The copy of a new node can lack a label that is declared, and that an operator has yet to add.
    if group.template.copy_of.is_some() {
        for (key, tag) in group.facts.tags.iter() {
            if let Some((TemplateTagKind::Label, name)) = TemplateTagKind::of(key) {
                labels.push((name, &tag.value));
            }
        }
    }
    for (key, change) in &group.planned_changes {
        if let Some((TemplateTagKind::Label, name)) = TemplateTagKind::of(key)
            && let Some(value) = &change.value
        {
            labels.push((name, value));
        }
    }
    labels
}

/// Whether the label follows from the machine or from EKS, so that no group could be given another.
fn is_given_by_platform(label: &str) -> bool {
    let is_of_the_machine =
        label.ends_with("kubernetes.io/os") || label.ends_with("kubernetes.io/arch");
    is_of_the_machine
        || INSTANCE_TYPE_LABELS.contains(&label)
        || label == keys::NODE_GROUP_LABEL
        || label == keys::CAPACITY_TYPE_LABEL
}

fn list_candidates(groups: &[&GroupModel]) -> Option<String> {
    let names: BTreeSet<_> = groups.iter().map(|group| group.name()).collect();
    let names = listed(&Vec::from_iter(names), "and");
    let have_never_run = groups
        .iter()
        .all(|it| it.real.history() == History::NotSeen);
    match groups.len() {
        0 => None,
        _ if have_never_run => Some(format!(
            "A group that has never run a node might still have it: {names}."
        )),
        _ => Some(format!(
            "These groups might still have it, because too little is known of their nodes: \
             {names}."
        )),
    }
}

/// `advice` starts in lower case.
fn otherwise(candidates: &[&GroupModel], advice: &str) -> Remedy {
    let opening = if candidates.is_empty() {
        "To fix this,"
    } else {
        "Otherwise"
    };
    Remedy::new(format!("{opening} {advice}"))
}

pub(super) fn is_zone_label(name: &str) -> bool {
    ZONE_LABELS.contains(&name) || name == ZONE_ID
}

/// `claim` is the volume claim that asks for the label, if the pod does not ask itself.
pub(super) fn label_reason(label: &str, claim: Option<&str>) -> CauseReason {
    if is_zone_label(label) {
        CauseReason::Zone
    } else if claim.is_some() {
        CauseReason::Volume
    } else {
        CauseReason::Label
    }
}
