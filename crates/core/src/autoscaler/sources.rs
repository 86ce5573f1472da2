//! The reads that describe a group's node: its instance type, its user data, and what was learned.
//!
//! Each of them can have failed on its own, which an `Err` here passes on.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use super::{image::Family, names::OS, rules};
use crate::{
    api::{Learned, Taint},
    inventory::{
        Amount, CUSTOM_AMI, CpuOptions, GroupFacts, InstanceType, LaunchTemplate, UserData,
        parse_taint, strictest_taints,
    },
    report::{Problem, Read},
};

/// Amounts by resource name, as a state stores them.
pub(super) type StoredAmounts = BTreeMap<String, String>;

impl<'a> GroupFacts<'a> {
    /// The name of the instance type that both the real node and the template node describe.
    pub(super) fn assumed_type_name(self) -> Option<&'a str> {
        rules::assumed_type(self.group)
    }

    /// `Ok(None)` means that EC2 does not know the type, or that the group names none.
    pub(super) fn assumed_type(self) -> Result<Option<&'a InstanceType>, &'a Problem> {
        if let Some(name) = self.assumed_type_name() {
            return self.instance_type_named(name);
        }
        match self.group.launch_template_problem() {
            Some(problem) => Err(problem),
            None => Ok(None),
        }
    }

    /// `Ok(None)` means that EC2 does not know the type.
    pub(super) fn instance_type_named(
        self,
        name: &str,
    ) -> Result<Option<&'a InstanceType>, &'a Problem> {
        static UNREAD: LazyLock<Problem> = LazyLock::new(|| Problem::unread("The instance type"));
        match self.snapshot.instance_types.get(name) {
            Some(read) => read.as_ref().map(Option::as_deref),
            None => Err(&UNREAD),
        }
    }

    /// The user data of the user's own launch template. Labels and taints are read from it.
    pub(super) fn own_user_data(self) -> Result<&'a UserData, &'a Problem> {
        user_data_of(self.group.launch_template.as_ref())
    }

    /// The user data that instances launch with, into which EKS merges its own and the user's.
    /// The kubelet's settings are read from it.
    pub(super) fn merged_user_data(self) -> Result<&'a UserData, &'a Problem> {
        match &self.asg.launch_template {
            Some(template) => user_data_of(Some(template)),
            None => self.own_user_data(),
        }
    }

    /// Whether all the user data is in formats that we parse, so that nothing else can be hidden
    /// in it.
    pub(super) fn is_user_data_understood(self) -> Result<bool, &'a Problem> {
        Ok(!self.own_user_data()?.is_opaque && !self.merged_user_data()?.is_opaque)
    }

    /// The taints that the node group or its own user data gives to a new node.
    pub(super) fn configured_taints(self) -> Vec<&'a Taint> {
        let mut taints = strictest_taints(&self.group.taints);
        if let Ok(user_data) = self.own_user_data() {
            taints.extend(strictest_taints(&user_data.taints));
        }
        taints
    }

    /// The `CpuOptions` of the user's launch template. `None` while that is not read.
    pub(super) fn cpu_options(self) -> Option<CpuOptions> {
        match &self.group.launch_template {
            Some(template) => Some(template.as_ref().ok()?.cpu_options),
            None => Some(CpuOptions::default()),
        }
    }

    pub(super) fn learned(self) -> Option<&'a Learned> {
        self.state.learned.as_ref()
    }

    pub(super) fn learned_taint(self, key: &str) -> Option<Taint> {
        parse_taint(key, self.learned()?.taints.get(key)?)
    }

    /// What nodes of the assumed type had. A group that names no type may launch any type that it
    /// has run, so all of those count.
    pub(super) fn learned_amount_sets(self) -> Vec<&'a StoredAmounts> {
        let Some(learned) = self.learned() else {
            return Vec::new();
        };
        if self.group.known_instance_types().is_none() {
            return Vec::new();
        }
        match self.assumed_type_name() {
            Some(name) => learned.resources.get(name).into_iter().collect(),
            None => learned.resources.values().collect(),
        }
    }

    pub(super) fn has_run_assumed_type(self) -> bool {
        !self.learned_amount_sets().is_empty()
    }

    /// A custom image is known to be Windows only once a node has run.
    pub(super) fn is_windows(self) -> bool {
        if self.group.ami_type != CUSTOM_AMI {
            return Family::of(self.group) == Some(Family::Windows);
        }
        let learned_os = self.learned().and_then(|learned| learned.labels.get(OS));
        learned_os.is_some_and(|os| os == "windows")
    }
}

fn user_data_of(template: Option<&Read<Arc<LaunchTemplate>>>) -> Result<&UserData, &Problem> {
    static NO_USER_DATA: LazyLock<UserData> = LazyLock::new(UserData::default);
    match template {
        Some(Ok(template)) => Ok(&template.user_data),
        Some(Err(problem)) => Err(problem),
        None => Ok(&NO_USER_DATA),
    }
}

/// The largest amount that any of the sets has of each resource.
pub(super) fn largest_amounts<'a>(
    sets: impl IntoIterator<Item = &'a StoredAmounts>,
) -> BTreeMap<&'a str, Amount> {
    let mut largest = BTreeMap::new();
    for (name, text) in sets.into_iter().flatten() {
        if let Some(amount) = Amount::parse(text) {
            let so_far = largest.entry(name.as_str()).or_insert(amount);
            *so_far = amount.max(*so_far);
        }
    }
    largest
}
