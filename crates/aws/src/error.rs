//! What a failed call means, and what to do about it.

use std::{error::Error, fmt};

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use nodegroup_tagger_core::{
    report::{Problem, Reason, clip},
    sync::Failure,
};

use crate::action::Action;

/// Text that comes from AWS or from a library is cut to this length.
pub const LONGEST_QUOTE: usize = 600;

/// Why a call failed. Each message follows the name of the action, as in [`CallError`].
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "could not be signed: there are no AWS credentials ({0}). In a cluster, annotate the \
         service account with eks.amazonaws.com/role-arn or make a Pod Identity association, \
         check the role's trust policy, and restart the pod. Elsewhere, log in or set AWS_PROFILE."
    )]
    NoCredentials(String),
    #[error(
        "was refused because AWS does not accept the credentials ({0}). \
         Renew them, and check the clock and region."
    )]
    BadCredentials(String),
    #[error("was denied ({0}).")]
    Denied(String),
    #[error(
        "was throttled. If this lasts, lower --aws-rate, or raise the controller's \
         --poll-interval."
    )]
    Throttled,
    #[error("got no answer in time. If this lasts, check the network path to AWS.")]
    TimedOut,
    #[error("did not reach AWS ({0}). Check the region, DNS, and any proxy or VPC endpoint.")]
    Unreachable(String),
    #[error("failed inside AWS ({0}). If this lasts, check the AWS Health Dashboard.")]
    Server(String),
    #[error("found nothing ({0}). Check that it still exists.")]
    NotFound(String),
    #[error("would exceed the limit on tags ({0}). Remove some tags.")]
    TooManyTags(String),
    #[error("was refused ({0}).")]
    Refused(String),
}

const THROTTLING_CODES: [&str; 4] = [
    "Throttling",
    "ThrottlingException",
    "RateExceeded",
    "RequestLimitExceeded",
];

const BAD_CREDENTIALS_CODES: [&str; 8] = [
    "ExpiredToken",
    "ExpiredTokenException",
    "RequestExpired",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "AuthFailure",
];

impl Fault {
    /// Classifies an error reply by its code, or by its HTTP status if the code is not a known one.
    pub fn from_reply(status: u16, code: &str, message: &str) -> Self {
        if status == 429 || THROTTLING_CODES.contains(&code) {
            return Self::Throttled;
        }
        if BAD_CREDENTIALS_CODES.contains(&code) {
            // The message may quote the time or the signature, which differ at every call.
            return Self::BadCredentials(code.to_owned());
        }
        let quote = quote_reply(status, code, message);
        match code {
            "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => {
                Self::Denied(quote)
            }
            "LimitExceeded" | "TagLimitExceeded" => Self::TooManyTags(quote),
            _ if code.contains("NotFound") => Self::NotFound(quote),
            _ if status == 403 => Self::Denied(quote),
            _ if status >= 500 => Self::Server(quote),
            _ => Self::Refused(quote),
        }
    }

    /// Whether the call is worth another attempt at once. A call that timed out is not, because it
    /// may still be on its way.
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

fn quote_reply(status: u16, code: &str, message: &str) -> String {
    if code.is_empty() {
        return format!("HTTP {status}");
    }
    // EC2 appends an encoded text that differs at every call, and so would keep changing a status.
    let message = match message.split_once(" Encoded authorization failure message") {
        Some((readable, _encoded)) => readable,
        None => message,
    };
    clip(&format!("{code}: {message}"), LONGEST_QUOTE)
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for Fault {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        match &error {
            SdkError::ServiceError(reply) => {
                let status = reply.raw().status().as_u16();
                let code = error.code().unwrap_or_default();
                let message = error.message().unwrap_or_default();
                Self::from_reply(status, code, message)
            }
            SdkError::TimeoutError(_) => Self::TimedOut,
            _ => Self::Unreachable(causes(&error)),
        }
    }
}

/// Describes an error and its sources. It leaves out any text with a request id, because that id
/// differs at every call.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut texts = Vec::new();
    let mut next = Some(error);
    while let Some(error) = next {
        let text = error.to_string();
        if !text.contains("request_id") {
            texts.push(text);
        }
        next = error.source();
    }
    texts.dedup();
    clip(&texts.join(": "), LONGEST_QUOTE)
}

#[derive(Debug, thiserror::Error)]
pub struct CallError {
    pub action: Action,
    pub fault: Fault,
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.action, self.fault)?;
        if let Fault::Denied(_) = self.fault {
            let flag = if self.action.is_for_resources() {
                " --also-tag"
            } else {
                ""
            };
            write!(
                f,
                " Allow it in the IAM role: `nodegroup-tagger iam-policy{flag}` prints what is needed."
            )?;
        }
        Ok(())
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        Self::new(error.fault.reason(), error)
    }
}

/// Tells the core whether a failed write of tags is about a tag, about a resource, or neither.
impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let is_ec2_write = error.action == Action::CreateTags;
        match &error.fault {
            // A service control policy may deny one key, and the reply does not name that key.
            Fault::Denied(_) => Self::Refused(error.into()),
            Fault::Refused(quote) if is_about_a_tag(quote) => Self::Refused(error.into()),
            Fault::NotFound(_) if is_ec2_write => Self::BadResource(None),
            Fault::TooManyTags(_) if is_ec2_write => Self::BadResource(Some(error.into())),
            _ => Self::Failed(error.into()),
        }
    }
}

fn is_about_a_tag(quote: &str) -> bool {
    let is_invalid = quote.starts_with("ValidationError") || quote.starts_with("InvalidParameter");
    // Auto Scaling also reports a missing ASG as a `ValidationError`.
    is_invalid && !quote.contains("not found")
}
