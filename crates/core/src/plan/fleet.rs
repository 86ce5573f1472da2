//! The one plan for the fleet.

use std::collections::BTreeSet;

use super::{
    asg::{self, AsgPlan, RecentWrites, plan_asg},
    priority::{self, StrayLine},
    unplanned::{self, Unplanned, Whereabouts},
};
use crate::{
    api::StateSpec,
    inventory::{
        Asg, AsgId, Group, GroupFacts, Observed, Priorities, PriorityLines, Snapshot, States,
        StoredState,
    },
    policy::{Policies, Policy, StoredPolicy},
};

/// Each part is worked out when it is asked for, since the plans of a thousand ASGs would not fit in memory at once.
#[derive(Clone, Copy)]
pub struct FleetPlan<'a> {
    pub policies: &'a Policies,
    pub snapshot: &'a Snapshot,
    pub states: &'a States,
    pub similar_groups: &'a crate::autoscaler::SimilarGroups,
}

impl<'a> FleetPlan<'a> {
    fn read(self) -> impl Iterator<Item = (usize, &'a Group, &'a Asg)> {
        self.snapshot
            .groups
            .iter()
            .enumerate()
            .filter_map(|(position, observed)| match observed {
                Observed::Read { group, asg } => Some((position, &**group, asg)),
                _ => None,
            })
    }

    /// The ASGs that were read and whose state is usable or absent, each with its position in the snapshot.
    pub fn asgs(self) -> impl Iterator<Item = (usize, &'a Group, &'a Asg)> {
        self.read().filter(|(.., asg)| {
            self.states
                .get(&asg.id())
                .is_none_or(|state| state.spec.is_ok())
        })
    }

    pub fn for_asg(self, group: &Group, asg: &Asg, recent: &RecentWrites) -> AsgPlan {
        self.with_facts(group, asg, recent, |facts| {
            plan_asg(self.policies, facts, recent)
        })
    }

    pub(crate) fn with_facts<T>(
        self,
        group: &Group,
        asg: &Asg,
        recent: &RecentWrites,
        then: impl FnOnce(GroupFacts) -> T,
    ) -> T {
        asg::with_facts(
            (self.policies, self.snapshot, self.states),
            self.similar_groups,
            group,
            asg,
            recent,
            then,
        )
    }

    /// As a command sees them.
    pub fn for_each_asg(self) -> impl Iterator<Item = AsgPlan> {
        self.asgs()
            .map(move |(_, group, asg)| self.for_asg(group, asg, &RecentWrites::default()))
    }

    fn states_of_unread_asgs(self) -> Vec<(&'a AsgId, &'a StoredState)> {
        let read = self
            .read()
            .map(|(.., asg)| asg.id())
            .collect::<BTreeSet<_>>();
        self.states
            .iter()
            .filter(|(id, _)| !read.contains(id))
            .map(|(id, state)| (id, &**state))
            .collect()
    }

    fn is_gone(self, state: &StateSpec) -> bool {
        matches!(
            unplanned::whereabouts(state, self.snapshot),
            Whereabouts::Gone
        )
    }

    fn lacks_a_group(self) -> bool {
        self.snapshot
            .groups
            .iter()
            .any(|observed| matches!(observed, Observed::Unreadable { .. }))
    }

    pub fn unplanned(self) -> Vec<Unplanned> {
        unplanned::all(
            self.policies,
            self.snapshot,
            self.states,
            &self.states_of_unread_asgs(),
        )
    }

    /// The policy on whose word the whole priority ConfigMap is kept tidy.
    pub(crate) fn keeper_of_priorities(self) -> Option<&'a Policy> {
        let may_write = self
            .policies
            .0
            .values()
            .filter(|stored| stored.enforces() && !stored.awaits_finalizer());
        may_write
            .filter_map(StoredPolicy::active)
            .find(|policy| policy.expander_priority().is_some())
    }

    pub fn stray_lines(self) -> Vec<StrayLine> {
        let Ok(Priorities {
            lines,
            version: Some(_),
            ..
        }) = &self.snapshot.priorities
        else {
            return Vec::new();
        };
        let (gone, kept): (Vec<_>, Vec<_>) = self
            .states
            .values()
            .filter_map(|it| it.usable())
            .partition(|it| self.is_gone(it));
        let known = kept
            .iter()
            .map(|state| &state.asg_name)
            .chain(self.read().map(|(.., asg)| &asg.name));
        let known = known
            .map(|name| PriorityLines::pattern(name))
            .collect::<BTreeSet<_>>();
        // A line of no known ASG may be that of a group which could not be read.
        let unlisted =
            self.policies.need_self_managed() && self.snapshot.self_managed_problem.is_some();
        let keeper = self
            .keeper_of_priorities()
            .filter(|_| !self.lacks_a_group() && !unlisted);

        let stray = lines
            .0
            .iter()
            .filter(|(pattern, _)| !known.contains(*pattern))
            .filter_map(|(pattern, level)| {
                let state = gone
                    .iter()
                    .find(|state| PriorityLines::pattern(&state.asg_name) == *pattern);
                let owner = state
                    .and_then(|state| state.priority_owner.as_ref())
                    .map(|owner| &owner.policy);
                let may_write =
                    |it: &StoredPolicy| it.is_releasing() || (it.enforces() && !it.deleting);
                let owner = owner.filter(|name| self.policies.0.get(*name).is_some_and(may_write));
                Some(StrayLine {
                    pattern: pattern.clone(),
                    was_for: state.map(|state| (state.node_group.clone(), state.asg_name.clone())),
                    change: priority::change(
                        owner.or(keeper.map(|policy| &policy.name))?,
                        Some(*level),
                        None,
                    ),
                })
            });
        stray.collect()
    }

    /// The states of ASGs that are gone. One stays for as long as it is the record of a line that is to go.
    pub fn obsolete_states(self) -> BTreeSet<&'a AsgId> {
        let stray = self.stray_lines();
        let records_a_line = |state: &StateSpec| {
            let is_its = |line: &StrayLine| {
                line.was_for
                    .as_ref()
                    .is_some_and(|(_, asg)| *asg == state.asg_name)
            };
            state.priority_owner.is_some()
                && (self.snapshot.priorities.is_err() || stray.iter().any(is_its))
        };
        let is_obsolete = |state: &StoredState| {
            state
                .usable()
                .is_some_and(|it| self.is_gone(it) && !records_a_line(it))
        };
        self.states_of_unread_asgs()
            .into_iter()
            .filter(|(_, state)| is_obsolete(state))
            .map(|(id, _)| id)
            .collect()
    }

    /// The policies with something left to release where the controller may write.
    pub fn owners(self) -> BTreeSet<&'a str> {
        let (obsolete, lacks_a_group) = (self.obsolete_states(), self.lacks_a_group());
        let out_of_reach = self
            .states_of_unread_asgs()
            .into_iter()
            .filter(|(id, state)| match &state.spec {
                Ok(spec) => {
                    obsolete.contains(id)
                        || matches!(
                            unplanned::whereabouts(spec, self.snapshot),
                            Whereabouts::Elsewhere
                        )
                }
                Err(_) => !lacks_a_group,
            });
        let out_of_reach = out_of_reach.map(|(id, _)| id).collect::<BTreeSet<_>>();
        self.states
            .iter()
            .filter(|(id, _)| !out_of_reach.contains(id))
            .flat_map(|(_, state)| state.owners())
            .collect()
    }
}
