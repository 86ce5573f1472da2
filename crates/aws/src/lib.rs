//! The calls to EKS, Auto Scaling and EC2, and what their failures mean.
//!
//! No type of the AWS SDK leaves this crate.

mod action;
mod activities;
mod autoscaling;
mod credentials;
mod ec2;
mod eks;
mod error;
mod gate;
pub mod iam;
mod settings;
mod sts;

use aws_config::{identity::IdentityCache, retry::RetryConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use nodegroup_tagger_core::report::{Problem, Reason};

use crate::{credentials::CachedCredentials, gate::Gate};

pub use crate::{
    action::Action,
    autoscaling::{ASGS_PER_PAGE, AsgDescription, AutoScaling},
    ec2::{
        AsgResources, Ec2, ResourcesByAsg, TYPES_PER_CALL, TemplateVersion,
        default_endpoint as ec2_endpoint,
    },
    eks::{Eks, GroupDescription},
    gate::{Observer, RateLimit},
    settings::{Hints, Settings},
    sts::Sts,
};

pub struct Aws {
    pub eks: Eks,
    pub autoscaling: AutoScaling,
    pub ec2: Ec2,
    pub sts: Sts,
    pub region: String,
}

impl Aws {
    /// Finds the region, credentials and endpoints in the standard way. It calls no service.
    pub async fn from_environment(limit: RateLimit, observer: Observer) -> Result<Self, Problem> {
        Self::new(Settings::default(), limit, observer).await
    }

    /// Does the same, but lets `settings` choose the region and the profile.
    pub async fn new(
        settings: Settings,
        limit: RateLimit,
        observer: Observer,
    ) -> Result<Self, Problem> {
        let config = settings.load().await;
        let Some(region) = settings::region_of(&config) else {
            let message = "No AWS region is set. \
                           Set AWS_REGION (the chart value `region`) to the cluster's region.";
            return Err(Problem::new(Reason::NoRegion, message));
        };
        let credentials = CachedCredentials::new(config.credentials_provider());
        let config = config
            .into_builder()
            // The gate retries, so that every attempt takes a token and is counted.
            .retry_config(RetryConfig::disabled())
            // `credentials` is the only cache.
            .identity_cache(IdentityCache::no_cache())
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .build();
        // AWS limits the rate of each service separately, so each gets a gate of its own.
        let new_gate = || Gate::new(limit, credentials.clone(), observer.clone());
        Ok(Self {
            autoscaling: AutoScaling {
                tag_pool: Default::default(),
                client: aws_sdk_autoscaling::Client::new(&config),
                gate: new_gate(),
            },
            ec2: Ec2::new(&config, &region, credentials.clone(), new_gate()).await?,
            eks: Eks {
                client: aws_sdk_eks::Client::new(&config),
                gate: new_gate(),
                region: region.clone(),
            },
            sts: Sts {
                config: config.clone(),
                gate: new_gate(),
            },
            region,
        })
    }
}
