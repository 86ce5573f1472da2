//! Connects the core's [`ControlLoop`] to the outside world. The driver decides nothing: it reports
//! each event to the loop, and starts the actions that the loop asks for.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodegroup_tagger_core::{
    policy::Policies,
    report::Purpose,
    sync::{Action, AwsWriteId, Call, ControlLoop, Failure, Outcome, Publication},
};
use tokio::sync::{mpsc, watch};

use super::{
    events::{self, PolicyChanges},
    pod_events::PodEvents,
    process::Process,
    reading::{self, ReadEvent, ReadOrder},
    reconciler::Reconciler,
    timer::sleep_until_some,
    watches::{WatchNews, Watches},
    writing,
};
use crate::telemetry::logs::LoggedProblem;

/// `None` until all the policies are listed.
type LatestPolicies = watch::Receiver<Option<Arc<Policies>>>;

struct Driver<'a> {
    process: &'a Process,
    reconciler: &'a Reconciler,
    control_loop: ControlLoop,
    policies: LatestPolicies,
    watches: Option<Watches<'a>>,
    pod_events: PodEvents<'a>,
    read_orders: mpsc::UnboundedSender<ReadOrder>,
    read_events: mpsc::UnboundedReceiver<ReadEvent>,
    calls: FuturesUnordered<LocalBoxFuture<'a, (Call, Outcome)>>,
    /// Each write to AWS sends its id here when it has got past the rate limit.
    sent_sender: mpsc::UnboundedSender<AwsWriteId>,
    sent_writes: mpsc::UnboundedReceiver<AwsWriteId>,
    /// The changes that were made since the policies were last told.
    unpublished_changes: Vec<PolicyChanges>,
    read_problem: LoggedProblem,
    write_problem: LoggedProblem,
}

pub async fn run(process: &Process, reconciler: &Reconciler, mut policies: LatestPolicies) {
    let first_listing = policies.wait_for(Option::is_some).await;
    let Some(listed) = first_listing.ok().and_then(|listed| listed.clone()) else {
        return;
    };
    let (read_orders, order_receiver) = mpsc::unbounded_channel();
    let (event_sender, read_events) = mpsc::unbounded_channel();
    let (sent_sender, sent_writes) = mpsc::unbounded_channel();
    let driver = Driver {
        process,
        reconciler,
        control_loop: ControlLoop::new(listed, process.timing, Instant::now()),
        policies,
        watches: None,
        pod_events: PodEvents::new(process),
        read_orders,
        read_events,
        calls: FuturesUnordered::new(),
        sent_sender,
        sent_writes,
        unpublished_changes: Vec::new(),
        read_problem: LoggedProblem::default(),
        write_problem: LoggedProblem::default(),
    };
    let reading = reading::serve(process, order_receiver, event_sender);
    tokio::join!(driver.run(), reading);
}

impl Driver<'_> {
    async fn run(mut self) {
        loop {
            self.start_or_stop_watches();
            let waiting = self.watches.as_ref().and_then(Watches::waiting_pods);
            self.pod_events.advance(waiting, &mut self.control_loop);
            for action in self.control_loop.next_actions(Instant::now()) {
                self.start(action);
            }
            self.report_next_event().await;
        }
    }

    fn start_or_stop_watches(&mut self) {
        if !self.control_loop.needs_nodes() {
            self.watches = None;
        } else if self.watches.is_none() {
            self.watches = Some(Watches::start(self.process));
        }
    }

    fn start(&mut self, action: Action) {
        match action {
            Action::Read(request) => {
                let watched = self.watches.as_ref().map(Watches::read).unwrap_or_default();
                let covers_every_group = self.pod_events.read_begins();
                // The receiver lives as long as the driver does.
                let _ = self.read_orders.send(ReadOrder {
                    request,
                    watched,
                    covers_every_group,
                });
            }
            Action::Call(call) => {
                let making = writing::make(self.process, call, self.sent_sender.clone());
                self.calls.push(making.boxed_local());
            }
            Action::Publish(publication) => self.publish(publication),
            Action::CountPass(took) => self.count_pass(took),
        }
    }

    async fn report_next_event(&mut self) {
        let wake_at = self.control_loop.wake_at();
        tokio::select! {
            // An edit goes first, so that no call begins for a policy that is known to be outdated.
            biased;
            Ok(()) = self.policies.changed() => {
                let policies = self.policies.borrow_and_update().clone().unwrap_or_default();
                self.control_loop.policies_changed(policies, Instant::now());
            }
            Some(write) = self.sent_writes.recv() => {
                self.control_loop.call_was_sent(&write, Instant::now());
            }
            Some((call, outcome)) = self.calls.next() => self.call_ended(call, outcome),
            Some(event) = self.read_events.recv() => self.report_read(event),
            news = next_news(&mut self.watches) => match news {
                WatchNews::Listed => self.control_loop.nodes_were_listed(),
                WatchNews::NewKindOfPod(kind) => {
                    self.control_loop.pod_became_pending(kind, Instant::now());
                }
                // The pod's Event is seen to at the start of the next turn.
                WatchNews::FirstPodIsWaiting => {}
            },
            () = self.pod_events.work() => {}
            () = sleep_until_some(wake_at) => {}
        }
    }

    fn report_read(&mut self, event: ReadEvent) {
        let now = Instant::now();
        match event {
            ReadEvent::Fleet(read) => self.control_loop.fleet_was_read(*read, now),
            ReadEvent::Groups(read) => self.control_loop.groups_were_read(read, now),
            ReadEvent::Background(reads) => self.control_loop.background_reads_changed(reads, now),
            ReadEvent::Ended(failure) => {
                self.read_problem
                    .set(failure.as_ref().map(|failure| &failure.problem));
                self.control_loop.read_ended(failure, now);
            }
        }
    }

    fn call_ended(&mut self, call: Call, outcome: Outcome) {
        // These calls may be on no policy's behalf, and then no status would tell of their failure.
        if matches!(call, Call::DeleteState(_) | Call::WritePriorities { .. }) {
            let problem = outcome.clone().err().map(Failure::problem);
            self.write_problem.set(problem.as_ref());
        }
        for made in self.control_loop.call_ended(call, outcome, Instant::now()) {
            let repairs = made
                .changes
                .iter()
                .filter(|it| it.purpose == Purpose::Repair);
            self.process.metrics.repaired(repairs.count());
            self.unpublished_changes.extend(events::log_changes(&made));
        }
    }

    fn publish(&mut self, publication: Publication) {
        let metrics = &self.process.metrics;
        if let Some(reports) = self.control_loop.reports() {
            metrics.groups_were_read(&reports);
        }
        metrics.policies_were_summarised(&publication.summaries);
        let changes = std::mem::take(&mut self.unpublished_changes);
        self.reconciler.publish(publication, changes);
    }

    fn count_pass(&self, took: Duration) {
        self.process.metrics.pass_ended(took);
        tracing::debug!(milliseconds = took.as_millis() as u64, "pass ended");
    }
}

async fn next_news(watches: &mut Option<Watches<'_>>) -> WatchNews {
    match watches {
        Some(watches) => watches.next_news().await,
        None => pending().await,
    }
}
