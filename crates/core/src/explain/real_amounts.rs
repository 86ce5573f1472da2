//! How much of a resource a group's real node has, and how that is known.

use super::group::GroupModel;
use crate::{
    autoscaler::{FactSource, Known},
    inventory::{Amount, NVIDIA_GPU, TemplateTagKind},
};

pub(super) struct RealAmount {
    pub amount: Amount,
    /// A clause that says how the amount is known.
    pub evidence: String,
    /// Whether a node is sure to have no more than this.
    pub is_limit: bool,
}

impl GroupModel<'_> {
    /// Returns `None` if only a node could tell.
    pub(super) fn real_amount(&self, name: &str) -> Option<RealAmount> {
        let devices = self.real.accelerator_count(name);
        let (amount, witness) = match (self.real.amount(name), devices) {
            (Known::Present(fact), _) if fact.source == FactSource::Learned => {
                (fact.value, "the group's last node had".to_owned())
            }
            (Known::Present(fact), _) if fact.source == FactSource::Shared => {
                (fact.value, "a similar node had".to_owned())
            }
            (_, Some(count)) => {
                let instance_type = self.real.instance_type_name().unwrap_or_default();
                (Amount::whole(count), format!("each {instance_type} has"))
            }
            (Known::Present(fact), None) => {
                (fact.value, "a new node would have at most".to_owned())
            }
            (Known::Absent, None) => (Amount::default(), "the group's last node had".to_owned()),
            (Known::Unknown, None) => return None,
        };
        // A plugin may share one device among pods, and only a node can show whether it does.
        let has_devices = devices.is_some_and(|count| count > 0);
        Some(RealAmount {
            amount,
            evidence: format!("{witness} {}", amount.show(name)),
            is_limit: !has_devices || self.real.has_run_assumed_type(),
        })
    }

    /// Whether anything says that the group's nodes have some of the resource.
    pub(super) fn has_some_of(&self, resource: &str) -> bool {
        let planned = self
            .planned_changes
            .get(&TemplateTagKind::Resource.key(resource));
        // Every node has what Kubernetes itself provides, except for huge pages.
        let is_on_every_node = !resource.contains('/') && !resource.starts_with("hugepages-");
        is_on_every_node
            || !self.template.amount(resource).is_zero()
            || self
                .real_amount(resource)
                .is_some_and(|real| !real.amount.is_zero())
            || planned.is_some_and(|change| change.value.is_some())
    }

    /// Whether a label or resource that is not known could be on the group's nodes all the same.
    pub(super) fn could_have(&self, name: &str) -> bool {
        let lacks_the_hardware =
            name.starts_with("nvidia.com/") && self.real.accelerator_count(NVIDIA_GPU) == Some(0);
        self.template.copy_of.is_none() && !lacks_the_hardware
    }
}
