//! Writing the priority ConfigMap. Every line that is due goes into one call.

use std::{collections::BTreeMap, time::Instant};

use super::call::Call;
use crate::{
    inventory::{AsgId, PriorityLines},
    plan::{FleetPlan, PriorityChange, StrayLine},
    policy::Policies,
    report::{Change, Problem, Reason},
};

/// A change to one line of the ConfigMap.
#[derive(Clone, Debug)]
pub(super) struct LineChange {
    /// `None` for a line that is for no ASG of the cluster.
    pub asg: Option<AsgId>,
    pub node_group: String,
    pattern: String,
    /// `None` removes the line.
    priority: Option<i32>,
    /// How users see it.
    pub change: Change,
}

impl LineChange {
    pub fn for_asg(id: &AsgId, asg_name: &str, node_group: &str, change: &PriorityChange) -> Self {
        Self {
            asg: Some(id.clone()),
            node_group: node_group.to_owned(),
            pattern: PriorityLines::pattern(asg_name),
            priority: change.want,
            change: change.as_change(),
        }
    }

    fn removing(stray: StrayLine) -> Self {
        Self {
            asg: None,
            node_group: match stray.was_for {
                Some((node_group, _)) => node_group,
                None => stray.pattern.clone(),
            },
            pattern: stray.pattern,
            priority: None,
            change: stray.change,
        }
    }
}

#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Idle,
    Writing(LinesInDoubt),
    /// The write may have arrived all the same. Nothing is written until a read shows whether it
    /// did.
    Failed(LinesInDoubt),
}

#[derive(Clone, Debug)]
struct LinesInDoubt {
    lines: Vec<LineChange>,
    /// What the policies of those lines are told meanwhile.
    problem: Problem,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PrioritySync {
    phase: Phase,
    last_write_ended: Option<Instant>,
    due: BTreeMap<AsgId, LineChange>,
    stray: Vec<LineChange>,
    /// The text of the last read has yet to be compared with what the controller would write.
    needs_comparing: bool,
}

impl PrioritySync {
    /// Returns whether a read that began then shows our last write. If not, it must not be used.
    pub fn take_in_read(&mut self, began: Option<Instant>) -> bool {
        let is_too_early = match (began, self.last_write_ended) {
            (Some(began), Some(write_ended)) => began < write_ended,
            _ => false,
        };
        let is_usable = !is_too_early && !matches!(self.phase, Phase::Writing(_));
        if is_usable {
            self.phase = Phase::Idle;
        }
        self.needs_comparing = is_usable;
        is_usable
    }

    /// Each ASG says again what is due for it when it is next planned.
    pub fn forget_due_lines(&mut self) {
        self.due.clear();
    }

    pub fn set_stray_lines(&mut self, stray: Vec<StrayLine>) {
        self.stray = stray.into_iter().map(LineChange::removing).collect();
    }

    pub fn set_due(&mut self, asg: &AsgId, line: Option<LineChange>) {
        match line {
            Some(line) => self.due.insert(asg.clone(), line),
            None => self.due.remove(asg),
        };
    }

    /// Why the ASG's line may not be as it was read.
    pub fn doubt_about(&self, asg: &AsgId) -> Option<&Problem> {
        let (Phase::Writing(doubt) | Phase::Failed(doubt)) = &self.phase else {
            return None;
        };
        let is_among_them = doubt.lines.iter().any(|it| it.asg.as_ref() == Some(asg));
        is_among_them.then_some(&doubt.problem)
    }

    pub fn next_call(&mut self, plan: FleetPlan, latest_policies: &Policies) -> Option<Call> {
        let read = plan.snapshot.priorities.as_ref().ok()?;
        if !matches!(self.phase, Phase::Idle) || read.foreign_in.is_some() {
            return None;
        }
        let is_unedited = |policy: &str| plan.policies.is_unchanged_in(latest_policies, policy);
        let due: Vec<_> = self
            .due
            .values()
            .chain(&self.stray)
            .filter(|line| is_unedited(&line.change.policy))
            .cloned()
            .collect();
        // Text that is not as the controller would write it is replaced, even if no line changes.
        let may_need_tidying = std::mem::take(&mut self.needs_comparing)
            && read.version.is_some()
            && plan
                .policy_that_tidies_priorities()
                .is_some_and(|it| is_unedited(&it.name));
        if due.is_empty() && !may_need_tidying {
            return None;
        }

        let mut lines = read.lines.clone();
        for line in &due {
            match line.priority {
                Some(priority) => lines.0.insert(line.pattern.clone(), priority),
                None => lines.0.remove(&line.pattern),
            };
        }
        if lines.to_string() == read.text {
            return None;
        }
        self.phase = Phase::Writing(LinesInDoubt {
            lines: due,
            problem: Problem::new(
                Reason::Progressing,
                "The priority ConfigMap is being written.",
            ),
        });
        Some(Call::WritePriorities {
            lines,
            version: read.version.clone(),
        })
    }

    /// Returns the lines that the write held.
    pub fn call_ended(&mut self, failure: Option<Problem>, now: Instant) -> Vec<LineChange> {
        self.last_write_ended = Some(now);
        let Phase::Writing(LinesInDoubt { lines, .. }) = std::mem::take(&mut self.phase) else {
            return Vec::new();
        };
        if let Some(problem) = failure {
            self.phase = Phase::Failed(LinesInDoubt {
                lines: lines.clone(),
                problem,
            });
        }
        lines
    }
}
