//! What is read from AWS, as plain values.

use std::{collections::BTreeMap, sync::Arc};

use super::keys;
use crate::{
    api::{GroupKind, ResourceKind, Tag, Taint},
    report::{Change, Problem},
};

/// The AMI type of a group whose launch template names the image, as every self-managed one does.
pub const CUSTOM_AMI: &str = "CUSTOM";

/// An ASG's tags, by key.
pub type Tags = BTreeMap<String, Tag>;

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
}

impl Cluster {
    pub fn region(&self) -> &str {
        self.arn.split(':').nth(3).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub name: String,
    pub kind: GroupKind,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// The node group's own AWS tags.
    pub tags: BTreeMap<String, String>,
    /// Empty when the launch template names the type.
    pub instance_types: Vec<String>,
    pub ami_type: String,
    pub capacity_type: Option<String>,
    pub disk_gib: Option<u32>,
    pub template: Template,
}

impl Group {
    /// A label as the group's nodes have it, the two that EKS adds included.
    pub fn label(&self, name: &str) -> Option<&str> {
        match (self.kind, name) {
            (GroupKind::Managed, keys::NODE_GROUP_LABEL) => Some(&self.name),
            (GroupKind::Managed, keys::CAPACITY_TYPE_LABEL) => self.capacity_type.as_deref(),
            _ => self.labels.get(name).map(String::as_str),
        }
    }

    /// The types that the group launches; `None` if only a launch template that was not read could tell.
    pub fn known_instance_types(&self) -> Option<&[String]> {
        match &self.template {
            _ if !self.instance_types.is_empty() => Some(&self.instance_types),
            Template::None => Some(&[]),
            Template::Read(template) => Some(template.instance_type.as_slice()),
            Template::NotNeeded | Template::Unreadable(_) => None,
        }
    }
}

/// What a pass knows of a group's launch template.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Template {
    /// The group has none of its own.
    #[default]
    None,
    /// It has one, which no policy needs.
    NotNeeded,
    Read(Arc<LaunchTemplate>),
    Unreadable(Problem),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    pub instance_tags: BTreeMap<String, String>,
    /// EBS volumes by device name, with their size in GiB where the mapping gives one.
    pub disks: BTreeMap<String, Option<u32>>,
    pub instance_type: Option<String>,
    /// Instances expose their tags in the metadata service, which restricts the characters of keys.
    pub metadata_tags: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asg {
    pub name: String,
    pub arn: String,
    pub tags: Tags,
    /// Read only for self-managed groups, whose nodes have no label to be found by.
    pub instance_ids: Vec<String>,
    pub resources: Resources,
}

/// A group's live instances and what dies with them, as far as `alsoTag` asks for them.
#[derive(Clone, Debug, PartialEq)]
pub enum Resources {
    Read(Vec<Resource>),
    Unreadable(Problem),
}

impl Resources {
    /// Takes it that the changes in `done` are made, and that the ids in `gone` no longer exist.
    pub fn assume(&mut self, done: &[Change], gone: &[String]) {
        let Self::Read(resources) = self else { return };
        resources.retain(|resource| !gone.contains(&resource.id));
        let mut by_id: BTreeMap<_, _> = resources.iter_mut().map(|it| (Some(it.id.as_str()), &mut it.tags)).collect();
        for change in done {
            if let (Some(tags), Some(want)) = (by_id.get_mut(&change.resource.as_deref()), &change.want) {
                tags.insert(change.key.clone(), want.value.clone());
            }
        }
    }
}

impl Default for Resources {
    fn default() -> Self {
        Self::Read(Vec::new())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: String,
    pub kind: ResourceKind,
    pub tags: BTreeMap<String, String>,
}

/// What a pass knows of one group. Only `Read` can be planned, so a failed read cannot look like "no tags".
#[derive(Clone, Debug)]
pub enum Observed {
    Read { group: Arc<Group>, asg: Asg },
    NoAsgYet(Arc<Group>),
    Unreadable { name: String, last_known: Option<Arc<Group>>, problem: Problem },
}

/// One read of the whole cluster.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub cluster: Cluster,
    pub groups: Vec<Observed>,
    /// Each ASG name that was described successfully, with the ARN that it has now, or `None` if it is gone.
    pub described: BTreeMap<String, Option<String>>,
}

impl Fleet {
    pub fn asgs(&self) -> impl Iterator<Item = &Asg> {
        self.groups
            .iter()
            .filter_map(|observed| if let Observed::Read { asg, .. } = observed { Some(asg) } else { None })
    }
}
