//! The labels of a node, or the tags of an EC2 resource. Thousands of nodes and resources have
//! mostly the same names and values, so each text is stored once and shared.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

/// Names with their values, sorted by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pairs(Box<[(Arc<str>, Arc<str>)]>);

impl Pairs {
    pub fn get(&self, name: &str) -> Option<&str> {
        let position = self.0.binary_search_by_key(&name, |(name, _)| name).ok()?;
        let (_, value) = &self.0[position];
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The pairs of both. Where both have a name, the value of `other` wins.
    pub fn merged(&self, other: &Self) -> Self {
        let mut merged = BTreeMap::new();
        for (name, value) in self.0.iter().chain(&other.0) {
            merged.insert(name.clone(), value.clone());
        }
        Self(merged.into_iter().collect())
    }
}

/// The texts that [`Pairs`] share.
#[derive(Default)]
pub struct Texts {
    known: HashSet<Arc<str>>,
    /// Once this many texts are known, those that nothing uses any more are dropped.
    tidy_at: usize,
}

impl Texts {
    fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.known.get(text) {
            return known.clone();
        }
        if self.known.len() >= self.tidy_at {
            self.known.retain(|text| Arc::strong_count(text) > 1);
            // Doubling the limit keeps the cost of tidying in proportion to the texts added.
            self.tidy_at = 2 * self.known.len() + 100;
        }
        let text = Arc::<str>::from(text);
        self.known.insert(text.clone());
        text
    }

    pub fn pairs(&mut self, map: &BTreeMap<String, String>) -> Pairs {
        let mut pairs = Vec::with_capacity(map.len());
        for (name, value) in map {
            pairs.push((self.share(name), self.share(value)));
        }
        Pairs(pairs.into_boxed_slice())
    }
}
