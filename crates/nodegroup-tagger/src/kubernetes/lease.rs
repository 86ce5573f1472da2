//! Leader election by a Lease. Every wait is measured on this process's own clock, so skew between nodes is harmless.

use std::{cell::Cell, future::poll_fn, pin::pin, task::Poll, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::watcher::{Config, Event},
};
use tokio::time::{Instant, sleep_until};

use super::{
    calls::{ApiFailure, CONTROLLER, within},
    watching,
};
use crate::telemetry::logs::LoggedProblem;

/// How long a standby waits for a renewal before it takes over.
const DURATION: Duration = Duration::from_secs(15);
/// How long after sending a renewal the leader may write. The rest of [`DURATION`] is for writes still on their way.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
/// The time between renewals, and the time limit of each.
const RENEWAL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The Lease as we last wrote it, and when that write was sent.
    held: Option<(Lease, Instant)>,
    logged: LoggedProblem,
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

impl Election {
    pub fn new(client: &Client, namespace: &str) -> Self {
        // With the pod's name, a restarted container need not wait for its own Lease to end.
        let identity = std::env::var("POD_NAME")
            .ok()
            .filter(|name| !name.is_empty());
        let identity =
            identity.unwrap_or_else(|| format!("{CONTROLLER}-{:016x}", fastrand::u64(..)));
        Self {
            api: Api::namespaced(client.clone(), namespace),
            identity,
            held: None,
            logged: LoggedProblem::default(),
        }
    }

    /// Stands by until the Lease is ours. `on_read` hears whenever it has been read.
    pub async fn win(&mut self, on_read: impl Fn()) {
        let only_ours = Config::default().fields(&format!("metadata.name={CONTROLLER}"));
        let mut events = pin!(watching::watch(self.api.clone(), only_ours, "the Lease"));
        let (mut seen, mut listed, mut free_at) = (None::<Lease>, None, None);
        loop {
            tokio::select! {
                biased;
                Some(event) = events.next() => {
                    let Ok(event) = event else { continue };
                    let lease = match event {
                        Event::Init => { listed = None; continue }
                        Event::InitApply(lease) => { listed = Some(lease); continue }
                        Event::InitDone => listed.take(),
                        Event::Apply(lease) => Some(lease),
                        Event::Delete(_) => None,
                    };
                    on_read();
                    if free_at.is_none() || lease != seen {
                        free_at = Some(Instant::now() + self.patience(lease.as_ref(), seen.as_ref()));
                        seen = lease;
                    }
                }
                () = sleep_until(free_at.unwrap_or_else(Instant::now)), if free_at.is_some() => {
                    match self.claim(seen.clone().unwrap_or_default()).await {
                        Ok(()) => return tracing::info!(identity = self.identity, "leading"),
                        Err(_) => free_at = Some(Instant::now() + RETRY),
                    }
                }
            }
        }
    }

    /// How long `lease` must stay unchanged before it may be taken.
    fn patience(&self, lease: Option<&Lease>, before: Option<&Lease>) -> Duration {
        // The holder of a deleted Lease goes on until its next renewal fails.
        let Some(lease) = lease
            .or(before)
            .filter(|lease| !["", &self.identity].contains(&holder(lease)))
        else {
            return Duration::ZERO;
        };
        if before.map(holder) != Some(holder(lease)) {
            tracing::info!(leader = holder(lease), "standing by");
        }
        let seconds = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
        seconds.map_or(DURATION, Duration::from_secs)
    }

    /// Runs `work` for as long as the Lease is surely ours.
    pub async fn hold(&mut self, work: impl Future<Output = ()>) {
        let Some((_, sent)) = self.held else { return };
        let deadline = Cell::new(sent + WRITE_WINDOW);
        let renewals = async {
            let mut next = sent + RENEWAL;
            while let Some((lease, _)) = self.held.clone() {
                sleep_until(next).await;
                let sent = Instant::now();
                next = match self.claim(lease).await {
                    Ok(()) => {
                        deadline.set(sent + WRITE_WINDOW);
                        sent + RENEWAL
                    }
                    Err(failure) if failure.is_overtaken() => return,
                    Err(_) => sent + RETRY,
                };
            }
        };
        let expiry = async {
            while Instant::now() < deadline.get() {
                sleep_until(deadline.get()).await;
            }
        };
        // A process that was paused may be woken by its work before its timers fire, so the clock is asked each time.
        let mut work = pin!(work);
        let fenced = poll_fn(|task| {
            if Instant::now() < deadline.get() {
                work.as_mut().poll(task)
            } else {
                Poll::Ready(())
            }
        });
        tokio::select! {
            biased;
            () = expiry => {}
            () = renewals => {}
            () = fenced => {}
        }
        self.held = None;
        tracing::warn!("the Lease could not be renewed, so nothing more is written");
    }

    /// Lets a standby take over at once. Call it only after the work has been dropped.
    pub async fn resign(&mut self) {
        if self.held.take().is_none() {
            return;
        }
        // Read afresh, because a renewal may have been cut off after it arrived.
        let release = async {
            let mut lease = self.api.get(CONTROLLER).await?;
            if holder(&lease) == self.identity {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api
                    .replace(CONTROLLER, &PostParams::default(), &lease)
                    .await?;
            }
            Ok(())
        };
        if let Err(failure) = within(RENEWAL, release).await {
            self.logged.raise(&failure.problem("give up the Lease"));
        }
    }

    /// Takes or renews the Lease, if it is still as in `lease`.
    async fn claim(&mut self, mut lease: Lease) -> Result<(), ApiFailure> {
        let (sent, now, is_new) = (
            Instant::now(),
            MicroTime(Timestamp::now()),
            holder(&lease) != self.identity,
        );
        lease.metadata.name = Some(CONTROLLER.to_owned());
        let spec = lease.spec.get_or_insert_default();
        if is_new {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }
        (spec.renew_time, spec.lease_duration_seconds) =
            (Some(now), Some(DURATION.as_secs() as i32));
        let reply = match lease.metadata.resource_version {
            None => within(RENEWAL, self.api.create(&PostParams::default(), &lease)).await,
            Some(_) => {
                within(
                    RENEWAL,
                    self.api.replace(CONTROLLER, &PostParams::default(), &lease),
                )
                .await
            }
        };
        match &reply {
            Ok(_) => self.logged.clear(),
            Err(failure) if failure.is_conflict() => {}
            Err(failure) => self.logged.raise(&failure.problem("write the Lease")),
        }
        self.held = Some((reply?, sent));
        Ok(())
    }
}
