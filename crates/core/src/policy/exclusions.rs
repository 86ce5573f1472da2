//! A policy's two `exclude` lists.
//!
//! They may keep a secret out of the tags, so they count even while the policy is in Audit or is
//! invalid.

use serde_json::Value;

use super::{glob::Globs, selector::Selector, validate::is_valid_selector};
use crate::{
    api::{self, limits},
    inventory::{
        Group,
        keys::{self, TemplateTagKind},
    },
};

/// An invalid policy may have a longer list than the schema allows. This bounds the cost of it.
const MOST_GLOBS: usize = 10 * limits::LIST;

#[derive(Debug)]
pub struct Exclusions {
    pub(crate) precedence: i32,
    /// This is `None` if the selector is invalid. The policy may then be meant for any group.
    selector: Option<Selector>,
    inherit: Globs,
    pub(crate) node_template: Globs,
}

impl Exclusions {
    /// Reads as much of a spec as can be understood.
    pub fn of(spec: &Value) -> Self {
        let precedence = spec["precedence"].as_i64().unwrap_or_default();
        Self {
            precedence: precedence.try_into().unwrap_or_default(),
            selector: valid_selector(&spec["selector"]),
            inherit: usable_globs(&spec["inherit"]["exclude"]),
            node_template: usable_globs(&spec["autoscaler"]["nodeTemplate"]["exclude"]),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.inherit.is_empty() && self.node_template.is_empty()
    }

    pub(crate) fn may_select(&self, group: &Group) -> bool {
        match &self.selector {
            Some(selector) => selector.matches(group) != Some(false),
            None => true,
        }
    }

    /// Whether one of the lists excludes the tag with this key.
    pub(crate) fn cover(&self, key: &str) -> bool {
        match TemplateTagKind::of(key) {
            Some((_, name)) => self.node_template.matches(name),
            None if key == keys::CSI_DRIVER => self.node_template.matches(keys::CSI_DRIVER_NAME),
            None => self.inherit.matches(key),
        }
    }
}

fn valid_selector(selector: &Value) -> Option<Selector> {
    let selector: api::Selector = serde_json::from_value(selector.clone()).ok()?;
    is_valid_selector(&selector).then(|| Selector::new(&selector))
}

/// A single glob in place of a list is a likely mistake, and still says what to exclude.
fn usable_globs(list: &Value) -> Globs {
    let items = match list {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let patterns: Vec<&str> = items
        .iter()
        .filter_map(Value::as_str)
        .filter(|glob| glob.chars().count() <= limits::NAME)
        .take(MOST_GLOBS)
        .collect();
    Globs::new(&patterns)
}
