//! Reports on the groups that cannot be planned, and on the states that no planned ASG has.

use std::collections::BTreeMap;

use crate::{
    api::{GroupKind, StateSpec},
    inventory::{AsgId, Group, Observed, Snapshot, States, StoredState, UnusableState},
    policy::{Policies, Policy, StoredPolicy},
    report::{Problem, Reason, Report},
};

pub struct Unplanned {
    pub report: Report,
    /// The usable states that should show this report.
    pub states: Vec<AsgId>,
}

/// What became of the ASG of a state, if it was not read.
pub(super) enum Whereabouts {
    Gone,
    /// It has left the cluster, so the controller may not write to it, and no finalizer waits for it.
    Elsewhere,
    OutOfSight(Problem),
}

pub(super) fn whereabouts(state: &StateSpec, snapshot: &Snapshot) -> Whereabouts {
    match snapshot.asgs_of_states.get(&state.asg_name) {
        None => Whereabouts::OutOfSight(Problem::unread("The ASG")),
        Some(Err(problem)) => Whereabouts::OutOfSight(problem.clone()),
        Some(Ok(Some(asg))) if asg.arn == state.asg_arn && !asg.is_in_cluster => {
            Whereabouts::Elsewhere
        }
        Some(Ok(Some(asg))) if asg.arn == state.asg_arn => Whereabouts::OutOfSight(Problem::new(
            Reason::Pending,
            "EKS does not list this node group, but its ASG exists. The tags are released once it is listed again, \
             or forgotten once the ASG is gone.",
        )),
        Some(Ok(_)) => Whereabouts::Gone,
    }
}

/// Every policy that may select the group is told why it cannot be planned.
fn report(policies: &Policies, name: &str, known: Option<&Group>, problem: &Problem) -> Report {
    let mut report = Report::new(name);
    let may_select = |policy: &&Policy| match known {
        Some(group) => policy.may_select(group) && policy.selector.may_match(group.kind, name),
        None => policy.selector.may_match(GroupKind::Managed, name),
    };
    for policy in policies.active().filter(may_select) {
        let part = report.part(&policy.name);
        (part.matched, part.enforced, part.problems) =
            (true, policy.enforces(), vec![problem.clone()]);
    }
    report
}

/// A policy that is releasing its tags matches nothing, and still needs to hear what holds it up.
fn tell_releasing(
    report: &mut Report,
    policies: &Policies,
    state: &StoredState,
    problem: &Problem,
) {
    for owner in state
        .owners()
        .into_iter()
        .filter(|it| policies.0.get(*it).is_some_and(StoredPolicy::is_releasing))
    {
        report.add_finding(owner, problem.clone());
        report.part(owner).enforced = true;
    }
}

/// `unread` are the states whose ASG was not read.
pub(super) fn all(
    policies: &Policies,
    snapshot: &Snapshot,
    states: &States,
    unread: &[(&AsgId, &StoredState)],
) -> Vec<Unplanned> {
    let mut out_of_sight = BTreeMap::<&str, Vec<_>>::new();
    for (id, state, spec) in unread
        .iter()
        .filter_map(|(id, state)| Some((*id, *state, state.usable()?)))
    {
        if let Whereabouts::OutOfSight(problem) = whereabouts(spec, snapshot) {
            out_of_sight
                .entry(&spec.node_group)
                .or_default()
                .push((id, state, problem));
        }
    }
    let mut all = Vec::new();
    for observed in &snapshot.groups {
        match observed {
            Observed::NoAsgYet(group) => {
                let problem = Problem::new(
                    Reason::Pending,
                    "EKS has not made the ASG yet. It is tagged once it appears.",
                );
                all.push(Unplanned {
                    report: report(policies, &group.name, Some(group), &problem),
                    states: Vec::new(),
                });
            }
            Observed::Unreadable {
                name,
                last_known,
                problem,
            } => {
                let mut report = report(policies, name, last_known.as_deref(), problem);
                let own = out_of_sight.remove(name.as_str()).unwrap_or_default();
                for (_, state, _) in &own {
                    tell_releasing(&mut report, policies, state, problem);
                }
                let failed = own.into_iter().filter(|_| problem.reason.is_fault());
                all.push(Unplanned {
                    report,
                    states: failed.map(|(id, ..)| id.clone()).collect(),
                });
            }
            Observed::Read { group, asg } => {
                let Some(state) = states.get(&asg.id()) else {
                    continue;
                };
                let Err(UnusableState { problem, .. }) = &state.spec else {
                    continue;
                };
                let mut report = report(policies, &group.name, Some(group), problem);
                tell_releasing(&mut report, policies, state, problem);
                all.push(Unplanned {
                    report,
                    states: Vec::new(),
                });
            }
        }
    }
    for (name, states) in out_of_sight {
        let mut report = Report::new(name);
        for (_, state, problem) in &states {
            tell_releasing(&mut report, policies, state, problem);
        }
        all.extend((!report.parts.is_empty()).then_some(Unplanned {
            report,
            states: Vec::new(),
        }));
    }
    all
}
