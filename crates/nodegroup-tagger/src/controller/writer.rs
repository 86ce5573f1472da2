//! Makes the calls that the rules for writing ask for, and tells those rules how each ended.

use std::{
    cell::{Cell, Ref, RefCell},
    time::Instant,
};

use futures::{StreamExt, stream::FuturesUnordered};
use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{
    report::Purpose,
    sync::{Call, Failure, FleetSync, Outcome},
};
use tokio::sync::Notify;

use super::{
    events::{self, PolicyChanges},
    process::{LatestPolicies, Process},
};
use crate::{
    kubernetes::{priorities, states},
    telemetry::logs::LoggedProblem,
};

pub struct Writer<'a> {
    process: &'a Process,
    aws: &'a Aws,
    latest: LatestPolicies,
    sync: RefCell<FleetSync>,
    unsent: RefCell<Vec<Call>>,
    has_unsent: Notify,
    in_flight: Cell<usize>,
    /// When a call last began or ended.
    moved_at: Cell<Instant>,
    pub moved: Notify,
    /// Not yet told to the policies.
    pub made: RefCell<Vec<PolicyChanges>>,
}

impl<'a> Writer<'a> {
    pub fn new(process: &'a Process, aws: &'a Aws, latest: LatestPolicies) -> Self {
        Self {
            process,
            aws,
            latest,
            sync: RefCell::new(FleetSync::new(process.timing, Instant::now())),
            unsent: RefCell::default(),
            has_unsent: Notify::new(),
            in_flight: Cell::new(0),
            moved_at: Cell::new(Instant::now()),
            moved: Notify::new(),
            made: RefCell::default(),
        }
    }

    pub fn sync(&self) -> Ref<'_, FleetSync> {
        self.sync.borrow()
    }

    /// When a call last began or ended, if any is in flight.
    pub fn busy_since(&self) -> Option<Instant> {
        (self.in_flight.get() > 0).then(|| self.moved_at.get())
    }

    /// Tells the rules something, and starts whatever follows from it.
    pub fn tell<T>(&self, tell: impl FnOnce(&mut FleetSync) -> T) -> T {
        let mut sync = self.sync.borrow_mut();
        let answer = tell(&mut sync);
        let calls = self
            .latest
            .borrow()
            .as_ref()
            .map(|it| sync.next_calls(it, Instant::now()))
            .unwrap_or_default();
        if !calls.is_empty() {
            self.in_flight.set(self.in_flight.get() + calls.len());
            self.moved_at.set(Instant::now());
            self.unsent.borrow_mut().extend(calls);
            self.has_unsent.notify_one();
        }
        answer
    }

    pub async fn run(&self) {
        let (mut calls, mut logged) = (FuturesUnordered::new(), LoggedProblem::default());
        loop {
            calls.extend(
                self.unsent
                    .take()
                    .into_iter()
                    .map(async |call| (self.make(&call).await, call)),
            );
            let (outcome, call) = tokio::select! {
                Some(ended) = calls.next() => ended,
                () = self.has_unsent.notified() => continue,
            };
            // These may be on no policy's behalf, and then no status tells of them.
            if matches!(call, Call::DeleteState(_) | Call::WritePriorities { .. }) {
                logged.set(outcome.clone().err().map(Failure::problem).as_ref());
            }
            self.in_flight.set(self.in_flight.get() - 1);
            self.moved_at.set(Instant::now());
            for made in self.tell(|sync| sync.ended(call, outcome, Instant::now())) {
                self.process.metrics.repaired(
                    made.changes
                        .iter()
                        .filter(|it| it.purpose == Purpose::Repair)
                        .count(),
                );
                self.made.borrow_mut().extend(events::log_changes(made));
            }
            self.moved.notify_one();
        }
    }

    async fn make(&self, call: &Call) -> Outcome {
        let Process {
            client,
            autoscaler_namespace,
            ..
        } = self.process;
        match call {
            Call::StoreState(state) => states::store(client, state)
                .await
                .map(Some)
                .map_err(Failure::Failed),
            Call::DeleteState(state) => states::delete(client, state)
                .await
                .map(|()| None)
                .map_err(Failure::Failed),
            Call::WriteTags {
                asg_name,
                changes,
                urgent,
                ..
            } => self
                .aws
                .autoscaling
                .write_tags(asg_name, changes, *urgent)
                .await
                .map(|()| None),
            Call::TagResources { ids, tags, .. } => {
                self.aws.ec2.create_tags(ids, tags).await.map(|()| None)
            }
            Call::WritePriorities { text, version } => {
                priorities::replace(client, autoscaler_namespace, text, version.as_deref())
                    .await
                    .map(Some)
                    .map_err(Failure::Failed)
            }
        }
    }
}
