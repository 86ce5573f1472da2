//! A node group: one that EKS manages, or a self-managed ASG.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    asg::Tags,
    keys::{self, TemplateTagKind},
    launch_template::LaunchTemplate,
};
use crate::{
    api::{GroupKind, Taint},
    report::{Problem, Read},
};

/// The AMI type of a group whose launch template names the image, as every self-managed one does.
pub const CUSTOM_AMI: &str = "CUSTOM";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub name: String,
    /// It is empty for a self-managed group.
    pub arn: String,
    pub kind: GroupKind,
    pub status: GroupStatus,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// The node group's own AWS tags.
    pub tags: BTreeMap<String, String>,
    /// It is empty when the launch template names the type.
    pub instance_types: Vec<String>,
    pub ami_type: String,
    pub capacity_type: Option<String>,
    pub disk_gib: Option<u32>,
    /// The minor version of the nodes' kubelet, such as 35 for Kubernetes 1.35.
    pub minor: Option<u32>,
    /// The user's launch template, if there is one.
    pub launch_template: Option<Read<Arc<LaunchTemplate>>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum GroupStatus {
    #[default]
    Active,
    /// The text is the reason that EKS gives.
    Degraded(String),
    Changing,
}

/// A node-template tag that is on a node group instead of its ASG.
pub struct MisplacedTag<'a> {
    pub tag_kind: TemplateTagKind,
    pub name: &'a str,
    pub value: &'a str,
}

impl Group {
    /// A label's value on the group's nodes. This includes two labels that EKS adds.
    pub fn label(&self, name: &str) -> Option<&str> {
        match (self.kind, name) {
            (GroupKind::Managed, keys::NODE_GROUP_LABEL) => Some(&self.name),
            (GroupKind::Managed, keys::CAPACITY_TYPE_LABEL) => self.capacity_type.as_deref(),
            _ => self.labels.get(name).map(String::as_str),
        }
    }

    /// Whether the node group itself has the label or taint that this node-template key is for.
    pub fn has_label_or_taint_of(&self, key: &str) -> bool {
        match TemplateTagKind::of(key) {
            Some((TemplateTagKind::Label, name)) => self.labels.contains_key(name),
            Some((TemplateTagKind::Taint, name)) => {
                self.taints.iter().any(|taint| taint.key == name)
            }
            _ => false,
        }
    }

    /// The node-template tags that are on a managed group itself, where the autoscaler does not
    /// look. A self-managed group has none, because its tags are those of its ASG.
    pub fn misplaced_tags(&self) -> impl Iterator<Item = MisplacedTag<'_>> {
        let own = self.tags.iter().filter(|_| self.kind == GroupKind::Managed);
        own.filter_map(|(key, value)| {
            let (tag_kind, name) = TemplateTagKind::of(key)?;
            Some(MisplacedTag {
                tag_kind,
                name,
                value,
            })
        })
    }

    /// The types that the group launches. It is `None` if they are in a launch template that was
    /// not read.
    pub fn known_instance_types(&self) -> Option<&[String]> {
        if !self.instance_types.is_empty() {
            return Some(&self.instance_types);
        }
        match &self.launch_template {
            None => Some(&[]),
            Some(Ok(template)) => Some(template.instance_type.as_slice()),
            Some(Err(_)) => None,
        }
    }

    /// If the group has a launch template that was not read, this says why.
    pub fn launch_template_problem(&self) -> Option<&Problem> {
        self.launch_template.as_ref()?.as_ref().err()
    }

    /// A self-managed group has no name or tags but those of its ASG.
    pub fn take_from_asg(&mut self, asg_name: &str, tags: &Tags) {
        self.name = match tags.get(keys::EKSCTL_NAME) {
            Some(tag) => tag.value.clone(),
            None => asg_name.to_owned(),
        };
        self.tags = tags
            .iter()
            .map(|(key, tag)| (key.clone(), tag.value.clone()))
            .collect();
    }
}
