//! The `run` command: serves probes and metrics, waits for the Lease, and leads until it is told to stop.

use std::{io::IsTerminal, process::ExitCode, sync::Arc};

use anyhow::Context;
use kube::{Client, Config};
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::report::Problem;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tracing_subscriber::EnvFilter;

use super::cli::{LogFormat, RunOptions};
use crate::{
    controller::{pass::Passes, policies::Controller, schedule},
    kubernetes::{client, lease::Election, nodes},
    telemetry::{health::Health, http, metrics::Metrics},
};

/// What outlives a term as leader.
pub struct Process {
    pub options: RunOptions,
    pub client: Client,
    /// A problem here is reported by every pass, so that the pod stays up to tell of it.
    pub aws: Result<Aws, Problem>,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
}

pub async fn run(options: RunOptions) -> anyhow::Result<ExitCode> {
    start_logging(options.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let config = Config::infer().await.context("no Kubernetes cluster was found: set KUBECONFIG, or run in a pod")?;
    let namespace = options.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
    let client = client::connect(config).context("the Kubernetes settings cannot be used")?;

    let (health, metrics) = (Arc::new(Health::new()), Arc::new(Metrics::new()));
    let listener = TcpListener::bind(options.http_address).await;
    let listener = listener.with_context(|| format!("cannot listen on --http-address {}", options.http_address))?;
    let (version, cluster) = (env!("CARGO_PKG_VERSION"), &options.target.cluster_name);
    tracing::info!(version, cluster, address = %listener.local_addr()?, "starting");
    tokio::spawn(http::serve(listener, health.clone(), metrics.clone()));

    let mut election = Election::new(&client, &namespace);
    let serve = async {
        let (progress, calls) = (health.clone(), metrics.clone());
        let observer = Arc::new(move |action, failure| {
            progress.progress();
            calls.aws_call(action, failure);
        });
        let aws = Aws::from_environment(options.target.budget(), observer).await;
        let process = Process { options, client, aws, health: health.clone(), metrics };
        loop {
            election.win(|| process.health.mark_ready()).await;
            process.metrics.start_leading();
            election.hold(lead(&process)).await;
            process.metrics.stop_leading();
        }
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = health.beat() => {}
        () = serve => {}
    }
    election.resign().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Spawns nothing: dropping this future ends every write.
async fn lead(process: &Process) {
    let (policies, latest_policies) = watch::channel(None);
    let (controller, controlling) = Controller::start(&process.client, policies);
    let (nodes, latest_nodes) = watch::channel(None);
    let passing = schedule::run(process, Passes::new(process, latest_nodes), latest_policies, &controller);
    tokio::join!(controlling, nodes::watch(&process.client, nodes), passing);
}

fn start_logging(format: LogFormat) {
    // The libraries log what the controller reports itself, and would do so at every retry.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off,nodegroup_tagger=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).with_current_span(false).with_span_list(false).init(),
        LogFormat::Text => {
            logs.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init();
        }
    }
}
