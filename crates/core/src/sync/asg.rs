//! One ASG's next step: write its tags, tag its resources, or store its report.

use std::time::Instant;

use super::{
    backoff::Timing,
    call::Call,
    priorities::{LineChange, PrioritySync},
    records::Records,
    resources::ResourceSync,
    tags::TagSync,
};
use crate::{
    api::{Owner, StateSpec},
    inventory::{Asg, AsgId, Group, Observed, PriorityLines},
    plan::{AsgPlan, FleetPlan, RecentWrites},
    policy::Policies,
    report::{Change, Problem, Purpose, Reason, Report},
};

/// What every ASG's step shares.
pub(super) struct Context<'a> {
    pub plan: FleetPlan<'a>,
    /// The policies as they are now, which may be newer than the plan's.
    pub latest: &'a Policies,
    pub records: &'a Records,
    pub priorities: &'a PrioritySync,
    pub timing: Timing,
    pub now: Instant,
}

impl Context<'_> {
    /// A plan that waited must not write for a policy that has since been paused, changed or deleted.
    pub fn stands(&self, change: &Change) -> bool {
        self.plan
            .policies
            .is_unchanged_in(self.latest, &change.policy)
    }
}

/// Something for each kind of work, which queue apart so that none holds up another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lanes<T> {
    pub tags: T,
    /// Writes of tags that hold a repair.
    pub repairs: T,
    pub resources: T,
    pub reports: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Storing {
    /// The record that comes before a write.
    Record,
    Report {
        with_ledger: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct AsgSync {
    id: AsgId,
    name: String,
    /// In the snapshot's groups, if it can be planned.
    pub position: Option<usize>,
    pub tags: TagSync,
    pub resources: ResourceSync,
    storing: Option<Storing>,
    /// Something happened that the last plan does not know of.
    pub is_outdated: bool,
    /// The last plan's outcome depends on how the state's write ends.
    awaits_state: bool,
    queued: Lanes<bool>,
    /// The state does not show what was last written, so no policy may be called Ready yet.
    is_unreported: bool,
    pub last_write_began: Option<Instant>,
    /// From the last plan.
    pub report: Report,
    pub priority: Option<(Option<Owner>, Change)>,
    pub wants_to_store: bool,
}

impl AsgSync {
    pub fn new(asg: &Asg, tags: TagSync) -> Self {
        Self {
            id: asg.id(),
            name: asg.name.clone(),
            position: None,
            tags,
            resources: ResourceSync::default(),
            storing: None,
            is_outdated: true,
            awaits_state: false,
            queued: Lanes::default(),
            is_unreported: false,
            last_write_began: None,
            report: Report::default(),
            priority: None,
            wants_to_store: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.tags.is_writing() || self.resources.is_writing() || self.storing.is_some()
    }

    pub fn is_recording(&self) -> bool {
        self.storing == Some(Storing::Record)
    }

    /// The change to its line, once the stored state names that line's owner.
    pub fn recorded_priority(&self, records: &Records) -> Option<LineChange> {
        let (owner, change) = self.priority.as_ref().filter(|_| self.position.is_some())?;
        (!records.is_in_doubt(&self.id)
            && records.spec(&self.id)?.priority_owner() == owner.as_ref())
        .then(|| LineChange {
            asg: Some(self.id.clone()),
            node_group: self.report.node_group.clone(),
            pattern: PriorityLines::pattern(&self.name),
            change: change.clone(),
        })
    }

    pub fn advance(&mut self, context: &Context, free: &mut Lanes<usize>, calls: &mut Vec<Call>) {
        self.go_on_writing(context, calls);
        let each = |Lanes {
                        tags,
                        repairs,
                        resources,
                        reports,
                    }| [tags, repairs, resources, reports];
        let free_places = [free.tags, free.repairs, free.resources, free.reports];
        let has_its_turn = each(self.queued)
            .into_iter()
            .zip(free_places)
            .any(|(queued, free)| queued && free > 0);
        let observed = self
            .position
            .map(|position| &context.plan.snapshot.groups[position]);
        if let (true, Some(Observed::Read { group, asg })) =
            (self.is_outdated || has_its_turn, observed)
        {
            (self.is_outdated, self.queued) = (false, Lanes::default());
            self.plan(group, asg, context, free, calls);
        }
    }

    fn go_on_writing(&mut self, context: &Context, calls: &mut Vec<Call>) {
        if self.tags.is_writing() {
            self.tags.stop_unless(|change| context.stands(change));
            calls.extend(self.tags.next_call().map(|changes| {
                let urgent = changes
                    .iter()
                    .any(|change| change.purpose == Purpose::Repair);
                Call::WriteTags {
                    asg: self.id.clone(),
                    asg_name: self.name.clone(),
                    changes,
                    urgent,
                }
            }));
            self.is_outdated |= !self.tags.is_writing();
        }
        if self.resources.is_writing() {
            self.resources.stop_unless(|change| context.stands(change));
            calls.extend(self.resources.next_call(&self.id));
            self.is_outdated |= !self.resources.is_writing();
        }
    }

    fn plan(
        &mut self,
        group: &Group,
        asg: &Asg,
        context: &Context,
        free: &mut Lanes<usize>,
        calls: &mut Vec<Call>,
    ) {
        let Context {
            records,
            timing,
            now,
            ..
        } = *context;
        let mut recent = RecentWrites {
            resources: self.resources.assumed(),
            priority_in_doubt: context.priorities.doubt_about(&self.id),
            ..self
                .tags
                .recent(context.plan.snapshot.asgs_read_began, now, timing)
        };
        self.resources
            .add_contested(&mut recent.contested, now, timing);
        let (mut plan, is_settled) = (
            context.plan.for_writing(group, asg, &recent),
            !recent.snapshot_may_be_stale,
        );
        self.tags.review(&mut plan, now, timing);
        self.resources.review(&mut plan, now, timing);
        let needs_state = plan.needs_state();
        let AsgPlan {
            state,
            changes,
            mut report,
            ..
        } = plan;

        // Only a read that shows all our writes may change the ledger, or start another write.
        let priority = changes.priority.as_ref().map(|it| it.as_change());
        let is_current = is_settled
            && changes
                .on_asg
                .iter()
                .chain(&priority)
                .all(|it| context.stands(it));
        self.priority = priority.map(|change| (state.priority_owner.clone(), change));
        let may_store = !records.is_in_doubt(&self.id) && !self.tags.is_writing();
        if may_store && is_current && self.tags.has_work(&changes.on_asg, now) {
            let (queued, free) = if self.tags.has_repair(&changes.on_asg) {
                (&mut self.queued.repairs, &mut free.repairs)
            } else {
                (&mut self.queued.tags, &mut free.tags)
            };
            *queued = *free == 0;
            if !*queued {
                *free -= 1;
                self.tags
                    .begin(changes.on_asg, report.tags_used, now, timing);
                // Always sent, even with nothing new: only the answer proves that the record is still there.
                calls.push(records.store(
                    &self.id,
                    state,
                    records.spec(&self.id).map(|_| report.status()),
                ));
                (self.storing, self.last_write_began) = (Some(Storing::Record), Some(now));
            }
        } else if may_store {
            let call =
                self.storing_call(records, is_current.then_some((state, needs_state)), &report);
            self.wants_to_store = call.is_some();
            self.is_unreported =
                call.is_some() && (self.is_unreported || records.spec(&self.id).is_none());
            self.queued.reports = call.is_some() && free.reports == 0;
            if let Some(call) = call.filter(|_| !self.queued.reports) {
                free.reports -= 1;
                self.storing = Some(Storing::Report {
                    with_ledger: is_current,
                });
                calls.push(call);
            }
        }

        // The ASG goes first, so that instances which launch meanwhile need nothing.
        let is_busy = self.tags.is_writing() || self.resources.is_writing();
        if !is_busy && self.resources.has_work(&changes.on_resources, now) {
            self.queued.resources = free.resources == 0;
            if !self.queued.resources {
                self.resources
                    .begin(&changes.on_resources, &asg.resources, now, timing);
                self.resources.stop_unless(|change| context.stands(change));
                let call = self.resources.next_call(&self.id);
                free.resources -= usize::from(call.is_some());
                calls.extend(call);
            }
        }

        self.awaits_state = !may_store || self.is_unreported || records.failure(&self.id).is_some();
        match records.failure(&self.id).filter(|_| self.wants_to_store) {
            Some(problem) => report.tell_all(problem),
            None if self.is_unreported => report.tell_all(&Problem::new(
                Reason::Progressing,
                "Its state is being stored.",
            )),
            None => {}
        }
        report.wanted.clear();
        self.report = report;
    }

    /// `planned` is the new spec and whether it is needed, unless the stored one must stay.
    fn storing_call(
        &self,
        records: &Records,
        planned: Option<(StateSpec, bool)>,
        report: &Report,
    ) -> Option<Call> {
        let (id, status) = (&self.id, report.status());
        match planned {
            Some((_, false)) => records.delete(id),
            Some((spec, true)) => records
                .differs(id, Some(&spec), &status)
                .then(|| records.store(id, spec, Some(status))),
            None => {
                let spec = records
                    .spec(id)
                    .filter(|_| records.differs(id, None, &status))?;
                Some(records.store(id, spec.to_spec(), Some(status)))
            }
        }
    }

    pub fn state_write_ended(&mut self, failure: Option<Problem>, now: Instant, timing: Timing) {
        let storing = self.storing.take();
        if failure.is_none()
            && matches!(
                storing,
                Some(Storing::Record | Storing::Report { with_ledger: true })
            )
        {
            self.tags.ledger_stored();
        }
        self.wants_to_store = failure.is_some();
        let is_record = storing == Some(Storing::Record);
        self.is_outdated |= failure.is_some() || (self.awaits_state && !is_record);
        self.is_unreported = is_record && failure.is_none();
        if is_record {
            self.tags.record_ended(failure, now, timing);
        }
    }
}
