//! What outlives a term as leader.

use std::{sync::Arc, time::Duration};

use kube::Client;
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{policy::Policies, report::Problem, sync::Timing};

use crate::telemetry::{health::Health, metrics::Metrics};

pub struct Process {
    pub cluster_name: String,
    pub autoscaler_namespace: String,
    pub allow_other_cluster: bool,
    pub poll_interval: Duration,
    pub timing: Timing,
    pub client: Client,
    /// A problem here is reported on every policy, so that the pod stays up to tell of it.
    pub aws: Result<Aws, Problem>,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
}

/// `None` until they are all listed.
pub type LatestPolicies = tokio::sync::watch::Receiver<Option<Policies>>;
