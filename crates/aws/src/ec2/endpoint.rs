//! Finds the URL of EC2, as the SDK would.

use std::error::Error;

use aws_config::SdkConfig;
use aws_sdk_autoscaling::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_types::service_config::ServiceConfigKey;
use nodegroup_tagger_core::report::{Problem, Reason};

use crate::error::causes;

/// Prefers a URL that is set for EC2, then one that is set for all services, and then the region's.
pub async fn find(config: &SdkConfig, region: &str) -> Result<String, Problem> {
    if let Some(url) = configured_for_ec2(config) {
        return Ok(url);
    }
    if let Some(url) = config.endpoint_url() {
        return Ok(url.to_owned());
    }
    let fips = config.use_fips().unwrap_or_default();
    let dual_stack = config.use_dual_stack().unwrap_or_default();
    default_endpoint(region, fips, dual_stack).await
}

/// Reads `AWS_ENDPOINT_URL_EC2`, or the same setting in the profile.
fn configured_for_ec2(config: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder()
        .service_id("EC2")
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url")
        .build()
        .ok()?;
    config.service_config()?.load_config(key)
}

/// EC2's URLs differ from Auto Scaling's only in the service's name. So this asks the Auto Scaling
/// SDK, which knows every partition, and replaces that name.
pub async fn default_endpoint(
    region: &str,
    fips: bool,
    dual_stack: bool,
) -> Result<String, Problem> {
    let params = Params::builder()
        .region(region)
        .use_fips(fips)
        .use_dual_stack(dual_stack)
        .build()
        .map_err(|error| no_endpoint(region, &error))?;
    let endpoint = DefaultResolver::new()
        .resolve_endpoint(&params)
        .await
        .map_err(|error| no_endpoint(region, &*error))?;
    Ok(endpoint.url().replacen("://autoscaling", "://ec2", 1))
}

fn no_endpoint(region: &str, error: &(dyn Error + 'static)) -> Problem {
    let cause = causes(error);
    let message = format!("Region {region:?} has no endpoint ({cause}). Check AWS_REGION.");
    Problem::new(Reason::NoRegion, message)
}
