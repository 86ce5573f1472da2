//! Takes one ASG from a plan to its tags, and then to a stored report.
//!
//! Each ASG has a **state**, an object in Kubernetes with two parts. Its spec holds the **ledger**
//! of the tags that the controller owns. Its status holds the **report** that users read.
//!
//! The safety rule is: record first, write second. A tag is written to AWS only after a ledger that
//! announces the write has been stored. So whenever the controller is killed, the next one can tell
//! which tags may be ours.
//!
//! ```text
//!          ┌─ tags to write ──► Recording ──► Writing ──┐
//!   Idle ──┤                                            ├──► Idle
//!          └─ only the state differs ──► Reporting ─────┘
//! ```
//!
//! If the record fails, its writes are dropped, so `Writing` ends at once without a call.
//!
//! These words are used below:
//! - A **round** is the series of calls that one plan leads to. A [`Writer`] makes them, and keeps
//!   track of the keys that AWS refuses. To **search** is to split a refused call to find those
//!   keys.
//! - The **fleet** is all the ASGs together. It has only so many **places** for work at one time,
//!   in a separate **lane** for each kind of work. An ASG that finds no place joins the lane's
//!   queue.
//!
//! The ASG is planned again after each read, after each round, and when its turn comes in a queue.
//! Plans are not kept in between. Tags for its instances, volumes and network interfaces need no
//! record, so their rounds run beside these phases.
//!
//! This cannot loop, for three reasons. A writer allows one round and one search for each read of
//! the ASG. Storing a report causes no new plan. And after a failed store, the state is not written
//! again until the next poll has listed the states.
//!
//! Nothing here does I/O. Calls are pushed onto [`Context::calls`], and the fleet reports back how
//! each one ended.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::{
    asg_tags::AsgTags,
    call::{Call, MadeChanges, Outcome, Target},
    fleet_refusals::FleetRefusals,
    places::{Lane, Places, Work},
    priorities::{LineChange, PrioritySync},
    repairs::Repairs,
    requests::RecentRequests,
    resource_tags::{self, ResourceTags},
    state_cache::StateCache,
    timing::Timing,
    writer::Writer,
};
use crate::{
    api::Owner,
    inventory::{Asg, AsgId, Group, Observed, StoredSpec, pod::PodNeeds},
    plan::{AsgPlan, FleetPlan, PriorityChange, RecentWrites},
    policy::Policies,
    report::{Change, Problem, Purpose, Reason, Report},
};

/// What every ASG shares with the rest of the fleet.
pub(super) struct Context<'a> {
    pub plan: FleetPlan<'a>,
    /// The policies of `plan`.
    pub planned_policies: &'a Arc<Policies>,
    /// The policies as they are now, which may be newer than those of `plan`.
    pub latest_policies: &'a Policies,
    pub states: &'a StateCache,
    pub priorities: &'a PrioritySync,
    pub places: &'a mut Places,
    pub refusals: &'a mut BTreeMap<Target, FleetRefusals>,
    pub calls: &'a mut Vec<Call>,
    pub now: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Neither its tags nor its state are being written. It may be queued for a place.
    Idle,
    /// The ledger is being stored, with the writes that are about to be made.
    Recording,
    /// The recorded writes are being sent to AWS, one call after another.
    Writing,
    /// The state is being stored or deleted, with no tag to write after it.
    Reporting {
        /// False if the plan may not change the ledger, so the stored one is sent back as it was.
        ledger_is_current: bool,
        /// The ASG was planned again meanwhile. That plan could not be acted on, so it is made
        /// once more when this phase ends.
        was_planned_meanwhile: bool,
    },
}

/// How the stored state compares with what users should see in it.
#[derive(Clone, Debug, PartialEq)]
enum StoredReport {
    UpToDate,
    /// There is no state yet, or it does not show the last writes. No policy is Ready until it
    /// does.
    Behind,
    /// The last attempt to store the state failed.
    Failed(Problem),
}

