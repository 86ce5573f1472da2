//! The entries of a policy's `requiredTags`.

use serde_json::Value;

use super::{
    glob::Globs,
    invalid::{Field, Invalid},
    placeholder::Text,
};
use crate::api::{self, limits};

#[derive(Debug)]
pub(crate) struct RequiredTag {
    pub key: String,
    pub aliases: Vec<String>,
    allowed: Option<Globs>,
    pub default: Option<Text>,
}

impl RequiredTag {
    pub(super) fn new(field: &Field, spec: &api::RequiredTag) -> Result<Self, Invalid> {
        let parsed_default = spec.default.as_deref().map(Text::parse).transpose();
        Ok(Self {
            key: spec.key.clone(),
            aliases: spec.aliases.clone(),
            allowed: spec.allowed.as_deref().map(Globs::new),
            default: parsed_default.map_err(|error| field.at("default").breaks(error))?,
        })
    }

    pub fn allows(&self, value: &str) -> bool {
        match &self.allowed {
            Some(globs) => globs.matches(value),
            None => true,
        }
    }

    /// Whether an ASG complies if it has this value. An empty value counts as none.
    pub fn is_met_by(&self, value: &str) -> bool {
        !value.is_empty() && self.allows(value)
    }

    pub fn limits_values(&self) -> bool {
        self.allowed.is_some()
    }

    pub fn has_alias(&self, key: &str) -> bool {
        self.aliases.iter().any(|alias| alias == key)
    }
}

/// The required keys and their aliases, as far as they can be read from a spec that may be invalid.
#[derive(Debug)]
pub struct RequiredKeys(pub(crate) Vec<RequiredTag>);

impl RequiredKeys {
    pub fn of(spec: &Value) -> Self {
        let mut tags = Vec::new();
        for item in first_items(&spec["requiredTags"]) {
            let Some(key) = item["key"].as_str() else {
                continue;
            };
            let aliases = first_items(&item["aliases"]).filter_map(Value::as_str);
            tags.push(RequiredTag {
                key: key.to_owned(),
                aliases: aliases.map(str::to_owned).collect(),
                allowed: None,
                default: None,
            });
        }
        Self(tags)
    }
}

/// A single item in place of a list is a likely mistake, and still says what was meant.
fn first_items(list: &Value) -> impl Iterator<Item = &Value> {
    let items = match list {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    items.iter().take(limits::LIST)
}
