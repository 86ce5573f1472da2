//! The gauges that have a series for each node group.

use nodegroup_tagger_core::report::Report;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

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
        let it = Self::default();
        registry.register(
            "node_group_state",
            "1 for a selected node group's state",
            it.state.clone(),
        );
        registry.register(
            "tags_used",
            "How many of its 50 tags a selected node group's ASG has",
            it.tags_used.clone(),
        );
        registry.register(
            "findings",
            "A node group's findings, by reason",
            it.findings.clone(),
        );
        registry.register(
            "required_tags",
            "1 for the verdict on a node group's required key",
            it.required_tags.clone(),
        );
        it
    }

    pub fn replace<'a>(&self, reports: impl IntoIterator<Item = &'a Report>) {
        self.state.clear();
        self.tags_used.clear();
        self.findings.clear();
        self.required_tags.clear();
        for report in reports {
            let group = || ("node_group", report.node_group.clone());
            self.state
                .get_or_create(&[group(), ("state", format!("{:?}", report.state()))])
                .set(1);
            if report.asg.is_some() {
                self.tags_used
                    .get_or_create(&[group()])
                    .set(report.tags_used as i64);
            }
            for problem in report.parts.values().flat_map(|part| &part.problems) {
                self.findings
                    .get_or_create(&[group(), ("reason", problem.reason.to_string())])
                    .inc();
            }
            for it in report.parts.values().flat_map(|part| &part.required) {
                let labels = [
                    group(),
                    ("key", it.key.clone()),
                    ("verdict", it.verdict.to_string()),
                ];
                self.required_tags.get_or_create(&labels).set(1);
            }
        }
    }
}
