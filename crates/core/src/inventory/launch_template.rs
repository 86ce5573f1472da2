//! One version of a launch template.

use std::collections::BTreeMap;

use super::user_data::UserData;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    pub instance_tags: BTreeMap<String, String>,
    /// EBS volumes by device name, with their size in GiB where the mapping gives one.
    pub disks: BTreeMap<String, Option<u32>>,
    pub instance_type: Option<String>,
    /// Instances expose their tags in the metadata service, which restricts the characters of keys.
    pub metadata_tags: bool,
    pub efa_interfaces: u32,
    pub user_data: UserData,
}
