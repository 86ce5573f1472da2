//! Drives the real control loop, as the binary does. There are two ways to move it on:
//!
//! - [`World::run_for`] lets time pass, and the loop alone decides when to read and to publish.
//! - [`World::pass`] and what is built on it make exactly one pass now. The controller sleeps
//!   through the time in between, as it does when its node is overloaded.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use nodegroup_tagger_core::{
    api::{PolicyStatus, StateSpec},
    inventory::{Observed, Tags},
    policy::{Policies, StoredPolicy},
    report::{OptionalRead, Problem, Reason},
    sync::{
        Action, Call, ControlLoop, FleetRead, GroupRead, Outcome, Publication, ReadFailure,
        ReadRequest, StateListing, WRITE_TIME_LIMIT,
    },
};

use super::{
    Ailment, Mishap, POLL, TIMING, Witness, World,
    answers::{Answer, PendingMishap, failed},
};

/// How long an answer takes under [`World::run_for`].
pub const LATENCY: Duration = Duration::from_millis(100);

/// All that is lost when the leader is killed.
#[derive(Clone)]
pub(super) struct Leader {
    pub control_loop: ControlLoop,
    /// The policies as the loop was last told them.
    policies: Arc<Policies>,
    is_watching_nodes: bool,
    /// The last time that the loop was told.
    last_event_at: Instant,
    asked_for_read: Option<ReadRequest>,
    unanswered: VecDeque<Call>,
    in_flight: Vec<CallInFlight>,
}

#[derive(Clone)]
struct CallInFlight {
    call: Call,
    ends_at: Duration,
    /// `None` for a write to a state that takes effect only as it ends.
    outcome: Option<Outcome>,
}

impl Leader {
    pub fn new(policies: &Policies, now: Instant) -> Self {
        let policies = Arc::new(policies.clone());
        Self {
            control_loop: ControlLoop::new(policies.clone(), TIMING, now),
            policies,
            is_watching_nodes: false,
            last_event_at: now,
            asked_for_read: None,
            unanswered: VecDeque::new(),
            in_flight: Vec::new(),
        }
    }

    fn tell_policies(&mut self, policies: &Policies, at: Instant) {
        self.policies = Arc::new(policies.clone());
        self.control_loop
            .policies_changed(self.policies.clone(), at);
        self.start_or_stop_watching_nodes();
    }

    fn start_or_stop_watching_nodes(&mut self) {
        if self.control_loop.needs_nodes() && !self.is_watching_nodes {
            self.control_loop.nodes_were_listed();
        }
        self.is_watching_nodes = self.control_loop.needs_nodes();
    }

    fn knows(&self, policies: &Policies) -> bool {
        let is_known = |(name, stored): (&String, &StoredPolicy)| {
            self.policies.is_unchanged_in(policies, name)
                && self.policies.0[name].has_finalizer == stored.has_finalizer
        };
        self.policies.0.len() == policies.0.len() && policies.0.iter().all(is_known)
    }
}

/// What a pass can change.
#[derive(PartialEq)]
struct Progress {
    writes_and_states: Vec<(usize, Option<StateSpec>)>,
    config_map: Option<String>,
    policies: usize,
    awaiting_approval: usize,
    calls_in_flight: usize,
}

impl World {
    /// The leader is killed, and another takes over.
    pub fn restart(&mut self) {
        self.leader = Leader::new(&self.policies, self.instant());
    }

    pub fn is_watching_nodes(&self) -> bool {
        self.leader.is_watching_nodes
    }

    pub fn add_finalizers(&mut self) {
        for stored in self.policies.0.values_mut() {
            stored.has_finalizer |= stored.awaits_finalizer();
        }
    }

    /// Does what the binary does with a publication, as far as it bears on later passes.
    fn update_policies(&mut self, publication: &Publication) {
        let now = self.now();
        self.policies.0.retain(|name, stored| {
            let is_about_this_revision = publication.policies.0.get(name).is_some_and(|seen| {
                seen.revision == stored.revision && !publication.changed_during_read.contains(name)
            });
            if is_about_this_revision {
                let before = PolicyStatus {
                    let_through: stored.let_through.clone(),
                    ..PolicyStatus::default()
                };
                stored.let_through = publication.summaries[name]
                    .status(&before, 0, now)
                    .let_through;
            }
            let is_released = is_about_this_revision && publication.released.contains(name);
            stored.has_finalizer &= stored.wants_finalizer(!is_released);
            !stored.deleting || stored.has_finalizer
        });
    }

