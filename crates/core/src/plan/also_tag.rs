//! `alsoTag`: tags for running instances, and for the volumes and network interfaces that are
//! deleted with them. These have no ledger, because none of their tags is ever removed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    contested::{self, ContestedTags},
    history::History,
    key_plan::{Goal, KeyPlan},
    recent_writes::RecentWrites,
    roles::Roles,
    winners::Winners,
};
use crate::{
    api::{ResourceKind, Source, Tag, limits},
    inventory::{GroupFacts, Resource, keys},
    policy::{Claim, Want, is_inherited, is_required},
    report::{Change, Problem, Purpose, Reason, Report, counted, some_of},
};

/// The changes to one instance, volume or network interface.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceChanges {
    pub id: String,
    pub kind: ResourceKind,
    /// In the order of the keys. Resources that need the same changes share them, so these name no
    /// resource.
    pub changes: Arc<[Change]>,
}

impl ResourceChanges {
    /// The changes, each naming the resource.
    pub fn each(&self) -> impl Iterator<Item = Change> {
        self.changes.iter().map(|change| Change {
            resource: Some(self.id.clone()),
            ..change.clone()
        })
    }
}

/// A tag that a policy wants on resources.
#[derive(Clone, Copy)]
struct ResourceTag<'a> {
    claim: &'a Claim<'a>,
    value: &'a str,
    /// The values that the controller wrote for this key before.
    earlier: &'a [String],
}

impl ResourceTag<'_> {
    /// Whether a resource that has the value `found` is left as it is.
    fn accepts(&self, found: &str) -> bool {
        if found == self.value {
            return true;
        }
        // An earlier value of ours is not someone else's, and may be a mistake that was withdrawn.
        if self.earlier.iter().any(|earlier| earlier == found) {
            return false;
        }
        let is_only_a_default = self.claim.source == Source::Default;
        self.claim.policy.keeps_existing_tags() || (is_only_a_default && !found.is_empty())
    }

    fn change(&self, found: Option<&str>) -> Change {
        let tag = |value: &str| Tag {
            value: value.to_owned(),
            propagate: false,
        };
        Change {
            resource: None,
            key: self.claim.key.clone(),
            policy: self.claim.policy.name.clone(),
            source: self.claim.source,
            found: found.map(tag),
            want: Some(tag(self.value)),
            purpose: Purpose::Apply,
        }
    }
}

pub(super) fn changes(
    facts: GroupFacts,
    recent: &RecentWrites,
    roles: &Roles,
    winners: &Winners,
    plans: &[KeyPlan],
    history: &History,
    report: &mut Report,
) -> Vec<ResourceChanges> {
    let mut wanted_by_kind = BTreeMap::<ResourceKind, Vec<ResourceTag>>::new();
    for (claim, value) in values_for_resources(facts, roles, winners, plans) {
        let of_key = history.get(&claim.key);
        let is_frozen = of_key.is_some_and(|it| roles.held_protector(it).is_some());
        if is_frozen || !policies_that_bar(&claim.key, value, roles).is_empty() {
            continue;
        }
        let earlier = of_key.map_or(&[][..], |it| &it.earlier);
        let kinds: BTreeSet<_> = claim.policy.spec.also_tag.iter().collect();
        for kind in kinds {
            let wanted = wanted_by_kind.entry(*kind).or_default();
            wanted.push(ResourceTag {
                claim,
                value,
                earlier,
            });
        }
    }

    let resources = recent.resources.unwrap_or(&facts.asg.resources);
    let mut changes = Vec::new();
    for (kind, wanted) in wanted_by_kind {
        let unread = Err(Problem::unread("The instances"));
        match resources.by_kind.get(&kind).unwrap_or(&unread) {
            Ok(resources) => {
                changes.extend(compare(kind, resources, &wanted, &recent.contested, report));
                report_contested(resources, &wanted, &recent.contested, report);
            }
            Err(problem) => {
                for tag in wanted {
                    report.add_finding(&tag.claim.policy.name, problem.clone());
                }
            }
        }
    }
    changes
}

/// The keys whose value a policy's `allowed` list keeps off the resources, each with that policy.
pub(super) fn barred_keys<'a>(
    facts: GroupFacts<'a>,
    roles: &Roles<'a>,
    winners: &'a Winners,
    plans: &'a [KeyPlan],
) -> Vec<(&'a str, &'a str)> {
    let mut barred = Vec::new();
    for (claim, value) in values_for_resources(facts, roles, winners, plans) {
        for policy in policies_that_bar(&claim.key, value, roles) {
            barred.push((claim.key.as_str(), policy));
        }
    }
    barred
}

fn policies_that_bar<'a>(key: &str, value: &str, roles: &Roles<'a>) -> Vec<&'a str> {
    roles
        .requirements_to_enforce()
        .filter(|(_, required)| required.key == key && !required.allows(value))
        .map(|(policy, _)| policy)
        .collect()
}

/// The winning claims that `alsoTag` applies to, each with the value that it would write.
fn values_for_resources<'a>(
    facts: GroupFacts<'a>,
    roles: &Roles,
    winners: &'a Winners,
    plans: &'a [KeyPlan],
) -> Vec<(&'a Claim<'a>, &'a str)> {
    let mut values = Vec::new();
    for claim in winners.claims.values() {
        if reaches_resources(claim)
            && roles.may_write(&claim.policy.name)
            && let Some(value) = value_at_launch(claim, facts, plans)
        {
            values.push((claim, value));
        }
    }
    values
}

