//! The loop. A pass takes a snapshot, hands it to the rules for writing, and tells each policy what came of it.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use nodegroup_tagger_core::{
    plan::summarise,
    policy::{Policies, StoredPolicy},
    report::Problem,
};
use tokio::{
    sync::watch,
    time::{sleep_until, timeout},
};

use super::{
    process::{LatestPolicies, Process},
    reconciler::Reconciler,
    schedule::Schedule,
    untold::PassResult,
    writer::Writer,
};
use crate::{
    kubernetes::nodes::WatchedNodes,
    snapshot::{Reader, Request, Sources},
    telemetry::logs::LoggedProblem,
};

/// `kubectl apply` of a folder sends its policies closer together than this, and so starts one pass.
const BETWEEN_EDITS: Duration = Duration::from_millis(100);
const MOST_COALESCED: usize = 50;
/// A pass that ran before the finalizer is on could write nothing, and would have to run again.
const FINALIZER_WAIT: Duration = Duration::from_secs(2);
/// Likewise one that ran before the nodes are listed.
const NODE_LIST_WAIT: Duration = Duration::from_secs(5);
/// A pass waits for its writes while one ends this often, but no longer than [`LONGEST_WAIT`].
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A pass whose calls hang for this long is counted when the next begins.
const COUNTED_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Edit,
    Poll,
    LateAnswer,
}

struct Passes<'a> {
    process: &'a Process,
    reconciler: &'a Reconciler,
    writer: &'a Writer<'a>,
    reader: Reader<'a>,
    schedule: Schedule,
    latest: LatestPolicies,
    nodes: watch::Receiver<WatchedNodes>,
    /// As the last pass began. A policy that changed during its read is told nothing until the next.
    read_for: Policies,
    failure: Option<Problem>,
    logged: LoggedProblem,
    needs_listing: bool,
    uncounted_since: Option<Instant>,
}

pub async fn run(
    process: &Process,
    reconciler: &Reconciler,
    mut latest: LatestPolicies,
    nodes: watch::Receiver<WatchedNodes>,
) {
    let _ = latest.wait_for(Option::is_some).await;
    let aws = match &process.aws {
        Ok(aws) => aws,
        Err(problem) => return report_for_ever(process, reconciler, latest, problem).await,
    };
    let Process {
        cluster_name,
        autoscaler_namespace,
        poll_interval,
        timing,
        client,
        ..
    } = process;
    let sources = Sources {
        aws,
        cluster_name,
        kubernetes: Some(client),
        autoscaler_namespace,
        allow_other_cluster: process.allow_other_cluster,
    };
    let writer = Writer::new(process, aws, latest.clone());
    let mut passes = Passes {
        process,
        reconciler,
        writer: &writer,
        reader: Reader::new(sources, *timing, Some(LONGEST_WAIT.max(*poll_interval))),
        schedule: Schedule::new(*poll_interval, timing.resync, Instant::now()),
        latest,
        nodes,
        read_for: Policies::default(),
        failure: None,
        logged: LoggedProblem::default(),
        needs_listing: true,
        uncounted_since: None,
    };
    let passing = async {
        passes.wait_for_a_good_start().await;
        let mut cause = Cause::Poll;
        loop {
            let began = Instant::now();
            passes
                .read(cause != Cause::LateAnswer || passes.failure.is_some())
                .await;
            cause = passes.publish_until_next(began).await;
            if cause == Cause::Edit {
                passes
                    .reader
                    .reads
                    .alongside(coalesce_edits(&mut passes.latest))
                    .await;
            }
        }
    };
    tokio::join!(passing, writer.run());
}

async fn report_for_ever(
    process: &Process,
    reconciler: &Reconciler,
    mut latest: LatestPolicies,
    problem: &Problem,
) {
    LoggedProblem::default().raise(problem);
    loop {
        let policies = latest.borrow_and_update().clone().unwrap_or_default();
        let summaries = summarise(&policies, Err(problem));
        process.metrics.policies_were_summarised(&summaries);
        process.metrics.pass_ended(Duration::ZERO);
        reconciler.publish(PassResult {
            policies: &policies,
            summaries,
            made: Vec::new(),
            released: BTreeSet::new(),
            is_complete: true,
        });
        let _ = timeout(process.poll_interval, latest.changed()).await;
    }
}

async fn wait_for_finalizers(latest: &mut LatestPolicies) {
    let are_on = |it: &Option<Policies>| {
        !it.iter()
            .flat_map(|it| it.0.values())
            .any(StoredPolicy::awaits_finalizer)
    };
    let _ = timeout(FINALIZER_WAIT, latest.wait_for(are_on)).await;
}

async fn coalesce_edits(latest: &mut LatestPolicies) {
    for _ in 0..MOST_COALESCED {
        if timeout(BETWEEN_EDITS, latest.changed()).await.is_err() {
            break;
        }
    }
    wait_for_finalizers(latest).await;
}

