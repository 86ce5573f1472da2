//! All that a plan is made from. The controller and the `plan` command both plan through here.

use std::collections::BTreeSet;

use nodegroup_tagger_core::{
    fleet::{Asg, Fleet, Group, Observed, Tags},
    pacing::Recent,
    plan::{self, Input, Plan},
    policy::Policies,
    reason::Problem,
    report::Report,
    state,
};

use crate::states::{Listed, Listing};

pub struct Snapshot<'a> {
    pub policies: &'a Policies,
    pub fleet: Fleet,
}

/// An ASG that was read, and whose state is usable or absent.
pub struct Subject<'a> {
    pub group: &'a Group,
    pub asg: &'a Asg,
    pub state_name: String,
}

pub fn asgs_with_state(states: &Listing) -> Vec<String> {
    let asg = |listed: &Listed| match listed {
        Listed::Ours(object) => Some(object.spec.asg_name.clone()),
        Listed::Unusable { .. } => None,
    };
    states.values().filter_map(asg).collect()
}

impl Snapshot<'_> {
    /// The ASGs that can be planned, and a report on each group that cannot.
    pub fn sort(&self, states: &Listing) -> (Vec<Subject<'_>>, Vec<Report>) {
        let (mut subjects, mut reports) = (Vec::new(), Vec::new());
        for observed in &self.fleet.groups {
            match observed {
                Observed::NoAsgYet(group) => reports.push(Report::pending(self.policies, group)),
                Observed::Unreadable { name, last_known, problem } => {
                    let of_group = |listed: &&Listed| matches!(listed, Listed::Ours(o) if o.spec.node_group == *name);
                    let owners = states.values().filter(of_group).flat_map(Listed::owners).collect();
                    reports.push(self.unplanned(name, last_known.as_deref(), owners, problem));
                }
                Observed::Read { group, asg } => {
                    let state_name = state::name(&group.name, &asg.arn);
                    match states.get(&state_name) {
                        Some(listed @ Listed::Unusable { problem, .. }) => {
                            reports.push(self.unplanned(&group.name, Some(group), listed.owners(), problem));
                        }
                        _ => subjects.push(Subject { group, asg, state_name }),
                    }
                }
            }
        }
        (subjects, reports)
    }

    /// A policy that is releasing its tags matches nothing, and still needs to hear what holds it up.
    fn unplanned(&self, name: &str, group: Option<&Group>, owners: BTreeSet<&str>, problem: &Problem) -> Report {
        let mut report = Report::unplanned(self.policies, name, group, problem);
        let releasing = |owner: &&str| self.policies.0.get(*owner).is_some_and(|stored| stored.is_releasing());
        owners.into_iter().filter(releasing).for_each(|owner| report.find(owner, problem.clone()));
        report
    }

    pub fn plan(&self, subject: &Subject, tags: &Tags, states: &Listing, recent: &Recent) -> Plan {
        let stored = match states.get(&subject.state_name) {
            Some(Listed::Ours(object)) => Some(&object.spec),
            _ => None,
        };
        let (cluster, policies) = (&self.fleet.cluster, self.policies);
        plan::plan(Input { cluster, policies, group: subject.group, asg: subject.asg, tags, stored, recent })
    }

    /// The policies with something left to release on an ASG that the controller may write to.
    pub fn owners(&self, states: &Listing) -> BTreeSet<String> {
        let in_use = |name: &String| {
            let uses = |o: &Observed| matches!(o, Observed::Read { group, asg } if state::name(&group.name, &asg.arn) == *name);
            self.fleet.groups.iter().any(|observed| uses(observed) || matches!(observed, Observed::Unreadable { .. }))
        };
        let within_reach = state::within_reach(&self.fleet);
        let reachable = states.iter().filter(|(name, listed)| match listed {
            Listed::Ours(object) => within_reach(&object.spec),
            Listed::Unusable { owners, .. } => !owners.is_empty() && in_use(name),
        });
        reachable.flat_map(|(_, listed)| listed.owners()).map(str::to_owned).collect()
    }
}
