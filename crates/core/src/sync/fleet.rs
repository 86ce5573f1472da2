//! Hands each event to the ASG that it concerns, and collects the calls that follow.
//!
//! A read touches every ASG. The end of a call touches only its own ASG, and whichever ASG is next
//! in the queue for its place.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    asg::{AsgSync, Context},
    call::{AwsWriteId, Call, Failure, MadeChanges, Outcome, Target},
    fleet_refusals::{FleetRefusals, RefusedOnAsg},
    orphans::{self, OrphanUpdate},
    places::{Lane, Places, Work},
    priorities::PrioritySync,
    schedule::Retry,
    state_cache::{StateCache, StateListing},
    timing::{Timing, WRITE_TIME_LIMIT},
};
use crate::{
    api::NodeGroupTagState,
    autoscaler::SimilarGroups,
    inventory::{
        AsgId, InstanceTypes, Observed, Priorities, PriorityLines, Snapshot, States, all_learned,
        asg_of_state, pod::PodNeeds,
    },
    plan::{Approval, FleetPlan, KnownFleet, RecentWrites},
    policy::Policies,
    report::Report,
};

/// One read of the whole fleet.
pub struct FleetRead {
    pub snapshot: Snapshot,
    /// The first read of a leader must have this.
    pub listing: Option<StateListing>,
    /// The positions in the snapshot of the groups whose own reads have not all been answered. Each
    /// of them waits for a [`GroupRead`].
    pub incomplete: BTreeSet<usize>,
}

/// Groups of the last snapshot whose reads have now been answered, or are no longer waited for.
pub struct GroupRead {
    /// By position in the snapshot.
    pub groups: BTreeMap<usize, Observed>,
    /// These replace the snapshot's.
    pub instance_types: InstanceTypes,
}

/// What plans are made from, apart from the states.
#[derive(Clone, Debug)]
struct PlanInputs {
    policies: Arc<Policies>,
    snapshot: Snapshot,
    similar_groups: SimilarGroups,
}

impl PlanInputs {
    fn with<'a>(&'a self, states: &'a States) -> FleetPlan<'a> {
        FleetPlan {
            policies: &self.policies,
            snapshot: &self.snapshot,
            states,
            similar_groups: &self.similar_groups,
        }
    }
}

/// What came of a call.
pub(super) struct CallEnd {
    pub made: Vec<MadeChanges>,
    /// The call did something for users, or at least got a prompt answer from AWS. A record does
    /// not count, because the write that follows it may hang.
    pub is_progress: bool,
}

#[derive(Clone, Debug)]
pub(super) struct FleetSync {
    timing: Timing,
    /// The last leader may have sent a write just before this one took over. That write can arrive
    /// until its time limit, and a read can miss it for a while longer.
    last_leader_settles_at: Instant,
    /// The times at which the ASGs' writes settle, as far as a read is to follow then.
    settle_times: SettleTimes,
    inputs: Option<PlanInputs>,
    states: StateCache,
    asgs: BTreeMap<AsgId, AsgSync>,
    /// The ASGs to which something has happened since they were last advanced.
    ready: VecDeque<AsgId>,
    places: Places,
    refusals: BTreeMap<Target, FleetRefusals>,
    priorities: PrioritySync,
    unplanned_reports: Vec<Report>,
    orphans: BTreeMap<AsgId, OrphanUpdate>,
}

#[derive(Clone, Debug, Default)]
struct SettleTimes {
    of_last_leader: Option<Instant>,
    of_our_last_write: Option<Instant>,
}

impl FleetSync {
    pub fn new(timing: Timing, took_over: Instant) -> Self {
        Self {
            timing,
            last_leader_settles_at: took_over + WRITE_TIME_LIMIT + timing.settle,
            settle_times: SettleTimes::default(),
            inputs: None,
            states: StateCache::default(),
            asgs: BTreeMap::new(),
            ready: VecDeque::new(),
            places: Places::default(),
            refusals: BTreeMap::new(),
            priorities: PrioritySync::default(),
            unplanned_reports: Vec::new(),
            orphans: BTreeMap::new(),
        }
    }

    pub fn states(&self) -> &StateCache {
        &self.states
    }

    /// The policies and the snapshot of the last read.
    pub fn last_read(&self) -> Option<(&Arc<Policies>, &Snapshot)> {
        let inputs = self.inputs.as_ref()?;
        Some((&inputs.policies, &inputs.snapshot))
    }

    /// A copy of the last read, which can be used while the next one is taken in.
    pub fn copy_of_last_read(&self) -> Option<KnownFleet> {
        let inputs = self.inputs.as_ref()?;
        Some(KnownFleet {
            policies: inputs.policies.clone(),
            snapshot: inputs.snapshot.clone(),
            states: self.states.states.clone(),
            similar_groups: inputs.similar_groups.clone(),
        })
    }

