//! A policy, parsed once.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    glob::Globs,
    placeholder::Text,
    selector::Selector,
    validate::{Field, Invalid, validate},
};
use crate::{
    api::{self, DeletionPolicy, GroupKind, Mode, PolicySpec, ResourceKind},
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
    pub(crate) inherit_exclude: Globs,
    pub(crate) template: Option<NodeTemplate>,
}

#[derive(Debug)]
pub(crate) struct NodeTemplate {
    pub spec: api::NodeTemplate,
    pub exclude: Globs,
    pub learn_resources: Globs,
    pub learn_labels: Globs,
    pub learn_taints: Globs,
}

impl Policy {
    pub fn new(name: &str, spec: PolicySpec) -> Result<Self, Invalid> {
        validate(&spec)?;
        let texts = |field: &str, tags: &BTreeMap<String, String>| {
            let parse = |key, value| Text::parse(value).map_err(|error| Field::spec().at(field).at(key).breaks(error));
            tags.iter().map(|(key, value)| Ok((key.clone(), parse(key, value)?))).collect::<Result<_, Invalid>>()
        };
        let template = spec.autoscaler.as_ref().and_then(|autoscaler| autoscaler.node_template.as_ref());
        Ok(Self {
            name: name.to_owned(),
            selector: Selector::new(&spec.selector),
            tags: texts("tags", &spec.tags)?,
            group_only_tags: texts("groupOnlyTags", &spec.group_only_tags)?,
            inherit_exclude: spec.inherit.as_ref().map(|inherit| Globs::new(&inherit.exclude)).unwrap_or_default(),
            template: template.map(|template| NodeTemplate {
                spec: template.clone(),
                exclude: Globs::new(&template.exclude),
                learn_resources: Globs::new(&template.learn.resources),
                learn_labels: Globs::new(&template.learn.labels),
                learn_taints: Globs::new(&template.learn.taints),
            }),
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
        self.spec.inherit.as_ref().is_some_and(|inherit| inherit.node_group_tags || inherit.launch_template_tags)
    }

    pub fn expander_priority(&self) -> Option<i32> {
        self.spec.autoscaler.as_ref()?.expander_priority
    }

    /// `None` if the answer lies in what has not been read yet.
    fn selects_before_planning(&self, group: &Group) -> Option<bool> {
        match group.kind {
            GroupKind::Managed => self.selector.matches(group),
            // Its own tags depend on its ledger, so only its name can rule it out this early.
            GroupKind::SelfManaged if self.selector.may_match(group.kind, &group.name) => None,
            GroupKind::SelfManaged => Some(false),
        }
    }

    fn needs_template(&self, group: &Group) -> bool {
        let selected = self.selects_before_planning(group);
        let for_selection = selected.is_none() && self.spec.selector.instance_types.is_some();
        let for_tags = self.inherits()
            || self.template.is_some()
            || self.spec.tags.keys().any(|key| !keys::fits_instance_metadata(key));
        for_selection || (selected != Some(false) && for_tags)
    }
}

/// A policy as the cluster holds it, valid or not.
#[derive(Clone, Debug)]
pub struct Stored {
    pub policy: Result<Arc<Policy>, Invalid>,
    pub deleting: bool,
    pub has_finalizer: bool,
}

impl Stored {
    /// The policy, unless it is invalid or on its way out.
    pub fn active(&self) -> Option<&Policy> {
        self.policy.as_deref().ok().filter(|_| !self.deleting)
    }

    /// Deleted, with tags to release first.
    pub fn is_releasing(&self) -> bool {
        self.deleting && self.has_finalizer && self.policy.as_ref().is_ok_and(|p| p.enforces() && p.deletes())
    }

    pub fn awaits_finalizer(&self) -> bool {
        !self.has_finalizer && self.active().is_some_and(Policy::deletes)
    }

    /// Whether the finalizer should be on, given whether any state may still hold an entry of this policy.
    pub fn wants_finalizer(&self, may_own_tags: bool) -> bool {
        match &self.policy {
            _ if self.deleting => self.is_releasing() && may_own_tags,
            Ok(policy) => policy.deletes(),
            Err(_) => self.has_finalizer,
        }
    }
}

/// Every policy of the cluster, by name.
#[derive(Clone, Debug, Default)]
pub struct Policies(pub BTreeMap<String, Stored>);

impl Policies {
    pub fn active(&self) -> impl Iterator<Item = &Policy> {
        self.0.values().filter_map(Stored::active)
    }

    pub fn need_template(&self, group: &Group) -> bool {
        self.active().any(|policy| policy.needs_template(group))
    }

    pub fn need_resources(&self, group: &Group, kind: ResourceKind) -> bool {
        self.active().any(|it| it.spec.also_tag.contains(&kind) && it.selects_before_planning(group) != Some(false))
    }

    pub fn need_self_managed(&self) -> bool {
        self.active().any(|policy| policy.selector.takes_kind(GroupKind::SelfManaged))
    }
}
