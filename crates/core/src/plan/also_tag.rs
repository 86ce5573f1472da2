//! Tags for running instances, and for what dies with them. They have no ledger, because none is ever removed.

use std::collections::BTreeMap;

use super::{asg::Input, ledger::Step, precedence::Winners, stance::Stances};
use crate::{
    api::{ExistingTags, Source, Tag, limits::TAGS},
    inventory::{Resources, Template, keys},
    policy::{Claim, Want, is_inherited},
    report::{Change, Problem, Purpose, Reason, Report, counted, some_of},
};

/// In the order of the resources, and then of the keys.
pub fn changes(input: Input, stances: &Stances, winners: &Winners, steps: &[Step], report: &mut Report) -> Vec<Change> {
    let carries = |claim: &&Claim| {
        !claim.policy.spec.also_tag.is_empty()
            && (claim.source == Source::Tags || is_inherited(claim.source))
            && matches!(claim.want, Want::Tag(_))
            && stances.may_write(&claim.policy.name)
    };
    let carried = winners.claims.values().filter(carries);
    let carried: Vec<_> = carried.filter_map(|claim| Some((claim, value_at_launch(claim, input, steps)?))).collect();
    let resources = match input.resources {
        Resources::Read(resources) => resources.as_slice(),
        Resources::Unreadable(problem) => {
            carried.iter().for_each(|(claim, _)| report.find(&claim.policy.name, problem.clone()));
            &[]
        }
    };

    let (mut changes, mut full) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
    for resource in resources {
        let mut room = TAGS.saturating_sub(resource.tags.keys().filter(|key| keys::uses_a_slot(key)).count());
        for (claim, value) in carried.iter().filter(|(claim, _)| claim.policy.spec.also_tag.contains(&resource.kind)) {
            let (policy, found) = (claim.policy, resource.tags.get(&claim.key).map(String::as_str));
            if found == Some(value) || (found.is_some() && policy.spec.existing_tags == ExistingTags::Keep) {
                continue;
            }
            let tag = |value: &str| Tag { value: value.to_owned(), propagate: false };
            let change = Change {
                resource: Some(resource.id.clone()),
                key: claim.key.clone(),
                policy: policy.name.clone(),
                source: claim.source,
                found: found.map(tag),
                want: Some(tag(value)),
                purpose: Purpose::Apply,
            };
            report.drift(&change);
            if found.is_none() && room == 0 {
                full.entry(&policy.name).or_default().push(&resource.id);
            } else {
                room -= usize::from(found.is_none());
                changes.push(change);
            }
        }
    }
    for (policy, mut ids) in full {
        ids.dedup();
        let (count, ids) = (counted(ids.len(), "resource"), some_of(ids));
        let message = format!("no room for all tags on {count} ({ids}): each may have {TAGS}. Remove some tags there.");
        report.find(policy, Problem::new(Reason::TagLimit, message));
    }
    changes
}

/// What a new instance would get once this plan is carried out.
fn value_at_launch<'a>(claim: &Claim, input: Input<'a>, steps: &'a [Step]) -> Option<&'a str> {
    let on_asg = match steps.iter().find(|step| step.key == claim.key) {
        // Frozen: the key is still another policy's.
        Some(step) if step.entry.owner.policy != claim.policy.name => return None,
        Some(step) => step.target(),
        None => input.tags.get(&claim.key),
    };
    match (on_asg, &input.group.template) {
        (Some(tag), _) if tag.propagate => Some(&tag.value),
        (_, Template::Read(template)) => template.instance_tags.get(&claim.key).map(String::as_str),
        _ => None,
    }
}
