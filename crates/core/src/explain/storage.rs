//! What a volume's CSI driver asks of a new node.

use k8s_openapi::api::storage::v1::{CSIStorageCapacity, StorageClass};
use serde_json::json;

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    objects::SchedulingObjects,
};
use crate::{
    autoscaler::AutoscalerSettings,
    inventory::{Amount, keys, pod::label_selector::LabelSelector},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StorageNeed {
    claim: String,
    driver: String,
    /// The driver keeps the pod off a node on which it is not installed.
    must_be_installed: bool,
    /// The nodes for which the driver reports enough room, if it reports that at all.
    nodes_with_room: Option<Vec<LabelSelector>>,
}

impl StorageNeed {
    pub fn of_bound(claim: &str, driver: &str, objects: &SchedulingObjects) -> Self {
        let settings = objects.csi_drivers.by_name.get(driver);
        Self {
            claim: claim.to_owned(),
            driver: driver.to_owned(),
            must_be_installed: settings.is_some_and(|it| it.prevent_pod_scheduling_if_missing),
            nodes_with_room: None,
        }
    }

    pub fn of_unbound(
        claim: &str,
        class: &StorageClass,
        size: Amount,
        objects: &SchedulingObjects,
    ) -> Result<Self, Box<Cause>> {
        let mut need = Self::of_bound(claim, &class.provisioner, objects);
        // Without the CSIDrivers, a driver is taken to be like EBS's and EFS's, which report no room.
        let driver = objects.csi_drivers.by_name.get(&class.provisioner);
        if !driver.is_some_and(|it| it.storage_capacity) {
            return Ok(need);
        }
        if let Some(problem) = &objects.storage_capacities.problem {
            return Err(Box::new(Cause::unreadable(
                "the CSIStorageCapacities",
                problem,
            )));
        }
        let mut selectors = Vec::new();
        for capacity in objects.storage_capacities.by_name.values() {
            let is_of_class = class.metadata.name.as_ref() == Some(&capacity.storage_class_name);
            if is_of_class && largest_volume(capacity).is_some_and(|largest| largest >= size) {
                selectors.push(LabelSelector::new(capacity.node_topology.as_ref()));
            }
        }
        need.nodes_with_room = Some(selectors);
        Ok(need)
    }
}

fn largest_volume(capacity: &CSIStorageCapacity) -> Option<Amount> {
    let quantity = capacity
        .maximum_volume_size
        .as_ref()
        .or(capacity.capacity.as_ref())?;
    Amount::parse_in_pod(&quantity.0)
}

impl GroupModel<'_> {
    pub(super) fn storage_cause(
        &self,
        need: &StorageNeed,
        settings: &AutoscalerSettings,
    ) -> Option<Cause> {
        self.no_room_for_volume(need)
            .or_else(|| self.driver_is_not_assumed(need, settings))
    }

    fn no_room_for_volume(&self, need: &StorageNeed) -> Option<Cause> {
        let mut selectors = need.nodes_with_room.as_ref()?.iter();
        if selectors.any(|it| it.matches_with(|name| self.template.label(name))) {
            return None;
        }
        let StorageNeed { claim, driver, .. } = need;
        let cause = Cause::new(CauseReason::Volume, claim, AtFault::Pod)
            .saying(format!(
                "The claim {claim:?} needs a node for which its driver {driver} reports enough room."
            ))
            .saying("No CSIStorageCapacity reports room on a node that does not exist yet.")
            .advising("Add a node by hand, or set storageCapacity: false in the CSIDriver.");
        Some(cause)
    }

    fn driver_is_not_assumed(
        &self,
        need: &StorageNeed,
        settings: &AutoscalerSettings,
    ) -> Option<Cause> {
        let StorageNeed { claim, driver, .. } = need;
        let is_built_in = driver.starts_with("kubernetes.io/");
        if !settings.is_csi_aware() || self.template.copy_of.is_some() || is_built_in {
            return None;
        }
        let cause = Cause::new(CauseReason::Volume, claim, AtFault::Autoscaler).saying(format!(
            "The claim {claim:?} needs the CSI driver {driver}, and the autoscaler assumes that a \
             node of this empty group lacks it."
        ));
        if !settings.reads_csi_driver_tag() {
            return Some(cause.advising(
                "Upgrade the autoscaler, or take --enable-csi-node-aware-scheduling out of its flags.",
            ));
        }

        let on_asg = self.facts.tags.get(keys::CSI_DRIVER).map(|tag| &tag.value);
        let on_group = self.facts.group.tags.get(keys::CSI_DRIVER);
        let listed = on_group.or(on_asg).map_or("", String::as_str);
        if !need.must_be_installed || listed.split(',').any(|it| it.trim() == driver) {
            return None;
        }
        if listed.is_empty() && self.enforcing_template_policy.is_none() {
            return Some(
                cause.with_remedy(self.own_evidence_remedy("To have the tag written", json!({}))),
            );
        }
        Some(cause.advising(format!("Add the driver to the tag {}.", keys::CSI_DRIVER)))
    }
}
