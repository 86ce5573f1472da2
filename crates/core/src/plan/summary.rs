//! A policy's status, from the reports of all groups.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    api::{Drift, Finding, GroupState, PolicyStatus, limits::REPORTED},
    inventory::Snapshot,
    policy::{Policies, StoredPolicy},
    report::{Part, Problem, Reason, Report, Severity, counted, some_of},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// How many matched groups are in each state.
    pub groups: BTreeMap<GroupState, usize>,
    /// The first entries of `drift_count`.
    pub drift: Vec<Drift>,
    pub drift_count: usize,
    pub findings: Vec<Finding>,
    /// Findings that can keep a group at zero.
    pub warnings: usize,
    /// The reason and message of the Ready condition, true or false.
    pub verdict: Problem,
    /// Something could not be read or written, so that no drift does not mean no drift.
    unsure: bool,
    /// `None` if the policy requires no tag.
    compliance: Option<Tally>,
}

/// The groups, by what is known of their required tags.
#[derive(Clone, Debug, Default, PartialEq)]
struct Tally {
    /// The worst finding.
    fault: Option<Reason>,
    at_fault: usize,
    is_complete: bool,
}

impl Tally {
    fn new(parts: &[(&Report, &Part)]) -> Self {
        let fault = |part: &Part| {
            let reasons = part.problems.iter().map(|problem| problem.reason);
            reasons
                .filter(|reason| {
                    matches!(reason, Reason::ValueNotAllowed | Reason::RequiredTagMissing)
                })
                .min()
        };
        let faults = parts.iter().filter_map(|(_, part)| fault(part));
        let is_unread = |part: &Part| {
            part.matched && part.required.is_empty() && part.state() != GroupState::Pending
        };
        Self {
            fault: faults.clone().min(),
            at_fault: faults.count(),
            is_complete: !parts.iter().any(|it| is_unread(it.1)),
        }
    }
}

/// Summarises every policy, from the reports on a snapshot or from why there is none.
pub fn summarise(
    policies: &Policies,
    read: Result<(&Snapshot, &[&Report]), &Problem>,
) -> BTreeMap<String, Summary> {
    let mut parts: BTreeMap<&str, Vec<(&Report, &Part)>> = BTreeMap::new();
    for report in read.map(|(_, reports)| reports).unwrap_or_default() {
        for (policy, part) in &report.parts {
            parts.entry(policy).or_default().push((report, part));
        }
    }
    let summary = |name: &str, stored: &StoredPolicy| match (&stored.policy, read) {
        (Err(invalid), _) => Summary::blind(Problem::new(
            Reason::InvalidSpec,
            format!("{invalid}. Until this is mended, the policy changes no tag."),
        )),
        (Ok(policy), Err(problem)) => Summary {
            compliance: policy.required_tags.first().map(|_| Tally::default()),
            ..Summary::blind(problem.clone())
        },
        (Ok(policy), Ok((snapshot, all))) => {
            let parts = parts.get(name).map_or(&[][..], Vec::as_slice);
            let mut summary = Summary::new(stored, parts, all);
            let unlisted = snapshot
                .self_managed_problem
                .as_ref()
                .filter(|_| policy.selects_self_managed());
            summary.compliance = policy.required_tags.first().map(|_| Tally::new(parts));
            for tally in &mut summary.compliance {
                tally.is_complete &= unlisted.is_none();
            }
            match unlisted.filter(|problem| problem.reason < summary.verdict.reason) {
                Some(problem) => Summary {
                    verdict: problem.clone(),
                    unsure: true,
                    ..summary
                },
                None => summary,
            }
        }
    };
    policies
        .0
        .iter()
        .map(|(name, stored)| (name.clone(), summary(name, stored)))
        .collect()
}

impl Summary {
    fn blind(verdict: Problem) -> Self {
        Self {
            groups: BTreeMap::new(),
            drift: vec![],
            drift_count: 0,
            findings: vec![],
            warnings: 0,
            verdict,
            unsure: true,
            compliance: None,
        }
    }

