//! Decides when to read the fleet, and when to tell the policies what came of it.
//!
//! A **pass** is one read, and the writes that follow from it. The caller reports each event, then
//! carries out [`ControlLoop::next_actions`], and then waits for another event or until
//! [`ControlLoop::wake_at`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    approvals::Approvals,
    call::{AwsWriteId, Call, MadeChanges, Outcome},
    fleet::{FleetRead, FleetSync, GroupRead},
    requests::NewPods,
    schedule::{Retry, Schedule},
    timing::Timing,
};
use crate::{
    inventory::{States, pod::PodNeeds},
    plan::{KnownFleet, Summary, summarise},
    policy::{Policies, StoredPolicy},
    report::{Problem, Report},
};

/// `kubectl apply` of a folder sends its policies closer together than this, and so starts one
/// pass.
const BETWEEN_EDITS: Duration = Duration::from_millis(100);
/// Edits that keep coming delay a pass by at most this long.
const LONGEST_RUN_OF_EDITS: Duration = Duration::from_secs(5);
/// A pass that ran before a finalizer is on could write nothing, and would have to run again.
const FINALIZER_WAIT: Duration = Duration::from_secs(2);
/// So would a pass that ran before the nodes are listed.
const NODE_LIST_WAIT: Duration = Duration::from_secs(5);
/// Publishing and polling wait for a pass's writes while one of them ends this often.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
/// They wait no longer than this, however many writes there are.
const LONGEST_WAIT_FOR_WRITES: Duration = Duration::from_secs(10);
/// A pass whose calls hang for this long counts as ended when the next one begins.
const COUNTED_AFTER: Duration = Duration::from_secs(3);

pub enum Action {
    /// Answer with [`ControlLoop::fleet_was_read`] and any [`ControlLoop::groups_were_read`],
    /// unless the read fails, and then with [`ControlLoop::read_ended`].
    Read(ReadRequest),
    /// Answer with [`ControlLoop::call_ended`].
    Call(Call),
    Publish(Publication),
    /// A pass has ended, after this long.
    CountPass(Duration),
}

#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub policies: Arc<Policies>,
    /// Their ASGs are read too, whether or not a node group still names them.
    pub states: States,
    /// False to take in late answers, without asking anew what a poll asks.
    pub is_poll: bool,
    pub describes_every_group: bool,
    pub lists_states: bool,
}

/// A read that gave no snapshot.
#[derive(Clone, Debug)]
pub struct ReadFailure {
    pub problem: Problem,
    /// Every policy that some state names as an owner, if that could be learned without AWS.
    pub owners: Option<BTreeSet<String>>,
}

/// The reads that go on after a pass has stopped waiting for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BackgroundReads {
    pub any_in_flight: bool,
    /// A describe of every node group has not ended yet.
    pub is_describing: bool,
    /// A late answer has changed something since the last snapshot.
    pub has_news: bool,
}

/// What to tell the policies.
#[derive(Clone, Debug)]
pub struct Publication {
    pub policies: Arc<Policies>,
    pub summaries: BTreeMap<String, Summary>,
    /// The policies that changed while the fleet was being read. That read may lack what they need,
    /// so they are told nothing until the next one.
    pub changed_during_read: BTreeSet<String>,
    /// The deleted policies that have nothing left to release, so that their finalizers may go.
    pub released: BTreeSet<String>,
    /// All that a user's request for a pass asks for has been done.
    pub is_complete: bool,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    BeforeFirstRead,
    Reading { began: Instant, retry: Retry },
    BetweenReads { began: Instant, ended: Instant },
}

/// Changes to the policies that no pass has seen yet.
#[derive(Clone, Copy, Debug)]
struct Edits {
    first_at: Instant,
    /// The time by which no further edit is expected.
    over_at: Instant,
}

