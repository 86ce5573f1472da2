//! One write of one tag.

use std::fmt;

use crate::api::{Drift, DriftKind, Source, Tag};

/// A write that a plan calls for.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// An EC2 id, or the priority ConfigMap's name. `None` means the ASG.
    pub resource: Option<String>,
    pub key: String,
    pub policy: String,
    pub source: Source,
    /// The tag that is there now.
    pub found: Option<Tag>,
    /// `None` removes the tag.
    pub want: Option<Tag>,
    pub purpose: Purpose,
}

/// This text goes into Events and log lines. Keys and values are quoted, so that they cannot pass
/// for anything else.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        if let Some(resource) = &self.resource {
            write!(f, "on {resource} ")?;
        }
        match (&self.found, &self.want) {
            (_, None) => write!(f, "removed {key:?}"),
            (None, Some(want)) => write!(f, "set {key:?} to {:?}", want.value),
            (Some(found), Some(want)) if found.value == want.value => {
                write!(f, "set PropagateAtLaunch of {key:?} to {}", want.propagate)
            }
            (Some(found), Some(want)) => write!(
                f,
                "changed {key:?} from {:?} to {:?}",
                found.value, want.value
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// The write sets a new key or a new value.
    Apply,
    /// The write restores a tag of ours that someone else changed.
    Repair,
    /// The policy gives the key up.
    Release,
}

impl Change {
    pub fn kind(&self) -> DriftKind {
        match (&self.found, &self.want) {
            (None, _) => DriftKind::Missing,
            (_, None) => DriftKind::Stale,
            (Some(found), Some(want)) if found.value == want.value => DriftKind::Propagation,
            (Some(_), Some(_)) => DriftKind::Changed,
        }
    }

    pub fn as_drift(&self, node_group: &str) -> Drift {
        Drift {
            node_group: node_group.to_owned(),
            resource: self.resource.clone(),
            key: self.key.clone(),
            kind: self.kind(),
            want: self.want.as_ref().map(|tag| tag.value.clone()),
            found: self.found.as_ref().map(|tag| tag.value.clone()),
        }
    }
}
