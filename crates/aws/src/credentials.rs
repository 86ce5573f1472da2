//! One cache of credentials for the SDK's clients and the EC2 client, so that a lack of them is told apart from a
//! failed call.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use tokio::sync::Mutex;

use crate::error::{Fault, causes};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);
/// For credentials that give no expiry, and may sit in a file that is rewritten.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(900);
const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct CachedCredentials {
    chain: Option<SharedCredentialsProvider>,
    cached: Arc<Mutex<Option<(Credentials, SystemTime)>>>,
}

impl CachedCredentials {
    pub fn new(chain: Option<SharedCredentialsProvider>) -> Self {
        Self {
            chain,
            cached: Arc::default(),
        }
    }

    pub async fn get(&self) -> Result<Credentials, Fault> {
        let load = async {
            let mut cached = self.cached.lock().await;
            let now = SystemTime::now();
            if let Some((credentials, _)) = cached.as_ref().filter(|(_, renew_at)| now < *renew_at)
            {
                return Ok(credentials.clone());
            }
            let chain = self.chain.as_ref().ok_or("no provider is set up")?;
            let credentials = chain
                .provide_credentials()
                .await
                .map_err(|error| match error {
                    CredentialsError::CredentialsNotLoaded(_) => {
                        "none of the standard sources has any".to_owned()
                    }
                    error => match std::env::var("AWS_ROLE_ARN") {
                        Ok(role) => format!(
                            "sts:AssumeRoleWithWebIdentity of {role:?} failed: {}",
                            causes(&error)
                        ),
                        Err(_) => causes(&error),
                    },
                })?;
            let left = credentials.expiry().map_or(DEFAULT_LIFETIME, |at| {
                at.duration_since(now).unwrap_or_default()
            });
            *cached = Some((
                credentials.clone(),
                now + left.saturating_sub(RENEW_BEFORE_EXPIRY).max(left / 2),
            ));
            Ok::<_, String>(credentials)
        };
        let loaded = tokio::time::timeout(TIME_LIMIT, load).await;
        loaded
            .unwrap_or_else(|_| Err("their source did not answer in time".to_owned()))
            .map_err(Fault::NoCredentials)
    }
}

impl ProvideCredentials for CachedCredentials {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.get().await.map_err(CredentialsError::provider_error)
        })
    }
}
