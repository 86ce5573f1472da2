//! A policy's two `exclude` lists. They may guard a secret, so they count while the policy is paused or invalid too.

use serde_json::Value;

use super::{
    glob::Globs,
    selector::Selector,
    validate::{Field, validate_selector},
};
use crate::{
    api::{self, limits},
    inventory::{Group, keys::Facet},
};

#[derive(Debug)]
pub struct Exclusions {
    pub(crate) precedence: i32,
    /// `None` if it cannot be understood, and so may select any group.
    selector: Option<Selector>,
    inherit: Globs,
    pub(crate) node_template: Globs,
}

impl Exclusions {
    /// From as much of a spec as can be understood.
    pub fn of(spec: &Value) -> Self {
        let globs = |list: &Value| {
            let patterns = list
                .as_array()
                .map_or(std::slice::from_ref(list), Vec::as_slice)
                .iter();
            let patterns = patterns
                .filter_map(Value::as_str)
                .filter(|it| it.chars().count() <= limits::NAME);
            Globs::new(&patterns.take(10 * limits::LIST).collect::<Vec<_>>())
        };
        let selector = serde_json::from_value::<api::Selector>(spec["selector"].clone()).ok();
        Self {
            precedence: spec["precedence"]
                .as_i64()
                .and_then(|it| it.try_into().ok())
                .unwrap_or_default(),
            selector: selector
                .filter(|it| validate_selector(&Field::spec(), it).is_ok())
                .as_ref()
                .map(Selector::new),
            inherit: globs(&spec["inherit"]["exclude"]),
            node_template: globs(&spec["autoscaler"]["nodeTemplate"]["exclude"]),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.inherit.is_empty() && self.node_template.is_empty()
    }

    pub(crate) fn may_select(&self, group: &Group) -> bool {
        self.selector
            .as_ref()
            .is_none_or(|selector| selector.matches(group) != Some(false))
    }

    pub(crate) fn cover(&self, key: &str) -> bool {
        match Facet::of(key) {
            Some((_, name)) => self.node_template.matches(name),
            None => self.inherit.matches(key),
        }
    }
}
