//! YAML and JSON documents that remember their lines.

use std::fmt;

use anyhow::{Result, anyhow};
use nodegroup_tagger_core::policy::Field;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Options, Spanned, UserMessageFormatter};

use super::files::Text;

pub enum Tree {
    Scalar(Value),
    List(Vec<Spanned<Tree>>),
    Map(Vec<(Spanned<Tree>, Tree)>),
}

/// Hands over one document at a time, as a parsed one takes many times its size. The parser's limits on aliases and
/// nesting refuse a bomb before it grows.
pub fn each_document(file: &Text, mut take: impl FnMut(Spanned<Tree>) -> Result<()>) -> Result<()> {
    let text = &file.content;
    let mut options = Options::default();
    // kubectl reads YAML 1.1.
    (options.legacy_octal_numbers, options.with_snippet) = (true, false);
    if let Some(budget) = &mut options.budget {
        // The default would refuse a few megabytes of ordinary manifests.
        (budget.max_nodes, budget.max_events, budget.max_documents) = (
            text.len() + 100_000,
            3 * text.len() + 300_000,
            text.len() + 1,
        );
    }
    serde_saphyr::read_with_options(&mut text.as_bytes(), options).try_for_each(|document| {
        take(document.map_err(|error| {
            anyhow!(
                "{}: {}",
                file.name,
                error.render_with_formatter(&UserMessageFormatter)
            )
        })?)
    })
}

impl Tree {
    /// Without the null members of maps, which the API server drops too.
    pub fn value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value.value()).collect(),
            Self::Map(members) => members
                .iter()
                .map(|(key, value)| (key.value.key(), value.value()))
                .filter(|(_, it)| !it.is_null())
                .collect(),
        }
    }

    /// The line and field of each member that [`Self::value`] drops.
    pub fn blanks(&self, field: &Field) -> Vec<(u64, Field)> {
        let Self::Map(members) = self else {
            return Vec::new();
        };
        let blanks = members.iter().flat_map(|(key, value)| match value {
            Self::Scalar(Value::Null) => vec![(key.referenced.line(), field.at(key.value.key()))],
            _ => value.blanks(&field.at(key.value.key())),
        });
        blanks.collect()
    }

    fn key(&self) -> String {
        match self.value() {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }

    /// A map's member or a list's item, with the line on which it starts.
    pub fn child(&self, step: &str) -> Option<(u64, &Self)> {
        match self {
            Self::Scalar(_) => None,
            Self::List(items) => items
                .get(step.parse::<usize>().ok()?)
                .map(|item| (item.referenced.line(), &item.value)),
            Self::Map(members) => members
                .iter()
                .find(|(key, _)| key.value.key() == step)
                .map(|(key, value)| (key.referenced.line(), value)),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        if let (_, Self::Scalar(value)) = self.child(key)? {
            value.as_str()
        } else {
            None
        }
    }

    /// The line of the last of `steps` that exists.
    pub fn line(&self, steps: &[String]) -> Option<u64> {
        let (line, child) = self.child(steps.first()?)?;
        Some(child.line(&steps[1..]).unwrap_or(line))
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! scalars {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E: de::Error>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Tree, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::Map)
    }
}