#[derive(Clone, Debug)]
pub struct ControlLoop {
    fleet: FleetSync,
    schedule: Schedule,
    approvals: Approvals,
    phase: Phase,
    latest_policies: Arc<Policies>,
    /// The policies as they were when the last poll began.
    polled_policies: Arc<Policies>,
    edits: Option<Edits>,
    /// Since when a policy has needed the nodes, if they have yet to be listed.
    awaits_nodes_since: Option<Instant>,
    /// The nodes were listed after the last read began.
    has_new_nodes: bool,
    new_pods: NewPods,
    /// Since the last read began, a pod has asked for a label, or needs more to be read.
    wants_an_early_read: bool,
    background: BackgroundReads,
    needs_listing: bool,
    failure: Option<ReadFailure>,
    calls_in_flight: usize,
    /// When the last read ended, or a call last got somewhere.
    progressed_at: Instant,
    /// Since when there has been something that the policies were not told.
    unpublished_since: Option<Instant>,
    /// When the pass began that has yet to be counted.
    uncounted_since: Option<Instant>,
}

impl ControlLoop {
    /// Begins a term as leader, once the policies are listed.
    pub fn new(policies: Arc<Policies>, timing: Timing, now: Instant) -> Self {
        Self {
            fleet: FleetSync::new(timing, now),
            schedule: Schedule::new(timing, now),
            approvals: Approvals::default(),
            phase: Phase::BeforeFirstRead,
            awaits_nodes_since: policies.need_nodes().then_some(now),
            polled_policies: policies.clone(),
            latest_policies: policies,
            edits: Some(Edits {
                first_at: now,
                over_at: now,
            }),
            has_new_nodes: false,
            new_pods: NewPods::default(),
            wants_an_early_read: false,
            background: BackgroundReads::default(),
            needs_listing: true,
            failure: None,
            calls_in_flight: 0,
            progressed_at: now,
            unpublished_since: None,
            uncounted_since: None,
        }
    }

    /// The nodes and the pending pods are to be watched only while this is true. Once both are
    /// listed or have failed to be, and whenever that changes, report [`Self::nodes_were_listed`].
    pub fn needs_nodes(&self) -> bool {
        self.latest_policies.need_nodes()
    }

    pub fn policies_changed(&mut self, policies: Arc<Policies>, now: Instant) {
        let needed_nodes = self.needs_nodes();
        let was_awaiting_finalizer = self.awaits_finalizer();
        self.latest_policies = policies;
        if self.needs_nodes() != needed_nodes {
            self.awaits_nodes_since = self.needs_nodes().then_some(now);
        }

        // The finalizer that was waited for is no edit after which more are to be expected.
        let has_got_finalizer = was_awaiting_finalizer && !self.awaits_finalizer();
        let edits = self.edits.get_or_insert(Edits {
            first_at: now,
            over_at: now,
        });
        if !has_got_finalizer {
            edits.over_at = (now + BETWEEN_EDITS).min(edits.first_at + LONGEST_RUN_OF_EDITS);
        }
    }

    fn awaits_finalizer(&self) -> bool {
        self.latest_policies
            .0
            .values()
            .any(StoredPolicy::awaits_finalizer)
    }

    pub fn nodes_were_listed(&mut self) {
        self.awaits_nodes_since = None;
        self.has_new_nodes = true;
    }

    /// A pod has become unschedulable, and no other pending pod has the same needs.
    pub fn pod_became_pending(&mut self, kind: Arc<PodNeeds>, now: Instant) {
        self.new_pods.add(kind, now);
    }

    /// Starts a read before the next poll, because the caller wants more of the fleet in it.
    pub fn read_early(&mut self) {
        self.wants_an_early_read |= self.failure.is_none();
    }

    pub fn fleet_was_read(&mut self, read: FleetRead, now: Instant) {
        let Phase::Reading { retry, .. } = self.phase else {
            return;
        };
        self.needs_listing = false;
        // The read is planned with the policies as they are by now. Otherwise steady edits could
        // keep a repair waiting for ever.
        self.fleet
            .take_in(read, self.latest_policies.clone(), retry, now);
    }

    pub fn groups_were_read(&mut self, read: GroupRead, now: Instant) {
        self.fleet.take_in_groups(read, now);
    }

    pub fn read_ended(&mut self, failure: Option<ReadFailure>, now: Instant) {
        let Phase::Reading { began, .. } = self.phase else {
            return;
        };
        self.phase = Phase::BetweenReads { began, ended: now };
        if failure.is_none()
            && let Some((policies, _)) = self.fleet.last_read()
        {
            self.approvals.take_in(policies, self.fleet.approvals());
        }
        self.failure = failure;
        self.progressed_at = now;
        self.unpublished_since = Some(now);
    }

