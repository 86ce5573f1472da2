//! One thing that is known of a real node, and where that knowledge comes from.

use std::collections::BTreeSet;

use crate::inventory::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactSource {
    /// The node group's own labels and taints.
    Eks,
    /// The two labels that EKS adds to every node of a managed group.
    AddedByEks,
    UserData,
    /// The group's own nodes.
    Learned,
    /// A script in the user data, which is read and not run.
    Script,
    /// The nodes of a similar group, or this group's nodes of another instance type.
    Shared,
    /// It follows from the instance type, the launch template or the zone. An amount is a ceiling.
    Derived,
    /// The AMI type.
    Image,
    /// The labels that the kubelet and the cloud provider give to every node.
    Platform,
}

/// A label, taint or resource of the real node, as one source gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fact<'a, T> {
    pub name: &'a str,
    pub value: T,
    pub source: FactSource,
}

/// Whether the real node has a label or a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known<T> {
    Present(T),
    Absent,
    /// Only a node could tell.
    Unknown,
}

/// The amount of a resource, as far as the reads that it depends on allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Estimate {
    Is(Amount),
    /// A read failed, so a tag that is already there should stay. Where there is no tag, the
    /// fallback is better than promising none of the resource.
    Unread {
        fallback: Option<Amount>,
    },
}

impl Estimate {
    pub const UNREAD: Self = Self::Unread { fallback: None };

    /// If either could not be read then neither can the larger, and what is known is its fallback.
    pub fn or_larger(self, other: Self) -> Self {
        match (self, other) {
            (Self::Is(one), Self::Is(other)) => Self::Is(one.max(other)),
            _ => Self::Unread {
                fallback: self.amount_if_any().max(other.amount_if_any()),
            },
        }
    }

    fn amount_if_any(self) -> Option<Amount> {
        match self {
            Self::Is(amount) => Some(amount),
            Self::Unread { fallback } => fallback,
        }
    }
}

/// What each source says of the labels, of the taints or of the resources.
///
/// A name may come several times, the better source first. The lesser sources are kept because a
/// policy may decline the better one, as `learn.resources` does.
#[derive(Clone, Debug)]
pub(super) struct Facts<'a, T>(Vec<Fact<'a, T>>);

impl<'a, T> Facts<'a, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn add(&mut self, source: FactSource, name: &'a str, value: T) {
        self.0.push(Fact {
            name,
            value,
            source,
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fact<'a, T>> {
        self.0.iter()
    }

    /// What the best source says of this name.
    pub fn best(&self, name: &str) -> Option<&Fact<'a, T>> {
        self.iter().find(|fact| fact.name == name)
    }

    /// What the best source says of each name, in the order of the sources.
    pub fn best_of_each(&self) -> impl Iterator<Item = &Fact<'a, T>> {
        let mut seen = BTreeSet::new();
        self.iter().filter(move |fact| seen.insert(fact.name))
    }

    /// What one source says of this name.
    pub fn according_to(&self, source: FactSource, name: &str) -> Option<&T> {
        self.iter()
            .find(|fact| fact.source == source && fact.name == name)
            .map(|fact| &fact.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_larger_of_a_known_and_an_unread_amount_is_unread_in_either_order() {
        let [one, four] = [1_u32, 4].map(|count| Estimate::Is(Amount::whole(count)));
        let unread = Estimate::Unread {
            fallback: Some(Amount::whole(4_u32)),
        };
        assert_eq!(one.or_larger(four), four);
        assert_eq!(four.or_larger(Estimate::UNREAD).or_larger(one), unread);
        assert_eq!(Estimate::UNREAD.or_larger(one).or_larger(four), unread);
    }
}
