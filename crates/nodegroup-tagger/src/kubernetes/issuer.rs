//! Reads the API server's OIDC issuer, which shows which EKS cluster the server belongs to.

use axum::http::Request;
use kube::Client;
use serde_json::Value;

use super::calls::limited;

const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";

/// Returns the issuer of service account tokens, or `None` if the API server does not tell us.
pub async fn read(client: &Client) -> Option<String> {
    let request = Request::get(DISCOVERY_PATH).body(Vec::new()).ok()?;
    let discovery: Value = limited(client.request(request)).await.ok()?;
    discovery["issuer"].as_str().map(str::to_owned)
}
