//! `/healthz`, `/readyz` and `/metrics`.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

use super::{health::Health, metrics::Metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, health: Arc<Health>, metrics: Arc<Metrics>) {
    let readiness = health.clone();
    let routes = Router::new()
        .route(
            "/healthz",
            get(async move || probe(health.live(Instant::now()))),
        )
        .route("/readyz", get(async move || probe(readiness.ready())))
        .route(
            "/metrics",
            get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode())),
        );
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the HTTP server stopped");
    }
}

fn probe(result: Result<(), &str>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}

/// `[::]` takes IPv4 too, and IPv4 alone on a host without IPv6.
pub async fn listen(address: std::net::SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error)
            if address.ip() == std::net::Ipv6Addr::UNSPECIFIED
                && error.kind() != std::io::ErrorKind::AddrInUse =>
        {
            TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}
