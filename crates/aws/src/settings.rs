//! Chooses the AWS region and profile.

use aws_config::{
    BehaviorVersion, Region, SdkConfig, profile::ProfileFileCredentialsProvider,
    provider_config::ProviderConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;

#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub region: Option<String>,
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What the user's flags say. These override the environment.
    pub given: Hints,
    /// What the kubeconfig says. These apply only where nothing else gives a value.
    pub fallback: Hints,
}

impl Settings {
    pub(crate) async fn load(self) -> SdkConfig {
        let profile = self.profile();
        let mut config = load_config(profile, self.given.region.as_deref()).await;
        // Only a load shows whether the environment or the profile has a region.
        if region_of(&config).is_none() && self.fallback.region.is_some() {
            config = load_config(profile, self.fallback.region.as_deref()).await;
        }
        match &self.given.profile {
            Some(profile) => with_credentials_of_profile(config, profile),
            None => config,
        }
    }

    /// Returns `None` to leave the choice to the SDK, which reads `AWS_PROFILE`.
    fn profile(&self) -> Option<&str> {
        if let Some(profile) = &self.given.profile {
            return Some(profile);
        }
        if std::env::var_os("AWS_PROFILE").is_some() {
            return None;
        }
        self.fallback.profile.as_deref()
    }
}

/// An empty `AWS_REGION` counts as no region.
pub(crate) fn region_of(config: &SdkConfig) -> Option<String> {
    let region = config.region().map(Region::to_string);
    region.filter(|region| !region.is_empty())
}

async fn load_config(profile: Option<&str>, region: Option<&str>) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = region {
        loader = loader.region(Region::new(region.to_owned()));
    }
    loader.load().await
}

/// As in the AWS CLI, a profile that the user asked for overrides keys in the environment.
fn with_credentials_of_profile(config: SdkConfig, profile: &str) -> SdkConfig {
    let provider_config = ProviderConfig::without_region().with_region(config.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder()
        .configure(&provider_config)
        .profile_name(profile)
        .build();
    config
        .into_builder()
        .credentials_provider(SharedCredentialsProvider::new(provider))
        .build()
}
