//! Decides whether a new spec changes so many groups that it must wait for approval.
//!
//! What a spec changes is the difference between two trial plans: one in which the policy enforces,
//! and one in which it is held. Looking only at the changes that name the policy would miss some,
//! such as a value that another policy writes once this one drops its key.
//!
//! Each spec is tried in two ways, and a group counts if either way changes it:
//! - As if every held policy enforced and no other key were frozen. This finds the changes that
//!   would come later, without another check, when those policies are approved or resumed.
//! - With all other policies as they are now. This finds the changes that would come at once.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    asg::{AsgPlan, AsgPlanner, PlanUse},
    fleet::FleetPlan,
    hold::{Approval, Hold},
    recent_writes::RecentWrites,
    roles::Enforcing,
};
use crate::{
    api::StateSpec,
    inventory::Asg,
    policy::StoredPolicy,
    report::{Change, Problem, Purpose, Reason},
};

/// What a spec would do to the fleet. Each set and map is by the name of the node group.
#[derive(Default)]
struct Count {
    /// Each with one of its changes as an example.
    changed: BTreeMap<String, Change>,
    /// Those of `changed` that would also change if the other held policies enforced.
    changed_in_any_case: BTreeSet<String>,
    unreadable: BTreeSet<String>,
    /// These were read so soon after a write that they may have tags which the read does not show.
    unsettled: BTreeSet<String>,
    awaits_a_first_read: bool,
}

impl Count {
    fn add_failed_read(&mut self, node_group: &str, problem: &Problem) {
        if problem.reason.is_error() {
            self.unreadable.insert(node_group.to_owned());
        } else if problem.reason == Reason::Progressing {
            self.awaits_a_first_read = true;
        }
    }

    fn groups(&self) -> BTreeSet<&String> {
        self.changed.keys().chain(&self.unreadable).collect()
    }

    /// Whether it is over the limit only because other policies are still held.
    fn depends_on_other_policies(&self, limit: usize) -> bool {
        self.changed_in_any_case.union(&self.unreadable).count() <= limit
    }
}

impl<'a> FleetPlan<'a> {
    /// The answer for each policy that waits for approval, as a command sees it.
    pub fn approvals(self) -> BTreeMap<String, Approval> {
        self.approvals_given(|_| RecentWrites::default())
    }

    /// The same for the controller, which knows of writes that the snapshot may not show.
    pub(crate) fn approvals_given<'r>(
        self,
        recent_writes: impl Fn(&Asg) -> RecentWrites<'r>,
    ) -> BTreeMap<String, Approval> {
        let mut approvals = BTreeMap::new();
        let mut counts = BTreeMap::<&str, Count>::new();
        for (name, stored) in &self.policies.0 {
            if !stored.awaits_approval() {
                continue;
            }
            if stored.revision.approved_code.as_ref() == stored.code_to_let_through() {
                approvals.insert(name.clone(), Approval::LetThrough);
            } else {
                counts.insert(name, Count::default());
            }
        }
        if counts.is_empty() {
            return approvals;
        }

        for (_, group, asg) in self.asgs() {
            let recent = recent_writes(asg);
            self.with_planner(group, asg, &recent, PlanUse::Preview, |planner| {
                count_group(planner, &mut counts);
            });
        }
        self.count_groups_that_were_not_read(&mut counts);

        for (&name, count) in &counts {
            approvals.insert(name.to_owned(), self.decide(&self.policies.0[name], count));
        }
        self.wait_for_those_let_through(&counts, &mut approvals);
        approvals
    }

    fn count_groups_that_were_not_read(self, counts: &mut BTreeMap<&str, Count>) {
        for unplanned in self.unplanned() {
            for (policy, part) in &unplanned.report.parts {
                let Some(count) = counts.get_mut(policy.as_str()) else {
                    continue;
                };
                for problem in &part.problems {
                    count.add_failed_read(&unplanned.report.node_group, problem);
                }
            }
        }
        // A `Delete` policy may also have tags to release on a group that it no longer selects.
        for (node_group, owners) in self.owners_on_unread_groups() {
            for owner in owners {
                let policy = self.policies.0.get(owner).and_then(StoredPolicy::active);
                if policy.is_some_and(|policy| policy.deletes())
                    && let Some(count) = counts.get_mut(owner)
                {
                    count.unreadable.insert(node_group.to_owned());
                }
            }
        }
    }

    fn decide(self, stored: &StoredPolicy, count: &Count) -> Approval {
        let (Some(policy), Some(limit)) = (stored.active(), stored.max_changed_groups) else {
            return Approval::Undecided;
        };
        let unlisted = self.snapshot.self_managed_problem.as_ref();
        let unlisted = unlisted.filter(|_| policy.selects_self_managed());
        if count.awaits_a_first_read || unlisted.is_some_and(|it| !it.reason.is_error()) {
            return Approval::Undecided;
        }

        let mut groups = count.groups();
        if groups.len() > limit || unlisted.is_some() {
            return Approval::Held(Hold {
                policy: policy.name.clone(),
                code: policy.approval_code.clone(),
                wrong_code: stored.revision.approved_code.clone(),
                limit,
                node_groups: groups.len(),
                examples: Hold::first_examples(&count.changed),
                unreadable: count.unreadable.iter().cloned().collect(),
                lacks_self_managed_groups: unlisted.is_some(),
            });
        }
        groups.extend(&count.unsettled);
        if groups.len() > limit {
            Approval::Undecided
        } else {
            Approval::LetThrough
        }
    }

    /// One commit may move a key from one policy to another. The first is then not reported as held
    /// in the moment before the second enforces.
    fn wait_for_those_let_through(
        self,
        counts: &BTreeMap<&str, Count>,
        approvals: &mut BTreeMap<String, Approval>,
    ) {
        if !approvals.values().any(|it| *it == Approval::LetThrough) {
            return;
        }
        for (name, approval) in approvals {
            if let Approval::Held(hold) = approval
                && !hold.lacks_self_managed_groups
                && counts[name.as_str()].depends_on_other_policies(hold.limit)
            {
                *approval = Approval::Undecided;
            }
        }
    }
}

