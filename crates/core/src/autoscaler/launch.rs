//! What a group launches, gathered from the reads that tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use super::names::OS;
use crate::{
    api::Learned,
    inventory::{
        Amount, CUSTOM_AMI, GroupFacts, InstanceType, LaunchTemplate, Node, UserData, taint_values,
    },
    report::{Problem, Read},
};

static NO_USER_DATA: LazyLock<UserData> = LazyLock::new(UserData::default);

#[derive(Clone, Copy)]
pub(crate) struct Launch<'a>(pub GroupFacts<'a>);

fn user_data(template: &Option<Read<Arc<LaunchTemplate>>>) -> Result<&UserData, &Problem> {
    template.as_ref().map_or(Ok(&NO_USER_DATA), |read| {
        read.as_ref().map(|template| &template.user_data)
    })
}

impl<'a> Launch<'a> {
    /// The modelled type: the first, since that is the one the autoscaler imagines.
    pub fn type_name(self) -> Option<&'a str> {
        self.0
            .group
            .known_instance_types()?
            .first()
            .map(String::as_str)
    }

    /// `Ok(None)` if EC2 does not know it.
    pub fn type_named(self, name: &str) -> Result<Option<&'a InstanceType>, &'a Problem> {
        static UNREAD: LazyLock<Problem> = LazyLock::new(|| Problem::unread("The instance type"));
        self.0
            .snapshot
            .instance_types
            .get(name)
            .ok_or(&*UNREAD)?
            .as_ref()
            .map(Option::as_deref)
    }

    /// `Ok(None)` also if the group names no type.
    pub fn instance_type(self) -> Result<Option<&'a InstanceType>, &'a Problem> {
        match (self.type_name(), self.0.group.launch_template_problem()) {
            (Some(name), _) => self.type_named(name),
            (None, Some(problem)) => Err(problem),
            (None, None) => Ok(None),
        }
    }

    /// Labels and taints are read from this.
    pub fn users_user_data(self) -> Result<&'a UserData, &'a Problem> {
        user_data(&self.0.group.launch_template)
    }

    /// Kubelet settings are read from this, into which EKS merges its own and the user's.
    pub fn asgs_user_data(self) -> Result<&'a UserData, &'a Problem> {
        match self.0.asg.launch_template {
            Some(_) => user_data(&self.0.asg.launch_template),
            None => self.users_user_data(),
        }
    }

    pub fn is_understood(self) -> Result<bool, &'a Problem> {
        Ok(!self.users_user_data()?.is_opaque && !self.asgs_user_data()?.is_opaque)
    }

    /// The taints that the node group or its user data gives a node, as `(key, value:Effect)`.
    pub fn configured_taints(self) -> BTreeSet<(String, String)> {
        let of_user_data = self
            .users_user_data()
            .map(|it| it.taints.as_slice())
            .unwrap_or_default();
        [&self.0.group.taints[..], of_user_data]
            .into_iter()
            .flat_map(taint_values)
            .collect()
    }

    pub fn learned(self) -> Option<&'a Learned> {
        self.0.state.learned.as_ref()
    }

    /// What nodes of the modelled type had. A group that names no type may launch any that it has run.
    pub fn learned_amounts(self) -> Option<BTreeMap<String, Amount>> {
        let (by_type, types) = (
            &self.learned()?.resources,
            self.0.group.known_instance_types()?,
        );
        let mut modelled = by_type
            .iter()
            .filter(|(name, _)| types.first().is_none_or(|first| first == *name))
            .peekable();
        modelled.peek()?;
        Some(largest(modelled.map(|(_, amounts)| amounts)))
    }

    pub fn is_windows(self) -> bool {
        let has_run_windows = self
            .learned()
            .is_some_and(|it| it.labels.get(OS).is_some_and(|os| os == "windows"));
        self.0.group.ami_type.starts_with("WINDOWS_")
            || (self.0.group.ami_type == CUSTOM_AMI && has_run_windows)
    }

    /// Why a node is passed over, if it is.
    pub fn oddity(self, node: &Node) -> Option<&'static str> {
        let of_its_type = node
            .instance_type()
            .and_then(|name| self.type_named(name).ok()?);
        let exceeds = |name, most| {
            [&node.allocatable, &node.capacity]
                .iter()
                .any(|it| it.get(name).and_then(Amount::parse) > Some(most))
        };
        if node.has_an_impossible_time(self.0.snapshot.now) {
            Some("has a time that cannot be right, so it teaches nothing. Check its clock.")
        } else if node
            .amounts()
            .any(|(_, amount)| Amount::parse(amount).is_none())
        {
            Some(
                "reports an amount that is no quantity, so it teaches nothing. Check its kubelet and device plugins.",
            )
        } else if of_its_type.is_some_and(|it| {
            exceeds("cpu", Amount::whole(it.cpus))
                || exceeds("memory", Amount::mebibytes(it.memory_mib))
        }) {
            Some(
                "reports more CPU or memory than its instance type has, so it teaches nothing. Check its kubelet.",
            )
        } else {
            None
        }
    }
}

/// Each resource's largest amount.
pub(super) fn largest<'a>(
    sets: impl IntoIterator<Item = &'a BTreeMap<String, String>>,
) -> BTreeMap<String, Amount> {
    let mut largest = BTreeMap::<_, Amount>::new();
    for (name, amount) in sets
        .into_iter()
        .flatten()
        .filter_map(|(name, text)| Some((name, Amount::parse(text)?)))
    {
        largest
            .entry(name.clone())
            .and_modify(|most| *most = amount.max(*most))
            .or_insert(amount);
    }
    largest
}
