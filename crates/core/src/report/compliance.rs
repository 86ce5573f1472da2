//! Whether a group has a required tag.

use strum::{Display, IntoStaticStr};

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
}
