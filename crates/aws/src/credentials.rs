//! One cache of credentials, which the SDK's clients and our EC2 client share.
//!
//! The gate asks the cache before each call, so it can tell missing credentials from a failed call.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use tokio::{sync::Mutex, time::timeout};

use crate::error::{Fault, causes};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);

/// Credentials without an expiry are loaded again too, because their file may be rewritten.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(900);

const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct CachedCredentials {
    provider: Option<SharedCredentialsProvider>,
    cached: Arc<Mutex<Option<Cached>>>,
}

#[derive(Debug)]
struct Cached {
    credentials: Credentials,
    renew_at: SystemTime,
}

impl CachedCredentials {
    pub fn new(provider: Option<SharedCredentialsProvider>) -> Self {
        Self {
            provider,
            cached: Arc::default(),
        }
    }

    pub async fn get(&self) -> Result<Credentials, Fault> {
        let cause = match timeout(TIME_LIMIT, self.cached_or_loaded()).await {
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(cause)) => cause,
            Err(_) => "their source did not answer in time".to_owned(),
        };
        Err(Fault::NoCredentials(cause))
    }

    async fn cached_or_loaded(&self) -> Result<Credentials, String> {
        // The lock is held during a load, so that callers who arrive together share that load.
        let mut cached = self.cached.lock().await;
        let now = SystemTime::now();
        if let Some(cached) = cached.as_ref()
            && now < cached.renew_at
        {
            return Ok(cached.credentials.clone());
        }
        let Some(provider) = &self.provider else {
            return Err("no provider is set up".to_owned());
        };
        let credentials = provider.provide_credentials().await.map_err(describe)?;
        *cached = Some(Cached {
            credentials: credentials.clone(),
            renew_at: renewal_time(&credentials, now),
        });
        Ok(credentials)
    }
}

fn renewal_time(credentials: &Credentials, now: SystemTime) -> SystemTime {
    let lifetime = match credentials.expiry() {
        Some(expiry) => expiry.duration_since(now).unwrap_or_default(),
        None => DEFAULT_LIFETIME,
    };
    // Short-lived credentials are kept for half their life, or every call would renew them.
    let until_near_expiry = lifetime.saturating_sub(RENEW_BEFORE_EXPIRY);
    now + until_near_expiry.max(lifetime / 2)
}

fn describe(error: CredentialsError) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return "none of the standard sources has any".to_owned();
    }
    let cause = causes(&error);
    // IRSA sets this variable, and its user needs to know which role to check.
    match std::env::var("AWS_ROLE_ARN") {
        Ok(role) => format!("sts:AssumeRoleWithWebIdentity of {role:?} failed: {cause}"),
        Err(_) => cause,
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
