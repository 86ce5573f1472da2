//! How to let the autoscaler find one group, and no other that it does not find today.

use super::{group::GroupModel, remedy::Remedy, setting::Setting};
use crate::{
    api::{Discovery, Source},
    autoscaler::DiscoveryTag,
    policy::Policy,
};

const TO_HAVE_IT_FOUND: &str = "To let the autoscaler find the group";

impl GroupModel<'_> {
    /// `missing` are the tags that the autoscaler's flags ask for and the ASG lacks.
    pub(super) fn discovery_remedy(&self, missing: &[&DiscoveryTag]) -> Remedy {
        if let Some(remedy) = self
            .thaw_hiding_policy()
            .or_else(|| self.overrule_hiding_policy())
        {
            return remedy;
        }
        if let Some(first) = missing.first() {
            if first.value.is_none()
                && let Some(remedy) = self.planned_change(&first.key)
            {
                return remedy;
            }
            let cluster = &self.facts.snapshot.cluster.name;
            let is_added = |it: &&DiscoveryTag| it.is_added_when_enabled(cluster, self.facts.tags);
            if missing.iter().all(is_added) {
                return self.setting_for_this_group(
                    TO_HAVE_IT_FOUND,
                    "discovery",
                    Setting::discovery_enabled(),
                    0,
                );
            }
        }
        Remedy::new(
            "Give this ASG the tags that the autoscaler's --node-group-auto-discovery asks for, or \
             name it in --nodes.",
        )
    }

    /// While the policy that removed the tags is invalid or in Audit, no other policy may put them
    /// back.
    fn thaw_hiding_policy(&self) -> Option<Remedy> {
        let mut entries = self.facts.state.ledger.values();
        let removal = entries
            .find(|it| it.source == Source::Discovery && !it.owner.dormant && it.is_ours(None))?;
        let name = &removal.owner.policy;
        let advice = match &self.policies.0.get(name)?.policy {
            Ok(policy) if policy.enforces() => return None,
            Ok(policy) if self.is_selected_alone_by(policy) => format!(
                "The policy {name:?} hid the group, and changes nothing while it is in Audit. If the \
                 group is to scale up again, make that policy enforce without discovery: Disabled."
            ),
            Ok(_) => format!(
                "The policy {name:?} hid the group, and changes nothing while it is in Audit. \
                 Set mode: Enforce, and narrow its selector to the groups that should stay \
                 hidden. If no group should stay hidden, make it enforce without discovery: \
                 Disabled."
            ),
            Err(_) => format!(
                "The policy {name:?} hid the group, and changes nothing while it is invalid. Correct \
                 it, and then ask again."
            ),
        };
        Some(Remedy::new(advice))
    }

    fn overrule_hiding_policy(&self) -> Option<Remedy> {
        let hides = |policy: &&Policy| {
            let discovery = policy.spec.autoscaler.as_ref().and_then(|it| it.discovery);
            policy.enforces()
                && discovery == Some(Discovery::Disabled)
                && policy.selector.matches(self.facts.group) == Some(true)
        };
        let hiding: Vec<_> = self.policies.active().filter(hides).collect();
        let policy = hiding.iter().max_by_key(|it| it.spec.precedence)?;
        let name = &policy.name;
        if hiding.len() == 1 && self.is_selected_alone_by(policy) {
            return Some(Remedy::new(format!(
                "The policy {name:?} hides the group. If the group is to scale up again, take \
                 discovery: Disabled out of that policy."
            )));
        }
        // Editing the policy would unhide its other groups too.
        let purpose = format!(
            "The policy {name:?} hides the group with discovery: Disabled. To undo that for this \
             group alone"
        );
        let precedence = policy.spec.precedence.saturating_add(1);
        Some(self.setting_for_this_group(
            &purpose,
            "discovery",
            Setting::discovery_enabled(),
            precedence,
        ))
    }
}
