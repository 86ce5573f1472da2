//! Puts the Event `NoNodeGroup` on each pod that no node group would serve.
//!
//! The pods are explained in rounds, each from a copy of the fleet as tagging last read it. So this
//! makes no read of the groups itself, and tagging never waits for it.

use std::{
    collections::HashSet,
    future::pending,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use nodegroup_tagger_core::{
    explain::{PodEventSchedule, WaitingPods},
    report::Problem,
    sync::ControlLoop,
};
use tokio::time::sleep_until;

use super::{
    events,
    explaining::{self, Findings},
    process::Process,
};
use crate::telemetry::logs::LoggedProblem;

/// While any pod is waiting, the pods are looked over this often.
const TICK: Duration = Duration::from_secs(1);
/// A pod that has just become overdue starts a round once the last one is this old.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(3);
/// The pause after a round is also at least this many times as long as the round.
const PAUSE_FACTOR: u32 = 10;
/// A round waits this long at most for writes to show in a read, since they may serve the pod.
const LONGEST_WAIT_FOR_WRITES: Duration = Duration::from_secs(30);

struct Round<'a> {
    began: Instant,
    covers_every_group: bool,
    findings: LocalBoxFuture<'a, Findings>,
}

/// When the next round may begin.
struct Pause {
    for_new_pods_until: Instant,
    for_known_pods_until: Instant,
}

pub struct PodEvents<'a> {
    process: &'a Process,
    schedule: PodEventSchedule,
    /// `None` while no pod is waiting.
    next_tick: Option<Instant>,
    round: Option<Round<'a>>,
    pause: Option<Pause>,
    /// The uids of the pods of the last round.
    explained: HashSet<String>,
    round_is_due_since: Option<Instant>,
    /// Tagging reads only what the policies need. Once none of those groups would serve a pod, the
    /// others must be read too.
    wants_every_group: bool,
    last_read_covers_every_group: bool,
    /// IAM's refusal of the activities, with the time at which to ask again.
    activities_denial: Option<(Problem, Instant)>,
    /// Each gives the pod's uid, and why its Event could not be written.
    sending: FuturesUnordered<LocalBoxFuture<'a, (String, Option<Problem>)>>,
    read_problem: LoggedProblem,
    write_problem: LoggedProblem,
}

impl<'a> PodEvents<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            process,
            schedule: PodEventSchedule::default(),
            next_tick: None,
            round: None,
            pause: None,
            explained: HashSet::new(),
            round_is_due_since: None,
            wants_every_group: false,
            last_read_covers_every_group: false,
            activities_denial: None,
            sending: FuturesUnordered::new(),
            read_problem: LoggedProblem::default(),
            write_problem: LoggedProblem::default(),
        }
    }

    /// Returns whether the read that is about to begin must cover every group.
    pub fn read_begins(&mut self) -> bool {
        self.last_read_covers_every_group = self.wants_every_group;
        self.wants_every_group
    }

    /// Starts whatever is due. `waiting` is `None` while pods are not watched.
    pub fn advance(&mut self, waiting: Option<&WaitingPods>, control_loop: &mut ControlLoop) {
        let now = Instant::now();
        let waiting = waiting.filter(|pods| !pods.is_empty());
        let is_tick_due = match self.next_tick {
            Some(at) => now >= at,
            None => waiting.is_some(),
        };
        if !is_tick_due {
            return;
        }
        self.next_tick = waiting.map(|_| now + TICK);

        self.schedule
            .retain(|uid| waiting.is_some_and(|pods| pods.contains(uid)));
        self.process
            .metrics
            .pods_were_explained(&self.schedule.pods_by_reason());
        for unserved in self.schedule.next_events(now) {
            let client = &self.process.client;
            self.sending.push(Box::pin(async move {
                let problem = events::put_on_pod(client, &unserved).await.err();
                (unserved.pod.uid.clone(), problem)
            }));
        }
        match waiting.filter(|pods| pods.overdue(Timestamp::now()).next().is_some()) {
            Some(pods) => self.start_round_if_due(pods, control_loop, now),
            None => {
                self.wants_every_group = false;
                self.round_is_due_since = None;
                self.round = None;
                self.explained = HashSet::new();
            }
        }
    }

    fn start_round_if_due(
        &mut self,
        waiting: &WaitingPods,
        control_loop: &mut ControlLoop,
        now: Instant,
    ) {
        let overdue = || waiting.overdue(Timestamp::now());
        let is_due = self.pause.as_ref().is_none_or(|pause| {
            let has_new_pods = || overdue().any(|pod| !self.explained.contains(&pod.uid));
            now >= pause.for_known_pods_until || (now >= pause.for_new_pods_until && has_new_pods())
        });
        if self.round.is_some() || !is_due {
            return;
        }
        if self.wants_every_group && !self.last_read_covers_every_group {
            control_loop.read_early();
            return;
        }
        let due_since = *self.round_is_due_since.get_or_insert(now);
        if control_loop.is_writing() && now - due_since < LONGEST_WAIT_FOR_WRITES {
            return;
        }
        let Some(fleet) = control_loop.known_fleet() else {
            return;
        };

        let pods: Vec<_> = overdue().cloned().collect();
        self.explained = pods.iter().map(|pod| pod.uid.clone()).collect();
        self.round_is_due_since = None;
        self.activities_denial.take_if(|(_, until)| now >= *until);
        let denial = self
            .activities_denial
            .as_ref()
            .map(|(problem, _)| problem.clone());
        self.round = Some(Round {
            began: now,
            covers_every_group: self.last_read_covers_every_group,
            findings: explaining::explain(self.process, fleet, pods, denial).boxed_local(),
        });
    }

    /// Keeps the round and the writes going, and returns when [`Self::advance`] may have work. It
    /// is safe to cancel.
    pub async fn work(&mut self) {
        let round = async {
            match &mut self.round {
                Some(round) => (&mut round.findings).await,
                None => pending().await,
            }
        };
        let tick = async {
            match self.next_tick {
                Some(at) => sleep_until(at.into()).await,
                None => pending().await,
            }
        };
        tokio::select! {
            findings = round => self.round_ended(findings),
            Some((uid, problem)) = self.sending.next() => {
                self.write_problem.set(problem.as_ref());
                if problem.is_some() {
                    self.schedule.event_failed(&uid, Instant::now());
                }
            }
            () = tick => {}
        }
    }

    fn round_ended(&mut self, findings: Findings) {
        let Some(round) = self.round.take() else {
            return;
        };
        let now = Instant::now();
        self.next_tick = Some(now);
        self.read_problem.set(findings.problem.as_ref());
        if let Some(denial) = findings.activities_denial {
            self.activities_denial = Some((denial, now + self.process.timing.resync));
        }
        self.wants_every_group = !findings.are_all_served;
        if self.wants_every_group && !round.covers_every_group {
            self.pause = None;
            return;
        }

        self.schedule.take_in(findings.unserved);
        let shortest = BETWEEN_ROUNDS.max(PAUSE_FACTOR * (now - round.began));
        self.pause = Some(Pause {
            for_new_pods_until: now + shortest,
            for_known_pods_until: now + shortest.max(self.process.timing.poll),
        });
    }
}
