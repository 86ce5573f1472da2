//! A plan as users see it. Serialized, this is `-o json`, whose fields keep their names and
//! meaning.

use nodegroup_tagger_core::{
    api::{DriftKind, Source, Tag},
    plan::{Approval, FleetPlan, StrayLine, summarise},
    policy::Globs,
    report::{Change, PolicyPart, Purpose, Reason, Report, Severity},
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    format_version: u32,
    cluster: String,
    /// It is false if something that a policy needs could not be read.
    pub complete: bool,
    pub node_groups: Vec<Group>,
    /// The policies that `--max-changed-groups` would hold.
    pub needs_approval: Vec<HeldPolicy>,
    pub notes: Vec<String>,
    pub total: Total,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldPolicy {
    pub policy: String,
    /// How many groups its spec would change.
    pub node_groups: usize,
    pub code: String,
    #[serde(skip)]
    pub explanation: String,
}

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    pub asg: Option<String>,
    pub changes: Vec<Entry>,
    /// What policies in Audit would change.
    pub audited: Vec<Entry>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Action {
    Add,
    Change,
    Remove,
}

/// One change of one tag.
#[derive(Serialize)]
pub struct Entry {
    pub action: Action,
    /// An EC2 id or the priority ConfigMap's name. `None` means the ASG.
    pub resource: Option<String>,
    pub key: String,
    pub before: Option<Tag>,
    pub after: Option<Tag>,
    pub policy: String,
    pub source: Source,
    /// If true, the policy gives the key up, and `after` is the tag from before the policy.
    pub release: bool,
    /// The tag is wanted only because a pod has asked for its label.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub requested: bool,
}

#[derive(Serialize)]
pub struct Finding {
    pub policy: String,
    pub reason: &'static str,
    pub message: String,
    /// The required key, if the finding only says that its value has yet to be written.
    #[serde(skip)]
    unwritten_key: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Total {
    pub add: usize,
    pub change: usize,
    pub remove: usize,
    pub audited: usize,
    /// How many findings keep a wanted tag from being written.
    pub blocked: usize,
}

impl View {
    /// `chosen_groups` are the globs of `--node-group`. If there are any, the snapshot holds only
    /// the groups that they match.
    pub fn new(plan: FleetPlan, mut notes: Vec<String>, chosen_groups: &Globs) -> Self {
        let is_whole_fleet = chosen_groups.is_empty();
        let mut node_groups = Vec::new();
        let mut reports = Vec::new();
        for unplanned in plan.unplanned() {
            if is_whole_fleet || chosen_groups.matches(&unplanned.report.node_group) {
                node_groups.push(Group::without_changes(&unplanned.report));
                reports.push(unplanned.report);
            }
        }
        for asg_plan in plan.for_each_asg() {
            let afterwards = asg_plan.changes.afterwards.clone();
            let mut group = Group {
                changes: sorted_entries(asg_plan.changes.all().chain(afterwards)),
                audited: sorted_entries(asg_plan.audited()),
                ..Group::without_changes(&asg_plan.report)
            };
            for entry in group.changes.iter_mut().chain(&mut group.audited) {
                entry.requested = !entry.release && asg_plan.is_requested(&entry.key);
            }
            node_groups.push(group);
            reports.push(asg_plan.report);
        }
        // The priority lines of groups that were left out of the snapshot would all look stray.
        if is_whole_fleet {
            node_groups.extend(plan.stray_lines().into_iter().map(Group::of_stray_line));
        }
        node_groups.sort_by(|a, b| (&a.name, &a.asg).cmp(&(&b.name, &b.asg)));

        let mut complete = !reports.iter().any(has_an_error);
        if plan.policies.0.is_empty() {
            notes.push("There is no policy. Name a file of them with -f.".to_owned());
        }
        if let Some(problem) = &plan.snapshot.self_managed_problem
            && plan.policies.need_self_managed()
        {
            notes.push(problem.to_string());
            complete = false;
        }
        notes.extend(notes_on_idle_policies(plan, &reports, is_whole_fleet));

        Self {
            format_version: 1,
            cluster: plan.snapshot.cluster.name.clone(),
            complete,
            total: Total::new(&node_groups, &reports),
            node_groups,
            needs_approval: Vec::new(),
            notes,
        }
    }

    pub fn add_holds(&mut self, plan: FleetPlan) {
        for approval in plan.approvals().into_values() {
            if let Approval::Held(hold) = approval {
                self.needs_approval.push(HeldPolicy {
                    explanation: hold.explanation(),
                    policy: hold.policy,
                    node_groups: hold.node_groups,
                    code: hold.code,
                });
            }
        }
    }
}

fn has_an_error(report: &Report) -> bool {
    let mut problems = report.parts.values().flat_map(|part| &part.problems);
    problems.any(|problem| problem.reason.is_error())
}

/// Names each policy that does nothing, because it is invalid or selects no group.
fn notes_on_idle_policies(
    plan: FleetPlan,
    reports: &[Report],
    is_whole_fleet: bool,
) -> Vec<String> {
    let reports: Vec<&Report> = reports.iter().collect();
    let mut notes = Vec::new();
    for (policy, summary) in summarise(plan.policies, Ok((plan.snapshot, &reports))) {
        let is_idle = match summary.readiness.reason {
            Reason::InvalidSpec => true,
            // The policy may select groups that --node-group leaves out.
            Reason::NoNodeGroups => is_whole_fleet,
            _ => false,
        };
        if is_idle {
            notes.push(format!("Policy {policy}: {}", summary.readiness));
        }
    }
    notes
}

impl Group {
    fn without_changes(report: &Report) -> Self {
        let mut findings = Vec::new();
        for (policy, part) in &report.parts {
            for problem in &part.problems {
                let mut required = part.required.iter();
                let unwritten = required.find(|it| it.not_written_yet().as_ref() == Some(problem));
                findings.push(Finding {
                    policy: policy.clone(),
                    reason: problem.reason.into(),
                    message: problem.message(),
                    unwritten_key: unwritten.map(|judgement| judgement.key.clone()),
                });
            }
        }
        Self {
            name: report.node_group.clone(),
            asg: report.asg.clone(),
            changes: Vec::new(),
            audited: Vec::new(),
            findings,
        }
    }

    /// Leaves out each finding that only says that a tag is missing which the plan adds.
    pub fn findings_to_show(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| {
            let key = finding.unwritten_key.as_deref();
            !key.is_some_and(|key| self.writes_to_the_asg(key))
        })
    }

    fn writes_to_the_asg(&self, key: &str) -> bool {
        let mut entries = self.changes.iter().chain(&self.audited);
        entries.any(|it| it.resource.is_none() && it.key == key && it.after.is_some())
    }

    /// Shows the removal of a priority line whose ASG is gone. If no state tells which group the
    /// line was for, the line's pattern stands in for the name.
    fn of_stray_line(line: StrayLine) -> Self {
        let (name, asg) = match line.was_for {
            Some((node_group, asg)) => (node_group, Some(asg)),
            None => (line.pattern, None),
        };
        Self {
            name,
            asg,
            changes: vec![Entry::from(line.change)],
            audited: Vec::new(),
            findings: Vec::new(),
        }
    }
}

fn sorted_entries(changes: impl Iterator<Item = Change>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = changes.map(Entry::from).collect();
    entries.sort_by(|a, b| (&a.resource, &a.key).cmp(&(&b.resource, &b.key)));
    entries
}

impl From<Change> for Entry {
    fn from(change: Change) -> Self {
        let action = match change.kind() {
            DriftKind::Missing => Action::Add,
            DriftKind::Changed | DriftKind::Propagation => Action::Change,
            DriftKind::Stale => Action::Remove,
        };
        Self {
            action,
            resource: change.resource,
            key: change.key,
            before: change.found,
            after: change.want,
            policy: change.policy,
            source: change.source,
            release: change.purpose == Purpose::Release,
            requested: false,
        }
    }
}

impl Total {
    fn new(node_groups: &[Group], reports: &[Report]) -> Self {
        let mut total = Self::default();
        for group in node_groups {
            for entry in &group.changes {
                match entry.action {
                    Action::Add => total.add += 1,
                    Action::Change => total.change += 1,
                    Action::Remove => total.remove += 1,
                }
            }
            total.audited += group.audited.len();
        }
        for report in reports {
            for problem in report.parts.values().flat_map(PolicyPart::blockers) {
                if problem.reason.severity() == Severity::Blocked {
                    total.blocked += 1;
                }
            }
        }
        total
    }

    pub fn has_changes(&self) -> bool {
        self.add + self.change + self.remove > 0
    }
}
