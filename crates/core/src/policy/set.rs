//! The cluster's policies, valid or not.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::{
    exclusions::Exclusions,
    parsed::{NodeTemplate, Policy},
    required::RequiredKeys,
    validate::Invalid,
};
use crate::inventory::Group;

/// The parts of a policy's metadata that change whenever the policy must be planned afresh.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub uid: String,
    pub generation: i64,
    /// The value of the annotation with which a user asks for a pass.
    pub requested_at: Option<String>,
    /// The policy has the annotation that undoes `Retain`.
    pub releases_retained: bool,
    /// The value of the annotation that approves a spec.
    pub approved_code: Option<String>,
}

/// A policy as the cluster holds it, valid or not.
#[derive(Clone, Debug)]
pub struct StoredPolicy {
    pub policy: Result<Arc<Policy>, Invalid>,
    /// These hold even while the policy is invalid, so that a typo copies no secret.
    pub exclusions: Arc<Exclusions>,
    /// These hold too, so that a typo lets no other policy remove an alias.
    pub required_keys: Arc<RequiredKeys>,
    pub revision: Revision,
    pub deleting: bool,
    pub has_finalizer: bool,
    /// The controller's `--max-changed-groups`.
    pub max_changed_groups: Option<usize>,
    /// The approval codes in the policy's status.
    pub let_through: Vec<String>,
    /// Whether the controller watches pods, if the policy's status says. Only commands go by this.
    pub reports_watching_pods: Option<bool>,
}

impl From<Arc<Policy>> for StoredPolicy {
    fn from(policy: Arc<Policy>) -> Self {
        Self {
            exclusions: policy.exclusions.clone(),
            required_keys: Arc::new(RequiredKeys::of(&json!(policy.spec))),
            policy: Ok(policy),
            revision: Revision::default(),
            deleting: false,
            has_finalizer: false,
            max_changed_groups: None,
            let_through: Vec::new(),
            reports_watching_pods: None,
        }
    }
}

impl StoredPolicy {
    /// The policy, unless it is invalid or is being deleted.
    pub fn active(&self) -> Option<&Policy> {
        if self.deleting {
            return None;
        }
        self.policy.as_deref().ok()
    }

    /// Whether the policy is valid, is not in Audit, and need not wait for approval.
    pub fn enforces(&self) -> bool {
        let is_to_enforce = self.policy.as_ref().is_ok_and(|policy| policy.enforces());
        is_to_enforce && !self.awaits_approval()
    }

    /// Whether the spec is to be enforced, but has yet to be let through. That is so while it is
    /// being checked, while it is held, and until its code is stored in the status. Deleting never
    /// waits.
    pub fn awaits_approval(&self) -> bool {
        let code = self.code_to_let_through();
        code.is_some_and(|code| !self.let_through.contains(code))
    }

    /// The code that the status must have before the spec is enforced, if it needs one.
    pub fn code_to_let_through(&self) -> Option<&String> {
        self.max_changed_groups?;
        let policy = self.active().filter(|policy| policy.enforces())?;
        Some(&policy.approval_code)
    }

    /// Whether the policy is being deleted, and must release its tags first.
    pub fn is_releasing(&self) -> bool {
        let Ok(policy) = &self.policy else {
            return false;
        };
        self.deleting && self.has_finalizer && policy.enforces() && policy.deletes()
    }

    pub fn awaits_finalizer(&self) -> bool {
        !self.has_finalizer && self.active().is_some_and(Policy::deletes)
    }

    /// Whether the finalizer should be on. `may_own_tags` says whether any state may still hold an
    /// entry of this policy.
    pub fn wants_finalizer(&self, may_own_tags: bool) -> bool {
        if self.deleting {
            return self.is_releasing() && may_own_tags;
        }
        match &self.policy {
            Ok(policy) => policy.deletes(),
            // An invalid policy's deletionPolicy is not known, so its finalizer stays as it is.
            Err(_) => self.has_finalizer,
        }
    }
}

/// Every policy of the cluster, by name.
#[derive(Clone, Debug, Default)]
pub struct Policies(pub BTreeMap<String, StoredPolicy>);

impl Policies {
    /// Whether their statuses show a controller that does not watch pods.
    pub fn report_that_pods_are_not_watched(&self) -> bool {
        let reports = self.0.values().filter_map(|it| it.reports_watching_pods);
        reports.max() == Some(false)
    }

    pub fn active(&self) -> impl Iterator<Item = &Policy> {
        self.0.values().filter_map(StoredPolicy::active)
    }

    pub fn with(mut self, policy: Arc<Policy>) -> Self {
        self.0.insert(policy.name.clone(), policy.into());
        self
    }

    /// Whether any policy requires the key, on whichever groups.
    pub(crate) fn require(&self, key: &str) -> bool {
        let staying = self.0.values().filter(|stored| !stored.deleting);
        let mut required = staying.flat_map(|stored| &stored.required_keys.0);
        required.any(|tag| tag.key == key)
    }

    /// The policies that give the group a node template, whatever their mode.
    pub(crate) fn with_node_template_for(
        &self,
        group: &Group,
    ) -> impl Iterator<Item = (&Policy, &NodeTemplate)> {
        let with_template = self
            .active()
            .filter_map(|policy| Some((policy, policy.node_template.as_ref()?)));
        with_template.filter(|(policy, _)| policy.selector.matches(group) == Some(true))
    }

    /// Whether the named policy was neither edited, deleted nor let through between this set and
    /// `later`.
    pub fn is_unchanged_in(&self, later: &Self, name: &str) -> bool {
        match (self.0.get(name), later.0.get(name)) {
            (Some(before), Some(after)) => {
                before.revision == after.revision
                    && before.deleting == after.deleting
                    && before.awaits_approval() == after.awaits_approval()
            }
            (None, None) => true,
            _ => false,
        }
    }
}
