//! Sums up the reports of all groups for each policy.

use std::collections::{BTreeMap, BTreeSet};

use super::hold::Approval;
use crate::{
    api::{Drift, Finding, GroupState, ResourceKind, limits::REPORTED},
    inventory::Snapshot,
    policy::{Policies, Policy, StoredPolicy},
    report::{PolicyPart, Problem, Reason, Report, Severity, counted, some_of},
};

/// All that a policy's status is made from.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// How many of the selected groups are in each state.
    pub groups: BTreeMap<GroupState, usize>,
    /// The first entries of the `drift_count` that there are.
    pub drift: Vec<Drift>,
    pub drift_count: usize,

    /// The first problems, worst first.
    pub problems: Vec<GroupProblem>,
    /// How many problems could leave a group stuck at zero.
    pub warnings: usize,
    /// The reason and message of the Ready condition, whether that is true or false.
    pub readiness: Problem,
    /// Something could not be read or written, so there may be drift that was not seen.
    pub(super) may_have_unseen_drift: bool,
    /// `None` if the policy requires no tag.
    pub(super) compliance: Option<ComplianceSummary>,
    /// The approval code of the spec, if that is let through under `--max-changed-groups`.
    pub(super) code_let_through: Option<String>,
    /// `None` if the policy has no node template, or the fleet was not read.
    pub(super) is_watching_pods: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupProblem {
    pub node_group: String,
    pub problem: Problem,
}

impl GroupProblem {
    pub fn as_finding(&self) -> Finding {
        Finding {
            node_group: self.node_group.clone(),
            reason: self.problem.reason.to_string(),
            message: self.problem.message(),
        }
    }
}

/// What is known of a policy's required tags over all its groups.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ComplianceSummary {
    pub worst_reason: Option<Reason>,
    /// The groups whose ASG does not comply.
    pub groups_not_complying: usize,
    pub resources_not_complying: usize,
    /// The kinds of resource that were checked besides the ASGs.
    pub also_covers: BTreeSet<ResourceKind>,
    pub all_were_checked: bool,
}

/// One policy's part of one group's report.
struct GroupPart<'a> {
    node_group: &'a str,
    part: &'a PolicyPart,
}

/// `read` is a snapshot with the reports on it, or else the reason why there is no snapshot.
pub fn summarise(
    policies: &Policies,
    read: Result<(&Snapshot, &[&Report]), &Problem>,
) -> BTreeMap<String, Summary> {
    let mut parts_by_policy = BTreeMap::<&str, Vec<GroupPart>>::new();
    if let Ok((_, reports)) = read {
        for report in reports {
            let node_group = &report.node_group;
            for (policy, part) in &report.parts {
                let parts = parts_by_policy.entry(policy).or_default();
                parts.push(GroupPart { node_group, part });
            }
        }
    }

    let mut summaries = BTreeMap::new();
    for (name, stored) in &policies.0 {
        let parts = parts_by_policy.remove(name.as_str()).unwrap_or_default();
        let mut summary = summarise_policy(stored, &parts, read);
        if !stored.awaits_approval() {
            summary.code_let_through = stored.code_to_let_through().cloned();
        }
        summaries.insert(name.clone(), summary);
    }
    summaries
}

fn summarise_policy(
    stored: &StoredPolicy,
    parts: &[GroupPart],
    read: Result<(&Snapshot, &[&Report]), &Problem>,
) -> Summary {
    let policy = match &stored.policy {
        Ok(policy) => policy,
        Err(invalid) => {
            let message = format!("{invalid}. Until this is fixed, the policy changes no tag.");
            return Summary::without_groups(Problem::new(Reason::InvalidSpec, message));
        }
    };
    let requires_tags = !policy.required_tags.is_empty();
    let (snapshot, all_reports) = match read {
        Ok(read) => read,
        Err(problem) => {
            let mut summary = Summary::without_groups(problem.clone());
            summary.compliance = requires_tags.then(ComplianceSummary::default);
            return summary;
        }
    };

    let mut summary = Summary::of_groups(stored, parts, all_reports);
    summary.compliance = requires_tags.then(|| compliance(policy, parts));
    if policy.node_template.is_some() {
        summary.is_watching_pods = Some(snapshot.pending_pods.value().is_some());
    }
    if policy.selects_self_managed()
        && let Some(unlisted) = &snapshot.self_managed_problem
    {
        if let Some(compliance) = &mut summary.compliance {
            compliance.all_were_checked = false;
        }
        // Reasons are ordered from the worst to the mildest.
        if unlisted.reason < summary.readiness.reason {
            summary.readiness = unlisted.clone();
            summary.may_have_unseen_drift = true;
        }
    }
    summary
}

impl Summary {
    fn without_groups(readiness: Problem) -> Self {
        Self {
            groups: BTreeMap::new(),
            drift: Vec::new(),
            drift_count: 0,

            problems: Vec::new(),
            warnings: 0,
            readiness,
            may_have_unseen_drift: true,
            compliance: None,
            code_let_through: None,
            is_watching_pods: None,
        }
    }

