//! Why a policy's keys are frozen, and what another policy is told about that.

use strum::Display;

use crate::report::{Problem, Reason};

/// Each text completes the sentence "The policy ...".
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub(super) enum FreezeCause {
    #[strum(serialize = "is invalid")]
    Invalid,
    #[strum(serialize = "is in Audit")]
    InAudit,
    #[strum(serialize = "is waiting for approval")]
    AwaitsApproval,
    #[strum(serialize = "is waiting for its finalizer")]
    AwaitsFinalizer,
    #[strum(serialize = "cannot read the group's launch template")]
    LaunchTemplateNotRead,
}

impl FreezeCause {
    /// The remedy if the policy already enforces, and only waits for something. Advice to edit or
    /// delete such a policy would not help.
    pub fn remedy_while_waiting(self) -> Option<&'static str> {
        match self {
            Self::Invalid | Self::InAudit => None,
            Self::AwaitsApproval => Some("Approve or revert the change to that policy."),
            Self::AwaitsFinalizer | Self::LaunchTemplateNotRead => {
                Some("If this lasts, see that policy's status.")
            }
        }
    }

    /// The finding for a policy that would change `what`, which belongs to the frozen `owner`.
    pub fn finding(self, what: &str, owner: &str) -> Problem {
        let remedy = self
            .remedy_while_waiting()
            .unwrap_or("Make that policy enforce again, or delete it.");
        let message =
            format!("{what} is not changed: it belongs to policy {owner}, which {self}. {remedy}");
        Problem::new(Reason::Frozen, message)
    }
}
