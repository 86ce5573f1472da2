//! EC2's query protocol: a signed form goes out, and XML comes back.

use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_sdk_autoscaling::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{http::HttpConnector, orchestrator::HttpRequest};
use aws_smithy_types::body::SdkBody;
use aws_types::service_config::ServiceConfigKey;
use http_body_util::BodyExt;
use nodegroup_tagger_core::report::{Problem, Reason};
use serde::{Deserialize, de::DeserializeOwned};

use super::wire::Form;
use crate::{
    action::Action,
    credentials::CachedCredentials,
    error::{Fault, causes},
    gate::Gate,
};

const CONTENT_TYPE: (&str, &str) = (
    "content-type",
    "application/x-www-form-urlencoded; charset=utf-8",
);

pub struct Ec2 {
    pub(super) gate: Gate,
    endpoint: String,
    region: String,
    credentials: CachedCredentials,
    connector: std::sync::OnceLock<Connector>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorReply {
    errors: Errors,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Errors {
    error: Vec<ErrorDetail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorDetail {
    code: String,
    message: String,
}

impl Ec2 {
    pub(crate) async fn new(
        config: &SdkConfig,
        region: &str,
        credentials: CachedCredentials,
        gate: Gate,
    ) -> Result<Self, Problem> {
        let key = ServiceConfigKey::builder()
            .service_id("EC2")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url");
        let configured = key
            .build()
            .ok()
            .and_then(|key| config.service_config()?.load_config(key));
        let (fips, dual_stack) = (
            config.use_fips().unwrap_or_default(),
            config.use_dual_stack().unwrap_or_default(),
        );
        let endpoint = match configured.or_else(|| config.endpoint_url().map(str::to_owned)) {
            Some(endpoint) => endpoint,
            None => default_endpoint(region, fips, dual_stack).await?,
        };
        Ok(Self {
            gate,
            endpoint,
            region: region.to_owned(),
            credentials,
            connector: std::sync::OnceLock::new(),
        })
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        action: Action,
        form: Form,
    ) -> Result<T, Fault> {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action.into()), ("Version", "2016-11-15")])
            .extend_pairs(form)
            .finish();
        let identity = self.credentials.get().await?.into();
        let request = self
            .signed(&identity, body)
            .map_err(|error| Fault::Unreachable(causes(&*error)))?;
        // Made on first use: it loads the CA roots again, which most installations never need.
        let connector = self.connector.get_or_init(|| {
            let builder = Connector::builder().proxy_config(ProxyConfig::from_env());
            builder
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .build()
        });
        let reply = connector
            .call(request)
            .await
            .map_err(|error| Fault::Unreachable(causes(&error)))?;
        let status = reply.status();
        let body = reply
            .into_body()
            .collect()
            .await
            .map_err(|error| Fault::Unreachable(causes(&*error)))?
            .to_bytes();
        if status.is_success() {
            return quick_xml::de::from_reader(&*body)
                .map_err(|error| Fault::Server(format!("unreadable reply: {error}")));
        }
        let reply: ErrorReply = quick_xml::de::from_reader(&*body).unwrap_or_default();
        let error = reply.errors.error.into_iter().next().unwrap_or_default();
        Err(Fault::from_reply(
            status.as_u16(),
            &error.code,
            &error.message,
        ))
    }

    fn signed(
        &self,
        identity: &aws_smithy_runtime_api::client::identity::Identity,
        body: String,
    ) -> Result<HttpRequest, Box<dyn std::error::Error>> {
        let url = format!("{}/", self.endpoint.trim_end_matches('/'));
        let params = v4::SigningParams::builder()
            .identity(identity)
            .region(&self.region)
            .name("ec2");
        let params = params
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?
            .into();
        let signable = SignableRequest::new(
            "POST",
            &url,
            [CONTENT_TYPE].into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) = sign(signable, &params)?.into_parts();
        let request = http::Request::post(&url)
            .header(CONTENT_TYPE.0, CONTENT_TYPE.1)
            .header("content-length", body.len());
        let mut request = request.body(SdkBody::from(body))?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request.try_into()?)
    }
}

/// EC2's endpoint rules are those of Auto Scaling under another name, so the SDK's partitions serve for both.
pub async fn default_endpoint(
    region: &str,
    fips: bool,
    dual_stack: bool,
) -> Result<String, Problem> {
    let unusable = |error: &(dyn std::error::Error + 'static)| {
        Problem::new(
            Reason::NoRegion,
            format!(
                "Region {region:?} has no endpoint ({}). Check AWS_REGION.",
                causes(error)
            ),
        )
    };
    let params = Params::builder()
        .region(region)
        .use_fips(fips)
        .use_dual_stack(dual_stack)
        .build();
    let params = params.map_err(|error| unusable(&error))?;
    let endpoint = DefaultResolver::new()
        .resolve_endpoint(&params)
        .await
        .map_err(|error| unusable(&*error))?;
    Ok(endpoint.url().replacen("://autoscaling", "://ec2", 1))
}
