//! Spots a selector that no group in the fleet can meet, which is often a typing mistake.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use super::group::GroupModel;
use crate::{
    inventory::pod::selection::Requirement,
    report::{near, some_of},
};

pub(super) struct LabelHints<'a> {
    /// Each label that any template node or real node has, with all its values.
    values: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// Every group asks for the same hints, and finding near names is slow.
    cache: RefCell<BTreeMap<Requirement, String>>,
}

impl<'a> LabelHints<'a> {
    pub fn new(groups: &'a [GroupModel<'a>]) -> Self {
        let mut values: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for group in groups {
            for (name, value) in group.template.labels().chain(group.real.labels()) {
                values.entry(name).or_default().insert(value);
            }
        }
        Self {
            values,
            cache: RefCell::default(),
        }
    }

    /// Sentences to append to a message. There are none if some group meets the requirement.
    pub fn hint(&self, wanted: &Requirement) -> String {
        let mut cache = self.cache.borrow_mut();
        if let Some(hint) = cache.get(wanted) {
            return hint.clone();
        }
        let hint = self.work_out_hint(wanted);
        cache.insert(wanted.clone(), hint.clone());
        hint
    }

    fn work_out_hint(&self, wanted: &Requirement) -> String {
        let mut candidates = Vec::new();
        match self.values.get(wanted.name.as_str()) {
            Some(values) if values.iter().any(|value| wanted.holds(Some(value))) => {
                return String::new();
            }
            Some(values) => {
                for typed in &wanted.values {
                    candidates.extend(near(typed, values.iter().copied()));
                }
            }
            None => candidates = near(&wanted.name, self.values.keys().copied()),
        }
        let mut hint = " No group is known to have that label.".to_owned();
        if !candidates.is_empty() {
            hint += &format!(" Did you mean {}?", some_of(candidates));
        }
        hint
    }
}
