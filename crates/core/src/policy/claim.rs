//! What one policy asks for on one group, before it meets any other policy.

use super::{exclusions::Exclusions, parsed::Policy};
use crate::api::{Source, Tag};

/// What should be at one key of an ASG.
#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    /// Exactly this tag should be there.
    Tag(Tag),
    /// Any tag with the key will do. This one is written if there is none.
    Present(Tag),
    /// No tag should be there.
    Absent,
    /// What is there stays, because no usable value is known. For example, a read failed.
    AsIs,
    /// Someone else's tag stays, or is put back.
    YieldToExisting,
}

impl Want {
    pub fn tag(value: impl Into<String>, propagate: bool) -> Self {
        Self::Tag(Tag {
            value: value.into(),
            propagate,
        })
    }
}

/// One policy's wish for one key of one ASG.
#[derive(Clone, Debug)]
pub struct Claim<'a> {
    pub key: String,
    pub policy: &'a Policy,
    pub source: Source,
    pub want: Want,
    pub request: Option<LabelRequest>,
}

/// Marks a tag that is wanted only because a pod has asked for its label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LabelRequest {
    /// The label's place in the state's list. On a full ASG, the first ones get the slots.
    pub rank: usize,
    /// A pod that needs the label is pending now.
    pub is_pending: bool,
}

impl Claim<'_> {
    pub fn is_explicit(&self) -> bool {
        is_explicit(self.source)
    }

    pub fn is_excluded_by(&self, exclusions: &Exclusions) -> bool {
        // A policy that names a key means it, so no exclusion applies.
        if self.is_explicit() || is_required(self.source) {
            return false;
        }
        exclusions.precedence >= self.policy.spec.precedence && exclusions.cover(&self.key)
    }
}

/// Whether the policy itself sets the key, rather than copying or deriving it.
pub fn is_explicit(source: Source) -> bool {
    matches!(
        source,
        Source::Tags | Source::GroupOnlyTags | Source::Discovery | Source::Declared
    )
}

/// Whether the value is only an estimate. An estimate never replaces someone else's tag.
pub fn is_estimate(source: Source) -> bool {
    matches!(source, Source::Shared | Source::Derived | Source::Script)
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
    pub request: Option<LabelRequest>,
}

impl WantedTag {
    pub fn new(key: String, source: Source, want: Want) -> Self {
        Self {
            key,
            source,
            want,
            request: None,
        }
    }
}

/// What a policy wants of each key. A key may come more than once, the better source first.
pub type Wants = Vec<WantedTag>;
