//! Puts the Event `NoNodeGroup` on each pod that no node group would serve.
//!
//! The core's [`Rounds`] decides when the pods are explained, and its [`PodEventSchedule`] decides
//! which of them get an Event. This carries out both.

use std::{
    future::pending,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use nodegroup_tagger_core::{
    explain::{PodEventSchedule, RoundStep, Rounds, WaitingPods},
    report::Problem,
    sync::ControlLoop,
};

use super::{
    events,
    explaining::{self, Findings},
    process::Process,
    timer::sleep_until_some,
};
use crate::telemetry::logs::LoggedProblem;

/// While any pod is waiting, the pods are looked over this often.
const TICK: Duration = Duration::from_secs(1);

pub struct PodEvents<'a> {
    process: &'a Process,
    rounds: Rounds,
    schedule: PodEventSchedule,
    /// `None` while no pod is waiting.
    next_tick: Option<Instant>,
    round: Option<LocalBoxFuture<'a, Findings>>,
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
            rounds: Rounds::default(),
            activities_denial: None,
            sending: FuturesUnordered::new(),
            read_problem: LoggedProblem::default(),
            write_problem: LoggedProblem::default(),
        }
    }

    /// Returns whether the read that is about to begin must cover every group.
    pub fn read_begins(&mut self) -> bool {
        self.rounds.read_begins()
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

        let overdue = waiting
            .into_iter()
            .flat_map(|pods| pods.overdue(Timestamp::now()));
        let overdue: Vec<_> = overdue.cloned().collect();
        match self
            .rounds
            .next_step(&overdue, control_loop.is_writing(), now)
        {
            RoundStep::Wait => {}
            RoundStep::ReadEarly => control_loop.read_early(),
            RoundStep::Begin => {
                let Some(fleet) = control_loop.known_fleet() else {
                    return;
                };
                self.rounds.round_began(&overdue, now);
                self.activities_denial.take_if(|(_, until)| now >= *until);
                let denial = self.activities_denial.clone().map(|(problem, _)| problem);
                let round = explaining::explain(self.process, fleet, overdue, denial);
                self.round = Some(round.boxed_local());
            }
        }
    }

    /// Keeps the round and the writes going, and returns when [`Self::advance`] may have work. It
    /// is safe to cancel.
    pub async fn work(&mut self) {
        let round = async {
            match &mut self.round {
                Some(round) => round.await,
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
            () = sleep_until_some(self.next_tick) => {}
        }
    }

    fn round_ended(&mut self, findings: Findings) {
        self.round = None;
        let now = Instant::now();
        self.next_tick = Some(now);
        self.read_problem.set(findings.problem.as_ref());
        if let Some(denial) = findings.activities_denial {
            self.activities_denial = Some((denial, now + self.process.timing.resync));
        }
        let poll = self.process.timing.poll;
        if self.rounds.round_ended(findings.are_all_served, poll, now) {
            self.schedule.take_in(findings.unserved);
        }
    }
}
