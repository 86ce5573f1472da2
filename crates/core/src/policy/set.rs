//! The cluster's policies, and what they need to have read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    exclusions::Exclusions,
    parsed::{NodeTemplate, Policy},
    validate::Invalid,
};
use crate::{
    api::ResourceKind,
    inventory::{Group, States, keys},
};

/// Tells one edition of a policy from the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edition {
    pub uid: String,
    pub generation: i64,
    pub requested_at: Option<String>,
    /// It has the annotation that undoes `Retain`.
    pub releases_retained: bool,
}

/// A policy as the cluster holds it, valid or not.
#[derive(Clone, Debug)]
pub struct StoredPolicy {
    pub policy: Result<Arc<Policy>, Invalid>,
    pub exclusions: Arc<Exclusions>,
    pub edition: Edition,
    pub deleting: bool,
    pub has_finalizer: bool,
}

impl From<Arc<Policy>> for StoredPolicy {
    fn from(policy: Arc<Policy>) -> Self {
        let (exclusions, edition) = (policy.exclusions.clone(), Edition::default());
        Self {
            policy: Ok(policy),
            exclusions,
            edition,
            deleting: false,
            has_finalizer: false,
        }
    }
}

impl StoredPolicy {
    /// The policy, unless it is invalid or on its way out.
    pub fn active(&self) -> Option<&Policy> {
        self.policy.as_deref().ok().filter(|_| !self.deleting)
    }

    pub fn enforces(&self) -> bool {
        self.policy.as_ref().is_ok_and(|policy| policy.enforces())
    }

    /// Deleted, with tags to release first.
    pub fn is_releasing(&self) -> bool {
        self.deleting
            && self.has_finalizer
            && self
                .policy
                .as_ref()
                .is_ok_and(|p| p.enforces() && p.deletes())
    }

    pub fn awaits_finalizer(&self) -> bool {
        !self.has_finalizer && self.active().is_some_and(Policy::deletes)
    }

    /// Whether the finalizer should be on, given whether any state may still hold an entry of this policy.
    pub fn wants_finalizer(&self, may_own_tags: bool) -> bool {
        match &self.policy {
            _ if self.deleting => self.is_releasing() && may_own_tags,
            Ok(policy) => policy.deletes(),
            Err(_) => self.has_finalizer,
        }
    }
}

/// How much a read is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// If IAM refuses it, the policy stays Ready, and it is asked for again only at a resync.
    Optional,
    Required,
}

/// Every policy of the cluster, by name.
#[derive(Clone, Debug, Default)]
pub struct Policies(pub BTreeMap<String, StoredPolicy>);

impl Policies {
    pub fn active(&self) -> impl Iterator<Item = &Policy> {
        self.0.values().filter_map(StoredPolicy::active)
    }

    pub fn with(mut self, policy: Arc<Policy>) -> Self {
        self.0.insert(policy.name.clone(), policy.into());
        self
    }

    /// Those that give the group a node template, whatever their mode.
    pub(crate) fn with_node_template_for(
        &self,
        group: &Group,
    ) -> impl Iterator<Item = (&Policy, &NodeTemplate)> {
        let with_template = self
            .active()
            .filter_map(|policy| Some((policy, policy.node_template.as_ref()?)));
        with_template.filter(|(policy, _)| policy.selector.matches(group) == Some(true))
    }

    /// Whether that policy was neither edited nor deleted between this set and `later`.
    pub fn is_unchanged_in(&self, later: &Self, name: &str) -> bool {
        let [before, after] =
            [self, later].map(|set| set.0.get(name).map(|it| (&it.edition, it.deleting)));
        before == after
    }

    pub fn need_launch_template(&self, group: &Group) -> Option<Need> {
        group.launch_template.as_ref()?;
        let need = |policy: &Policy| {
            let selects_by_it =
                policy.spec.selector.instance_types.is_some() && group.instance_types.is_empty();
            if selects_by_it || policy.draws_on_launch_template() || has_odd_key(&policy.spec.tags)
            {
                Some(Need::Required)
            } else {
                (!policy.tags.is_empty()).then_some(Need::Optional)
            }
        };
        self.active()
            .filter(|policy| policy.may_select(group))
            .filter_map(need)
            .max()
    }

    pub fn need_launch_template_of_asg(&self, group: &Group) -> Option<Need> {
        // Only a user's template can turn on instance metadata tags.
        let could_fail_a_launch = |it: &Policy| {
            let requires_one = it
                .required_tags
                .iter()
                .any(|tag| !keys::fits_instance_metadata(&tag.key));
            group.launch_template.is_some()
                && (requires_one
                    || has_odd_key(&it.spec.tags)
                    || (it.inherits() && has_odd_key(&group.tags)))
        };
        let needs = |policy: &Policy| policy.node_template.is_some() || could_fail_a_launch(policy);
        self.active()
            .any(|policy| needs(policy) && policy.may_select(group))
            .then_some(Need::Optional)
    }

    pub fn need_instance_types(&self, group: &Group) -> bool {
        self.active()
            .any(|policy| policy.node_template.is_some() && policy.may_select(group))
    }

    pub fn need_resources(&self, group: &Group) -> BTreeSet<ResourceKind> {
        let asking = self
            .active()
            .filter(|policy| !policy.spec.also_tag.is_empty() && policy.may_select(group));
        asking
            .flat_map(|policy| policy.spec.also_tag.iter().copied())
            .collect()
    }

    pub fn need_self_managed(&self) -> bool {
        self.active().any(Policy::selects_self_managed)
    }

    pub fn need_nodes(&self) -> bool {
        self.active().any(|policy| policy.node_template.is_some())
    }

    pub fn need_priorities(&self, states: &States) -> bool {
        self.active()
            .any(|policy| policy.expander_priority().is_some())
            || states
                .values()
                .filter_map(|it| it.usable())
                .any(|state| state.priority_owner().is_some())
    }
}

fn has_odd_key(tags: &BTreeMap<String, String>) -> bool {
    tags.keys().any(|key| !keys::fits_instance_metadata(key))
}
