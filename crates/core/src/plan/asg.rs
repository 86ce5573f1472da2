//! The plan for one ASG. Enforce, Audit and the `plan` command all come through here.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{
    also_tag,
    ledger::{self, Goal, Step},
    precedence,
    priority::{self, Line},
    slots,
    stance::{Run, Stances},
};
use crate::{
    api::{GroupKind, StateSpec, Wanted},
    autoscaler,
    inventory::{Asg, Cluster, Group, Node, Resources, Tags, keys, state},
    policy::{Policies, Subject, Want},
    report::{Change, Problem, Purpose, Reason, Report},
    sync::{CONTESTED_AFTER, Recent},
};

/// Auto Scaling takes this many tags in one call.
const TAGS_PER_CALL: usize = 25;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub cluster: &'a Cluster,
    pub policies: &'a Policies,
    pub group: &'a Group,
    pub asg: &'a Asg,
    /// The ASG's tags: as read, or as assumed while a write settles.
    pub tags: &'a Tags,
    pub resources: &'a Resources,
    pub line: &'a Line,
    pub nodes: &'a [&'a Node],
    pub now: Timestamp,
    pub stored: Option<&'a StateSpec>,
    pub recent: &'a Recent,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// To be stored before any change is written.
    pub state: StateSpec,
    /// Deletions first: they make room for the rest.
    pub changes: Vec<Change>,
    /// To the ASG's line in the priority ConfigMap.
    pub rank: Option<Change>,
    /// To instances, volumes and network interfaces.
    pub on_resources: Vec<Change>,
    /// What the policies in Audit would change.
    pub rehearsed: Vec<Change>,
    pub report: Report,
}

impl Plan {
    /// The changes, one slice for each AWS call, in order. No call may follow a deletion that failed.
    pub fn calls(&self) -> impl Iterator<Item = &[Change]> {
        self.changes.chunk_by(|a, b| a.want.is_some() == b.want.is_some()).flat_map(|run| run.chunks(TAGS_PER_CALL))
    }

    pub fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(&self.rank).chain(&self.on_resources)
    }

    pub fn needs_state(&self) -> bool {
        !state::holds_nothing(&self.state) || self.report.parts.values().any(|part| part.matched)
    }
}

pub fn plan(input: Input) -> Plan {
    let mut state = input.stored.cloned().unwrap_or_else(|| state::empty(input.cluster, input.group, input.asg));
    state.node_group.clone_from(&input.group.name);
    state.ledger = ledger::observe(&state.ledger, input.tags, &input.recent.arrived, input.group);

    let mut group = Cow::Borrowed(input.group);
    if group.kind == GroupKind::SelfManaged {
        let own = ledger::without_ours(&state.ledger, input.tags);
        group.to_mut().tags = own.into_iter().map(|(key, tag)| (key, tag.value)).collect();
    }
    let input = Input { group: &group, ..input };
    state.learned = autoscaler::learn(state.learned, input);

    let mut plan = run(input, &state, Run::Real);
    let held_back: Vec<_> = input
        .policies
        .0
        .iter()
        .filter(|(_, stored)| stored.awaits_finalizer() || stored.active().is_some_and(|policy| !policy.enforces()))
        .map(|(name, _)| name)
        .collect();
    if !held_back.is_empty() {
        let mut rehearsal = run(input, &state, Run::Rehearsal);
        for name in &held_back {
            plan.report.parts.extend(rehearsal.report.parts.remove_entry(*name));
        }
        plan.rehearsed =
            rehearsal.all_changes().filter(|change| held_back.contains(&&change.policy)).cloned().collect();
    }
    plan.report.asg = Some(input.asg.name.clone());
    plan.report.mark_matches(input.policies, input.group);
    plan
}

fn run(input: Input, state: &StateSpec, run: Run) -> Plan {
    let Input { cluster, policies, group, tags, recent, .. } = input;
    let mut report = Report::new(&group.name);
    let stances = Stances::new(policies, group, run);
    let subject = Subject { cluster, group, state };

    let winners = precedence::winners(&stances, subject, &mut report);
    let mut steps = ledger::steps(&state.ledger, tags, &winners, &stances, group, &mut report);
    slots::fit(&mut steps, tags, group, &mut report);
    let on_resources = also_tag::changes(input, &stances, &winners, &steps, &mut report);
    steps.iter_mut().for_each(|step| slow_down_if_contested(step, recent, &mut report));

    let mut changes: Vec<_> = steps.iter().filter_map(Step::change).collect();
    changes.sort_by_key(|change| change.want.is_some());
    changes.iter().for_each(|change| report.drift(change));
    let (priority_owner, rank) = priority::plan(state.priority_owner.clone(), input.line, &stances, &mut report);
    autoscaler::advise(input, state, &stances, &winners, &mut report);

    report.node_seen = state.learned.is_some();
    report.tags_used = tags.keys().filter(|key| keys::uses_a_slot(key)).count();
    for (key, claim) in &winners.claims {
        if let Want::Tag(tag) = &claim.want {
            let wanted = Wanted { tag: tag.clone(), policy: claim.policy.name.clone(), source: claim.source };
            report.wanted.insert(key.clone(), wanted);
        }
    }

    let state =
        StateSpec { ledger: steps.into_iter().filter_map(Step::record).collect(), priority_owner, ..state.clone() };
    Plan { state, changes, rank, on_resources, rehearsed: Vec::new(), report }
}

fn slow_down_if_contested(step: &mut Step, recent: &Recent, report: &mut Report) {
    let (Some(due), Goal::Own(_)) = (recent.contested.get(&step.key), &step.goal) else { return };
    let message = format!(
        "tag {:?} was repaired {CONTESTED_AFTER} times in an hour, so it is now repaired once per resync interval. \
         Find the other writer in CloudTrail (CreateOrUpdateTags, DeleteTags) and make it ignore the key.",
        step.key
    );
    report.find(&step.entry.owner.policy, Problem::new(Reason::Contested, message));
    if let Some(repair) = step.change().filter(|change| change.purpose == Purpose::Repair && !due) {
        report.drift(&repair);
        step.goal = Goal::Leave;
    }
}
