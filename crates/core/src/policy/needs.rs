//! What must be read, beyond the node groups and their ASGs, before the policies can be planned.

use std::collections::{BTreeMap, BTreeSet};

use super::{parsed::Policy, set::Policies};
use crate::{
    api::ResourceKind,
    inventory::{Group, States, keys},
};

/// How much a read is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// If IAM refuses the read, the policy stays Ready, and only a resync tries it again.
    Optional,
    Required,
}

/// What must be read for one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupNeeds {
    /// The launch template that the user gave the group.
    pub launch_template: Option<Need>,
    /// The launch template that the ASG launches from.
    pub launch_template_of_asg: Option<Need>,
    pub instance_types: bool,
    pub resources: BTreeSet<ResourceKind>,
}

impl GroupNeeds {
    /// Adds everything that the models of the group's node are built from.
    pub fn add_node_models(&mut self, group: &Group) {
        self.instance_types = true;
        self.launch_template_of_asg = Some(Need::Optional);
        if group.launch_template.is_some() {
            self.launch_template = Some(Need::Required);
        }
    }

    fn add_policy(&mut self, policy: &Policy, group: &Group) {
        self.resources.extend(&policy.spec.also_tag);
        if policy.node_template.is_some() {
            self.add_node_models(group);
        }
        if group.launch_template.is_none() {
            return;
        }
        let need = need_for_launch_template(policy, group);
        self.launch_template = self.launch_template.max(need);
        // Only a user's launch template can turn on instance metadata tags.
        if may_want_a_key_unfit_for_metadata(policy, group) {
            self.launch_template_of_asg = Some(Need::Optional);
        }
    }
}

fn need_for_launch_template(policy: &Policy, group: &Group) -> Option<Need> {
    let selects_by_its_type =
        policy.spec.selector.instance_types.is_some() && group.instance_types.is_empty();
    if selects_by_its_type
        || policy.draws_on_launch_template()
        || has_a_key_unfit_for_metadata(&policy.spec.tags)
    {
        return Some(Need::Required);
    }
    if policy.tags.is_empty() {
        return None;
    }
    // The policy's tags are only compared with those of the launch template.
    Some(Need::Optional)
}

/// Such a key fails every launch if instances expose their tags in the metadata service.
fn may_want_a_key_unfit_for_metadata(policy: &Policy, group: &Group) -> bool {
    let mut required = policy.required_tags.iter();
    required.any(|tag| !keys::fits_instance_metadata(&tag.key))
        || has_a_key_unfit_for_metadata(&policy.spec.tags)
        || (policy.inherits() && has_a_key_unfit_for_metadata(&group.tags))
}

fn has_a_key_unfit_for_metadata(tags: &BTreeMap<String, String>) -> bool {
    tags.keys().any(|key| !keys::fits_instance_metadata(key))
}

impl Policies {
    pub fn needs_of(&self, group: &Group) -> GroupNeeds {
        let mut needs = GroupNeeds::default();
        for policy in self.active() {
            if policy.may_select(group) {
                needs.add_policy(policy, group);
            }
        }
        needs
    }

    pub fn need_self_managed(&self) -> bool {
        self.active().any(Policy::selects_self_managed)
    }

    pub fn need_nodes(&self) -> bool {
        self.active().any(|policy| policy.node_template.is_some())
    }

    /// Whether a policy sets a priority, or a state records one that may have to be released.
    pub fn need_priorities(&self, states: &States) -> bool {
        let mut policies = self.active();
        let mut specs = states.values().filter_map(|state| state.usable());
        policies.any(|policy| policy.expander_priority().is_some())
            || specs.any(|spec| spec.priority_owner().is_some())
    }
}
