//! The one plan for the whole fleet.

use std::{borrow::Cow, collections::BTreeSet};

use super::{
    asg::{AsgPlan, AsgPlanner, PlanUse},
    ledger,
    recent_writes::RecentWrites,
    roles::Selection,
};
use crate::{
    api::{GroupKind, StateSpec},
    autoscaler::{self, NodeModel, SimilarGroups},
    inventory::{Asg, AsgId, Group, GroupFacts, Observed, Snapshot, States, StoredState},
    policy::Policies,
};

/// Each ASG's plan is worked out when it is asked for, because the plans of a thousand ASGs would
/// not fit in memory at once.
#[derive(Clone, Copy)]
pub struct FleetPlan<'a> {
    pub policies: &'a Policies,
    pub snapshot: &'a Snapshot,
    pub states: &'a States,
    pub similar_groups: &'a SimilarGroups,
}

impl<'a> FleetPlan<'a> {
    /// The ASGs that can be planned, each with its position in the snapshot's groups. They are the
    /// ones that were read, and whose state is usable or absent.
    pub fn asgs(self) -> impl Iterator<Item = (usize, &'a Group, &'a Asg)> {
        let groups = self.snapshot.groups.iter().enumerate();
        groups.filter_map(move |(position, observed)| match observed {
            Observed::Read { group, asg } if !self.has_unusable_state(asg) => {
                Some((position, &**group, asg))
            }
            _ => None,
        })
    }

    fn has_unusable_state(self, asg: &Asg) -> bool {
        let state = self.states.get(&asg.id());
        state.is_some_and(|state| state.spec.is_err())
    }

    /// The plan for one ASG, as a command shows it.
    pub fn for_asg(self, group: &Group, asg: &Asg, recent: &RecentWrites) -> AsgPlan {
        self.plan_asg(group, asg, recent, PlanUse::Preview)
    }

    /// The plan for each ASG, as a command shows it.
    pub fn for_each_asg(self) -> impl Iterator<Item = AsgPlan> {
        self.asgs()
            .map(move |(_, group, asg)| self.for_asg(group, asg, &RecentWrites::default()))
    }

    /// The plan for one ASG, as the controller carries it out.
    pub(crate) fn for_writing(self, group: &Group, asg: &Asg, recent: &RecentWrites) -> AsgPlan {
        self.plan_asg(group, asg, recent, PlanUse::Writing)
    }

    fn plan_asg(
        self,
        group: &Group,
        asg: &Asg,
        recent: &RecentWrites,
        plan_use: PlanUse,
    ) -> AsgPlan {
        self.with_facts_and_selection(group, asg, recent, |facts, selection| {
            let planner = AsgPlanner {
                facts,
                selection,
                node: &NodeModel::new(facts),
                recent,
                plan_use,
            };
            planner.plan()
        })
    }

    /// Calls `then` with all that is known of the group.
    pub(crate) fn with_facts<T>(
        self,
        group: &Group,
        asg: &Asg,
        recent: &RecentWrites,
        then: impl FnOnce(GroupFacts) -> T,
    ) -> T {
        self.with_facts_and_selection(group, asg, recent, |facts, _| then(facts))
    }

    /// Brings the ASG's state up to date with what was read, and passes on the result.
    fn with_facts_and_selection<T>(
        self,
        group: &Group,
        asg: &Asg,
        recent: &RecentWrites,
        then: impl FnOnce(GroupFacts, &Selection) -> T,
    ) -> T {
        let tags = recent.applied_to(&asg.tags);
        let mut state = self.stored_or_new_state(asg);
        ledger::take_in_live_tags(&mut state.ledger, &tags, &recent.acknowledged, group);
        let foreign_tags = ledger::tags_without_ours(&state.ledger, &tags);

        // A self-managed group's name and tags are those of its ASG. Ours are left out, or a policy
        // could select a group because of a tag that it wrote there itself.
        let mut group = Cow::Borrowed(group);
        if group.kind == GroupKind::SelfManaged {
            group.to_mut().take_from_asg(&asg.name, &foreign_tags);
        }
        state.node_group.clone_from(&group.name);

        let nodes = match (self.snapshot.nodes.value(), asg.instance_ids.value()) {
            (Some(nodes), Some(instance_ids)) => Some(nodes.on(instance_ids)),
            _ => None,
        };
        let facts = GroupFacts {
            snapshot: self.snapshot,
            group: &group,
            asg,
            tags: &tags,
            foreign_tags: &foreign_tags,
            nodes: nodes.as_deref(),
            state: &state,
        };

        let selection = Selection::new(self.policies, &group);
        let node_templates = selection.node_templates();
        if node_templates.is_empty() {
            return then(facts, &selection);
        }
        let with_learning = autoscaler::remember(&node_templates, self.similar_groups, facts);
        let facts = GroupFacts {
            state: &with_learning,
            ..facts
        };
        then(facts, &selection)
    }

    fn stored_or_new_state(self, asg: &Asg) -> StateSpec {
        match self.states.get(&asg.id()).and_then(|state| state.usable()) {
            Some(stored) => stored.to_spec(),
            None => StateSpec {
                cluster_arn: self.snapshot.cluster.arn.clone(),
                asg_name: asg.name.clone(),
                asg_arn: asg.arn.clone(),
                ..StateSpec::default()
            },
        }
    }

    pub(super) fn asgs_that_were_read(self) -> impl Iterator<Item = &'a Asg> {
        self.snapshot
            .groups
            .iter()
            .filter_map(|observed| match observed {
                Observed::Read { asg, .. } => Some(asg),
                Observed::NoAsgYet(_) | Observed::Unreadable { .. } => None,
            })
    }

    /// The states whose ASG belongs to no group that was read.
    pub(super) fn states_without_a_group(self) -> Vec<(&'a AsgId, &'a StoredState)> {
        let read: BTreeSet<_> = self.asgs_that_were_read().map(Asg::id).collect();
        self.states
            .iter()
            .filter(|(id, _)| !read.contains(id))
            .map(|(id, state)| (id, &**state))
            .collect()
    }

    pub(super) fn has_an_unreadable_group(self) -> bool {
        let mut groups = self.snapshot.groups.iter();
        groups.any(|observed| matches!(observed, Observed::Unreadable { .. }))
    }
}
