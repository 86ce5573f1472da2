//! The settings that are taken from user data.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use crate::{
    api::{Taint, limits},
    inventory::keys,
};

/// The default is no user data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserData {
    /// `None` if there is none.
    pub hash: Option<String>,
    /// Part of it is in no known format or runs a command, and so could override anything.
    pub is_opaque: bool,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub max_pods: Option<u32>,
    /// A flag beats the configuration, in whichever part.
    pub(super) max_pods_is_a_flag: bool,
    /// It changes what the kubelet holds back for itself or for evictions.
    pub changes_reservations: bool,
    /// The kubelet's folder is on the instance store, of which it gets one part in this many.
    pub instance_store_divisor: Option<u64>,
}

/// The kubelet would refuse any other, and it may be no name at all but a secret.
fn is_valid(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| keys::pattern(limits::QUALIFIED_NAME_PATTERN));
    name.len() <= limits::NAME && NAME.is_match(name) && keys::is_label_value(value)
}

impl UserData {
    pub(super) fn add_label(&mut self, name: &str, value: &str) {
        if is_valid(name, value)
            && (self.labels.len() < limits::LIST || self.labels.contains_key(name))
        {
            self.labels.insert(name.to_owned(), value.to_owned());
        }
    }

    pub(super) fn add_taint(&mut self, key: &str, value: &str, effect: &str) {
        if let (true, Ok(effect)) = (
            is_valid(key, value) && self.taints.len() < limits::LIST,
            serde_json::from_value(effect.into()),
        ) {
            self.taints.push(Taint {
                key: key.to_owned(),
                value: value.to_owned(),
                effect,
            });
        }
    }
}
