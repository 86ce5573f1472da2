//! Says whose credentials are in use.

use aws_config::SdkConfig;
use nodegroup_tagger_core::report::Read;

use crate::{action::Action, gate::Gate};

pub struct Sts {
    /// Only `check` calls STS, so a client is built only then.
    pub(crate) config: SdkConfig,
    pub(crate) gate: Gate,
}

impl Sts {
    /// The ARN of the user, or of the role's session.
    pub async fn caller(&self) -> Read<String> {
        let client = aws_sdk_sts::Client::new(&self.config);
        let send = || client.get_caller_identity().send();
        let reply = self.gate.call(Action::GetCallerIdentity, send).await?;
        Ok(reply.arn.unwrap_or_default())
    }
}
