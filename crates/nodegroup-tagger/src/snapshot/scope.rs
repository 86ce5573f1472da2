//! How much is read: what the policies need, widened or narrowed for a command.

use std::{collections::HashMap, sync::Arc};

use nodegroup_tagger_core::{
    inventory::{Group, States},
    policy::{Globs, GroupNeeds, Policies},
};

/// The default is the controller's scope: every group, as far as the policies need.
#[derive(Clone, Default)]
pub struct ReadScope {
    /// Read all that the node models need, for every group, self-managed ones too.
    pub node_models: bool,
    /// Read which instances each ASG has.
    pub instance_ids: bool,
    /// If there are any globs, read only the groups whose names match one.
    pub node_groups: Globs,
}

impl ReadScope {
    pub fn includes(&self, node_group: &str) -> bool {
        self.node_groups.is_empty() || self.node_groups.matches(node_group)
    }

    /// The names of the ASGs that the states of the included groups are for.
    pub(super) fn asg_names_in(&self, states: &States) -> Vec<String> {
        let specs = states.values().filter_map(|state| state.usable());
        specs
            .filter(|spec| self.includes(spec.node_group()))
            .map(|spec| spec.asg_name().to_owned())
            .collect()
    }
}

/// What one read of the fleet must find out.
pub(super) struct Needs<'a> {
    pub self_managed: bool,
    pub instance_ids: bool,
    node_models: bool,
    policies: &'a Policies,
    /// Finding a group's needs takes a scan of the policies, so they are kept by the group's name.
    known: HashMap<String, (Arc<Group>, GroupNeeds)>,
}

impl<'a> Needs<'a> {
    pub fn new(policies: &'a Policies, scope: &ReadScope) -> Self {
        Self {
            self_managed: scope.node_models || policies.need_self_managed(),
            instance_ids: scope.instance_ids || scope.node_models || policies.need_nodes(),
            node_models: scope.node_models,
            policies,
            known: HashMap::new(),
        }
    }

    pub fn of(&mut self, group: &Arc<Group>) -> GroupNeeds {
        if let Some((known_group, needs)) = self.known.get(&group.name)
            && Arc::ptr_eq(known_group, group)
        {
            return needs.clone();
        }
        let mut needs = self.policies.needs_of(group);
        if self.node_models {
            needs.add_node_models(group);
        }
        self.known
            .insert(group.name.clone(), (group.clone(), needs.clone()));
        needs
    }
}
