//! The fixed categories of conditions, findings and Events.

use std::fmt;

use strum::{Display, EnumIter, IntoStaticStr};

use crate::api::limits;

/// Ordered from the worst to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, IntoStaticStr)]
pub enum Reason {
    InvalidSpec,
    NoCredentials,
    NoRegion,
    ClusterNotFound,
    AccessDenied,
    Unreachable,
    Throttled,
    AwsError,
    KubernetesError,
    UnreadableState,
    InvalidTag,
    TagLimit,
    ForeignConfigMap,
    Contested,
    Pending,
    Progressing,
    Conflict,
    Overridden,
    Frozen,
    KeptExisting,
    MissingValue,
    StaleTemplateTag,
    Shadowed,
    StartupTaint,
    UnknownDisk,
    UnknownWindowsBuild,
    OddNode,
    NoNodeGroups,
    Audited,
    InSync,
}

impl Reason {
    /// Something could not be read or written, whatever the policy's mode.
    pub fn is_fault(self) -> bool {
        self <= Self::UnreadableState
    }

    /// A tag that the policy wins is not there, and will not be until someone acts.
    pub fn blocks_a_tag(self) -> bool {
        self <= Self::Contested
    }
}

/// A cause and its remedy. The message holds nothing that varies between passes, or the status would never rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: clip(&message.to_string(), limits::MESSAGE) }
    }
}

/// At most `most` bytes of `text`, with the cut marked.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(most.saturating_sub(3))])
}

/// The first few of `names`, quoted, for a message.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("{:?}", name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 tag", "2 tags".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
