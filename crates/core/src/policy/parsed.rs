//! A policy, parsed once.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::{
    approval_code::approval_code,
    exclusions::Exclusions,
    glob::Globs,
    invalid::{Field, Invalid},
    placeholder::Text,
    required::RequiredTag,
    selector::Selector,
    validate::validate,
};
use crate::{
    api::{self, DeletionPolicy, ExistingTags, GroupKind, Mode, PolicySpec},
    inventory::{Group, keys},
};

/// A spec that passed every check.
#[derive(Debug)]
pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    /// The code that approves this spec and no other.
    pub approval_code: String,
    pub(crate) selector: Selector,
    pub(crate) tags: Vec<(String, Text)>,
    pub(crate) group_only_tags: Vec<(String, Text)>,
    pub(crate) required_tags: Vec<RequiredTag>,
    remove_tags: Globs,
    /// The globs of `remove_tags` that start with Cluster Autoscaler's prefix. Only these may
    /// remove its tags, so that a wide glob cannot break scaling by accident.
    remove_autoscaler_tags: Globs,
    pub(crate) exclusions: Arc<Exclusions>,
    pub(crate) node_template: Option<NodeTemplate>,
}

#[derive(Debug)]
pub(crate) struct NodeTemplate {
    pub spec: api::NodeTemplate,
    pub learn_resources: Globs,
    pub learn_labels: Globs,
    pub learn_taints: Globs,
}

impl NodeTemplate {
    fn new(spec: &api::NodeTemplate) -> Self {
        Self {
            spec: spec.clone(),
            learn_resources: Globs::new(&spec.learn.resources),
            learn_labels: Globs::new(&spec.learn.labels),
            learn_taints: Globs::new(&spec.learn.taints),
        }
    }
}

impl Policy {
    /// The error lists every rule that the spec breaks.
    pub fn new(name: &str, spec: PolicySpec) -> Result<Self, Invalid> {
        validate(&spec)?;
        let top = Field::spec();

        let mut required_tags = Vec::new();
        for (index, tag) in spec.required_tags.iter().enumerate() {
            required_tags.push(RequiredTag::new(&top.at("requiredTags").at(index), tag)?);
        }
        let mut autoscaler_globs = spec.remove_tags.clone();
        autoscaler_globs.retain(|glob| keys::is_for_autoscaler(glob));
        let autoscaler = spec.autoscaler.as_ref();
        let node_template = autoscaler.and_then(|it| it.node_template.as_ref());

        Ok(Self {
            name: name.to_owned(),
            approval_code: approval_code(&spec),
            selector: Selector::new(&spec.selector),
            tags: parse_tags(&top.at("tags"), &spec.tags)?,
            group_only_tags: parse_tags(&top.at("groupOnlyTags"), &spec.group_only_tags)?,
            required_tags,
            remove_tags: Globs::new(&spec.remove_tags),
            remove_autoscaler_tags: Globs::new(&autoscaler_globs),
            exclusions: Arc::new(Exclusions::of(&json!(spec))),
            node_template: node_template.map(NodeTemplate::new),
            spec,
        })
    }

    pub fn enforces(&self) -> bool {
        self.spec.mode == Mode::Enforce
    }

    pub fn deletes(&self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Delete
    }

    pub fn inherits(&self) -> bool {
        match &self.spec.inherit {
            Some(inherit) => inherit.node_group_tags || inherit.launch_template_tags,
            None => false,
        }
    }

    pub(crate) fn keeps_existing_tags(&self) -> bool {
        self.spec.existing_tags == ExistingTags::Keep
    }

    /// Whether the policy sets or requires the key.
    pub(crate) fn names_key(&self, key: &str) -> bool {
        self.spec.tags.contains_key(key)
            || self.spec.group_only_tags.contains_key(key)
            || self.required_tags.iter().any(|tag| tag.key == key)
    }

    /// Whether `removeTags` covers the key.
    pub(crate) fn removes(&self, key: &str) -> bool {
        let globs = if keys::is_for_autoscaler(key) {
            &self.remove_autoscaler_tags
        } else {
            &self.remove_tags
        };
        globs.matches(key)
            && !keys::is_reserved(key)
            && !keys::is_discovery(key)
            && key != keys::EKSCTL_NAME
    }

    pub fn expander_priority(&self) -> Option<i32> {
        self.spec.autoscaler.as_ref()?.expander_priority
    }

    pub fn selects_self_managed(&self) -> bool {
        self.selector.takes_kind(GroupKind::SelfManaged)
    }

    /// Whether the policy selects the group, or might once more has been read.
    pub(crate) fn may_select(&self, group: &Group) -> bool {
        match group.kind {
            GroupKind::Managed => self.selector.matches(group) != Some(false),
            // A self-managed group's name and tags are known only once its ledger is read.
            GroupKind::SelfManaged => self.selects_self_managed(),
        }
    }

    /// Whether the policy takes values from a group's launch template. Other policies only check
    /// their tags against it.
    pub(crate) fn draws_on_launch_template(&self) -> bool {
        self.inherits() || self.node_template.is_some() || !self.required_tags.is_empty()
    }
}

fn parse_tags(
    field: &Field,
    tags: &BTreeMap<String, String>,
) -> Result<Vec<(String, Text)>, Invalid> {
    let mut parsed = Vec::new();
    for (key, value) in tags {
        parsed.push((key.clone(), parse_value(&field.at(key), value)?));
    }
    Ok(parsed)
}

fn parse_value(field: &Field, value: &str) -> Result<Text, Invalid> {
    Text::parse(value).map_err(|error| field.breaks(error))
}

/// Whether a label, taint or resource is excluded for `policy`. An `exclude` list also counts for
/// the other policies of the same or a lower precedence.
pub(crate) fn is_excluded_for(policy: &Policy, name: &str, policies: &[&Policy]) -> bool {
    policies
        .iter()
        .filter(|other| other.spec.precedence >= policy.spec.precedence)
        .any(|other| other.exclusions.node_template.matches(name))
}
