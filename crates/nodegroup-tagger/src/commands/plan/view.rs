//! A plan as users see it. Serialized, this is `-o json`, whose fields keep their names and meaning.

use nodegroup_tagger_core::{
    api::{Source, Tag},
    plan::{FleetPlan, StrayLine, summarise},
    policy::Globs,
    report::{Change, Part, Purpose, Reason, Report, Severity},
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    format_version: u32,
    cluster: String,
    /// False if something that a policy needs could not be read.
    pub complete: bool,
    pub node_groups: Vec<Group>,
    pub notes: Vec<String>,
    pub total: Total,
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

#[derive(Serialize)]
pub struct Entry {
    pub action: Action,
    pub resource: Option<String>,
    pub key: String,
    pub before: Option<Tag>,
    pub after: Option<Tag>,
    pub policy: String,
    pub source: Source,
    /// The policy gives the key up, and `after` is what was there before it.
    pub release: bool,
}

#[derive(Serialize)]
pub struct Finding {
    pub policy: String,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Serialize)]
pub struct Total {
    pub add: usize,
    pub change: usize,
    pub remove: usize,
    pub audited: usize,
    /// Findings that keep a wanted tag from being written.
    pub blocked: usize,
}

impl Total {
    pub fn any(&self) -> bool {
        self.add + self.change + self.remove > 0
    }
}

fn entries(changes: impl Iterator<Item = Change>) -> Vec<Entry> {
    let entry = |Change {
                     resource,
                     key,
                     policy,
                     source,
                     found,
                     want,
                     purpose,
                 }: Change| {
        let action = match (&found, &want) {
            (None, _) => Action::Add,
            (_, None) => Action::Remove,
            _ => Action::Change,
        };
        Entry {
            action,
            resource,
            key,
            before: found,
            after: want,
            policy,
            source,
            release: purpose == Purpose::Release,
        }
    };
    let mut entries: Vec<_> = changes.map(entry).collect();
    entries.sort_by(|a, b| (&a.resource, &a.key).cmp(&(&b.resource, &b.key)));
    entries
}

impl Group {
    fn new(report: &Report, changes: Vec<Entry>, audited: Vec<Entry>) -> Self {
        let problems = report
            .parts
            .iter()
            .flat_map(|(policy, part)| part.problems.iter().map(move |it| (policy, it)));
        let findings = problems.map(|(policy, it)| Finding {
            policy: policy.clone(),
            reason: it.reason.into(),
            message: it.message(),
        });
        Self {
            name: report.node_group.clone(),
            asg: report.asg.clone(),
            changes,
            audited,
            findings: findings.collect(),
        }
    }
}

impl View {
    /// If `only` has globs, the snapshot holds just the groups that they match.
    pub fn new(plan: FleetPlan, mut notes: Vec<String>, only: &Globs) -> Self {
        let FleetPlan {
            policies, snapshot, ..
        } = plan;
        let mut reports = plan
            .unplanned()
            .into_iter()
            .map(|it| it.report)
            .collect::<Vec<_>>();
        reports.retain(|report| only.is_empty() || only.matches(&report.node_group));
        let mut node_groups: Vec<_> = reports
            .iter()
            .map(|report| Group::new(report, vec![], vec![]))
            .collect();
        for plan in plan.for_each_asg() {
            let changes = plan.changes.all().chain(plan.changes.afterwards.clone());
            node_groups.push(Group::new(
                &plan.report,
                entries(changes),
                entries(plan.audited()),
            ));
            reports.push(plan.report);
        }
        for StrayLine {
            pattern,
            was_for,
            change,
        } in plan.stray_lines().into_iter().filter(|_| only.is_empty())
        {
            let (name, asg) = was_for.map_or((pattern, None), |(name, asg)| (name, Some(asg)));
            node_groups.push(Group {
                name,
                asg,
                changes: entries([change].into_iter()),
                audited: vec![],
                findings: vec![],
            });
        }
        node_groups.sort_by(|a, b| (&a.name, &a.asg).cmp(&(&b.name, &b.asg)));

        notes.extend(
            policies
                .0
                .is_empty()
                .then(|| "There is no policy. Name a file of them with -f.".to_owned()),
        );
        let unlisted = snapshot
            .self_managed_problem
            .as_ref()
            .filter(|_| policies.need_self_managed());
        notes.extend(unlisted.map(ToString::to_string));
        let verdicts = summarise(policies, Ok((snapshot, &Vec::from_iter(&reports))))
            .into_iter()
            .map(|(policy, summary)| (policy, summary.verdict));
        let idle = verdicts.filter(|(_, verdict)| {
            verdict.reason == Reason::InvalidSpec
                || (verdict.reason == Reason::NoNodeGroups && only.is_empty())
        });
        notes.extend(idle.map(|(policy, verdict)| format!("Policy {policy}: {verdict}")));

        let count = |action| {
            node_groups
                .iter()
                .flat_map(|group| &group.changes)
                .filter(|it| it.action == action)
                .count()
        };
        let audited = node_groups.iter().map(|group| group.audited.len()).sum();
        let blockers = reports
            .iter()
            .flat_map(|report| report.parts.values())
            .flat_map(Part::blockers);
        let blocked = blockers
            .filter(|problem| problem.reason.severity() == Severity::Blocked)
            .count();
        let total = Total {
            add: count(Action::Add),
            change: count(Action::Change),
            remove: count(Action::Remove),
            audited,
            blocked,
        };
        let mut problems = reports
            .iter()
            .flat_map(|report| report.parts.values())
            .flat_map(|part| &part.problems);
        let complete = unlisted.is_none() && !problems.any(|problem| problem.reason.is_fault());
        Self {
            format_version: 1,
            cluster: snapshot.cluster.name.clone(),
            complete,
            node_groups,
            notes,
            total,
        }
    }
}