    pub fn take_in(
        &mut self,
        read: FleetRead,
        policies: Arc<Policies>,
        retry: Retry,
        now: Instant,
    ) {
        let FleetRead {
            mut snapshot,
            listing,
            incomplete,
        } = read;
        if let Some(listing) = listing {
            self.states.take_in(listing);
        }
        self.priorities.forget_due_lines();
        let shows_our_priorities = self.priorities.take_in_read(snapshot.priorities_read_began);
        if let Some(before) = self.inputs.take()
            && !shows_our_priorities
        {
            snapshot.priorities = before.snapshot.priorities;
        }
        let groups = snapshot.groups.len();
        self.inputs = Some(PlanInputs {
            policies,
            snapshot,
            similar_groups: SimilarGroups::new(all_learned(&self.states.states)),
        });

        for asg in self.asgs.values_mut() {
            asg.forget_position();
        }
        let mut in_snapshot = BTreeSet::new();
        for position in 0..groups {
            let is_complete = !incomplete.contains(&position);
            in_snapshot.extend(self.take_in_group(position, is_complete, now));
        }
        // An ASG that could not be read this time is remembered for as long as it has a state.
        self.asgs.retain(|id, asg| {
            in_snapshot.contains(id)
                || asg.has_a_call_in_flight()
                || self.states.states.contains_key(id)
        });
        self.choose_retries(&in_snapshot, retry, now);
        self.plan_what_has_no_asg();
    }

    pub fn take_in_groups(&mut self, read: GroupRead, now: Instant) {
        let Some(PlanInputs { snapshot, .. }) = &mut self.inputs else {
            return;
        };
        snapshot.instance_types = read.instance_types;
        let positions: Vec<_> = read.groups.keys().copied().collect();
        for (position, observed) in read.groups {
            snapshot.groups[position] = observed;
        }
        for position in positions {
            self.take_in_group(position, true, now);
        }
    }

    /// Returns the id of the group's ASG, if that was read and may be planned.
    fn take_in_group(&mut self, position: usize, is_complete: bool, now: Instant) -> Option<AsgId> {
        let Observed::Read { asg, .. } = &self.inputs.as_ref()?.snapshot.groups[position] else {
            return None;
        };
        let id = asg.id();
        let spec = match self.states.states.get(&id) {
            Some(state) => Some(state.usable()?),
            None => None,
        };
        let sync = self.asgs.entry(id.clone()).or_insert_with(|| {
            let mut settles_at = None;
            if spec.is_some_and(|spec| spec.has_unconfirmed_writes()) {
                settles_at = Some(self.last_leader_settles_at);
                self.settle_times.of_last_leader = settles_at;
            }
            AsgSync::new(asg, settles_at, self.timing)
        });
        if is_complete {
            sync.was_read(position, asg, now);
            self.ready.push_back(id.clone());
        }
        Some(id)
    }

    /// Marks the refused keys that are to be tried again after this read.
    fn choose_retries(&mut self, in_snapshot: &BTreeSet<AsgId>, retry: Retry, now: Instant) {
        let mut refused_by_target = BTreeMap::<Target, Vec<RefusedOnAsg>>::new();
        for (id, asg) in &mut self.asgs {
            for (target, writer) in asg.writers() {
                if retry != Retry::WhenDue {
                    writer.cut_backoff_short(now);
                }
                if retry == Retry::EveryAsg {
                    writer.refusals.make_next_due();
                }
                if !in_snapshot.contains(id) {
                    continue;
                }
                for (key, retries) in writer.refusals.keys() {
                    let refused = RefusedOnAsg {
                        asg: id.clone(),
                        key: key.to_owned(),
                        retries,
                    };
                    refused_by_target.entry(target).or_default().push(refused);
                }
            }
        }
        for (target, refusals) in &mut self.refusals {
            if retry == Retry::WithoutBackoff {
                refusals.cut_backoff_short(now);
            }
            let refused = refused_by_target.remove(target).unwrap_or_default();
            for chosen in refusals.choose_retries(refused, now, self.timing) {
                if let Some(asg) = self.asgs.get_mut(&chosen.asg) {
                    asg.writer(*target).refusals.make_due(&chosen.key);
                }
            }
        }
    }

    fn plan_what_has_no_asg(&mut self) {
        let Some(inputs) = &self.inputs else {
            return;
        };
        let plan = inputs.with(&self.states.states);
        let unplanned = plan.unplanned();
        self.orphans = orphans::updates(plan, &unplanned);
        self.ready.extend(self.orphans.keys().cloned());
        self.priorities.set_stray_lines(plan.stray_lines());
        self.unplanned_reports = unplanned.into_iter().map(|it| it.report).collect();
    }

