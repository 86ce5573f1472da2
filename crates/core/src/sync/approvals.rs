//! The latest answer for each policy that waits for approval.
//!
//! An answer lets nothing be written. The loop only publishes it, and a spec is enforced once the
//! policy comes back with the spec's code in its status. So whenever the controller is killed, the
//! next one knows which specs were let through.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    plan::{Approval, Summary},
    policy::Policies,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Approvals {
    by_policy: BTreeMap<String, Approval>,
    /// The policies that the answers are about.
    policies: Arc<Policies>,
}

impl Approvals {
    pub fn take_in(&mut self, policies: &Arc<Policies>, mut answers: BTreeMap<String, Approval>) {
        // A held policy stays held through a pass that cannot tell, so its status does not flicker.
        for (name, answer) in &mut answers {
            if *answer == Approval::Undecided
                && self.policies.is_unchanged_in(policies, name)
                && let Some(held @ Approval::Held(_)) = self.by_policy.remove(name)
            {
                *answer = held;
            }
        }
        self.by_policy = answers;
        self.policies = policies.clone();
    }

    pub fn add_to(&self, summaries: &mut BTreeMap<String, Summary>, policies: &Policies) {
        for (name, answer) in &self.by_policy {
            if self.policies.is_unchanged_in(policies, name)
                && let Some(summary) = summaries.get_mut(name)
            {
                summary.take_in(answer, &policies.0[name]);
            }
        }
    }
}
