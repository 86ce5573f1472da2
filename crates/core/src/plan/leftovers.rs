//! What is left of ASGs that were deleted or have left the cluster: their states, and their lines
//! in the priority ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    fleet::FleetPlan,
    priority::{PriorityChange, StrayLine},
};
use crate::{
    inventory::{AsgId, PriorityLines, Snapshot, StoredSpec},
    policy::{Policy, StoredPolicy},
    report::{Problem, Reason},
};

/// What became of the ASG of a state, if it belongs to no group that was read.
pub(super) enum MissingAsg {
    Deleted,
    /// The controller may no longer write to it, and no finalizer waits for it.
    LeftTheCluster,
    /// It may still be the cluster's, so its state is kept. The problem says why it is not planned.
    MayComeBack(Problem),
}

impl MissingAsg {
    pub fn of(state: &StoredSpec, snapshot: &Snapshot) -> Self {
        let with_that_name = match snapshot.asgs_of_states.get(state.asg_name()) {
            None => return Self::MayComeBack(Problem::unread("The ASG")),
            Some(Err(problem)) => return Self::MayComeBack(problem.clone()),
            Some(Ok(asg)) => asg,
        };
        // An ASG with the same name and another ARN is a new one.
        let Some(asg) = with_that_name
            .as_ref()
            .filter(|asg| asg.arn == state.asg_arn())
        else {
            return Self::Deleted;
        };
        if !asg.is_in_cluster {
            return Self::LeftTheCluster;
        }
        Self::MayComeBack(Problem::new(
            Reason::Pending,
            "EKS does not list this node group, but its ASG exists. The controller waits. It \
             puts the earlier tags back if EKS lists the group again, and has nothing more to do \
             if the ASG is deleted.",
        ))
    }
}

impl<'a> FleetPlan<'a> {
    fn is_deleted(self, state: &StoredSpec) -> bool {
        matches!(MissingAsg::of(state, self.snapshot), MissingAsg::Deleted)
    }

    /// A policy that ranks groups and may write. While there is one, the whole priority ConfigMap
    /// is kept as the controller would write it.
    pub(crate) fn policy_that_tidies_priorities(self) -> Option<&'a Policy> {
        self.policies
            .0
            .values()
            .filter(|stored| stored.enforces() && !stored.awaits_finalizer())
            .filter_map(StoredPolicy::active)
            .find(|policy| policy.expander_priority().is_some())
    }

    /// The lines of the priority ConfigMap that are for no ASG of the cluster, and may be removed.
    pub fn stray_lines(self) -> Vec<StrayLine> {
        let config_map = match &self.snapshot.priorities {
            Ok(config_map) if config_map.version.is_some() => config_map,
            _ => return Vec::new(),
        };
        let mut patterns_in_use: BTreeSet<_> = self
            .asgs_that_were_read()
            .map(|asg| PriorityLines::pattern(&asg.name))
            .collect();
        let mut deleted_by_pattern = BTreeMap::new();
        for state in self.states.values().filter_map(|state| state.usable()) {
            let pattern = PriorityLines::pattern(state.asg_name());
            if self.is_deleted(state) {
                deleted_by_pattern.entry(pattern).or_insert(state);
            } else {
                patterns_in_use.insert(pattern);
            }
        }

        // A line for no known ASG may be that of a group which could not be read or listed.
        let lacks_self_managed =
            self.policies.need_self_managed() && self.snapshot.self_managed_problem.is_some();
        let knows_every_group = !self.has_an_unreadable_group() && !lacks_self_managed;
        let tidier = self
            .policy_that_tidies_priorities()
            .filter(|_| knows_every_group);

        let mut stray = Vec::new();
        for (pattern, &priority) in &config_map.lines.0 {
            if patterns_in_use.contains(pattern) {
                continue;
            }
            let state = deleted_by_pattern.get(pattern);
            let owner = state.and_then(|state| self.priority_owner_that_may_write(state));
            let Some(policy) = owner.or(tidier.map(|policy| &policy.name)) else {
                continue;
            };
            let removal = PriorityChange {
                policy: policy.clone(),
                found: Some(priority),
                want: None,
            };
            stray.push(StrayLine {
                pattern: pattern.clone(),
                was_for: state.map(|it| (it.node_group().to_owned(), it.asg_name().to_owned())),
                change: removal.as_change(),
            });
        }
        stray
    }

    fn priority_owner_that_may_write(self, state: &StoredSpec) -> Option<&String> {
        let name = &state.priority_owner()?.policy;
        let stored = self.policies.0.get(name)?;
        let may_write = stored.is_releasing() || (stored.enforces() && !stored.deleting);
        may_write.then_some(name)
    }

    /// The states of deleted ASGs. One stays for as long as it is the record of a priority line
    /// that is still to be removed.
    pub(crate) fn obsolete_states(self) -> BTreeSet<&'a AsgId> {
        let asgs_with_a_line: BTreeSet<_> = self
            .stray_lines()
            .into_iter()
            .filter_map(|line| line.was_for)
            .map(|(_, asg_name)| asg_name)
            .collect();
        let mut obsolete = BTreeSet::new();
        for (id, state) in self.states_without_a_group() {
            let Some(spec) = state.usable() else {
                continue;
            };
            let may_have_a_line =
                self.snapshot.priorities.is_err() || asgs_with_a_line.contains(spec.asg_name());
            let records_a_line = spec.priority_owner().is_some() && may_have_a_line;
            if self.is_deleted(spec) && !records_a_line {
                obsolete.insert(id);
            }
        }
        obsolete
    }

    /// The policies that still have something to release on an ASG that the controller may reach.
    pub(crate) fn owners(self) -> BTreeSet<&'a str> {
        let mut out_of_reach = self.obsolete_states();
        let knows_every_group = !self.has_an_unreadable_group();
        for (id, state) in self.states_without_a_group() {
            let is_out_of_reach = match state.usable() {
                Some(spec) => {
                    matches!(
                        MissingAsg::of(spec, self.snapshot),
                        MissingAsg::LeftTheCluster
                    )
                }
                // Its ASG's name is not known, but that ASG is no group's.
                None => knows_every_group,
            };
            if is_out_of_reach {
                out_of_reach.insert(id);
            }
        }
        let mut owners = BTreeSet::new();
        for (id, state) in self.states {
            if out_of_reach.contains(id) {
                continue;
            }
            owners.extend(state.owners());
            if let Some(spec) = state.usable() {
                let retaining = spec.retaining_policies().into_iter();
                owners.extend(retaining.filter(|policy| self.releases_retained(policy)));
            }
        }
        owners
    }

    fn releases_retained(self, policy: &str) -> bool {
        let stored = self.policies.0.get(policy);
        stored.is_some_and(|stored| stored.revision.releases_retained)
    }
}