/// Whether a resource is to get a value that the stored ledger does not have yet. Until it has, the
/// value could not be recognised as ours if it were withdrawn.
pub(super) fn awaits_a_record(changes: &[ResourceChanges], plans: &[KeyPlan]) -> bool {
    let mut unrecorded = plans.iter().filter(|plan| {
        let is_written = matches!(plan.goal, Goal::Own(Some(_))) && plan.changes_the_value();
        is_written && !plan.entry.is_ours(plan.target())
    });
    unrecorded.any(|plan| {
        let mut all = changes.iter().flat_map(|resource| resource.changes.iter());
        all.any(|change| change.key == plan.key)
    })
}

fn reaches_resources(claim: &Claim) -> bool {
    let source = claim.source;
    let is_cost_tag = source == Source::Tags || is_inherited(source) || is_required(source);
    !claim.policy.spec.also_tag.is_empty() && is_cost_tag && matches!(claim.want, Want::Tag(_))
}

/// The value that a new instance would get once this plan is carried out.
fn value_at_launch<'a>(
    claim: &Claim,
    facts: GroupFacts<'a>,
    plans: &'a [KeyPlan],
) -> Option<&'a str> {
    let on_asg = match plans.iter().find(|plan| plan.key == claim.key) {
        // The key is frozen, and still belongs to another policy.
        Some(plan) if plan.policy() != claim.policy.name => return None,
        Some(plan) => plan.target(),
        None => facts.tags.get(&claim.key),
    };
    if let Some(tag) = on_asg
        && tag.propagate
    {
        return Some(&tag.value);
    }
    let template = facts.group.launch_template.as_ref()?.as_ref().ok()?;
    template.instance_tags.get(&claim.key).map(String::as_str)
}

/// One wanted tag that a resource lacks, or has with another value.
#[derive(PartialEq, Eq, Hash)]
struct Difference<'a> {
    /// Its position among the wanted tags.
    index: usize,
    found: Option<&'a str>,
}

fn compare(
    kind: ResourceKind,
    resources: &[Resource],
    wanted: &[ResourceTag],
    contested: &ContestedTags,
    report: &mut Report,
) -> Vec<ResourceChanges> {
    let mut all = Vec::new();
    // Thousands of resources need the same changes, so each distinct list is made once.
    let mut shared_changes = HashMap::<Vec<Difference>, Arc<[Change]>>::new();
    let mut full_by_policy = BTreeMap::<&str, Vec<&str>>::new();

    for Resource { id, tags } in resources {
        let slots_used = tags
            .iter()
            .filter(|(key, _)| keys::uses_a_slot(key))
            .count();
        let mut free_slots = limits::TAGS.saturating_sub(slots_used);
        let mut differences = Vec::new();
        for (index, tag) in wanted.iter().enumerate() {
            let found = tags.get(&tag.claim.key);
            match found {
                Some(found) if tag.accepts(found) => continue,
                Some(_) => {}
                None if free_slots > 0 => free_slots -= 1,
                None => {
                    report.add_drift_on(Some(id), &tag.change(None));
                    let full = full_by_policy.entry(&tag.claim.policy.name).or_default();
                    full.push(id);
                    continue;
                }
            }
            if contested.must_wait(Some(id), &tag.claim.key) {
                report.add_drift_on(Some(id), &tag.change(found));
            } else {
                differences.push(Difference { index, found });
            }
        }
        if differences.is_empty() {
            continue;
        }

        let changes = shared_changes
            .entry(differences)
            .or_insert_with_key(|differences| changes_for(differences, wanted));
        for change in changes.iter() {
            report.add_drift_on(Some(id), change);
        }
        all.push(ResourceChanges {
            id: id.clone(),
            kind,
            changes: changes.clone(),
        });
    }

    for (policy, mut ids) in full_by_policy {
        ids.dedup();
        report.add_finding(policy, no_room(&ids));
    }
    all
}

fn changes_for(differences: &[Difference], wanted: &[ResourceTag]) -> Arc<[Change]> {
    differences
        .iter()
        .map(|difference| wanted[difference.index].change(difference.found))
        .collect()
}

fn no_room(ids: &[&str]) -> Problem {
    let message = format!(
        "no room for all tags on {} ({}): each can have {} tags. Remove some of their tags.",
        counted(ids.len(), "resource"),
        some_of(ids),
        limits::TAGS
    );
    Problem::new(Reason::TagLimit, message)
}

fn report_contested(
    resources: &[Resource],
    wanted: &[ResourceTag],
    contested: &ContestedTags,
    report: &mut Report,
) {
    for ResourceTag { claim, .. } in wanted {
        let ids: Vec<&str> = resources
            .iter()
            .map(|resource| resource.id.as_str())
            .filter(|id| contested.contains(Some(id), &claim.key))
            .collect();
        if !ids.is_empty() {
            let finding = contested::finding_for_resources(&claim.key, &ids);
            report.add_finding(&claim.policy.name, finding);
        }
    }
}
