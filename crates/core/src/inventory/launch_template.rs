//! One version of a launch template.

use std::collections::BTreeMap;

use super::user_data::UserData;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    /// The tags that the template gives to instances.
    pub instance_tags: BTreeMap<String, String>,
    /// EBS volumes by device name, with their size in GiB where the mapping gives one.
    pub disks: BTreeMap<String, Option<u32>>,
    pub instance_type: Option<String>,
    /// Instances expose their tags in the metadata service. That restricts the characters that a
    /// tag's key may have.
    pub metadata_tags: bool,
    /// How many of the network interfaces are Elastic Fabric Adapters.
    pub efa_interfaces: u32,
    pub user_data: UserData,
}