#[derive(Clone, Debug)]
pub(super) struct AsgSync {
    id: AsgId,
    name: String,
    timing: Timing,
    /// Its index among the snapshot's groups. `None` while it cannot be planned, because it was not
    /// read or the reads that its plan needs have not all been answered.
    position: Option<usize>,
    phase: Phase,
    /// Something has happened that the last plan does not know of.
    needs_plan: bool,
    stored_report: StoredReport,
    tags: AsgTags,
    resources: ResourceTags,
    repairs: Repairs,
    requests: RecentRequests,
    /// The last plan's report, with the reasons why any change is held up.
    report: Report,
    /// The last plan's change to the priority ConfigMap, with the owner that must be stored first.
    priority: Option<(PriorityChange, Option<Owner>)>,
}

impl AsgSync {
    /// AWS is eventually consistent, so a read that began before `settles_at` may miss a write.
    pub fn new(asg: &Asg, settles_at: Option<Instant>, timing: Timing) -> Self {
        Self {
            id: asg.id(),
            name: asg.name.clone(),
            timing,
            position: None,
            phase: Phase::Idle,
            needs_plan: false,
            stored_report: StoredReport::UpToDate,
            tags: AsgTags::new(settles_at, timing),
            resources: ResourceTags::new(timing),
            repairs: Repairs::default(),
            requests: RecentRequests::default(),
            report: Report::default(),
            priority: None,
        }
    }

    /// `None` while it cannot be planned.
    pub fn report(&self) -> Option<&Report> {
        self.position.map(|_| &self.report)
    }

    pub fn settles_at(&self) -> Option<Instant> {
        self.tags.settles_at
    }

    pub fn has_a_call_in_flight(&self) -> bool {
        self.phase != Phase::Idle || self.resources.writers.values().any(Writer::is_in_a_round)
    }

    /// The writer of its own tags, and those of its resources.
    pub fn writers(&mut self) -> impl Iterator<Item = (Target, &mut Writer)> {
        let of_resources = self.resources.writers.iter_mut();
        let of_resources = of_resources.map(|(kind, writer)| (Target::Resources(*kind), writer));
        [(Target::Asg, &mut self.tags.writer)]
            .into_iter()
            .chain(of_resources)
    }

    /// A new snapshot has replaced the one that `position` pointed into.
    pub fn forget_position(&mut self) {
        self.position = None;
    }

    /// The snapshot now has all that is needed to plan this ASG, at `position`.
    pub fn was_read(&mut self, position: usize, asg: &Asg, now: Instant) {
        self.position = Some(position);
        self.needs_plan = true;
        self.resources.take_in(&asg.resources);
        self.repairs.forget_old(now);
        for (_, writer) in self.writers() {
            writer.target_was_read();
        }
    }

    pub fn ask_for_a_plan(&mut self) {
        self.needs_plan = true;
    }

    /// Whether one of `pods` asks this group for a new label, which is worth a read before the
    /// poll.
    pub fn wants_an_early_read(
        &mut self,
        plan: FleetPlan,
        pods: &[Arc<PodNeeds>],
        now: Instant,
    ) -> bool {
        let observed = self
            .position
            .map(|position| &plan.snapshot.groups[position]);
        let Some(Observed::Read { group, asg }) = observed else {
            return false;
        };
        if !self.requests.may_cause_a_read(now) || !plan.has_a_new_request(group, asg, pods) {
            return false;
        }
        self.requests.caused_a_read(now, self.timing.poll);
        true
    }

    /// Makes whichever calls can be made now.
    pub fn advance(&mut self, context: &mut Context) {
        self.continue_rounds(context);
        // A round that a plan begins may end at once, and that asks for another plan. This stops,
        // because a writer allows only one round and one search for each read.
        while self.needs_plan
            && let Some(position) = self.position
            && let Observed::Read { group, asg } = &context.plan.snapshot.groups[position]
        {
            self.needs_plan = false;
            self.plan_and_act(group, asg, context);
            self.continue_rounds(context);
        }
    }