fn count_group(planner: &AsgPlanner, counts: &mut BTreeMap<&str, Count>) {
    let facts = planner.facts;
    let mut policies = planner.selection.not_yet_writing(facts.state);
    policies.retain(|policy| counts.contains_key(policy));
    if policies.is_empty() {
        return;
    }
    let node_group = &facts.group.name;
    let with_all = planner.plan_with(Enforcing::LettingThroughAllBut(None));

    for policy in policies {
        let Some(count) = counts.get_mut(policy) else {
            continue;
        };
        let mut example = first_added_change(
            planner,
            &with_all,
            Enforcing::LettingThroughAllBut(Some(policy)),
        );
        if example.is_some() {
            count.changed_in_any_case.insert(node_group.clone());
        } else {
            let alone = planner.plan_with(Enforcing::LettingThroughOnly(Some(policy)));
            example = first_added_change(planner, &alone, Enforcing::LettingThroughOnly(None));
        }
        if let Some(example) = example {
            count.changed.entry(node_group.clone()).or_insert(example);
        }

        for problem in &failed_reads(planner, &with_all, policy) {
            count.add_failed_read(node_group, problem);
        }
        if planner.recent.snapshot_may_be_stale {
            count.unsettled.insert(node_group.clone());
        }
    }
}

/// The first counted change that `trial` has, and a plan with `baseline` lacks.
fn first_added_change(
    planner: &AsgPlanner,
    trial: &AsgPlan,
    baseline: Enforcing,
) -> Option<Change> {
    let mut changes = counted_changes(trial, planner.facts.state).peekable();
    changes.peek()?;
    let baseline = planner.plan_with(baseline);
    let without_the_policy: BTreeSet<_> = counted_changes(&baseline, planner.facts.state)
        .map(identity)
        .collect();
    let added = changes.find(|change| !without_the_policy.contains(&identity(*change)))?;
    Some(Change {
        resource: added.0.map(str::to_owned),
        ..added.1.clone()
    })
}

/// A change, with the id of its resource unless it is to the ASG.
type PlacedChange<'a> = (Option<&'a str>, &'a Change);

/// Adding a tag does not count, and nor does a repair. But no policy was repairing a retained tag,
/// so taking one back from whoever changed it does count.
fn counted_changes<'a>(
    plan: &'a AsgPlan,
    stored: &StateSpec,
) -> impl Iterator<Item = PlacedChange<'a>> {
    let is_a_repair = |change: &Change| {
        let was_retained = stored
            .ledger
            .get(&change.key)
            .is_some_and(|entry| entry.owner.dormant);
        change.purpose == Purpose::Repair && !was_retained
    };
    let changes = &plan.changes;
    // A later pass may change a tag that the first one has only just added.
    let is_added_first = |key: &str| {
        changes
            .on_asg
            .iter()
            .any(|it| it.key == key && it.found.is_none())
    };
    let later = changes
        .afterwards
        .iter()
        .filter(move |it| !is_added_first(&it.key));
    let on_asg = changes
        .on_asg
        .iter()
        .chain(later)
        .map(|change| (None, change));
    let resources = changes
        .on_resources
        .iter()
        .chain(&changes.afterwards_on_resources);
    let on_resources = resources.flat_map(|resource| {
        let id = Some(resource.id.as_str());
        resource.changes.iter().map(move |change| (id, change))
    });
    on_asg
        .chain(on_resources)
        .filter(move |(_, change)| change.found.is_some() && !is_a_repair(change))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChangeIdentity<'a> {
    resource: Option<&'a str>,
    key: &'a str,
    value: Option<&'a str>,
    policy: &'a str,
}

fn identity((resource, change): PlacedChange) -> ChangeIdentity {
    ChangeIdentity {
        resource,
        key: &change.key,
        value: change.want.as_ref().map(|tag| tag.value.as_str()),
        policy: &change.policy,
    }
}

/// The reads that the policy needs for this group, and that failed or have had no answer yet.
fn failed_reads(planner: &AsgPlanner, trial: &AsgPlan, policy: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    if planner.selection.uncertain().any(|it| it.name == policy) {
        problems.extend(planner.facts.group.launch_template_problem());
    }
    if let Some(part) = trial.report.parts.get(policy) {
        // The priority ConfigMap has no bearing on tags.
        let of_config_map = planner.facts.snapshot.priorities.as_ref().err();
        problems.extend(part.problems.iter().filter(|it| Some(*it) != of_config_map));
    }
    problems.into_iter().cloned().collect()
}