    /// Lets this much time pass, with the controller at work.
    pub fn run_for(&mut self, time: Duration, witness: &mut impl Witness) -> &mut Self {
        let until = self.elapsed + time;
        self.pending = PendingMishap::default();
        for _ in 0..1_000_000 {
            self.add_finalizers();
            if !self.leader.knows(&self.policies) {
                let now = self.instant();
                self.leader.tell_policies(&self.policies, now);
            }
            self.leader.start_or_stop_watching_nodes();
            self.end_due_calls(witness);
            self.carry_out_actions(LATENCY, witness);
            if self.leader.asked_for_read.is_some() {
                self.read(&self.asg.tags.clone(), LATENCY, witness);
                continue;
            }
            if !self.leader.knows(&self.policies) {
                continue;
            }
            let next_event = self.next_event_at();
            self.wait(next_event.min(until).saturating_sub(self.elapsed), witness);
            if next_event > until {
                return self;
            }
        }
        panic!("the loop spins at {:?}", self.elapsed);
    }

    fn next_event_at(&self) -> Duration {
        let wake_at = self
            .leader
            .control_loop
            .wake_at()
            .expect("the loop always polls again");
        let call_ends = self.leader.in_flight.iter().map(|call| call.ends_at);
        call_ends.fold(wake_at - self.start, Duration::min)
    }

    /// Gets the loop to ask for a read as soon as it will. That is now, unless it waits for more
    /// edits or for a finalizer.
    pub fn begin_pass(&mut self, witness: &mut impl Witness) {
        if self.leader.asked_for_read.is_some() {
            return;
        }
        // Listing the policies again starts a pass, as an edit does.
        let at = self.leader.last_event_at;
        self.leader.tell_policies(&self.policies, at);
        while self.leader.asked_for_read.is_none() {
            self.end_due_calls(witness);
            self.carry_out_actions(Duration::ZERO, witness);
            if self.leader.asked_for_read.is_none() {
                self.wait(self.next_event_at().saturating_sub(self.elapsed), witness);
            }
        }
    }

    /// One pass, whose read shows `first_tags` on the first site's ASG.
    pub fn pass(&mut self, first_tags: &Tags, mishap: Mishap, witness: &mut impl Witness) {
        self.begin_pass(witness);
        self.pending = PendingMishap {
            mishap,
            ..PendingMishap::default()
        };
        self.read(first_tags, Duration::ZERO, witness);
        self.pending = PendingMishap::default();
        // The loop would publish within a second, but tests want the clock to stand still.
        if let Some(publication) = self.leader.control_loop.publication(true) {
            self.update_policies(&publication);
        }
    }

    fn read(&mut self, first_tags: &Tags, latency: Duration, witness: &mut impl Witness) {
        let request = self
            .leader
            .asked_for_read
            .take()
            .expect("a read was asked for");
        let now = self.instant();
        witness.reads(self);
        self.reads += 1;
        let failure = self
            .read_problem
            .clone()
            .map(|problem| self.read_failure(problem));
        if failure.is_none() {
            self.last_read.clone_from(first_tags);
            let mut read = self.read_fleet(&request, first_tags);
            let mut later = None;
            if self.pending.mishap == Mishap::TemplateIsReadLater {
                later = hold_back_first_template(&mut read);
            }
            self.leader.control_loop.fleet_was_read(read, now);
            if let Some(groups) = later {
                self.carry_out_actions(latency, witness);
                self.leader.control_loop.groups_were_read(groups, now);
            }
        }
        self.leader.control_loop.read_ended(failure, now);
        self.carry_out_actions(latency, witness);
    }

    fn read_failure(&self, problem: Problem) -> ReadFailure {
        let states = self.states();
        let owners = states.values().flat_map(|state| state.owners());
        ReadFailure {
            problem,
            owners: Some(owners.map(str::to_owned).collect()),
        }
    }

    fn read_fleet(&mut self, request: &ReadRequest, first_tags: &Tags) -> FleetRead {
        let mut snapshot = self.snapshot(first_tags);
        if !self.leader.is_watching_nodes {
            snapshot.nodes = OptionalRead::Skipped;
        }
        let lists_states = std::mem::take(&mut self.lists_states_next) || request.lists_states;
        let listing = lists_states.then(|| StateListing {
            states: self.states(),
            began: self.instant(),
        });
        FleetRead {
            snapshot,
            listing,
            incomplete: BTreeSet::new(),
        }
    }

    fn end_due_calls(&mut self, witness: &mut impl Witness) {
        let elapsed = self.elapsed;
        let due: Vec<_> = self
            .leader
            .in_flight
            .extract_if(.., |it| it.ends_at <= elapsed)
            .collect();
        for CallInFlight { call, outcome, .. } in due {
            let outcome = outcome.unwrap_or_else(|| self.write_state(&call, witness));
            let now = self.instant();
            self.leader.control_loop.call_ended(call, outcome, now);
        }
    }

