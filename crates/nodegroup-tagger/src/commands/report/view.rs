//! The rows of a report.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use nodegroup_tagger_core::{
    api::Source,
    plan::RecentWrites,
    report::{Compliance, Report},
};
use serde::{Serialize, Serializer};

use crate::commands::fleet::Fleet;

/// Serialized, this is `-o json`, whose fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub format_version: u32,
    pub cluster: String,
    /// False if a group could not be judged.
    pub complete: bool,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub node_group: String,
    pub asg: String,
    pub instances: usize,
    pub key: String,
    #[serde(serialize_with = "as_text")]
    pub verdict: Compliance,
    pub value: Option<String>,
    pub want: Option<String>,
    pub source: Option<Source>,
    pub policy: String,
}

fn as_text<S: Serializer>(verdict: &Compliance, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(verdict)
}

pub fn view(fleet: &Fleet, is_asked_for: impl Fn(&str) -> bool) -> Result<View> {
    let requiring = fleet
        .policies
        .active()
        .filter(|it| is_asked_for(&it.name) && !it.spec.required_tags.is_empty());
    let requiring = requiring.collect::<Vec<_>>();
    let invalid = fleet
        .policies
        .0
        .iter()
        .filter(|(name, _)| is_asked_for(name));
    let invalid = invalid.filter_map(|(name, it)| {
        Some(format!(
            "Policy {name} is invalid: {}",
            it.policy.as_ref().err()?
        ))
    });
    let mut gaps = invalid.collect::<BTreeSet<_>>();
    ensure!(
        !requiring.is_empty() || !gaps.is_empty(),
        "no policy has requiredTags, so there is nothing to report"
    );
    let unlisted = fleet
        .snapshot
        .self_managed_problem
        .iter()
        .filter(|_| requiring.iter().any(|it| it.selects_self_managed()));
    gaps.extend(unlisted.map(|problem| format!("Self-managed groups are left out: {problem}")));

    let mut rows = Vec::new();
    let mut add =
        |report: Report, instances| {
            for (policy, part) in requiring
                .iter()
                .filter_map(|it| report.parts.get_key_value(&it.name))
            {
                let faults = part
                    .problems
                    .iter()
                    .filter(|it| it.reason.is_fault() && part.required.is_empty());
                gaps.extend(faults.map(|problem| {
                    format!("Node group {} is left out: {problem}", report.node_group)
                }));
                rows.extend(part.required.iter().cloned().map(|it| Row {
                    node_group: report.node_group.clone(),
                    asg: report.asg.clone().unwrap_or_default(),
                    instances,
                    key: it.key,
                    verdict: it.verdict,
                    value: it.value,
                    want: it.want,
                    source: it.source,
                    policy: policy.clone(),
                }));
            }
        };
    let plan = fleet.plan();
    for (_, group, asg) in plan.asgs() {
        add(
            plan.for_asg(group, asg, &RecentWrites::default()).report,
            asg.instance_ids.value().map_or(0, Vec::len),
        );
    }
    for unplanned in plan.unplanned() {
        add(unplanned.report, 0);
    }
    rows.sort_by_cached_key(|row| {
        (
            row.verdict,
            std::cmp::Reverse(row.instances),
            row.node_group.clone(),
        )
    });
    Ok(View {
        format_version: 1,
        cluster: fleet.snapshot.cluster.name.clone(),
        complete: gaps.is_empty(),
        rows,
        notes: gaps
            .into_iter()
            .chain(fleet.notes.iter().cloned())
            .collect(),
    })
}
