//! The state machine for the whole fleet. No call that hangs or fails keeps another ASG waiting.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    asg::{AsgSync, Context, Lanes},
    backoff::Timing,
    call::{Call, Failure, MadeChanges, Outcome},
    priorities::{LineChange, PrioritySync},
    records::{Records, StateListing},
    tags::TagSync,
};
use crate::{
    api::{GroupState, NodeGroupTagState, StateStatus},
    inventory::{AsgId, Priorities, Snapshot, States},
    plan::{FleetPlan, StrayLine},
    policy::Policies,
    report::{Change, Report},
};

/// While half of them are being written, as many again are being recorded. Repairs have as many places again.
const ASGS_AT_ONCE: usize = 32;
const AT_ONCE: usize = 16;

#[derive(Clone, Debug)]
pub struct FleetSync {
    timing: Timing,
    took_over: Instant,
    /// What the plan is made from.
    basis: Option<(Policies, Snapshot)>,
    records: Records,
    similar_groups: crate::autoscaler::SimilarGroups,
    asgs: BTreeMap<AsgId, AsgSync>,
    /// The ASG that was written longest ago comes first.
    order: Vec<AsgId>,
    priorities: PrioritySync,
    stray_lines: Vec<StrayLine>,
    unplanned: Vec<Report>,
    /// For states that have no planned ASG: a status to show, or `None` to delete one.
    chores: BTreeMap<AsgId, Option<StateStatus>>,
}

impl FleetSync {
    pub fn new(timing: Timing, took_over: Instant) -> Self {
        Self {
            timing,
            took_over,
            basis: None,
            records: Records::default(),
            similar_groups: Default::default(),
            asgs: BTreeMap::new(),
            order: Vec::new(),
            priorities: PrioritySync::default(),
            stray_lines: Vec::new(),
            unplanned: Vec::new(),
            chores: BTreeMap::new(),
        }
    }

    pub fn states(&self) -> &States {
        &self.records.states
    }

    /// A write to a state failed, and only a listing can tell whether it arrived.
    pub fn needs_listing(&self) -> bool {
        self.records.needs_listing()
    }

