//! Serves `/healthz`, `/readyz` and `/metrics`.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Instant,
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

use super::{health::Health, metrics::Metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Binds `address`. `[::]` accepts both IPv6 and IPv4, and becomes `0.0.0.0` if the host has no
/// IPv6.
pub async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let is_any_ipv6 = address.ip() == Ipv6Addr::UNSPECIFIED;
    match TcpListener::bind(address).await {
        Err(error) if is_any_ipv6 && error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        result => result,
    }
}

pub async fn serve(listener: TcpListener, health: Arc<Health>, metrics: Arc<Metrics>) {
    let health_for_readiness = health.clone();
    let liveness = async move || probe_reply(health.live(Instant::now()));
    let readiness = async move || probe_reply(health_for_readiness.ready());
    let scrape = async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode());
    let routes = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the HTTP server stopped");
    }
}

fn probe_reply(result: Result<(), &str>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}