    fn of_groups(stored: &StoredPolicy, parts: &[GroupPart], all_reports: &[&Report]) -> Self {
        let groups = count_groups_by_state(parts);
        let drift_count = parts.iter().map(|it| it.part.drift_count()).sum();
        let all_drift = parts.iter().flat_map(|it| &it.part.drift);

        let mut problems = Vec::new();
        let mut warnings = 0;
        let mut may_have_unseen_drift = false;
        for GroupPart { node_group, part } in parts {
            for problem in &part.problems {
                problems.push((*node_group, problem));
                if problem.reason.severity() == Severity::Warning {
                    warnings += 1;
                }
                if problem.reason.is_error() || problem.reason == Reason::Progressing {
                    may_have_unseen_drift = true;
                }
            }
        }
        problems.sort_by_key(|(node_group, problem)| (problem.reason, *node_group));
        let first_problems: Vec<_> = problems
            .into_iter()
            .take(REPORTED)
            .map(|(node_group, problem)| GroupProblem {
                node_group: node_group.to_owned(),
                problem: problem.clone(),
            })
            .collect();

        let selected = groups.values().sum();
        Self {
            groups,
            drift: all_drift.take(REPORTED).cloned().collect(),
            drift_count,

            problems: first_problems,
            warnings,
            readiness: worst_blocker(parts)
                .unwrap_or_else(|| progress(stored, selected, drift_count, all_reports)),
            may_have_unseen_drift,
            compliance: None,
            code_let_through: None,
            is_watching_pods: None,
        }
    }

    /// Adds the answer for a policy that waits for approval.
    pub(crate) fn take_in(&mut self, approval: &Approval, stored: &StoredPolicy) {
        match approval {
            Approval::LetThrough => self.code_let_through = stored.code_to_let_through().cloned(),
            Approval::Held(hold) => self.readiness = hold.problem(),
            Approval::Undecided => {}
        }
    }

    pub fn is_ready(&self) -> bool {
        self.readiness.reason.severity() == Severity::Ready
    }
}

fn count_groups_by_state(parts: &[GroupPart]) -> BTreeMap<GroupState, usize> {
    // EKS may list more than one ASG for a group. The group counts once, with the worst state.
    let mut worst_by_group = BTreeMap::new();
    for GroupPart { node_group, part } in parts {
        if part.matched {
            let worst = worst_by_group
                .entry(node_group)
                .or_insert(GroupState::InSync);
            *worst = part.state().max(*worst);
        }
    }
    let mut counts = BTreeMap::new();
    for state in worst_by_group.into_values() {
        *counts.entry(state).or_default() += 1;
    }
    counts
}

fn compliance(policy: &Policy, parts: &[GroupPart]) -> ComplianceSummary {
    let mut summary = ComplianceSummary {
        all_were_checked: true,
        also_covers: policy.spec.also_tag.iter().copied().collect(),
        ..ComplianceSummary::default()
    };
    let mut reasons = BTreeSet::new();
    for GroupPart { part, .. } in parts {
        let worst_of_asg = part
            .problems
            .iter()
            .map(|problem| problem.reason)
            .filter(|it| matches!(it, Reason::ValueNotAllowed | Reason::RequiredTagMissing))
            .min();
        reasons.extend(worst_of_asg);
        summary.groups_not_complying += usize::from(worst_of_asg.is_some());

        let resources = part.on_resources;
        summary.resources_not_complying += resources.not_complying;
        if resources.has_a_refused_value {
            reasons.insert(Reason::ValueNotAllowed);
        } else if resources.not_complying > 0 {
            reasons.insert(Reason::RequiredTagMissing);
        }

        // A group that has no ASG yet has nothing to check.
        let was_not_judged =
            part.matched && part.required.is_empty() && part.state() != GroupState::Pending;
        if was_not_judged || resources.some_were_not_read {
            summary.all_were_checked = false;
        }
    }
    summary.worst_reason = reasons.first().copied();
    summary
}

/// The worst of the problems that keep the policy from being Ready.
fn worst_blocker(parts: &[GroupPart]) -> Option<Problem> {
    let (node_group, problem) = parts
        .iter()
        .flat_map(|it| it.part.blockers().map(|problem| (it.node_group, problem)))
        .min_by_key(|(node_group, problem)| (problem.reason, *node_group))?;
    Some(problem.prefixed(format!("node group {node_group}")))
}

/// How far a policy has got that nothing blocks.
fn progress(
    stored: &StoredPolicy,
    selected: usize,
    drift_count: usize,
    all_reports: &[&Report],
) -> Problem {
    if stored.deleting {
        return Problem::new(
            Reason::Progressing,
            "Removing this policy's tags, and putting back the values that it overwrote.",
        );
    }
    if stored.awaits_approval() {
        return Problem::new(
            Reason::Progressing,
            "Counting the groups that this spec changes.",
        );
    }
    if stored.enforces() && drift_count > 0 {
        return Problem::new(Reason::Progressing, changes_not_made(drift_count));
    }
    if all_reports.is_empty() {
        return Problem::new(Reason::NoNodeGroups, "The cluster has no node groups.");
    }
    if selected == 0 {
        let names = some_of(all_reports.iter().map(|report| &report.node_group));
        let message = format!("The selector matches no node group. The cluster has {names}.");
        return Problem::new(Reason::NoNodeGroups, message);
    }
    let groups = counted(selected, "node group");
    if stored.enforces() {
        return Problem::new(Reason::InSync, format!("{groups} in sync."));
    }
    let differences = counted(drift_count, "difference");
    let message = format!("{groups} read, with {differences} from the policy.");
    Problem::new(Reason::Audited, message)
}

pub(super) fn changes_not_made(count: usize) -> String {
    format!(
        "{} not made; see status.drift.",
        counted(count, "wanted change")
    )
}