    pub fn background_reads_changed(&mut self, background: BackgroundReads, now: Instant) {
        // A user's request for a pass is complete only once every group has been described.
        if self.background.is_describing && !background.is_describing {
            self.unpublished_since.get_or_insert(now);
        }
        self.background = background;
    }

    /// A write to AWS has got past the rate limit, and now awaits its answer.
    pub fn call_was_sent(&mut self, write: &AwsWriteId, now: Instant) {
        self.fleet.call_was_sent(write, now);
    }

    /// Returns the changes that the call made.
    pub fn call_ended(&mut self, call: Call, outcome: Outcome, now: Instant) -> Vec<MadeChanges> {
        self.calls_in_flight -= 1;
        self.unpublished_since.get_or_insert(now);
        let end = self.fleet.call_ended(call, outcome, now);
        if end.is_progress {
            self.progressed_at = now;
        }
        end.made
    }

    pub fn next_actions(&mut self, now: Instant) -> Vec<Action> {
        let calls = self.fleet.next_calls(&self.latest_policies, now);
        self.calls_in_flight += calls.len();
        let mut actions: Vec<_> = calls.into_iter().map(Action::Call).collect();
        if let Phase::Reading { .. } = self.phase {
            return actions;
        }

        if let Some(pods) = self.new_pods.take_if_due(now)
            && self.failure.is_none()
        {
            self.wants_an_early_read |= self.fleet.wants_an_early_read(&pods, now);
        }
        let is_read_due = self.next_read_at().is_some_and(|at| now >= at);
        let is_publication_due = self.next_publication_at().is_some_and(|at| now >= at);
        // A read can take long, so the policies hear of the last pass before it begins.
        if is_publication_due || (is_read_due && self.unpublished_since.is_some()) {
            self.unpublished_since = None;
            let is_complete = now >= self.writes_pause_at()
                && !self.background.is_describing
                && !self.has_late_news();
            actions.extend(self.publication(is_complete).map(Action::Publish));
        }

        let is_at_rest = self.calls_in_flight == 0 && !self.background.any_in_flight;
        if let Some(began) = self.uncounted_since {
            let has_ended = is_at_rest && !self.has_late_news();
            if has_ended || (is_read_due && now - began > COUNTED_AFTER) {
                self.uncounted_since = None;
                actions.push(Action::CountPass(now - began));
            }
        }

        if is_read_due {
            actions.push(Action::Read(self.begin_read(now)));
        }
        actions
    }