    /// Goes on until the loop asks for nothing more at this instant. It may have asked for a read.
    fn carry_out_actions(&mut self, latency: Duration, witness: &mut impl Witness) {
        let now = self.instant();
        self.leader.last_event_at = now;
        for _ in 0..10_000 {
            for action in self.leader.control_loop.next_actions(now) {
                match action {
                    Action::Read(request) => self.leader.asked_for_read = Some(request),
                    Action::Call(call) => self.leader.unanswered.push_back(call),
                    Action::Publish(publication) => self.published(&publication),
                    Action::CountPass(_) => {}
                }
            }
            let Some(call) = self.leader.unanswered.pop_front() else {
                return;
            };
            if self.send(call, latency, witness).is_break() {
                return self.restart();
            }
        }
        panic!(
            "the loop makes calls without end: {:?}",
            self.leader.unanswered
        );
    }

    fn published(&mut self, publication: &Publication) {
        self.publications += 1;
        self.update_policies(publication);
    }

    /// Breaks if the leader is killed.
    fn send(
        &mut self,
        call: Call,
        latency: Duration,
        witness: &mut impl Witness,
    ) -> ControlFlow<()> {
        let now = self.instant();
        if let Some(write) = call.aws_write_id() {
            self.leader.control_loop.call_was_sent(&write, now);
        }
        let (takes, outcome) = match self.answer(&call, witness) {
            Answer::Prompt(outcome) if latency.is_zero() => {
                self.leader.control_loop.call_ended(call, outcome, now);
                return ControlFlow::Continue(());
            }
            Answer::Prompt(outcome) => (latency, Some(outcome)),
            Answer::Hangs => (WRITE_TIME_LIMIT, Some(failed(Reason::Unreachable))),
            Answer::Slow => (Duration::ZERO, None),
            Answer::Crash => return ControlFlow::Break(()),
        };
        let ends_at = self.elapsed + takes;
        self.leader.in_flight.push(CallInFlight {
            call,
            ends_at,
            outcome,
        });
        ControlFlow::Continue(())
    }

    /// One good pass, after this long.
    pub fn poll_after(&mut self, time: Duration, witness: &mut impl Witness) -> &mut Self {
        self.wait(time, witness);
        self.add_finalizers();
        self.begin_pass(witness);
        self.pass(&self.asg.tags.clone(), Mishap::None, witness);
        self
    }

    pub fn poll(&mut self) -> &mut Self {
        self.poll_after(POLL, &mut ())
    }

    /// Polls until a pass changes nothing, and fails if none does.
    #[track_caller]
    pub fn settle_every(&mut self, time: Duration, witness: &mut impl Witness) -> &mut Self {
        // The test may have changed a state behind the controller's back.
        self.lists_states_next = true;
        for _ in 0..20 {
            let before = self.progress();
            self.poll_after(time, witness);
            if self.progress() == before && !self.is_waiting() {
                return self;
            }
        }
        panic!("it does not settle: {:#?}", self.calls.last());
    }

    #[track_caller]
    pub fn settle(&mut self) -> &mut Self {
        self.settle_every(POLL, &mut ())
    }

    fn progress(&self) -> Progress {
        let of_sites = self
            .sites
            .iter()
            .map(|site| (site.calls.len(), site.state.clone()));
        Progress {
            writes_and_states: of_sites.collect(),
            config_map: self.config_map.clone(),
            policies: self.policies.0.len(),
            awaiting_approval: self
                .policies
                .0
                .values()
                .filter(|it| it.awaits_approval())
                .count(),
            calls_in_flight: self.leader.in_flight.len(),
        }
    }

    /// Whether a write has yet to settle, while no site is ailing.
    fn is_waiting(&self) -> bool {
        let all_are_well = self.sites.iter().all(|site| site.ailment == Ailment::None);
        all_are_well && self.leader.control_loop.settles_at().is_some()
    }
}

/// Makes the first group wait for its launch template, and returns the read that brings it.
fn hold_back_first_template(read: &mut FleetRead) -> Option<GroupRead> {
    let first = read.snapshot.groups.first_mut()?;
    let complete = first.clone();
    let Observed::Read { group, .. } = first else {
        return None;
    };
    Arc::make_mut(group).launch_template = Some(Err(Problem::unread("The launch template")));
    read.incomplete.insert(0);
    Some(GroupRead {
        groups: [(0, complete)].into(),
        instance_types: read.snapshot.instance_types.clone(),
    })
}
