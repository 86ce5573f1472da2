//! The Prometheus metrics. Their names and labels are released, so they must not change.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use nodegroup_tagger_aws::Action;
use nodegroup_tagger_core::{
    api::GroupState,
    explain::CauseReason,
    plan::Summary,
    report::{Reason, Report},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::Registry,
};

use super::group_gauges::GroupGauges;

/// `N` labels, each a name and a value.
type Labels<const N: usize> = [(&'static str, &'static str); N];

const PASS_SECONDS_BUCKETS: [f64; 10] = [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    node_groups: Family<Labels<1>, Gauge>,
    policies: Family<Labels<1>, Gauge>,
    held_policies: Family<[(&'static str, String); 1], Gauge>,
    drift: Family<Labels<1>, Gauge>,
    pending_pods: Family<Labels<1>, Gauge>,
    repairs: Counter,
    aws_calls: Family<Labels<2>, Counter>,
    pass_duration: Histogram,
    last_good_pass: Gauge,
    /// The lock keeps a scrape from seeing these gauges, or those of held policies or pending
    /// pods, while they are being replaced.
    by_group: Mutex<GroupGauges>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("nodegroup_tagger");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The controller's version", version);

        let leader = Gauge::default();
        let help = "1 while this replica holds the Lease";
        registry.register("leader", help, leader.clone());

        let node_groups = Family::default();
        let help = "Selected node groups, by their worst state";
        registry.register("node_groups", help, node_groups.clone());

        let policies = Family::default();
        registry.register("policies", "Policies, by state", policies.clone());

        let held_policies = Family::default();
        let help = "1 for a policy that is held until its spec is approved";
        registry.register("policy_needs_approval", help, held_policies.clone());

        let drift = Family::default();
        let help = "Wanted changes that are not made, by the policy's mode";
        registry.register("drift", help, drift.clone());

        let pending_pods = Family::default();
        let help = "Pods that no node group would serve, by the closest group's first cause";
        registry.register("pending_pods", help, pending_pods.clone());

        let repairs = Counter::default();
        let help = "Tags that someone else changed and that were restored";
        registry.register("repairs", help, repairs.clone());

        let aws_calls = Family::default();
        let help = "Attempts at an AWS call, by action and result";
        registry.register("aws_calls", help, aws_calls.clone());

        let pass_duration = Histogram::new(PASS_SECONDS_BUCKETS);
        let help = "How long a pass took";
        registry.register("pass_duration_seconds", help, pass_duration.clone());

        let last_good_pass = Gauge::default();
        let name = "last_good_pass_timestamp_seconds";
        let help = "When a pass last listed the node groups and their states; 0 if none has";
        registry.register(name, help, last_good_pass.clone());

        let by_group = Mutex::new(GroupGauges::register(&mut registry));
        Self {
            registry,
            leader,
            node_groups,
            policies,
            held_policies,
            drift,
            pending_pods,
            repairs,
            aws_calls,
            pass_duration,
            last_good_pass,
            by_group,
        }
    }

    fn lock_group_gauges(&self) -> MutexGuard<'_, GroupGauges> {
        self.by_group.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns all metrics as OpenMetrics text.
    pub fn encode(&self) -> String {
        let _lock = self.lock_group_gauges();
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a String cannot fail");
        text
    }

    pub fn start_leading(&self) {
        self.leader.set(1);
    }

    /// A standby knows nothing of the groups, and must not add stale figures to the leader's.
    pub fn stop_leading(&self) {
        self.leader.set(0);
        self.lock_group_gauges().clear();
        self.node_groups.clear();
        self.policies.clear();
        self.held_policies.clear();
        self.drift.clear();
        self.pending_pods.clear();
    }

    pub fn aws_call(&self, action: Action, failure: Option<Reason>) {
        let result = match failure {
            Some(reason) => reason.into(),
            None => "Ok",
        };
        let labels = [("action", action.into()), ("result", result)];
        self.aws_calls.get_or_create(&labels).inc();
    }

    pub fn repaired(&self, tags: usize) {
        self.repairs.inc_by(tags as u64);
    }

    pub fn pass_ended(&self, took: Duration) {
        self.pass_duration.observe(took.as_secs_f64());
    }

    pub fn policies_were_summarised(&self, summaries: &BTreeMap<String, Summary>) {
        let mut policies = Totals::new("state", &["Ready", "NotReady", "Stalled"]);
        for summary in summaries.values() {
            policies.add(policy_state(summary), 1);
        }
        policies.publish(&self.policies);

        let _lock = self.lock_group_gauges();
        self.held_policies.clear();
        for (name, summary) in summaries {
            if summary.readiness.reason == Reason::NeedsApproval {
                let labels = [("policy", name.clone())];
                self.held_policies.get_or_create(&labels).set(1);
            }
        }
    }

    pub fn pods_were_explained(&self, pods_by_reason: &BTreeMap<CauseReason, usize>) {
        let _lock = self.lock_group_gauges();
        self.pending_pods.clear();
        for (reason, pods) in pods_by_reason {
            let labels = [("cause", reason.into())];
            self.pending_pods.get_or_create(&labels).set(*pods as i64);
        }
    }

    pub fn groups_were_read(&self, reports: &[&Report]) {
        self.last_good_pass.set(Timestamp::now().as_second());

        let mut node_groups = Totals::new("state", &["InSync", "Drifted", "Pending", "Failed"]);
        let mut drift = Totals::new("mode", &["Enforce", "Audit"]);
        let by_group = self.lock_group_gauges();
        by_group.clear();
        for report in reports {
            if report.is_selected() {
                by_group.add(report);
                node_groups.add(group_state(report), 1);
            }
            for part in report.parts.values() {
                let mode = if part.enforced { "Enforce" } else { "Audit" };
                drift.add(mode, part.drift_count());
            }
        }
        node_groups.publish(&self.node_groups);
        drift.publish(&self.drift);
    }
}

fn policy_state(summary: &Summary) -> &'static str {
    if summary.readiness.reason == Reason::InvalidSpec {
        "Stalled"
    } else if summary.is_ready() {
        "Ready"
    } else {
        "NotReady"
    }
}

fn group_state(report: &Report) -> &'static str {
    match report.state() {
        GroupState::InSync => "InSync",
        GroupState::Drifted => "Drifted",
        GroupState::Pending => "Pending",
        GroupState::Failed => "Failed",
    }
}

/// A total for each value of one label.
struct Totals {
    label: &'static str,
    by_value: BTreeMap<&'static str, usize>,
}

impl Totals {
    /// Each of `values` starts at zero, so that it has a series even with nothing to count.
    fn new(label: &'static str, values: &[&'static str]) -> Self {
        let by_value = values.iter().map(|value| (*value, 0)).collect();
        Self { label, by_value }
    }

    fn add(&mut self, value: &'static str, amount: usize) {
        *self.by_value.entry(value).or_default() += amount;
    }

    fn publish(self, gauges: &Family<Labels<1>, Gauge>) {
        for (value, total) in self.by_value {
            let labels = [(self.label, value)];
            gauges.get_or_create(&labels).set(total as i64);
        }
    }
}
