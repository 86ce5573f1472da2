//! The gauges that have a series for each node group.

use nodegroup_tagger_core::report::Report;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

/// Gauges with `N` labels, each a name and a value.
type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge>;

#[derive(Default)]
pub(super) struct GroupGauges {
    state: Gauges<2>,
    tags_used: Gauges<1>,
    findings: Gauges<2>,
    required_tags: Gauges<3>,
}

impl GroupGauges {
    pub fn register(registry: &mut Registry) -> Self {
        let gauges = Self::default();
        registry.register(
            "node_group_state",
            "1 for a selected node group's state",
            gauges.state.clone(),
        );
        registry.register(
            "tags_used",
            "How many of its 50 tags a selected node group's ASG has",
            gauges.tags_used.clone(),
        );
        registry.register(
            "findings",
            "A node group's findings, by reason",
            gauges.findings.clone(),
        );
        registry.register(
            "required_tags",
            "1 for the verdict on a node group's required key",
            gauges.required_tags.clone(),
        );
        gauges
    }

    /// Removes every series, so that a group or a finding that is gone leaves none behind.
    pub fn clear(&self) {
        self.state.clear();
        self.tags_used.clear();
        self.findings.clear();
        self.required_tags.clear();
    }

    pub fn add(&self, report: &Report) {
        let group = ("node_group", report.node_group.clone());
        let state = ("state", format!("{:?}", report.state()));
        self.state.get_or_create(&[group.clone(), state]).set(1);

        if report.asg.is_some() {
            let labels = [group.clone()];
            let count = report.tags_used as i64;
            self.tags_used.get_or_create(&labels).set(count);
        }
        for part in report.parts.values() {
            for problem in &part.problems {
                let labels = [group.clone(), ("reason", problem.reason.to_string())];
                self.findings.get_or_create(&labels).inc();
            }
            for required in &part.required {
                let labels = [
                    group.clone(),
                    ("key", required.key.clone()),
                    ("verdict", required.verdict.to_string()),
                ];
                self.required_tags.get_or_create(&labels).set(1);
            }
        }
    }
}