impl Passes<'_> {
    async fn wait_for_a_good_start(&mut self) {
        wait_for_finalizers(&mut self.latest).await;
        if self
            .latest
            .borrow()
            .as_ref()
            .is_some_and(Policies::need_nodes)
        {
            let _ = timeout(
                NODE_LIST_WAIT,
                self.nodes.wait_for(WatchedNodes::has_answer),
            )
            .await;
        }
    }

    async fn read(&mut self, is_poll: bool) {
        let (_busy, now) = (self.process.health.busy(), Instant::now());
        let mut retries = false;
        if is_poll {
            self.read_for = self.latest.borrow_and_update().clone().unwrap_or_default();
            let kind = self
                .schedule
                .begin_poll(&self.read_for, self.is_describing(), now);
            if kind.describes_all {
                self.reader.outdate();
            }
            self.needs_listing |= kind.describes_all || self.writer.sync().needs_listing();
            if self
                .uncounted_since
                .is_some_and(|since| now - since > COUNTED_AFTER)
            {
                self.count_pass();
            }
            self.uncounted_since.get_or_insert(now);
            retries = kind.retries;
        }
        let (nodes, states) = (
            self.nodes.borrow_and_update().read().into(),
            self.writer.sync().states().clone(),
        );
        let request = Request {
            policies: &self.read_for,
            nodes,
            states: &states,
            list_states: self.needs_listing,
            is_poll,
        };
        let result = self.reader.read(request).await;
        self.failure = result.as_ref().err().cloned();
        self.logged.set(self.failure.as_ref());
        if let Ok((snapshot, listing)) = result {
            // Planned with the policies as they are by now, or steady edits could keep a repair waiting for ever.
            let policies = self.latest.borrow().clone().unwrap_or_default();
            self.needs_listing = false;
            self.writer.tell(|sync| {
                if retries {
                    sync.retry_now(Instant::now());
                }
                sync.read(policies, snapshot, listing);
            });
        }
    }

    fn is_describing(&self) -> bool {
        !self.reader.reads.is_empty() && !self.reader.is_current()
    }

    fn count_pass(&mut self) {
        if let Some(began) = self.uncounted_since.take() {
            self.process.metrics.pass_ended(began.elapsed());
            tracing::debug!(
                milliseconds = began.elapsed().as_millis() as u64,
                "pass ended"
            );
        }
    }

    /// Publishes whenever the writes have ended or paused, until it is time for another pass.
    async fn publish_until_next(&mut self, began: Instant) -> Cause {
        let read_ended = Instant::now();
        let (mut has_news, mut published_at) = (true, read_ended);
        let cause = loop {
            let now = Instant::now();
            let quiet_at = self
                .writer
                .busy_since()
                .map_or(now, |moved_at| moved_at + QUIET);
            let publish_at = quiet_at.min(published_at + LONGEST_WAIT);
            if self.reader.reads.has_late_news {
                break Cause::LateAnswer;
            }
            if has_news && now >= publish_at {
                self.publish(now >= quiet_at && !self.is_describing());
                (has_news, published_at) = (false, now);
            }
            if self.writer.busy_since().is_none() && self.reader.reads.is_empty() {
                self.count_pass();
            }
            let settles_at = self
                .writer
                .sync()
                .settles_at()
                .filter(|_| self.failure.is_none());
            let poll_at = self
                .schedule
                .next_poll(settles_at, self.is_describing(), read_ended)
                .max(quiet_at.min(began + LONGEST_WAIT));
            if now >= poll_at {
                break Cause::Poll;
            }
            let wake_at = if has_news {
                poll_at.min(publish_at)
            } else {
                poll_at
            };
            tokio::select! {
                Ok(()) = self.latest.changed() => break Cause::Edit,
                Ok(()) = self.nodes.changed(), if self.read_for.need_nodes() => break Cause::LateAnswer,
                () = self.reader.reads.next_answer() => has_news |= !self.is_describing(),
                () = self.writer.moved.notified() => has_news = true,
                () = sleep_until(wake_at.into()) => {}
            }
        };
        if has_news {
            self.publish(false);
        }
        cause
    }

    /// `is_complete`: all that a request for a pass asks for has been done.
    fn publish(&self, is_complete: bool) {
        let (sync, metrics) = (self.writer.sync(), &self.process.metrics);
        let (policies, mut summaries, released) = match (&self.failure, sync.plan()) {
            (Some(problem), _) => (
                &self.read_for,
                summarise(&self.read_for, Err(problem)),
                BTreeSet::new(),
            ),
            (None, Some(plan)) => {
                let reports = sync.reports();
                metrics.groups_were_read(&reports);
                (
                    plan.policies,
                    summarise(plan.policies, Ok((plan.snapshot, &reports))),
                    sync.released(),
                )
            }
            (None, None) => return,
        };
        metrics.policies_were_summarised(&summaries);
        summaries.retain(|name, _| self.read_for.is_unchanged_in(policies, name));
        self.reconciler.publish(PassResult {
            policies,
            summaries,
            made: self.writer.made.take(),
            released,
            is_complete,
        });
    }
}