    /// Whether one of `pods` asks a group for a new label, and that group may be served early.
    pub fn wants_an_early_read(&mut self, pods: &[Arc<PodNeeds>], now: Instant) -> bool {
        let Some(inputs) = &self.inputs else {
            return false;
        };
        let plan = inputs.with(&self.states.states);
        let mut is_wanted = false;
        for asg in self.asgs.values_mut() {
            is_wanted |= asg.wants_an_early_read(plan, pods, now);
        }
        is_wanted
    }

    /// The calls that may begin now. `latest_policies` may be newer than those of the last read.
    pub fn next_calls(&mut self, latest_policies: &Policies, now: Instant) -> Vec<Call> {
        let mut calls = Vec::new();
        self.places.set_aside_unanswered(now);
        while let Some(id) = self.next_asg() {
            calls.extend(self.advance(&id, latest_policies, now));
        }
        if let Some(inputs) = &self.inputs {
            let plan = inputs.with(&self.states.states);
            calls.extend(self.priorities.next_call(plan, latest_policies));
        }
        calls
    }

    /// An ASG that is queued for a place which has become free goes before any other.
    fn next_asg(&mut self) -> Option<AsgId> {
        self.limit_searches();
        let Some(id) = self.places.next_turn() else {
            return self.ready.pop_front();
        };
        self.ask_for_a_plan(&id);
        Some(id)
    }

    fn limit_searches(&mut self) {
        let mut no_longer_waiting = Vec::new();
        for (&target, refusals) in &self.refusals {
            self.places.limit_searches(target, refusals.searches_left());
            if refusals.searches_left() == 0 {
                no_longer_waiting.extend(self.places.empty_queue(Lane::Search(target)));
            }
        }
        // These will not get to search, and should now store their reports.
        for id in no_longer_waiting {
            self.ask_for_a_plan(&id);
            self.ready.push_back(id);
        }
    }

    fn ask_for_a_plan(&mut self, id: &AsgId) {
        if let Some(asg) = self.asgs.get_mut(id) {
            asg.ask_for_a_plan();
        }
    }

    fn advance(&mut self, id: &AsgId, latest_policies: &Policies, now: Instant) -> Vec<Call> {
        let mut calls = Vec::new();
        if let (Some(inputs), Some(asg)) = (&self.inputs, self.asgs.get_mut(id)) {
            asg.advance(&mut Context {
                plan: inputs.with(&self.states.states),
                planned_policies: &inputs.policies,
                latest_policies,
                states: &self.states,
                priorities: &self.priorities,
                places: &mut self.places,
                refusals: &mut self.refusals,
                calls: &mut calls,
                now,
            });
        }
        calls.extend(self.update_orphan(id, now));
        for call in &calls {
            self.states.call_began(call);
        }
        let due = self
            .asgs
            .get(id)
            .and_then(|it| it.recorded_priority(&self.states));
        self.priorities.set_due(id, due);
        calls
    }

    fn update_orphan(&mut self, id: &AsgId, now: Instant) -> Option<Call> {
        let call = self.orphans.get(id)?.call(id, &self.states)?;
        if !self
            .places
            .take_or_queue(id, Work::Reporting, Lane::Reports)
        {
            return None;
        }
        self.places.set_call_sent(id, Work::Reporting, Some(now));
        self.orphans.remove(id);
        Some(call)
    }

    pub fn call_was_sent(&mut self, write: &AwsWriteId, now: Instant) {
        self.places
            .set_call_sent(&write.asg, Work::Writing(write.target), Some(now));
    }

    pub fn call_ended(&mut self, call: Call, outcome: Outcome, now: Instant) -> CallEnd {
        let is_answered = !matches!(outcome, Err(Failure::Failed(_)));
        let mut is_record = false;
        let mut made = Vec::new();
        match call {
            Call::StoreState(state) => {
                let id = asg_of_state(&state.metadata);
                is_record = self.asgs.get(&id).is_some_and(AsgSync::is_recording);
                let stored = |metadata| NodeGroupTagState { metadata, ..*state };
                self.state_write_ended(id, outcome.map(|reply| reply.map(stored)), now);
            }
            Call::DeleteState(metadata) => {
                self.state_write_ended(asg_of_state(&metadata), outcome.map(|_| None), now);
            }
            Call::WriteTags { asg, .. } => {
                made.extend(self.tag_write_ended(asg, Target::Asg, outcome, now));
            }
            Call::TagResources { asg, kind, .. } => {
                made.extend(self.tag_write_ended(asg, Target::Resources(kind), outcome, now));
            }
            Call::WritePriorities { lines, .. } => {
                made = self.priority_write_ended(lines, outcome, now);
            }
        }
        made.retain(|made| !made.changes.is_empty());
        CallEnd {
            made,
            is_progress: is_answered && !is_record,
        }
    }

