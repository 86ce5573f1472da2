//! What one policy asks for on one group, before it meets any other policy.

use super::{exclusions::Exclusions, parsed::Policy};
use crate::api::{Source, Tag};

#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    Tag(Tag),
    /// Any tag with the key will do. This one is written if there is none.
    Present(Tag),
    Absent,
    /// The value depends on a read that failed, so what is there stays.
    AsIs,
    /// Someone else's tag stays, or is put back.
    Theirs,
}

impl Want {
    pub fn tag(value: impl Into<String>, propagate: bool) -> Self {
        Self::Tag(Tag {
            value: value.into(),
            propagate,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Claim<'a> {
    pub key: String,
    pub policy: &'a Policy,
    pub source: Source,
    pub want: Want,
}

impl Claim<'_> {
    pub fn is_spelled_out(&self) -> bool {
        is_spelled_out(self.source)
    }

    pub fn is_excluded_by(&self, exclusions: &Exclusions) -> bool {
        !self.is_spelled_out()
            && !is_required(self.source)
            && exclusions.precedence >= self.policy.spec.precedence
            && exclusions.cover(&self.key)
    }
}

pub fn is_spelled_out(source: Source) -> bool {
    matches!(
        source,
        Source::Tags | Source::GroupOnlyTags | Source::Discovery | Source::Declared
    )
}

/// It never replaces someone else's tag.
pub fn is_estimate(source: Source) -> bool {
    matches!(source, Source::Shared | Source::Derived)
}

pub fn is_required(source: Source) -> bool {
    matches!(source, Source::Required | Source::Default)
}

pub fn is_inherited(source: Source) -> bool {
    matches!(source, Source::NodeGroupTags | Source::LaunchTemplateTags)
}

/// What one source of a policy wants of one key.
#[derive(Clone, Debug)]
pub struct WantedTag {
    pub key: String,
    pub source: Source,
    pub want: Want,
}

impl WantedTag {
    pub fn new(key: String, source: Source, want: Want) -> Self {
        Self { key, source, want }
    }
}

/// What a policy wants of each key. A key may come more than once, the better source first.
pub type Wants = Vec<WantedTag>;