    /// Its writes to tags that a read which began at `read_began` may not show.
    pub fn recent_writes(&self, read_began: Instant) -> RecentWrites<'_> {
        RecentWrites {
            resources: self.resources.assumed(),
            ..self.tags.recent_writes(read_began)
        }
    }

    fn plan_and_act(&mut self, group: &Group, asg: &Asg, context: &mut Context) {
        let stored = context.states.spec(&self.id);
        let requested = stored.map(StoredSpec::requested_labels).unwrap_or_default();
        self.requests
            .take_in(requested, context.now, self.timing.poll);
        let recent = RecentWrites {
            has_taken_a_request: self.requests.names_must_stay(context.now),
            contested: self.repairs.contested(context.now, self.timing),
            priority_in_doubt: context.priorities.doubt_about(&self.id),
            ..self.recent_writes(context.plan.snapshot.asgs_read_began)
        };
        let mut plan = context.plan.for_writing(group, asg, &recent);
        // A plan may change the ledger, and so the ASG's tags, only if it rests on a read that
        // shows all our writes, and none of its changes is for a policy that was edited since.
        let may_change_ledger = !recent.snapshot_may_be_stale && !is_outdated(&plan, context);
        self.explain_held_up_changes(&mut plan);

        match &mut self.phase {
            // A store that failed may have arrived. Only listing the states again can tell.
            Phase::Idle if context.states.is_in_doubt(&self.id) => {}
            Phase::Idle => self.act_on(&plan, may_change_ledger, context),
            Phase::Reporting {
                was_planned_meanwhile,
                ..
            } => *was_planned_meanwhile = true,
            // The end of the round asks for a new plan anyway.
            Phase::Recording | Phase::Writing => {}
        }
        // The ASG goes first, so that instances which launch meanwhile get their tags from it.
        if !self.tags.writer.is_in_a_round() && !plan.changes.resources_await_the_record {
            self.begin_tagging_resources(&plan, asg, context);
        }
        self.keep_results_of(plan);
    }

    /// Adds findings for the changes that AWS refused, or that wait after a failure.
    fn explain_held_up_changes(&mut self, plan: &mut AsgPlan) {
        let AsgPlan {
            changes, report, ..
        } = plan;
        self.tags.writer.review(changes.on_asg.iter(), report);
        for (kind, writer) in &mut self.resources.writers {
            let of_kind = changes.on_resources.iter().filter(|it| it.kind == *kind);
            writer.review(of_kind.flat_map(|it| it.changes.iter()), report);
        }
    }

    /// Leaves `Idle` if there is something to do and a place is free. Otherwise it may join a
    /// queue.
    fn act_on(&mut self, plan: &AsgPlan, may_change_ledger: bool, context: &mut Context) {
        let refusals = context.refusals.entry(Target::Asg).or_default();
        let wanted = plan.changes.on_asg.iter();
        match self.tags.writer.lane_for(wanted, refusals, context.now) {
            Some(lane) if may_change_ledger => self.begin_recording(plan, lane, context),
            _ => self.begin_reporting(plan, may_change_ledger, context),
        }
    }

    fn begin_recording(&mut self, plan: &AsgPlan, lane: Lane, context: &mut Context) {
        let work = Work::Writing(Target::Asg);
        if !context.places.take_or_queue(&self.id, work, lane) {
            return;
        }
        let changes = &plan.changes.on_asg;
        let slots_used = plan.report.tags_used;
        self.tags
            .begin_round(changes, slots_used, lane, context.planned_policies);

        // A new state gets no status yet, as that would be out of date a moment later.
        let has_a_state = context.states.spec(&self.id).is_some();
        let status = has_a_state.then(|| plan.report.status());
        // The ledger is stored even if it has not changed, because only the API server's answer
        // proves that the record is still there.
        let call = context
            .states
            .call_to_store(&self.id, plan.state.clone(), status);
        context.calls.push(call);
        context
            .places
            .set_call_sent(&self.id, work, Some(context.now));
        self.phase = Phase::Recording;
    }

    fn begin_reporting(&mut self, plan: &AsgPlan, may_change_ledger: bool, context: &mut Context) {
        let Some(call) = self.call_to_update_state(plan, may_change_ledger, context.states) else {
            self.stored_report = StoredReport::UpToDate;
            return;
        };
        let has_a_state = context.states.spec(&self.id).is_some();
        if !has_a_state && self.stored_report == StoredReport::UpToDate {
            self.stored_report = StoredReport::Behind;
        }
        if !context
            .places
            .take_or_queue(&self.id, Work::Reporting, Lane::Reports)
        {
            return;
        }
        context.calls.push(call);
        context
            .places
            .set_call_sent(&self.id, Work::Reporting, Some(context.now));
        self.phase = Phase::Reporting {
            ledger_is_current: may_change_ledger,
            was_planned_meanwhile: false,
        };
    }

    /// `None` if the stored state is as it should be.
    fn call_to_update_state(
        &self,
        plan: &AsgPlan,
        may_change_ledger: bool,
        states: &StateCache,
    ) -> Option<Call> {
        if may_change_ledger && !plan.needs_state() {
            return states.call_to_delete(&self.id);
        }
        let status = plan.report.status();
        if may_change_ledger && !states.has_spec(&self.id, &plan.state) {
            return Some(states.call_to_store(&self.id, plan.state.clone(), Some(status)));
        }
        states.call_to_store_status(&self.id, status)
    }

    fn begin_tagging_resources(&mut self, plan: &AsgPlan, asg: &Asg, context: &mut Context) {
        let on_resources = &plan.changes.on_resources;
        for of_kind in on_resources.chunk_by(|one, next| one.kind == next.kind) {
            let kind = of_kind[0].kind;
            let target = Target::Resources(kind);
            let refusals = context.refusals.entry(target).or_default();
            let wanted = of_kind.iter().flat_map(|resource| resource.changes.iter());
            if let Some(lane) = self
                .resources
                .writer(kind)
                .lane_for(wanted, refusals, context.now)
                && !of_kind
                    .iter()
                    .any(|it| names_an_edited_policy(&it.changes, context))
                && context
                    .places
                    .take_or_queue(&self.id, Work::Writing(target), lane)
            {
                let policies = context.planned_policies;
                self.resources
                    .begin_round(of_kind, &asg.resources, lane, policies, context.now);
            }
        }
    }

    fn keep_results_of(&mut self, plan: AsgPlan) {
        let owner = plan.state.priority_owner;
        self.priority = plan.changes.priority.map(|change| (change, owner));
        self.report = plan.report;
        // Only the state's status lists the wanted tags, and they take much memory.
        self.report.wanted.clear();
        match &self.stored_report {
            StoredReport::UpToDate => {}
            StoredReport::Behind => self.report.tell_all(&state_is_being_stored()),
            StoredReport::Failed(problem) => self.report.tell_all(problem),
        }
    }

    /// Sends the next call of each round that is under way, or ends the round.
    fn continue_rounds(&mut self, context: &mut Context) {
        if self.phase == Phase::Writing {
            if let Some(changes) = self.tags.next_changes(context.latest_policies) {
                context.calls.push(Call::WriteTags {
                    asg: self.id.clone(),
                    asg_name: self.name.clone(),
                    urgent: changes.iter().any(|it| it.purpose == Purpose::Repair),
                    changes,
                });
            } else if end_round_if_done(&mut self.tags.writer, Target::Asg, &self.id, context) {
                self.phase = Phase::Idle;
                self.needs_plan = true;
            }
        }
        for (&kind, writer) in &mut self.resources.writers {
            let keep_all = |_: &mut Vec<Change>| {};
            if let Some(batch) = writer.next_batch(context.latest_policies, keep_all) {
                context.calls.push(Call::TagResources {
                    asg: self.id.clone(),
                    kind,
                    ids: batch.resources.iter().map(|it| it.id.clone()).collect(),
                    tags: resource_tags::keys_and_values(batch),
                });
            } else if end_round_if_done(writer, Target::Resources(kind), &self.id, context) {
                self.needs_plan = true;
            }
        }
    }

    /// Whether the state that is being stored announces writes.
    pub fn is_recording(&self) -> bool {
        self.phase == Phase::Recording
    }

    pub fn state_write_ended(&mut self, result: Result<(), Problem>) {
        match (self.phase, result) {
            (Phase::Recording, Ok(())) => {
                self.tags.ledger_was_stored();
                self.stored_report = StoredReport::Behind;
                self.phase = Phase::Writing;
            }
            // Without a record there is no write. The emptied round ends at once, with a back-off.
            (Phase::Recording, Err(problem)) => {
                self.tags.writer.fail_round(problem.clone());
                self.stored_report = StoredReport::Failed(problem);
                self.phase = Phase::Writing;
            }
            (
                Phase::Reporting {
                    ledger_is_current,
                    was_planned_meanwhile,
                },
                Ok(()),
            ) => {
                if ledger_is_current {
                    self.tags.ledger_was_stored();
                }
                self.report_was_stored(was_planned_meanwhile);
            }
            (Phase::Reporting { .. }, Err(problem)) => {
                self.stored_report = StoredReport::Failed(problem);
                self.phase = Phase::Idle;
                self.needs_plan = true;
            }
            // While this ASG could not be read, the fleet stored a status that says so.
            (Phase::Idle | Phase::Writing, _) => self.needs_plan = true,
        }
    }

    /// A stored report does not by itself cause a new plan, or storing could go on in a loop.
    fn report_was_stored(&mut self, was_planned_meanwhile: bool) {
        let report_names_a_failure = matches!(self.stored_report, StoredReport::Failed(_));
        if was_planned_meanwhile || report_names_a_failure {
            self.needs_plan = true;
        }
        let note = state_is_being_stored();
        for part in self.report.parts.values_mut() {
            part.problems.retain(|problem| *problem != note);
        }
        self.stored_report = StoredReport::UpToDate;
        self.phase = Phase::Idle;
    }

    /// Returns the changes that the call made.
    pub fn tag_write_ended(
        &mut self,
        target: Target,
        outcome: Outcome,
        refusals: &mut FleetRefusals,
        now: Instant,
    ) -> MadeChanges {
        let node_group = &self.report.node_group;
        let repairs = &mut self.repairs;
        match target {
            Target::Asg => {
                let changes = self.tags.call_ended(outcome, refusals, repairs, now);
                MadeChanges::new(node_group, changes)
            }
            Target::Resources(kind) => {
                let resources = self
                    .resources
                    .call_ended(kind, outcome, refusals, repairs, now);
                resource_tags::describe(node_group, &resources)
            }
        }
    }

    pub fn writer(&mut self, target: Target) -> &mut Writer {
        match target {
            Target::Asg => &mut self.tags.writer,
            Target::Resources(kind) => self.resources.writer(kind),
        }
    }

    /// The change to its line in the priority ConfigMap, once the stored state names that line's
    /// owner. As with tags, the record comes first.
    pub fn recorded_priority(&self, states: &StateCache) -> Option<LineChange> {
        let (change, owner) = self.priority.as_ref()?;
        let stored_owner = states.spec(&self.id)?.priority_owner();
        let is_recorded = !states.is_in_doubt(&self.id) && stored_owner == owner.as_ref();
        if self.position.is_none() || !is_recorded {
            return None;
        }
        Some(LineChange::for_asg(
            &self.id,
            &self.name,
            &self.report.node_group,
            change,
        ))
    }
}

