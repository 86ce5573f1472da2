//! The settings that are taken from user data.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    api::{Taint, limits},
    inventory::keys,
};

/// The default stands for a launch template without user data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserData {
    /// This is `None` if there is no user data.
    pub hash: Option<String>,
    /// Part of the user data was not understood or runs a command, and so could override anything.
    pub is_opaque: bool,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// What scripts seem to set. They are not run, so this is only an estimate.
    pub script_labels: BTreeMap<String, String>,
    pub script_taints: Vec<Taint>,
    /// The user data is Bottlerocket's TOML.
    pub is_bottlerocket: bool,
    pub max_pods: Option<u32>,
    pub(super) max_pods_is_from_flag: bool,
    /// The user data changes what the kubelet holds back for itself or for evictions.
    pub changes_reservations: bool,
    /// If the kubelet's folder is on the instance store, its size is the store's divided by this.
    pub instance_store_divisor: Option<u64>,
}

impl UserData {
    pub(super) fn add_label(&mut self, name: &str, value: &str) {
        let has_room = self.labels.len() < limits::LIST || self.labels.contains_key(name);
        if has_room && is_valid(name, value) {
            self.labels.insert(name.to_owned(), value.to_owned());
        }
    }

    pub(super) fn add_taint(&mut self, key: &str, value: &str, effect: &str) {
        if self.taints.len() >= limits::LIST || !is_valid(key, value) {
            return;
        }
        let Ok(effect) = serde_json::from_value(effect.into()) else {
            return;
        };
        self.taints.push(Taint {
            key: key.to_owned(),
            value: value.to_owned(),
            effect,
        });
    }

    pub(super) fn set_max_pods_from_flag(&mut self, value: &str) {
        self.max_pods = value.parse().ok();
        self.max_pods_is_from_flag = true;
    }

    /// The kubelet prefers its flag to its configuration, whichever part each of them is in.
    pub(super) fn set_max_pods_from_config(&mut self, value: &Value) {
        if !value.is_null() && !self.max_pods_is_from_flag {
            self.max_pods = value.as_u64().and_then(|pods| pods.try_into().ok());
        }
    }
}

/// The kubelet would refuse an invalid label or taint, and such text may be a secret.
pub(super) fn is_valid(name: &str, value: &str) -> bool {
    name.len() <= limits::NAME && keys::is_qualified_name(name) && keys::is_label_value(value)
}
