//! Which groups a policy applies to.

use super::glob::Globs;
use crate::{
    api::{self, GroupKind, Operator},
    inventory::Group,
};

#[derive(Clone, Debug)]
pub struct Selector {
    names: Globs,
    exclude_names: Globs,
    instance_types: Globs,
    spec: api::Selector,
}

impl Selector {
    pub fn new(spec: &api::Selector) -> Self {
        let globs =
            |patterns: &Option<Vec<String>>| Globs::new(patterns.as_deref().unwrap_or_default());
        Self {
            names: globs(&spec.names),
            exclude_names: globs(&spec.exclude_names),
            instance_types: globs(&spec.instance_types),
            spec: spec.clone(),
        }
    }

    pub fn takes_kind(&self, kind: GroupKind) -> bool {
        self.spec
            .kinds
            .as_deref()
            .unwrap_or(&[GroupKind::Managed])
            .contains(&kind)
    }

    /// Whether a group of which only this much is known might match.
    pub fn may_match(&self, kind: GroupKind, name: &str) -> bool {
        self.takes_kind(kind)
            && (self.names.is_empty() || self.names.matches(name))
            && !self.exclude_names.matches(name)
    }

    /// `None` when the answer lies in a launch template that was not read.
    pub fn matches(&self, group: &Group) -> Option<bool> {
        let spec = &self.spec;
        let all_but_types = self.may_match(group.kind, &group.name)
            && spec
                .match_labels
                .iter()
                .all(|(name, value)| group.label(name) == Some(value))
            && spec
                .match_tags
                .iter()
                .all(|(key, value)| group.tags.get(key) == Some(value))
            && spec
                .match_expressions
                .iter()
                .flatten()
                .all(|expression| holds(expression, group));
        if !all_but_types || self.instance_types.is_empty() {
            return Some(all_but_types);
        }
        Some(
            group
                .known_instance_types()?
                .iter()
                .any(|name| self.instance_types.matches(name)),
        )
    }
}

fn holds(expression: &api::Expression, group: &Group) -> bool {
    let label = group.label(&expression.key);
    let listed = || {
        expression
            .values
            .iter()
            .flatten()
            .any(|value| Some(value.as_str()) == label)
    };
    match expression.operator {
        Operator::In => listed(),
        Operator::NotIn => !listed(),
        Operator::Exists => label.is_some(),
        Operator::DoesNotExist => label.is_none(),
    }
}
