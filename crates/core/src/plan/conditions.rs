//! Turns a policy's summary into its status and conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::summary::{ComplianceSummary, GroupProblem, Summary, changes_not_made};
use crate::{
    api::{GroupState, PolicyStatus, ResourceKind, limits},
    report::{Problem, Reason, counted},
};

/// A condition without its type, time and generation.
struct Answer {
    status: &'static str,
    reason: String,
    message: String,
}

impl Answer {
    fn new(holds: bool, reason: impl ToString, message: impl ToString) -> Self {
        Self {
            status: if holds { "True" } else { "False" },
            reason: reason.to_string(),
            message: message.to_string(),
        }
    }
}

impl Summary {
    /// The status `before`, with this summary in place.
    pub fn status(&self, before: &PolicyStatus, generation: i64, now: Timestamp) -> PolicyStatus {
        let mut conditions = Vec::new();
        for (kind, answer) in self.answers() {
            // A condition keeps its time for as long as it keeps its status.
            let unchanged = before
                .conditions
                .iter()
                .find(|old| old.type_ == kind && old.status == answer.status);
            conditions.push(Condition {
                type_: kind.to_owned(),
                status: answer.status.to_owned(),
                reason: answer.reason,
                message: answer.message,
                observed_generation: Some(generation),
                last_transition_time: match unchanged {
                    Some(old) => old.last_transition_time.clone(),
                    None => Time(now),
                },
            });
        }

        let count = |state| self.groups.get(&state).map_or(0, |count| *count as i32);
        PolicyStatus {
            observed_generation: generation,
            let_through: self.codes_let_through(before),
            matched: self.groups.values().sum::<usize>() as i32,
            failed: count(GroupState::Failed),
            pending: count(GroupState::Pending),
            drifted: count(GroupState::Drifted),
            in_sync: count(GroupState::InSync),
            warnings: Some(self.warnings as i32),
            watching_pods: self.is_watching_pods,
            drift: self.drift.clone(),
            findings: self.problems.iter().map(GroupProblem::as_finding).collect(),
            conditions,
            ..before.clone()
        }
    }

    /// The present spec's code goes first, so that it is never the one to be dropped.
    fn codes_let_through(&self, before: &PolicyStatus) -> Vec<String> {
        let mut codes = before.let_through.clone();
        if let Some(code) = &self.code_let_through {
            codes.retain(|earlier| earlier != code);
            codes.insert(0, code.clone());
            codes.truncate(limits::LET_THROUGH);
        }
        codes
    }

    /// The problems that the status `before` did not have, leaving out those that pass by
    /// themselves. Each group's problem names its group.
    pub fn problems_not_in(&self, before: &PolicyStatus) -> Vec<Problem> {
        let mut new = Vec::new();
        for of_group in &self.problems {
            if !before.findings.contains(&of_group.as_finding()) {
                let GroupProblem {
                    node_group,
                    problem,
                } = of_group;
                new.push(problem.prefixed(format!("node group {node_group}")));
            }
        }

        let reason = self.readiness.reason;
        let is_of_whole_policy =
            !self.is_ready() && self.problems.iter().all(|it| it.problem.reason != reason);
        let ready_before = before.conditions.iter().find(|it| it.type_ == "Ready");
        let was_known = ready_before.is_some_and(|it| it.message == self.ready_message());
        if is_of_whole_policy && !was_known {
            new.push(self.readiness.clone());
        }
        new.retain(|problem| !matches!(problem.reason, Reason::Pending | Reason::Progressing));
        new
    }

    /// The text of a failed call promises no retry, because the commands print it too.
    fn ready_message(&self) -> String {
        let message = self.readiness.message();
        match self.readiness.reason {
            Reason::Throttled | Reason::Unreachable | Reason::AwsError => {
                format!("{message} The call will be tried again.")
            }
            _ => message,
        }
    }

    fn answers(&self) -> Vec<(&'static str, Answer)> {
        // Waiting helps neither of these, so a deployment tool should stop at once and say why.
        let is_stalled = matches!(
            self.readiness.reason,
            Reason::InvalidSpec | Reason::NeedsApproval
        );
        let is_reconciling = !self.is_ready() && !is_stalled;
        let mut answers = vec![
            (
                "Ready",
                Answer::new(self.is_ready(), self.readiness.reason, self.ready_message()),
            ),
            ("Drifted", self.drifted()),
            ("Reconciling", self.explained_if(is_reconciling)),
            ("Stalled", self.explained_if(is_stalled)),
        ];
        if let Some(compliance) = &self.compliance {
            answers.push(("Compliant", self.compliant(compliance)));
        }
        answers
    }

    fn explained_if(&self, holds: bool) -> Answer {
        if holds {
            Answer::new(true, self.readiness.reason, &self.readiness)
        } else {
            Answer::new(false, self.readiness.reason, "")
        }
    }

    fn unknown(&self) -> Answer {
        Answer {
            status: "Unknown",
            ..self.explained_if(true)
        }
    }

    fn drifted(&self) -> Answer {
        if self.drift_count > 0 {
            Answer::new(true, "TagsDiffer", changes_not_made(self.drift_count))
        } else if self.may_have_unseen_drift {
            self.unknown()
        } else {
            Answer::new(false, "NoDrift", "")
        }
    }

    fn compliant(&self, compliance: &ComplianceSummary) -> Answer {
        match compliance.worst_reason {
            Some(reason) => Answer::new(false, reason, describe_violations(compliance)),
            None if compliance.all_were_checked => {
                Answer::new(true, "RequiredTagsPresent", describe_coverage(compliance))
            }
            None => self.unknown(),
        }
    }
}

fn describe_violations(compliance: &ComplianceSummary) -> String {
    let groups = counted(compliance.groups_not_complying, "node group");
    if compliance.resources_not_complying == 0 {
        return format!(
            "A required tag is missing or not allowed on {groups}. \
             To list them, run: nodegroup-tagger report"
        );
    }
    let mut places = counted(compliance.resources_not_complying, "resource");
    if compliance.groups_not_complying > 0 {
        places = format!("{groups} and on {places}");
    }
    format!(
        "A required tag is missing or not allowed on {places} covered by alsoTag. To tag those \
         resources, the controller's IAM role needs the permissions from `nodegroup-tagger \
         iam-policy --also-tag`. To list instances and volumes, run: nodegroup-tagger report \
         --resources"
    )
}

fn describe_coverage(compliance: &ComplianceSummary) -> String {
    let mut covered = Vec::new();
    for kind in &compliance.also_covers {
        covered.push(match kind {
            ResourceKind::Instances => "their instances",
            ResourceKind::Volumes => "the instances' own volumes",
            ResourceKind::NetworkInterfaces => "the instances' network interfaces",
        });
    }
    let coverage = match covered.split_last() {
        None => "Only the ASGs were checked, and they".to_owned(),
        Some((last, others)) => {
            let others: String = others.iter().map(|kind| format!(", {kind}")).collect();
            format!("The ASGs{others} and {last} were checked, and")
        }
    };
    format!(
        "{coverage} have the required tags. To check every instance and volume, \
         run: nodegroup-tagger report --resources"
    )
}
