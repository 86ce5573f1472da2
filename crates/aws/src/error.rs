//! What a failed call means, and what to do about it.

use std::error::Error;

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use nodegroup_tagger_core::{
    report::{Problem, Reason, clip},
    sync::Failure,
};

use crate::action::Action;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "could not be signed: there are no AWS credentials ({0}). In a cluster, annotate the service account with \
         eks.amazonaws.com/role-arn or make a Pod Identity association, check the role's trust policy, and restart \
         the pod. Elsewhere, log in or set AWS_PROFILE."
    )]
    NoCredentials(String),
    #[error(
        "was refused because AWS does not accept the credentials ({0}). Renew them, and check the clock and region."
    )]
    BadCredentials(String),
    #[error(
        "was denied ({0}). Allow it in the IAM role: `nodegroup-tagger iam-policy` prints what is needed."
    )]
    Denied(String),
    #[error(
        "was throttled, and will be tried again. If this lasts, lower --aws-rate or raise --poll-interval."
    )]
    Throttled,
    #[error(
        "got no answer in time, and will be tried again. If this lasts, check the network path to AWS."
    )]
    TimedOut,
    #[error("did not reach AWS ({0}). Check the region, DNS, and any proxy or VPC endpoint.")]
    Unreachable(String),
    #[error("failed inside AWS ({0}), and will be tried again.")]
    Server(String),
    #[error("found nothing ({0}). Check that it still exists.")]
    NotFound(String),
    #[error("would pass the limit on tags ({0}). Remove some tags.")]
    TooManyTags(String),
    #[error("was refused ({0}), and will be tried again.")]
    Refused(String),
}

impl Fault {
    pub fn from_reply(status: u16, code: &str, message: &str) -> Self {
        // EC2 appends an encoded text that differs at every call.
        let message = message
            .split(" Encoded authorization failure message")
            .next()
            .unwrap_or_default();
        let said = if code.is_empty() {
            format!("HTTP {status}")
        } else {
            clip(&format!("{code}: {message}"), 600)
        };
        match code {
            "Throttling" | "ThrottlingException" | "RateExceeded" | "RequestLimitExceeded" => {
                Self::Throttled
            }
            _ if status == 429 => Self::Throttled,
            // These messages may quote the time or the signature.
            "ExpiredToken"
            | "ExpiredTokenException"
            | "RequestExpired"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
            | "InvalidSignatureException"
            | "SignatureDoesNotMatch"
            | "AuthFailure" => Self::BadCredentials(code.to_owned()),
            "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => {
                Self::Denied(said)
            }
            "LimitExceeded" | "TagLimitExceeded" => Self::TooManyTags(said),
            "ResourceNotFoundException" => Self::NotFound(said),
            _ if code.contains("NotFound") => Self::NotFound(said),
            _ if status == 403 => Self::Denied(said),
            _ if status >= 500 => Self::Server(said),
            _ => Self::Refused(said),
        }
    }

    /// Worth another attempt at once. A call that timed out is not: it may still be on its way.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Throttled | Self::Server(_) | Self::Unreachable(_)
        )
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::NoCredentials(_) | Self::BadCredentials(_) => Reason::NoCredentials,
            Self::Denied(_) => Reason::AccessDenied,
            Self::Throttled => Reason::Throttled,
            Self::TimedOut | Self::Unreachable(_) => Reason::Unreachable,
            Self::TooManyTags(_) => Reason::TagLimit,
            Self::Server(_) | Self::NotFound(_) | Self::Refused(_) => Reason::AwsError,
        }
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for Fault {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        match &error {
            SdkError::ServiceError(reply) => {
                let (code, message) = (
                    error.code().unwrap_or_default(),
                    error.message().unwrap_or_default(),
                );
                Self::from_reply(reply.raw().status().as_u16(), code, message)
            }
            SdkError::TimeoutError(_) => Self::TimedOut,
            _ => Self::Unreachable(causes(&error)),
        }
    }
}

/// An error and its sources, without the request ids that their debug form holds.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut texts: Vec<_> = std::iter::successors(Some(error), |error| (*error).source())
        .map(|e| e.to_string())
        .collect();
    texts.retain(|text| !text.contains("request_id"));
    texts.dedup();
    clip(&texts.join(": "), 600)
}

#[derive(Debug, thiserror::Error)]
#[error("{action} {fault}")]
pub struct CallError {
    pub action: Action,
    pub fault: Fault,
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        Self::new(error.fault.reason(), error)
    }
}

/// For a write of tags.
impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        // A missing ASG is a `ValidationError` too.
        let is_about_a_tag = |said: &str| {
            (said.starts_with("ValidationError") || said.starts_with("InvalidParameter"))
                && !said.contains("not found")
        };
        match (&error.fault, error.action) {
            // A service control policy may deny one key, and does not name it.
            (Fault::Denied(_), _) => Self::Refused(error.into()),
            (Fault::Refused(said), _) if is_about_a_tag(said) => Self::Refused(error.into()),
            (Fault::NotFound(_), Action::CreateTags) => Self::BadResource(None),
            (Fault::TooManyTags(_), Action::CreateTags) => Self::BadResource(Some(error.into())),
            _ => Self::Failed(error.into()),
        }
    }
}