    pub fn plan(&self) -> Option<FleetPlan<'_>> {
        self.basis.as_ref().map(|(policies, snapshot)| FleetPlan {
            policies,
            snapshot,
            states: &self.records.states,
            similar_groups: &self.similar_groups,
        })
    }

    /// The first read must come with a listing.
    pub fn read(
        &mut self,
        policies: Policies,
        mut snapshot: Snapshot,
        listing: Option<StateListing>,
    ) {
        for listing in listing {
            self.records.listed(listing);
        }
        self.similar_groups = crate::autoscaler::SimilarGroups::new(
            self.records
                .states
                .values()
                .filter_map(|it| it.usable()?.learned()),
        );
        let shows_priorities = self.priorities.accept_read(snapshot.priorities_read_began);
        if let Some((planned_with, before)) = self.basis.take() {
            let stands = |change: &Change| planned_with.is_unchanged_in(&policies, &change.policy);
            for sync in self.asgs.values_mut() {
                sync.tags.stop_unless(stands);
                sync.resources.stop_unless(stands);
            }
            if !shows_priorities {
                snapshot.priorities = before.priorities;
            }
        }
        for sync in self.asgs.values_mut() {
            sync.position = None;
        }
        for (position, _, asg) in (FleetPlan {
            policies: &policies,
            snapshot: &snapshot,
            states: &self.records.states,
            similar_groups: &self.similar_groups,
        })
        .asgs()
        {
            let new = || {
                AsgSync::new(
                    asg,
                    TagSync::inherited(self.records.spec(&asg.id()), self.took_over, self.timing),
                )
            };
            let sync = self.asgs.entry(asg.id()).or_insert_with(new);
            (sync.position, sync.is_outdated) = (Some(position), true);
            sync.resources.read(&asg.resources);
        }
        // An ASG that could not be read this time is remembered for as long as it has a state.
        self.asgs.retain(|id, sync| {
            sync.position.is_some() || sync.is_busy() || self.records.states.contains_key(id)
        });
        self.records
            .keep_failures_of(|id| self.asgs.get(id).is_some_and(|sync| sync.wants_to_store));
        self.order = self.asgs.keys().cloned().collect();
        self.order
            .sort_by_key(|id| (self.asgs[id].last_write_began, self.asgs[id].position));
        self.basis = Some((policies, snapshot));
        self.plan_the_rest();
    }

    /// All that belongs to no planned ASG.
    fn plan_the_rest(&mut self) {
        let Some(plan) = self.plan() else { return };
        let mut chores = plan
            .obsolete_states()
            .into_iter()
            .map(|id| (id.clone(), None))
            .collect::<BTreeMap<_, _>>();
        let (stray_lines, unplanned) = (plan.stray_lines(), plan.unplanned());
        for (report, id) in unplanned
            .iter()
            .flat_map(|it| it.states.iter().map(move |id| (&it.report, id)))
        {
            let stored = &plan.states[id];
            let tags_used = stored
                .status
                .as_ref()
                .map(|status| status.tags_used.clone())
                .unwrap_or_default();
            let node_seen = stored.usable().is_some_and(|spec| spec.learned().is_some());
            let status = StateStatus {
                state: GroupState::Failed,
                tags_used,
                node_seen,
                ..report.status()
            };
            chores.extend(
                self.records
                    .differs(id, None, &status)
                    .then(|| (id.clone(), Some(status))),
            );
        }
        (self.chores, self.stray_lines) = (chores, stray_lines);
        self.unplanned = unplanned.into_iter().map(|it| it.report).collect();
    }

    /// Someone changed a policy or asked for a pass, perhaps after removing a cause.
    pub fn retry_now(&mut self, now: Instant) {
        for sync in self.asgs.values_mut() {
            sync.tags.retry_now(now);
            sync.resources.retry_now(now);
        }
    }

    /// The calls that may begin now. Ask after each read and each ended call, with the policies as they are by then.
    pub fn next_calls(&mut self, latest: &Policies, now: Instant) -> Vec<Call> {
        let Some((policies, snapshot)) = &self.basis else {
            return Vec::new();
        };
        let count = |is: fn(&AsgSync) -> bool| self.asgs.values().filter(|sync| is(sync)).count();
        let (writing, tagging) = (
            count(|it| it.tags.is_writing()),
            count(|it| it.resources.is_writing()),
        );
        // Tags come first, and their records need the API server too.
        let reports_at_once = if writing > AT_ONCE / 2 { 1 } else { AT_ONCE };
        let mut free = Lanes {
            tags: ASGS_AT_ONCE.saturating_sub(writing),
            repairs: (2 * ASGS_AT_ONCE).saturating_sub(writing).min(ASGS_AT_ONCE),
            resources: AT_ONCE.saturating_sub(tagging),
            reports: reports_at_once
                .saturating_sub(self.records.in_flight() - count(AsgSync::is_recording)),
        };

        let plan = FleetPlan {
            policies,
            snapshot,
            states: &self.records.states,
            similar_groups: &self.similar_groups,
        };
        let context = Context {
            plan,
            latest,
            records: &self.records,
            priorities: &self.priorities,
            timing: self.timing,
            now,
        };
        let mut calls = Vec::new();
        for id in &self.order {
            for sync in self.asgs.get_mut(id) {
                sync.advance(&context, &mut free, &mut calls);
            }
        }
        for _ in 0..free.reports {
            let Some((id, status)) = self.chores.pop_first() else {
                break;
            };
            let Some(spec) = self
                .records
                .spec(&id)
                .filter(|_| !self.records.is_in_doubt(&id))
            else {
                continue;
            };
            calls.extend(match status {
                Some(_) => Some(self.records.store(&id, spec.to_spec(), status)),
                None => self.records.delete(&id),
            });
        }
        for call in &calls {
            self.records.began(call);
        }
        calls.extend(self.write_priorities(latest));
        calls
    }

    fn write_priorities(&mut self, latest: &Policies) -> Option<Call> {
        let plan = self.plan().filter(|_| self.priorities.may_write())?;
        let read = plan
            .snapshot
            .priorities
            .as_ref()
            .ok()
            .filter(|read| read.foreign_in.is_none())?;
        let stray = self.stray_lines.iter().cloned().map(
            |StrayLine {
                 pattern,
                 was_for,
                 change,
             }| LineChange {
                asg: None,
                node_group: was_for.map_or(pattern.clone(), |(name, _)| name),
                pattern,
                change,
            },
        );
        let due = self
            .asgs
            .values()
            .filter_map(|sync| sync.recorded_priority(&self.records))
            .chain(stray);
        let stands = |policy: &str| plan.policies.is_unchanged_in(latest, policy);
        let due = due
            .filter(|line| stands(&line.change.policy))
            .collect::<Vec<_>>();
        let tidy = self.priorities.is_unchecked
            && plan
                .policy_that_tidies_priorities()
                .is_some_and(|it| stands(&it.name));
        let read = (tidy || !due.is_empty()).then(|| read.clone())?;
        self.priorities.begin(&read, due, tidy)
    }

    /// Returns the changes that the call made.
    pub fn ended(&mut self, call: Call, outcome: Outcome, now: Instant) -> Vec<MadeChanges> {
        let timing = self.timing;
        let made_for = |node_group: &str, changes| MadeChanges {
            node_group: node_group.to_owned(),
            changes,
            unnamed: BTreeMap::new(),
        };
        let mut made = Vec::new();
        match call {
            Call::StoreState(state) => {
                self.state_write_ended(&state.metadata.clone(), Some(*state), outcome, now);
            }
            Call::DeleteState(metadata) => self.state_write_ended(&metadata, None, outcome, now),
            Call::WriteTags { asg, changes, .. } => {
                let sync = self.asgs.get_mut(&asg);
                made.extend(sync.map(|it| {
                    made_for(
                        &it.report.node_group,
                        it.tags.call_ended(changes, outcome, now, timing),
                    )
                }));
                self.asgs
                    .entry(asg)
                    .and_modify(|sync| sync.is_outdated |= !sync.tags.is_writing());
            }
            Call::TagResources { asg, .. } => {
                if let Some(sync) = self.asgs.get_mut(&asg) {
                    sync.resources.call_ended(
                        outcome,
                        made.push_mut(made_for(&sync.report.node_group, Vec::new())),
                        now,
                        timing,
                    );
                    sync.is_outdated |= !sync.resources.is_writing();
                }
            }
            Call::WritePriorities { text, .. } => {
                let version = outcome
                    .map(|reply| reply.and_then(|it| it.resource_version))
                    .map_err(Failure::problem);
                for line in self
                    .priorities
                    .call_ended(version.as_ref().err().cloned(), now)
                {
                    for sync in line.asg.and_then(|id| self.asgs.get_mut(&id)) {
                        sync.is_outdated = true;
                    }
                    made.extend(
                        version
                            .is_ok()
                            .then(|| made_for(&line.node_group, vec![line.change])),
                    );
                }
                if let (Ok(version), Some((_, snapshot))) = (version, &mut self.basis) {
                    snapshot.priorities = Ok(Priorities::ours(text, version));
                    self.plan_the_rest();
                }
            }
        }
        made.retain(|it| !it.changes.is_empty());
        made
    }

    fn state_write_ended(
        &mut self,
        metadata: &ObjectMeta,
        stored: Option<NodeGroupTagState>,
        outcome: Outcome,
        now: Instant,
    ) {
        let (id, failure) = self.records.ended(metadata, stored, outcome, now);
        self.asgs
            .entry(id)
            .and_modify(|sync| sync.state_write_ended(failure, now, self.timing));
    }

    /// When the last write that the snapshot could have missed will have settled, and can be confirmed.
    pub fn settles_at(&self) -> Option<Instant> {
        let began = self.basis.as_ref()?.1.asgs_read_began;
        self.asgs
            .values()
            .filter_map(|sync| sync.tags.settles_at)
            .filter(|at| *at > began)
            .max()
    }

    /// By node group.
    pub fn reports(&self) -> Vec<&Report> {
        let planned = self
            .asgs
            .values()
            .filter(|sync| sync.position.is_some())
            .map(|sync| &sync.report);
        let mut reports = planned.chain(&self.unplanned).collect::<Vec<_>>();
        reports.sort_by_key(|report| (&report.node_group, &report.asg));
        reports
    }

    /// The policies that were deleted and have nothing left to release, so that their finalizers may go.
    pub fn released(&self) -> BTreeSet<String> {
        let Some(plan) = self
            .plan()
            .filter(|plan| plan.policies.0.values().any(|it| it.deleting))
        else {
            return BTreeSet::new();
        };
        let mut owners = plan.owners();
        owners.extend(self.records.possible_owners());
        let released = plan
            .policies
            .0
            .iter()
            .filter(|(name, it)| it.deleting && !owners.contains(name.as_str()));
        released.map(|(name, _)| name.clone()).collect()
    }
}
