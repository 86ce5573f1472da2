//! The controller's connection to the API server.

use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder};

/// Builds kube's usual client, but with Nagle's algorithm turned off. That algorithm delays the
/// first request on each connection by 40 ms.
pub fn connect(config: Config) -> kube::Result<Client> {
    // The connector below cannot go through a proxy, and kube's own can.
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(tls);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
