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
        Self {
            names: Globs::new(spec.names.as_deref().unwrap_or_default()),
            exclude_names: Globs::new(spec.exclude_names.as_deref().unwrap_or_default()),
            instance_types: Globs::new(spec.instance_types.as_deref().unwrap_or_default()),
            spec: spec.clone(),
        }
    }

    pub fn takes_kind(&self, kind: GroupKind) -> bool {
        match &self.spec.kinds {
            Some(kinds) => kinds.contains(&kind),
            None => kind == GroupKind::Managed,
        }
    }

    /// Whether a group might match, when only its kind and its name are known.
    pub fn may_match(&self, kind: GroupKind, name: &str) -> bool {
        self.takes_kind(kind)
            && (self.names.is_empty() || self.names.matches(name))
            && !self.exclude_names.matches(name)
    }

    /// Returns `None` if the answer depends on a launch template that was not read.
    pub fn matches(&self, group: &Group) -> Option<bool> {
        let matches_so_far = self.may_match(group.kind, &group.name)
            && self.matches_labels(group)
            && self.matches_tags(group)
            && self.matches_expressions(group);
        if !matches_so_far {
            return Some(false);
        }
        if self.instance_types.is_empty() {
            return Some(true);
        }
        let types = group.known_instance_types()?;
        Some(types.iter().any(|name| self.instance_types.matches(name)))
    }

    fn matches_labels(&self, group: &Group) -> bool {
        let mut wanted = self.spec.match_labels.iter();
        wanted.all(|(name, value)| group.label(name) == Some(value))
    }

    fn matches_tags(&self, group: &Group) -> bool {
        let mut wanted = self.spec.match_tags.iter();
        wanted.all(|(key, value)| group.tags.get(key) == Some(value))
    }

    fn matches_expressions(&self, group: &Group) -> bool {
        let mut expressions = self.spec.match_expressions.iter().flatten();
        expressions.all(|expression| matches_expression(expression, group))
    }
}

fn matches_expression(expression: &api::Expression, group: &Group) -> bool {
    let label = group.label(&expression.key);
    let values = expression.values.as_deref().unwrap_or_default();
    let is_listed = values.iter().any(|value| Some(value.as_str()) == label);
    match expression.operator {
        Operator::In => is_listed,
        Operator::NotIn => !is_listed,
        Operator::Exists => label.is_some(),
        Operator::DoesNotExist => label.is_none(),
    }
}
