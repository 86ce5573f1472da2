//! The `run` command. It serves probes and metrics, waits for the Lease, and leads until it is told
//! to stop.

use std::{net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use clap::Args;
use kube::{Client, Config};
use nodegroup_tagger_aws::{Aws, Observer};
use nodegroup_tagger_core::sync::Timing;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    flags::{Target, WatchPods},
    values,
};
use crate::{
    controller::{self, Process},
    kubernetes::{client, lease::Election},
    telemetry::{
        health::Health,
        http,
        logs::{self, LogFormat},
        metrics::Metrics,
    },
};

pub const EXAMPLES: &str = "\
It reaches Kubernetes through KUBECONFIG or the pod's service account, and finds AWS credentials \
as any AWS SDK does.

Examples:
  nodegroup-tagger run --cluster-name prod
  nodegroup-tagger run --cluster-name prod --poll-interval 10s --log-format text";

#[derive(Args)]
pub struct Options {
    /// The EKS cluster's name
    #[arg(long, env = "NODEGROUP_TAGGER_CLUSTER_NAME", value_name = "NAME", value_parser = values::cluster_name)]
    cluster_name: String,

    #[command(flatten)]
    target: Target,

    /// The namespace of the Lease for leader election [default: the controller's own]
    #[arg(long, env = "NODEGROUP_TAGGER_NAMESPACE", value_parser = values::namespace)]
    namespace: Option<String>,

    /// How often the ASGs' tags are read
    #[arg(long, env = "NODEGROUP_TAGGER_POLL_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = values::interval)]
    poll_interval: Duration,

    /// How often every node group's labels, taints, tags and launch template are read from EKS
    #[arg(long, env = "NODEGROUP_TAGGER_RESYNC_INTERVAL", default_value = "5m", value_name = "TIME", value_parser = values::interval)]
    resync_interval: Duration,

    /// Hold a policy for approval if it would change or remove existing tags on more than this
    /// many node groups [default: hold nothing]
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_MAX_CHANGED_GROUPS",
        value_name = "N",
        value_parser = values::group_count,
        allow_negative_numbers = true
    )]
    max_changed_groups: Option<usize>,

    #[command(flatten)]
    pods: WatchPods,

    /// Where /healthz, /readyz and /metrics are served. [::] serves IPv4 and IPv6
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_HTTP_ADDRESS",
        default_value = "[::]:8080",
        value_name = "IP:PORT"
    )]
    http_address: SocketAddr,

    /// How log lines are written. RUST_LOG=nodegroup_tagger=debug adds detail
    #[arg(
        long,
        env = "NODEGROUP_TAGGER_LOG_FORMAT",
        default_value = "json",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    logs::start(options.log_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let config = Config::infer()
        .await
        .context("no Kubernetes cluster was found: set KUBECONFIG, or run in a pod")?;
    let namespace = options
        .namespace
        .as_ref()
        .unwrap_or(&config.default_namespace)
        .clone();
    let client = client::connect(config).context("the Kubernetes settings cannot be used")?;

    let health = Arc::new(Health::new());
    let metrics = Arc::new(Metrics::new());
    let listener = http::listen(options.http_address)
        .await
        .with_context(|| format!("cannot listen on --http-address {}", options.http_address))?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster = options.cluster_name,
        address = %listener.local_addr()?,
        "starting"
    );
    tokio::spawn(http::serve(listener, health.clone(), metrics.clone()));

    let mut election = Election::new(&client, &namespace);
    let leading = async {
        let process = set_up(options, client, health.clone(), metrics).await;
        lead_whenever_elected(&process, &mut election).await;
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = health.beat() => {}
        () = leading => {}
    }
    election.resign().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

async fn set_up(
    options: Options,
    client: Client,
    health: Arc<Health>,
    metrics: Arc<Metrics>,
) -> Process {
    let observer = observe_aws_calls(health.clone(), metrics.clone());
    Process {
        aws: Aws::from_environment(options.target.rate_limit(), observer).await,
        cluster_name: options.cluster_name,
        allow_other_cluster: options.target.allow_other_cluster,
        autoscaler_namespace: options.target.autoscaler_namespace,
        max_changed_groups: options.max_changed_groups,
        watches_pods: options.pods.watch_pods,
        timing: Timing::new(options.poll_interval, options.resync_interval),
        client,
        health,
        metrics,
    }
}

fn observe_aws_calls(health: Arc<Health>, metrics: Arc<Metrics>) -> Observer {
    Arc::new(move |action, failure| {
        health.progress();
        metrics.aws_call(action, failure);
    })
}

async fn lead_whenever_elected(process: &Process, election: &mut Election) {
    loop {
        election.win(|| process.health.mark_ready()).await;
        process.metrics.start_leading();
        election.hold(controller::lead(process)).await;
        process.metrics.stop_leading();
    }
}
