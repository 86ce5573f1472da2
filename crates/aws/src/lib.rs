//! Reads the fleet from AWS, writes tags, and says what went wrong. No SDK type leaves this crate.

mod action;
mod autoscaling;
mod credentials;
mod ec2;
mod eks;
mod error;
mod gate;
pub mod iam;
mod reader;
mod self_managed;

use std::{num::NonZeroU32, sync::Arc};

use aws_config::{BehaviorVersion, identity::IdentityCache, retry::RetryConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use nodegroup_tagger_core::report::{Problem, Reason};

use crate::{credentials::CachedCredentials, gate::Gate};

pub use crate::{
    action::Action,
    ec2::default_endpoint as ec2_endpoint,
    reader::{Needs, Reader},
};

/// Calls in flight to Auto Scaling, or to EC2.
pub const IN_FLIGHT: usize = 16;

/// Hears of every attempt at a call, with the reason if it failed.
pub type Observer = Arc<dyn Fn(Action, Option<Reason>) + Send + Sync>;

/// The token bucket that each service gets.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

pub struct Aws {
    region: String,
    gate: Gate,
    eks: aws_sdk_eks::Client,
    autoscaling: aws_sdk_autoscaling::Client,
    ec2: ec2::Client,
}

impl Aws {
    /// Finds the region, credentials and endpoints the standard way. Makes no call to a service.
    pub async fn from_environment(budget: Budget, observer: Observer) -> Result<Self, Problem> {
        let config = aws_config::defaults(BehaviorVersion::latest()).load().await;
        let Some(region) = config.region().map(ToString::to_string).filter(|region| !region.is_empty()) else {
            let message = "No AWS region is set. Set AWS_REGION (the chart value `region`) to the cluster's region.";
            return Err(Problem::new(Reason::NoRegion, message));
        };
        let credentials = CachedCredentials::new(config.credentials_provider());
        let config = config
            .into_builder()
            // The gate retries, so that every attempt takes a token and is counted.
            .retry_config(RetryConfig::disabled())
            .identity_cache(IdentityCache::no_cache())
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .build();
        Ok(Self {
            eks: aws_sdk_eks::Client::new(&config),
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ec2: ec2::Client::new(&config, &region, credentials.clone()).await?,
            gate: Gate::new(budget, credentials, observer),
            region,
        })
    }
}
