//! The one plan for the whole fleet.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    asg::{AsgPlan, AsgPlanner, PlanUse},
    gathered::GatheredFacts,
    recent_writes::RecentWrites,
    roles::Selection,
};
use crate::{
    api::StateSpec,
    autoscaler::{self, LabelRequests, NodeModel, RealNode, SimilarGroups},
    inventory::{Asg, AsgId, Group, Observed, Snapshot, States, StoredState, pod::PodNeeds},
    policy::{Policies, Policy},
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

/// Owns all that a [`FleetPlan`] borrows.
#[derive(Clone, Debug)]
pub struct KnownFleet {
    pub policies: Arc<Policies>,
    pub snapshot: Snapshot,
    pub states: States,
    pub similar_groups: SimilarGroups,
}

impl KnownFleet {
    pub fn plan(&self) -> FleetPlan<'_> {
        FleetPlan {
            policies: &self.policies,
            snapshot: &self.snapshot,
            states: &self.states,
            similar_groups: &self.similar_groups,
        }
    }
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
    pub fn for_asg(self, group: &Group, asg: &Asg) -> AsgPlan {
        let recent = RecentWrites::default();
        self.with_planner(group, asg, &recent, PlanUse::Preview, |it| it.plan())
    }

    /// The plan for each ASG, as a command shows it.
    pub fn for_each_asg(self) -> impl Iterator<Item = AsgPlan> {
        self.asgs()
            .map(move |(_, group, asg)| self.for_asg(group, asg))
    }

    /// The plan for one ASG, as the controller carries it out.
    pub(crate) fn for_writing(self, group: &Group, asg: &Asg, recent: &RecentWrites) -> AsgPlan {
        self.with_planner(group, asg, recent, PlanUse::Writing, |it| it.plan())
    }

    pub(super) fn with_planner<T>(
        self,
        group: &Group,
        asg: &Asg,
        recent: &RecentWrites,
        plan_use: PlanUse,
        work: impl FnOnce(&AsgPlanner) -> T,
    ) -> T {
        let state = self.stored_or_new_state(asg);
        let mut gathered = GatheredFacts::new(self.snapshot, group, asg, state, recent);
        let selection = Selection::new(self.policies, gathered.facts().group);
        let policies = selection.with_node_template();
        if !policies.is_empty() {
            gathered.state = autoscaler::remember(&policies, self.similar_groups, gathered.facts());
            if !recent.has_taken_a_request {
                take_label_requests(&mut gathered, &policies);
            }
        }
        let facts = gathered.facts();
        let planner = AsgPlanner {
            facts,
            selection: &selection,
            node: &NodeModel::new(facts, policies),
            recent,
            plan_use,
        };
        work(&planner)
    }

    /// All that is known of a group, for `explain` and `show`. Unlike a plan, this learns from the
    /// group's nodes even if no policy gives the group a node template.
    pub fn survey(self, group: &'a Group, asg: &'a Asg) -> GatheredFacts<'a> {
        let state = self.stored_or_new_state(asg);
        let recent = RecentWrites::default();
        let mut gathered = GatheredFacts::new(self.snapshot, group, asg, state, &recent);
        let policies = Selection::new(self.policies, gathered.facts().group).with_node_template();
        gathered.state = autoscaler::remember(&policies, self.similar_groups, gathered.facts());
        gathered
    }

    /// Whether one of `pods` asks this group for a label that it has not been asked for.
    pub(crate) fn has_a_new_request(
        self,
        group: &Group,
        asg: &Asg,
        pods: &[Arc<PodNeeds>],
    ) -> bool {
        let state = self.stored_or_new_state(asg);
        let recent = RecentWrites::default();
        let gathered = GatheredFacts::new(self.snapshot, group, asg, state, &recent);
        let facts = gathered.facts();
        let policies = Selection::new(self.policies, facts.group).with_node_template();
        if policies.is_empty() {
            return false;
        }
        let pods = pods.iter().map(|kind| &**kind);
        let requests = LabelRequests::new(&RealNode::new(facts), &policies, pods);
        !requests.new_names(&facts.state.requested_labels).is_empty()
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

fn take_label_requests(gathered: &mut GatheredFacts, policies: &[&Policy]) {
    let facts = gathered.facts();
    if facts
        .snapshot
        .pending_pods
        .value()
        .is_none_or(Vec::is_empty)
    {
        return;
    }
    let requests = LabelRequests::of_pending_pods(&RealNode::new(facts), policies);
    gathered.state.requested_labels = requests.names_to_store(&facts.state.requested_labels);
}
