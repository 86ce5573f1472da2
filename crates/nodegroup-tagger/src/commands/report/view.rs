//! The rows of a report.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::{Result, ensure};
use nodegroup_tagger_core::{
    api::Source,
    policy::Policy,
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
    /// It is false if a group or a policy could not be judged.
    pub complete: bool,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

/// One key that one policy requires of one ASG.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub node_group: String,
    pub asg: String,
    pub instances: usize,
    pub key: String,
    #[serde(serialize_with = "as_text")]
    pub verdict: Compliance,
    /// The value that the ASG has now.
    pub value: Option<String>,
    /// The value that was found for the key, whether or not it is allowed.
    pub want: Option<String>,
    pub source: Option<Source>,
    pub policy: String,
}

fn as_text<S: Serializer>(verdict: &Compliance, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(verdict)
}

impl View {
    /// Reports on the policies whose names `is_reported` accepts.
    pub fn new(fleet: &Fleet, is_reported: impl Fn(&str) -> bool) -> Result<Self> {
        let mut builder = Builder::new(fleet, is_reported)?;
        let plan = fleet.plan();
        for (_, group, asg) in plan.asgs() {
            let asg_plan = plan.for_asg(group, asg);
            let instances = asg.instance_ids.value().map_or(0, Vec::len);
            builder.add_group(&asg_plan.report, instances);
        }
        for unplanned in plan.unplanned() {
            builder.add_group(&unplanned.report, 0);
        }

        let Builder { mut rows, gaps, .. } = builder;
        // The worst verdicts come first, and among those the groups that cost the most.
        rows.sort_by_cached_key(|row| {
            (row.verdict, Reverse(row.instances), row.node_group.clone())
        });
        let complete = gaps.is_empty();
        let mut notes: Vec<String> = gaps.into_iter().collect();
        notes.extend_from_slice(&fleet.notes);
        Ok(Self {
            format_version: 1,
            cluster: fleet.snapshot.cluster.name.clone(),
            complete,
            rows,
            notes,
        })
    }
}

/// Collects a report, one group at a time.
struct Builder<'a> {
    /// The reported policies that are valid and require a tag.
    policies: Vec<&'a Policy>,
    rows: Vec<Row>,
    /// One note for each thing that could not be judged.
    gaps: BTreeSet<String>,
}

impl<'a> Builder<'a> {
    fn new(fleet: &'a Fleet, is_reported: impl Fn(&str) -> bool) -> Result<Self> {
        let mut policies: Vec<&Policy> = Vec::new();
        for policy in fleet.policies.active() {
            if is_reported(&policy.name) && !policy.spec.required_tags.is_empty() {
                policies.push(policy);
            }
        }

        let mut gaps = BTreeSet::new();
        for (name, stored) in &fleet.policies.0 {
            if let Err(error) = &stored.policy
                && is_reported(name)
            {
                gaps.insert(format!("Policy {name} is invalid: {error}"));
            }
        }
        ensure!(
            !policies.is_empty() || !gaps.is_empty(),
            "no policy has requiredTags, so there is nothing to report"
        );

        if let Some(problem) = &fleet.snapshot.self_managed_problem
            && policies.iter().any(|it| it.selects_self_managed())
        {
            gaps.insert(format!("Self-managed groups are left out: {problem}"));
        }
        Ok(Self {
            policies,
            rows: Vec::new(),
            gaps,
        })
    }

    fn add_group(&mut self, report: &Report, instances: usize) {
        let node_group = &report.node_group;
        for policy in &self.policies {
            let Some(part) = report.parts.get(&policy.name) else {
                continue;
            };
            let was_judged = !part.required.is_empty();
            for problem in &part.problems {
                if !was_judged && problem.reason.is_error() {
                    let note = format!("Node group {node_group} is left out: {problem}");
                    self.gaps.insert(note);
                }
            }
            for judgement in &part.required {
                self.rows.push(Row {
                    node_group: node_group.clone(),
                    asg: report.asg.clone().unwrap_or_default(),
                    instances,
                    key: judgement.key.clone(),
                    verdict: judgement.verdict,
                    value: judgement.value.clone(),
                    want: judgement.want.clone(),
                    source: judgement.source,
                    policy: policy.name.clone(),
                });
            }
        }
    }
}
