//! A policy, parsed once.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::json;

use super::{
    exclusions::Exclusions,
    glob::Globs,
    placeholder::Text,
    selector::Selector,
    validate::{Field, Invalid, validate},
};
use crate::{
    api::{self, DeletionPolicy, GroupKind, Mode, PolicySpec},
    inventory::{Group, keys},
};

/// A spec that passed every check.
#[derive(Debug)]
pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    pub(crate) selector: Selector,
    pub(crate) tags: Vec<(String, Text)>,
    pub(crate) group_only_tags: Vec<(String, Text)>,
    pub(crate) required_tags: Vec<RequiredTag>,
    remove_tags: Globs,
    /// Those of `remove_tags` that spell out Cluster Autoscaler's prefix.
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

#[derive(Debug)]
pub(crate) struct RequiredTag {
    pub key: String,
    pub aliases: Vec<String>,
    allowed: Option<Globs>,
    pub default: Option<Text>,
}

impl RequiredTag {
    pub fn allows(&self, value: &str) -> bool {
        self.allowed
            .as_ref()
            .is_none_or(|globs| globs.matches(value))
    }
}

impl Policy {
    pub fn new(name: &str, spec: PolicySpec) -> Result<Self, Invalid> {
        validate(&spec)?;
        let texts = |field: &str, tags: &BTreeMap<String, String>| {
            let parse = |key, value| {
                Text::parse(value).map_err(|error| Field::spec().at(field).at(key).breaks(error))
            };
            tags.iter()
                .map(|(key, value)| Ok((key.clone(), parse(key, value)?)))
                .collect::<Result<_, Invalid>>()
        };
        let template = spec
            .autoscaler
            .as_ref()
            .and_then(|autoscaler| autoscaler.node_template.as_ref());
        let required = |tag: &api::RequiredTag| {
            let default = tag.default.as_deref().map(Text::parse).transpose();
            Ok(RequiredTag {
                key: tag.key.clone(),
                aliases: tag.aliases.clone(),
                allowed: tag.allowed.as_deref().map(Globs::new),
                default: default.map_err(|error| Field::spec().at("requiredTags").breaks(error))?,
            })
        };
        let of_autoscaler = spec
            .remove_tags
            .iter()
            .filter(|glob| keys::is_for_autoscaler(glob))
            .collect::<Vec<_>>();
        Ok(Self {
            name: name.to_owned(),
            required_tags: spec
                .required_tags
                .iter()
                .map(required)
                .collect::<Result<_, Invalid>>()?,
            remove_tags: Globs::new(&spec.remove_tags),
            remove_autoscaler_tags: Globs::new(&of_autoscaler),
            selector: Selector::new(&spec.selector),
            tags: texts("tags", &spec.tags)?,
            group_only_tags: texts("groupOnlyTags", &spec.group_only_tags)?,
            exclusions: Arc::new(Exclusions::of(&json!(spec))),
            node_template: template.map(|template| NodeTemplate {
                spec: template.clone(),
                learn_resources: Globs::new(&template.learn.resources),
                learn_labels: Globs::new(&template.learn.labels),
                learn_taints: Globs::new(&template.learn.taints),
            }),
            spec,
        })
    }

    /// Not a user's: it selects every group and asks for all that can be known of its nodes.
    pub fn survey() -> Arc<Self> {
        static SURVEY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
            let template = json!({"nodeTemplate": {"learn": {"labels": ["*"], "taints": ["*"]}}});
            let spec = json!({"selector": {"kinds": ["Managed", "SelfManaged"]}, "existingTags": "Keep", "autoscaler": template});
            Arc::new(
                Policy::new(
                    "",
                    serde_json::from_value(spec).expect("a constant spec parses"),
                )
                .expect("and is valid"),
            )
        });
        SURVEY.clone()
    }

    pub fn enforces(&self) -> bool {
        self.spec.mode == Mode::Enforce
    }

    pub fn deletes(&self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Delete
    }

    pub fn inherits(&self) -> bool {
        self.spec
            .inherit
            .as_ref()
            .is_some_and(|inherit| inherit.node_group_tags || inherit.launch_template_tags)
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

    /// Whether it selects the group, or what has not been read yet could show that it does.
    pub(crate) fn may_select(&self, group: &Group) -> bool {
        match group.kind {
            GroupKind::Managed => self.selector.matches(group) != Some(false),
            // Its name and tags depend on its ledger.
            GroupKind::SelfManaged => self.selects_self_managed(),
        }
    }

    /// Whether its tags are drawn from the group's launch template, rather than only checked against it.
    pub(crate) fn draws_on_launch_template(&self) -> bool {
        self.inherits() || self.node_template.is_some() || !self.required_tags.is_empty()
    }
}