    /// `stored` is the state as the API server now has it, or `None` if it was deleted.
    fn state_write_ended(
        &mut self,
        id: AsgId,
        stored: Result<Option<NodeGroupTagState>, Failure>,
        now: Instant,
    ) {
        let result = match stored {
            Ok(stored) => {
                self.states.write_succeeded(&id, stored, now);
                Ok(())
            }
            Err(failure) => {
                self.states.write_failed(&id, now);
                Err(failure.problem())
            }
        };
        self.places.give_up(&id, Work::Reporting);
        if let Some(asg) = self.asgs.get_mut(&id) {
            if asg.is_recording() {
                self.places
                    .set_call_sent(&id, Work::Writing(Target::Asg), None);
            }
            asg.state_write_ended(result);
        }
        self.ready.push_back(id);
    }

    fn tag_write_ended(
        &mut self,
        id: AsgId,
        target: Target,
        outcome: Outcome,
        now: Instant,
    ) -> Option<MadeChanges> {
        let asg = self.asgs.get_mut(&id)?;
        let was_without_success = asg.writer(target).is_searching_without_success();
        let made = asg.tag_write_ended(
            target,
            outcome,
            self.refusals.entry(target).or_default(),
            now,
        );

        let work = Work::Writing(target);
        self.places.set_call_sent(&id, work, None);
        // A search that has had a write accepted is no waste, so it lets the next one begin.
        if was_without_success && !asg.writer(target).is_searching_without_success() {
            self.places.put(&id, work, Lane::Tags);
        }
        if target == Target::Asg {
            let latest = &mut self.settle_times.of_our_last_write;
            *latest = asg.settles_at().max(*latest);
        }
        self.ready.push_back(id);
        Some(made)
    }

    fn priority_write_ended(
        &mut self,
        lines: PriorityLines,
        outcome: Result<Option<ObjectMeta>, Failure>,
        now: Instant,
    ) -> Vec<MadeChanges> {
        let failure = outcome.clone().err().map(Failure::problem);
        let written = self.priorities.call_ended(failure, now);
        for id in written.iter().filter_map(|line| line.asg.as_ref()) {
            self.ask_for_a_plan(id);
            self.ready.push_back(id.clone());
        }
        let (Ok(reply), Some(inputs)) = (outcome, &mut self.inputs) else {
            return Vec::new();
        };
        inputs.snapshot.priorities = Ok(Priorities {
            text: lines.to_string(),
            lines,
            version: reply.and_then(|metadata| metadata.resource_version),
            foreign_in: None,
        });
        // The state of a deleted ASG can go once its line has.
        if written.iter().any(|line| line.asg.is_none()) {
            self.plan_what_has_no_asg();
        }
        written
            .into_iter()
            .map(|line| MadeChanges::new(&line.node_group, vec![line.change]))
            .collect()
    }

    /// When [`Self::next_calls`] should be asked again, even if nothing else happens.
    pub fn wake_at(&self) -> Option<Instant> {
        self.places.next_unanswered_at()
    }

    /// When a read can next confirm writes that the last snapshot may have missed.
    pub fn settles_at(&self) -> Option<Instant> {
        let read_began = self.inputs.as_ref()?.snapshot.asgs_read_began;
        [
            self.settle_times.of_last_leader,
            self.settle_times.of_our_last_write,
        ]
        .into_iter()
        .flatten()
        .filter(|settles_at| *settles_at > read_began)
        .min()
    }

    /// The answer for each policy that waited for approval at the last read.
    pub fn approvals(&self) -> BTreeMap<String, Approval> {
        let Some(inputs) = &self.inputs else {
            return BTreeMap::new();
        };
        let read_began = inputs.snapshot.asgs_read_began;
        let plan = inputs.with(&self.states.states);
        plan.approvals_given(|asg| match self.asgs.get(&asg.id()) {
            Some(sync) => sync.recent_writes(read_began),
            None => RecentWrites::default(),
        })
    }

    /// In the order of the node groups' names.
    pub fn reports(&self) -> Vec<&Report> {
        let planned = self.asgs.values().filter_map(AsgSync::report);
        let mut reports: Vec<_> = planned.chain(&self.unplanned_reports).collect();
        reports.sort_by_key(|report| (&report.node_group, &report.asg));
        reports
    }

    /// The policies that have, or may have, something left to release.
    pub fn owners(&self) -> BTreeSet<&str> {
        let mut owners = self.states.possible_owners();
        if let Some(inputs) = &self.inputs {
            owners.extend(inputs.with(&self.states.states).owners());
        }
        owners
    }
}
