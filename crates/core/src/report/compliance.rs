//! Whether a group has a required tag.

use strum::{Display, IntoStaticStr};

use super::{problem::Problem, reason::Reason};
use crate::api::Source;

/// The variants are ordered from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum Compliance {
    NotAllowed,
    Missing,
    Defaulted,
    #[strum(serialize = "OK")]
    Ok,
}

impl Compliance {
    pub fn is_met(self) -> bool {
        self >= Self::Defaulted
    }
}

/// How one ASG does on one required key.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub key: String,
    pub verdict: Compliance,
    /// The value that the ASG has now.
    pub value: Option<String>,
    /// The value that was found for the key, whether it is allowed or not.
    pub want: Option<String>,
    /// Where `want` comes from.
    pub source: Option<Source>,
    /// The policy's default for this group.
    pub default: Option<String>,
}

impl Judgement {
    /// The finding if the key has a value that only has yet to be written.
    pub fn not_written_yet(&self) -> Option<Problem> {
        let want = self.want.as_deref().filter(|want| !want.is_empty())?;
        let message = format!(
            "tag {:?} is not on the ASG yet. Its value will be {want:?}.",
            self.key
        );
        (self.verdict == Compliance::Missing)
            .then(|| Problem::new(Reason::RequiredTagMissing, message))
    }
}

/// How the resources that a policy's `alsoTag` names do on its required keys, in one group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceCompliance {
    /// How many of them lack a key, or have a value that is not allowed.
    pub not_complying: usize,
    pub has_a_refused_value: bool,
    pub some_were_not_read: bool,
}
