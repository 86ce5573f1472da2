//! Names with their values. Thousands of nodes and instances say mostly the same, so the texts are shared.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

/// In the order of the names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pairs(Box<[(Arc<str>, Arc<str>)]>);

impl Pairs {
    pub fn get(&self, name: &str) -> Option<&str> {
        Some(&self.0[self.0.binary_search_by(|(it, _)| (**it).cmp(name)).ok()?].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// `other` wins.
    pub fn merged(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .chain(&other.0)
                .cloned()
                .collect::<BTreeMap<_, _>>()
                .into_iter()
                .collect(),
        )
    }
}

/// The texts that [`Pairs`] share.
#[derive(Default)]
pub struct Texts {
    known: HashSet<Arc<str>>,
    tidy_at: usize,
}

impl Texts {
    fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.known.get(text) {
            return known.clone();
        }
        if self.known.len() >= self.tidy_at {
            self.known.retain(|text| Arc::strong_count(text) > 1);
            self.tidy_at = 2 * self.known.len() + 100;
        }
        let text = Arc::<str>::from(text);
        self.known.insert(text.clone());
        text
    }

    pub fn pairs(&mut self, map: &BTreeMap<String, String>) -> Pairs {
        Pairs(
            map.iter()
                .map(|(name, value)| (self.share(name), self.share(value)))
                .collect(),
        )
    }
}
