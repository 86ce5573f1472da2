//! Prometheus metrics.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use nodegroup_tagger_aws::Action;
use nodegroup_tagger_core::{
    api::GroupState,
    plan::Summary,
    report::{Reason, Report},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Metric, Registry},
};

use super::group_gauges::GroupGauges;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    node_groups: Family<Labels<1>, Gauge>,
    policies: Family<Labels<1>, Gauge>,
    drift: Family<Labels<1>, Gauge>,
    repairs: Counter,
    aws_calls: Family<Labels<2>, Counter>,
    pass_duration: Histogram,
    last_good_pass: Gauge,
    /// Locked so that no scrape sees them half replaced.
    by_group: Mutex<GroupGauges>,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("nodegroup_tagger");
        let to = &mut registry;
        to.register(
            "build",
            "The controller's version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        let durations = Histogram::new([0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0]);
        Self {
            leader: add(
                to,
                "leader",
                "1 while this replica holds the Lease",
                Gauge::default(),
            ),
            node_groups: add(
                to,
                "node_groups",
                "Selected node groups, by their worst state",
                Family::default(),
            ),
            policies: add(to, "policies", "Policies, by state", Family::default()),
            drift: add(
                to,
                "drift",
                "Wanted changes that are not made, by the policy's mode",
                Family::default(),
            ),
            repairs: add(
                to,
                "repairs",
                "Tags that someone else changed and that were restored",
                Counter::default(),
            ),
            aws_calls: add(
                to,
                "aws_calls",
                "Attempts at an AWS call, by action and result",
                Family::default(),
            ),
            pass_duration: add(
                to,
                "pass_duration_seconds",
                "How long a pass took",
                durations,
            ),
            last_good_pass: add(
                to,
                "last_good_pass_timestamp_seconds",
                "When a pass last listed the node groups and their states; 0 if none has",
                Gauge::default(),
            ),
            by_group: Mutex::new(GroupGauges::register(to)),
            registry,
        }
    }

    fn by_group(&self) -> MutexGuard<'_, GroupGauges> {
        self.by_group.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn encode(&self) -> String {
        let (mut text, _whole) = (String::new(), self.by_group());
        encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }

    pub fn start_leading(&self) {
        self.leader.set(1);
    }

    /// A standby knows nothing of the groups, and must not add stale figures to the leader's.
    pub fn stop_leading(&self) {
        self.leader.set(0);
        self.by_group().replace([]);
        [&self.node_groups, &self.policies, &self.drift]
            .into_iter()
            .for_each(Family::clear);
    }

    pub fn aws_call(&self, action: Action, failure: Option<Reason>) {
        self.aws_calls
            .get_or_create(&[
                ("action", action.into()),
                ("result", failure.map_or("Ok", Into::into)),
            ])
            .inc();
    }

    pub fn repaired(&self, tags: usize) {
        self.repairs.inc_by(tags as u64);
    }

    pub fn pass_ended(&self, took: Duration) {
        self.pass_duration.observe(took.as_secs_f64());
    }

    pub fn policies_were_summarised(&self, summaries: &BTreeMap<String, Summary>) {
        let state = |summary: &Summary| match summary.verdict.reason {
            Reason::InvalidSpec => "Stalled",
            _ if summary.is_ready() => "Ready",
            _ => "NotReady",
        };
        count(
            &self.policies,
            "state",
            &["Ready", "NotReady", "Stalled"],
            summaries.values().map(|s| (state(s), 1)),
        );
    }

    pub fn groups_were_read(&self, reports: &[&Report]) {
        self.last_good_pass.set(Timestamp::now().as_second());
        let state = |report: &Report| match report.state() {
            GroupState::InSync => "InSync",
            GroupState::Drifted => "Drifted",
            GroupState::Pending => "Pending",
            GroupState::Failed => "Failed",
        };
        let selected = reports.iter().filter(|report| report.is_selected());
        self.by_group().replace(selected.clone().copied());
        count(
            &self.node_groups,
            "state",
            &["InSync", "Drifted", "Pending", "Failed"],
            selected.map(|r| (state(r), 1)),
        );
        let parts = reports.iter().flat_map(|report| report.parts.values());
        let drift = parts.map(|part| {
            (
                if part.enforced { "Enforce" } else { "Audit" },
                part.drift_count(),
            )
        });
        count(&self.drift, "mode", &["Enforce", "Audit"], drift);
    }
}

/// Sets the gauge of each of `values`, also of those with nothing to count.
fn count(
    gauges: &Family<Labels<1>, Gauge>,
    label: &'static str,
    values: &[&'static str],
    amounts: impl Iterator<Item = (&'static str, usize)>,
) {
    let mut totals: BTreeMap<_, _> = values.iter().map(|value| (*value, 0)).collect();
    for (value, amount) in amounts {
        *totals.entry(value).or_default() += amount;
    }
    for (value, total) in totals {
        gauges.get_or_create(&[(label, value)]).set(total as i64);
    }
}
