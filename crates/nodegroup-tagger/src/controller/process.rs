//! What outlives a term as leader.

use std::sync::Arc;

use kube::Client;
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{report::Problem, sync::Timing};

use crate::telemetry::{health::Health, metrics::Metrics};

pub struct Process {
    pub cluster_name: String,
    pub autoscaler_namespace: String,
    pub allow_other_cluster: bool,
    pub max_changed_groups: Option<usize>,
    pub watches_pods: bool,
    pub timing: Timing,
    pub client: Client,
    /// If AWS cannot be used at all, the pod stays up and reports the problem on every policy.
    pub aws: Result<Aws, Problem>,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
}
