//! Speaks EC2's query protocol, in which a request is a signed form and a reply is XML.

use std::{error::Error, sync::OnceLock, time::SystemTime};

use aws_config::SdkConfig;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{
    http::HttpConnector, identity::Identity, orchestrator::HttpRequest,
};
use aws_smithy_types::body::SdkBody;
use http_body_util::BodyExt;
use nodegroup_tagger_core::report::Problem;
use serde::{Deserialize, de::DeserializeOwned};

use super::{endpoint, wire::Form};
use crate::{
    action::Action,
    credentials::CachedCredentials,
    error::{Fault, causes},
    gate::Gate,
};

const API_VERSION: &str = "2016-11-15";
const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded; charset=utf-8";

pub struct Ec2 {
    pub(super) gate: Gate,
    url: String,
    region: String,
    credentials: CachedCredentials,
    /// Building this loads the CA roots again, so it waits for the first call. Most installations
    /// never make one.
    connector: OnceLock<Connector>,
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
        let endpoint = endpoint::find(config, region).await?;
        Ok(Self {
            gate,
            url: format!("{}/", endpoint.trim_end_matches('/')),
            region: region.to_owned(),
            credentials,
            connector: OnceLock::new(),
        })
    }

    /// Makes one attempt at a call. Callers go through the gate, which limits and repeats attempts.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        action: Action,
        form: Form,
    ) -> Result<T, Fault> {
        let body = form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", action.into())
            .append_pair("Version", API_VERSION)
            .extend_pairs(form)
            .finish();
        let identity = Identity::from(self.credentials.get().await?);
        let request = self
            .signed_request(&identity, body)
            .map_err(|error| not_reached(&*error))?;

        let connector = self.connector.get_or_init(new_connector);
        let reply = connector.call(request).await;
        let reply = reply.map_err(|error| not_reached(&error))?;
        let status = reply.status();
        let body = reply.into_body().collect().await;
        let xml = body.map_err(|error| not_reached(&*error))?.to_bytes();

        if !status.is_success() {
            return Err(parse_error_reply(status.as_u16(), &xml));
        }
        quick_xml::de::from_reader(&*xml)
            .map_err(|error| Fault::Server(format!("unreadable reply: {error}")))
    }

    fn signed_request(
        &self,
        identity: &Identity,
        body: String,
    ) -> Result<HttpRequest, Box<dyn Error>> {
        let params = v4::SigningParams::builder()
            .identity(identity)
            .region(&self.region)
            .name("ec2")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable = SignableRequest::new(
            "POST",
            &self.url,
            [("content-type", FORM_CONTENT_TYPE)].into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (instructions, _signature) = sign(signable, &params.into())?.into_parts();

        let mut request = http::Request::post(&self.url)
            .header("content-type", FORM_CONTENT_TYPE)
            .header("content-length", body.len())
            .body(SdkBody::from(body))?;
        instructions.apply_to_request_http1x(&mut request);
        Ok(request.try_into()?)
    }
}

fn new_connector() -> Connector {
    Connector::builder()
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build()
}

fn not_reached(error: &(dyn Error + 'static)) -> Fault {
    Fault::Unreachable(causes(error))
}

fn parse_error_reply(status: u16, xml: &[u8]) -> Fault {
    // A proxy's error page is not EC2's XML. The HTTP status alone then decides.
    let reply: ErrorReply = quick_xml::de::from_reader(xml).unwrap_or_default();
    let first = reply.errors.error.into_iter().next().unwrap_or_default();
    Fault::from_reply(status, &first.code, &first.message)
}
