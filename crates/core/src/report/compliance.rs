//! Whether a group has a required tag.

use strum::{Display, IntoStaticStr};

use crate::api::Source;

/// Ordered from the worst to the best.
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

/// One required key on one ASG.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub key: String,
    pub verdict: Compliance,
    /// On the ASG now.
    pub value: Option<String>,
    /// Found for it, allowed or not.
    pub want: Option<String>,
    pub source: Option<Source>,
}
