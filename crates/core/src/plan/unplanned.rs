//! Reports on the groups that cannot be planned, and on the states that belong to no listed group.

use std::collections::{BTreeMap, BTreeSet};

use super::{fleet::FleetPlan, leftovers::MissingAsg};
use crate::{
    api::GroupKind,
    inventory::{AsgId, Group, Observed, StoredState},
    policy::StoredPolicy,
    report::{Problem, Reason, Report},
};

pub struct Unplanned {
    pub report: Report,
    /// The usable states whose status should show this report.
    pub states: Vec<AsgId>,
}

impl Unplanned {
    fn new(report: Report) -> Self {
        Self {
            report,
            states: Vec::new(),
        }
    }
}

/// A state whose ASG was not read with any group, but may come back.
struct KeptState<'a> {
    id: &'a AsgId,
    state: &'a StoredState,
    why_unplanned: Problem,
}

impl<'a> FleetPlan<'a> {
    pub fn unplanned(self) -> Vec<Unplanned> {
        let mut kept_by_group = self.kept_states_by_group();
        let mut all = Vec::new();
        for observed in &self.snapshot.groups {
            match observed {
                Observed::NoAsgYet(group) => {
                    let message = "EKS has not made the ASG yet. It is tagged once it appears.";
                    let problem = Problem::new(Reason::Pending, message);
                    let report = self.tell_selecting(&group.name, Some(group), &problem);
                    all.push(Unplanned::new(report));
                }
                Observed::Unreadable {
                    name,
                    last_known,
                    problem,
                } => {
                    let report = self.tell_selecting(name, last_known.as_deref(), problem);
                    let mut unplanned = Unplanned::new(report);
                    for kept in kept_by_group.remove(name.as_str()).unwrap_or_default() {
                        self.tell_releasing(&mut unplanned.report, kept.state, problem);
                        // A read that is only late is no reason to rewrite the state's status.
                        if problem.reason.is_error() {
                            unplanned.states.push(kept.id.clone());
                        }
                    }
                    all.push(unplanned);
                }
                Observed::Read { group, asg } => {
                    if let Some(state) = self.states.get(&asg.id())
                        && let Err(unusable) = &state.spec
                    {
                        let problem = &unusable.problem;
                        let mut report = self.tell_selecting(&group.name, Some(group), problem);
                        self.tell_releasing(&mut report, state, problem);
                        all.push(Unplanned::new(report));
                    }
                }
            }
        }

        // The states that are left belong to groups that are not listed at all.
        for (name, states) in kept_by_group {
            let mut report = Report::new(name);
            for kept in states {
                self.tell_releasing(&mut report, kept.state, &kept.why_unplanned);
            }
            if !report.parts.is_empty() {
                all.push(Unplanned::new(report));
            }
        }
        all
    }

    /// Each group that has a state and was not read, with the policies that own something there.
    pub(super) fn owners_on_unread_groups(self) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
        let mut by_group = BTreeMap::new();
        for (node_group, states) in self.kept_states_by_group() {
            let owners = states.iter().flat_map(|kept| kept.state.owners());
            by_group.insert(node_group, owners.collect());
        }
        by_group
    }

    fn kept_states_by_group(self) -> BTreeMap<&'a str, Vec<KeptState<'a>>> {
        let mut by_group = BTreeMap::<&str, Vec<KeptState>>::new();
        for (id, state) in self.states_without_a_group() {
            if let Some(spec) = state.usable()
                && let MissingAsg::MayComeBack(why_unplanned) = MissingAsg::of(spec, self.snapshot)
            {
                let kept = KeptState {
                    id,
                    state,
                    why_unplanned,
                };
                by_group.entry(spec.node_group()).or_default().push(kept);
            }
        }
        by_group
    }

    /// A report that tells each policy which may select the group why it cannot be planned.
    fn tell_selecting(self, name: &str, last_known: Option<&Group>, problem: &Problem) -> Report {
        let mut report = Report::new(name);
        for policy in self.policies.active() {
            let may_select = match last_known {
                Some(group) => {
                    policy.may_select(group) && policy.selector.may_match(group.kind, name)
                }
                None => policy.selector.may_match(GroupKind::Managed, name),
            };
            if may_select {
                let part = report.part(&policy.name);
                part.matched = true;
                part.enforced = policy.enforces();
                part.problems = vec![problem.clone()];
            }
        }
        report
    }

    /// A deleted policy selects nothing, but still needs to hear what holds up its release.
    fn tell_releasing(self, report: &mut Report, state: &StoredState, problem: &Problem) {
        for owner in state.owners() {
            if self
                .policies
                .0
                .get(owner)
                .is_some_and(StoredPolicy::is_releasing)
            {
                report.add_finding(owner, problem.clone());
                report.part(owner).enforced = true;
            }
        }
    }
}
