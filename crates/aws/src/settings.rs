//! Which region and profile to use.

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
    /// These beat the environment.
    pub given: Hints,
    /// These count where nothing else says.
    pub fallback: Hints,
}

impl Settings {
    pub(crate) async fn load(self) -> SdkConfig {
        let Self { given, fallback } = self;
        let profile = given.profile.clone().or(fallback
            .profile
            .filter(|_| std::env::var_os("AWS_PROFILE").is_none()));
        let load = async |region: Option<String>| {
            let mut loader = aws_config::defaults(BehaviorVersion::latest());
            if let Some(profile) = &profile {
                loader = loader.profile_name(profile);
            }
            if let Some(region) = region {
                loader = loader.region(Region::new(region));
            }
            loader.load().await
        };
        let mut config = load(given.region).await;
        if config.region().is_none_or(|it| it.as_ref().is_empty()) && fallback.region.is_some() {
            config = load(fallback.region).await;
        }
        let Some(profile) = given.profile else {
            return config;
        };
        // As in the AWS CLI, a profile that is asked for beats keys in the environment.
        let base = ProviderConfig::without_region().with_region(config.region().cloned());
        let provider = ProfileFileCredentialsProvider::builder()
            .configure(&base)
            .profile_name(profile)
            .build();
        config
            .into_builder()
            .credentials_provider(SharedCredentialsProvider::new(provider))
            .build()
    }
}
