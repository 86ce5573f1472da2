//! Tags for running instances, and for what dies with them. They have no ledger, because none is ever removed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{ledger::Step, precedence::Winners, stance::Stances};
use crate::{
    api::{ExistingTags, ResourceKind, Source, Tag, limits},
    inventory::{GroupFacts, Resource, Resources, keys},
    policy::{Claim, Want, is_inherited, is_required},
    report::{Change, Problem, Purpose, Reason, Report, counted, some_of},
};

/// The changes to one instance, volume or network interface.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceChanges {
    pub id: String,
    pub kind: ResourceKind,
    /// In the order of the keys. Resources that need the same share them, so they name no resource.
    pub changes: Arc<[Change]>,
}

impl ResourceChanges {
    pub fn each(&self) -> impl Iterator<Item = Change> {
        self.changes.iter().map(|change| Change {
            resource: Some(self.id.clone()),
            ..change.clone()
        })
    }
}

pub(super) fn changes(
    facts: GroupFacts,
    resources: &Resources,
    stances: &Stances,
    winners: &Winners,
    steps: &[Step],
    report: &mut Report,
) -> Vec<ResourceChanges> {
    let carries = |claim: &&Claim| {
        !claim.policy.spec.also_tag.is_empty()
            && (claim.source == Source::Tags
                || is_inherited(claim.source)
                || is_required(claim.source))
            && matches!(claim.want, Want::Tag(_))
            && stances.may_write(&claim.policy.name)
    };
    let carried = winners.claims.values().filter(carries);
    let carried: Vec<_> = carried
        .filter_map(|claim| Some((claim, value_at_launch(claim, facts, steps)?)))
        .collect();

    let (mut changes, unread) = (Vec::new(), Err(Problem::unread("The instances")));
    for kind in carried
        .iter()
        .flat_map(|(claim, _)| &claim.policy.spec.also_tag)
        .collect::<BTreeSet<_>>()
    {
        let carried = carried
            .iter()
            .copied()
            .filter(|(claim, _)| claim.policy.spec.also_tag.contains(kind))
            .collect::<Vec<_>>();
        match resources.by_kind.get(kind).unwrap_or(&unread) {
            Ok(resources) => changes.extend(of_kind(*kind, resources, &carried, report)),
            Err(problem) => {
                for (claim, _) in &carried {
                    report.add_finding(&claim.policy.name, problem.clone());
                }
            }
        }
    }
    changes
}

fn of_kind(
    kind: ResourceKind,
    resources: &[Resource],
    carried: &[(&Claim, &str)],
    report: &mut Report,
) -> Vec<ResourceChanges> {
    let change = |&(index, found): &(usize, Option<&str>)| {
        let ((claim, value), tag) = (carried[index], |value: &str| Tag {
            value: value.to_owned(),
            propagate: false,
        });
        Change {
            resource: None,
            key: claim.key.clone(),
            policy: claim.policy.name.clone(),
            source: claim.source,
            found: found.map(tag),
            want: Some(tag(value)),
            purpose: Purpose::Apply,
        }
    };
    let (mut all, mut shared, mut full) = (
        Vec::new(),
        HashMap::new(),
        BTreeMap::<&str, Vec<&str>>::new(),
    );
    for Resource { id, tags } in resources {
        let mut room = limits::TAGS.saturating_sub(
            tags.iter()
                .filter(|(key, _)| keys::uses_a_slot(key))
                .count(),
        );
        let mut differences = Vec::new();
        for (
            index,
            (
                Claim {
                    key,
                    policy,
                    source,
                    ..
                },
                value,
            ),
        ) in carried.iter().enumerate()
        {
            match tags.get(key) {
                Some(found)
                    if found == *value || policy.spec.existing_tags == ExistingTags::Keep => {}
                Some(found) if *source == Source::Default && !found.is_empty() => {}
                None if room == 0 => {
                    report.add_drift_on(Some(id), &change(&(index, None)));
                    full.entry(&policy.name).or_default().push(id);
                }
                found => {
                    room -= usize::from(found.is_none());
                    differences.push((index, found));
                }
            }
        }
        if !differences.is_empty() {
            let changes: &Arc<[_]> = shared
                .entry(differences)
                .or_insert_with_key(|it| it.iter().map(change).collect());
            for change in changes.iter() {
                report.add_drift_on(Some(id), change);
            }
            all.push(ResourceChanges {
                id: id.clone(),
                kind,
                changes: changes.clone(),
            });
        }
    }
    for (policy, mut ids) in full {
        ids.dedup();
        let (count, ids, most) = (counted(ids.len(), "resource"), some_of(ids), limits::TAGS);
        let message = format!(
            "no room for all tags on {count} ({ids}): each may have {most}. Remove some tags there."
        );
        report.add_finding(policy, Problem::new(Reason::TagLimit, message));
    }
    all
}

/// What a new instance would get once this plan is carried out.
fn value_at_launch<'a>(claim: &Claim, facts: GroupFacts<'a>, steps: &'a [Step]) -> Option<&'a str> {
    let on_asg = match steps.iter().find(|step| step.key == claim.key) {
        // Frozen: the key is still another policy's.
        Some(step) if step.entry.owner.policy != claim.policy.name => return None,
        Some(step) => step.target(),
        None => facts.tags.get(&claim.key),
    };
    match (on_asg, &facts.group.launch_template) {
        (Some(tag), _) if tag.propagate => Some(&tag.value),
        (_, Some(Ok(template))) => template.instance_tags.get(&claim.key).map(String::as_str),
        _ => None,
    }
}
