//! Whose API server this is.

use axum::http::Request;
use kube::Client;
use serde_json::Value;

use super::calls::limited;

/// The issuer of its service account tokens, if it will say.
pub async fn read(client: &Client) -> Option<String> {
    let request = Request::get("/.well-known/openid-configuration")
        .body(Vec::new())
        .ok()?;
    let discovery: Value = limited(client.request(request)).await.ok()?;
    discovery["issuer"].as_str().map(str::to_owned)
}