/// Returns whether the round has ended. Its place is then given up.
fn end_round_if_done(
    writer: &mut Writer,
    target: Target,
    id: &AsgId,
    context: &mut Context,
) -> bool {
    let Some(end) = writer.end_round_if_done(context.now) else {
        return false;
    };
    // If AWS refuses every call of a search, the role may be unable to write any tag at all.
    if end.is_fruitless_search {
        context
            .refusals
            .entry(target)
            .or_default()
            .search_was_fruitless(id);
    }
    context.places.give_up(id, Work::Writing(target));
    true
}

/// Whether the plan would change the ASG for a policy that was edited or deleted since the read.
fn is_outdated(plan: &AsgPlan, context: &Context) -> bool {
    let priority = plan
        .changes
        .priority
        .as_ref()
        .map(PriorityChange::as_change);
    names_an_edited_policy(&plan.changes.on_asg, context)
        || names_an_edited_policy(priority.as_slice(), context)
}

fn names_an_edited_policy(changes: &[Change], context: &Context) -> bool {
    let planned = context.planned_policies;
    let mut policies = changes.iter().map(|change| &change.policy);
    policies.any(|policy| !planned.is_unchanged_in(context.latest_policies, policy))
}

fn state_is_being_stored() -> Problem {
    Problem::new(
        Reason::Progressing,
        "The controller is recording the current tags before it writes.",
    )
}