    /// When [`Self::next_actions`] should be asked again, even if nothing else happens.
    pub fn wake_at(&self) -> Option<Instant> {
        let is_reading = matches!(self.phase, Phase::Reading { .. });
        [
            self.fleet.wake_at(),
            self.next_publication_at(),
            self.next_read_at(),
            self.new_pods.look_at().filter(|_| !is_reading),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The time from which the writes count as ended, or as hanging.
    fn writes_pause_at(&self) -> Instant {
        if self.calls_in_flight == 0 {
            self.progressed_at
        } else {
            self.progressed_at + BETWEEN_WRITES
        }
    }

    fn next_publication_at(&self) -> Option<Instant> {
        let Phase::BetweenReads { .. } = self.phase else {
            return None;
        };
        let at_the_latest = self.unpublished_since? + LONGEST_WAIT_FOR_WRITES;
        Some(self.writes_pause_at().min(at_the_latest))
    }

    fn has_late_news(&self) -> bool {
        self.background.has_news
            || self.wants_an_early_read
            || (self.has_new_nodes && self.polled_policies.need_nodes())
    }

    fn next_read_at(&self) -> Option<Instant> {
        if let Phase::Reading { .. } = self.phase {
            return None;
        }
        if let Some(edits) = self.edits {
            return Some(self.read_for_edits_at(edits));
        }
        let Phase::BetweenReads { ended, .. } = self.phase else {
            return None;
        };
        if self.has_late_news() {
            return Some(ended);
        }
        self.next_poll_at()
    }

    fn read_for_edits_at(&self, edits: Edits) -> Instant {
        let mut read_at = edits.over_at;
        if self.awaits_finalizer() {
            read_at += FINALIZER_WAIT;
        }
        if let Some(since) = self.awaits_nodes_since {
            read_at = read_at.max(since + NODE_LIST_WAIT);
        }
        read_at
    }

    fn next_poll_at(&self) -> Option<Instant> {
        let Phase::BetweenReads { began, ended } = self.phase else {
            return None;
        };
        // While reads fail, polling early would confirm nothing.
        let settles_at = self.fleet.settles_at().filter(|_| self.failure.is_none());
        let due_at = self
            .schedule
            .next_poll_at(settles_at, self.background.is_describing, ended);
        let after_writes = self.writes_pause_at().min(began + LONGEST_WAIT_FOR_WRITES);
        Some(due_at.max(after_writes))
    }

    fn begin_read(&mut self, now: Instant) -> ReadRequest {
        let is_poll = self.edits.is_some()
            || self.failure.is_some()
            || self.next_poll_at().is_some_and(|at| now >= at);
        let mut describes_every_group = false;
        let mut retry = Retry::WhenDue;
        if is_poll {
            self.edits = None;
            self.polled_policies = self.latest_policies.clone();
            let is_describing = self.background.is_describing;
            let poll = self
                .schedule
                .begin_poll(&self.polled_policies, is_describing, now);
            describes_every_group = poll.describes_every_group;
            retry = poll.retry;
            if describes_every_group || self.fleet.states().needs_listing() {
                self.needs_listing = true;
            }
            self.uncounted_since.get_or_insert(now);
        }
        self.has_new_nodes = false;
        self.wants_an_early_read = false;
        self.new_pods.read_began();
        self.phase = Phase::Reading { began: now, retry };
        ReadRequest {
            policies: self.polled_policies.clone(),
            states: self.fleet.states().states.clone(),
            is_poll,
            describes_every_group,
            lists_states: self.needs_listing,
        }
    }

    /// The report on each group, unless the last read failed.
    pub fn reports(&self) -> Option<Vec<&Report>> {
        self.failure.is_none().then(|| self.fleet.reports())
    }

    /// A copy of the fleet as it was last read, unless that read failed or another is under way.
    pub fn known_fleet(&self) -> Option<KnownFleet> {
        let is_whole = matches!(self.phase, Phase::BetweenReads { .. }) && self.failure.is_none();
        is_whole.then(|| self.fleet.copy_of_last_read())?
    }

    /// Whether tags may have changed since the last read, or are about to.
    pub fn is_writing(&self) -> bool {
        self.calls_in_flight > 0
            || self.edits.is_some()
            || self.settles_at().is_some()
            || self.new_pods.look_at().is_some()
            || self.wants_an_early_read
    }

    /// What the policies would be told now. `None` until the first read has ended.
    pub fn publication(&self, is_complete: bool) -> Option<Publication> {
        let (policies, summaries) = match &self.failure {
            Some(failure) => {
                let policies = &self.polled_policies;
                (policies, summarise(policies, Err(&failure.problem)))
            }
            None => {
                let (policies, snapshot) = self.fleet.last_read()?;
                let mut summaries = summarise(policies, Ok((snapshot, &self.fleet.reports())));
                self.approvals.add_to(&mut summaries, policies);
                (policies, summaries)
            }
        };
        let changed_during_read = policies
            .0
            .keys()
            .filter(|name| !self.polled_policies.is_unchanged_in(policies, name))
            .cloned()
            .collect();
        Some(Publication {
            policies: policies.clone(),
            summaries,
            changed_during_read,
            released: self.released(policies),
            is_complete,
        })
    }

    fn released(&self, policies: &Policies) -> BTreeSet<String> {
        let deleted = policies.0.iter().filter(|(_, stored)| stored.deleting);
        let mut released: BTreeSet<_> = deleted.map(|(name, _)| name.clone()).collect();
        if released.is_empty() {
            return released;
        }
        for owner in self.fleet.owners() {
            released.remove(owner);
        }
        // Without a snapshot no tag can be released, but a policy that owns none need not wait.
        if let Some(failure) = &self.failure {
            let Some(owners) = &failure.owners else {
                return BTreeSet::new();
            };
            released.retain(|name| !owners.contains(name));
        }
        released
    }

    /// When a read can next confirm writes that the last one may have missed.
    pub fn settles_at(&self) -> Option<Instant> {
        self.fleet.settles_at()
    }
}