    fn new(stored: &StoredPolicy, parts: &[(&Report, &Part)], all: &[&Report]) -> Self {
        // EKS may list more than one ASG for a group, which still counts once.
        let mut states: BTreeMap<&str, GroupState> = BTreeMap::new();
        for (report, part) in parts.iter().filter(|(_, part)| part.matched) {
            let state = states
                .entry(&report.node_group)
                .or_insert(GroupState::InSync);
            *state = part.state().max(*state);
        }
        let mut groups = BTreeMap::new();
        for state in states.values() {
            *groups.entry(*state).or_default() += 1;
        }

        let mut problems: Vec<_> = parts
            .iter()
            .flat_map(|(report, part)| part.problems.iter().map(move |p| (p, *report)))
            .collect();
        problems.sort_by_key(|(problem, report)| (problem.reason, &report.node_group));
        let drift = parts.iter().flat_map(|(_, part)| &part.drift);
        let drift_count = parts.iter().map(|(_, part)| part.drift_count()).sum();
        Self {
            groups,
            drift: drift.take(REPORTED).cloned().collect(),
            drift_count,
            findings: problems
                .iter()
                .take(REPORTED)
                .map(|(problem, report)| report.finding(problem))
                .collect(),
            warnings: problems
                .iter()
                .filter(|(problem, _)| problem.reason.severity() == Severity::Warning)
                .count(),
            verdict: verdict(stored, parts, states.len(), drift_count, all),
            compliance: None,
            unsure: problems.iter().any(|(problem, _)| {
                problem.reason.is_fault() || problem.reason == Reason::Progressing
            }),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.verdict.reason.severity() == Severity::Ready
    }

    /// `before` with this summary in place. A condition keeps its time for as long as it keeps its status.
    pub fn status(&self, before: &PolicyStatus, generation: i64, now: Timestamp) -> PolicyStatus {
        let condition = |type_: &str, status: Option<bool>, reason: String, message: &str| {
            let status = status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
            let unchanged = before
                .conditions
                .iter()
                .find(|old| old.type_ == type_ && old.status == status);
            Condition {
                type_: type_.to_owned(),
                status: status.to_owned(),
                reason,
                message: message.to_owned(),
                observed_generation: Some(generation),
                last_transition_time: unchanged
                    .map_or(Time(now), |old| old.last_transition_time.clone()),
            }
        };
        let (reason, message) = (&self.verdict.reason, &self.verdict.message());
        let abnormal = |type_, holds| {
            condition(
                type_,
                Some(holds),
                reason.to_string(),
                if holds { message } else { "" },
            )
        };
        let drifted = match self.drift_count {
            0 if self.unsure => condition("Drifted", None, reason.to_string(), message),
            0 => condition("Drifted", Some(false), "NoDrift".to_owned(), ""),
            count => condition(
                "Drifted",
                Some(true),
                "TagsDiffer".to_owned(),
                &to_make(count),
            ),
        };
        let compliant = self.compliance.as_ref().map(|tally| match tally.fault {
            Some(fault) => {
                let groups = counted(tally.at_fault, "node group");
                let message = format!(
                    "A required tag is missing or not allowed on {groups}. To list them, run: nodegroup-tagger report"
                );
                condition("Compliant", Some(false), fault.to_string(), &message)
            }
            None if tally.is_complete => condition("Compliant", Some(true), "RequiredTagsPresent".to_owned(), ""),
            None => condition("Compliant", None, reason.to_string(), message),
        });
        let stalled = *reason == Reason::InvalidSpec;
        let count = |state| self.groups.get(&state).map_or(0, |count| *count as i32);
        PolicyStatus {
            observed_generation: generation,
            matched: self.groups.values().sum::<usize>() as i32,
            failed: count(GroupState::Failed),
            pending: count(GroupState::Pending),
            drifted: count(GroupState::Drifted),
            in_sync: count(GroupState::InSync),
            warnings: Some(self.warnings as i32),
            drift: self.drift.clone(),
            findings: self.findings.clone(),
            conditions: [
                condition("Ready", Some(self.is_ready()), reason.to_string(), message),
                drifted,
                abnormal("Reconciling", !self.is_ready() && !stalled),
                abnormal("Stalled", stalled),
            ]
            .into_iter()
            .chain(compliant)
            .collect(),
            ..before.clone()
        }
    }
}

fn to_make(changes: usize) -> String {
    format!(
        "{} not made; see status.drift.",
        counted(changes, "wanted change")
    )
}

fn verdict(
    stored: &StoredPolicy,
    parts: &[(&Report, &Part)],
    matched: usize,
    drift: usize,
    all: &[&Report],
) -> Problem {
    let enforced = stored.enforces();
    let blocking = parts
        .iter()
        .flat_map(|(report, part)| part.blockers().map(|problem| (problem, &report.node_group)));
    if let Some((problem, group)) = blocking.min_by_key(|(problem, group)| (problem.reason, *group))
    {
        problem.prefixed(format!("node group {group}"))
    } else if stored.deleting {
        Problem::new(Reason::Progressing, "Releasing this policy's tags.")
    } else if enforced && drift > 0 {
        Problem::new(Reason::Progressing, to_make(drift))
    } else if all.is_empty() {
        Problem::new(Reason::NoNodeGroups, "The cluster has no node groups.")
    } else if matched == 0 {
        let names = some_of(all.iter().map(|report| &report.node_group));
        Problem::new(
            Reason::NoNodeGroups,
            format!("The selector matches no node group. The cluster has {names}."),
        )
    } else if enforced {
        Problem::new(
            Reason::InSync,
            format!("{} in sync.", counted(matched, "node group")),
        )
    } else {
        let (groups, differences) = (counted(matched, "node group"), counted(drift, "difference"));
        Problem::new(
            Reason::Audited,
            format!("{groups} read, with {differences} from the policy."),
        )
    }
}
