//! Elects one replica as the leader, by a Kubernetes Lease.
//!
//! The leader renews the Lease every few seconds. A standby takes the Lease over once it has seen
//! no change for the Lease's duration. Each replica measures these waits on its own clock and
//! ignores the times in the Lease, so clocks that differ between nodes do no harm.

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
const LEASE_DURATION: Duration = Duration::from_secs(15);

/// How long the leader may go on writing after it sent a renewal that succeeded. The rest of
/// [`LEASE_DURATION`] lets its last writes arrive before a standby takes over.
const WRITE_WINDOW: Duration = Duration::from_secs(10);

const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// This is shorter than the usual limit, so that a renewal that hangs leaves time for another.
const CALL_TIME_LIMIT: Duration = Duration::from_secs(3);

pub struct Election {
    api: Api<Lease>,
    /// This replica's name in the Lease.
    identity: String,
    /// Our last successful write of the Lease. It is `None` while this replica is a standby.
    held: Option<HeldLease>,
    logged: LoggedProblem,
}

struct HeldLease {
    lease: Lease,
    /// When we sent the write. No standby can have started its wait before then.
    sent_at: Instant,
}

/// What a standby knows of the Lease.
#[derive(Default)]
struct Standby {
    /// The Lease as it was last read, if it existed.
    lease: Option<Lease>,
    /// When to try to take the Lease. It is `None` until the first read.
    claim_at: Option<Instant>,
}

impl Election {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let identity = match std::env::var("POD_NAME") {
            // A restarted container has the same pod name, so it need not wait out its own Lease.
            Ok(name) if !name.is_empty() => name,
            _ => format!("{CONTROLLER}-{:016x}", fastrand::u64(..)),
        };
        Self {
            api: Api::namespaced(client.clone(), namespace),
            identity,
            held: None,
            logged: LoggedProblem::default(),
        }
    }

    /// Stands by until the Lease is ours. Calls `on_read` each time that the Lease has been read.
    pub async fn win(&mut self, on_read: impl Fn()) {
        let only_ours = Config::default().fields(&format!("metadata.name={CONTROLLER}"));
        let mut events = pin!(watching::watch(self.api.clone(), only_ours, "the Lease"));
        let mut standby = Standby::default();
        // A list shows that there is no Lease only by ending without one.
        let mut listed = None;
        loop {
            tokio::select! {
                // A renewal that has arrived must be seen before we decide that none came.
                biased;
                Some(event) = events.next() => {
                    let lease = match event {
                        Ok(Event::Init) => {
                            listed = None;
                            continue;
                        }
                        Ok(Event::InitApply(lease)) => {
                            listed = Some(lease);
                            continue;
                        }
                        Ok(Event::InitDone) => listed.take(),
                        Ok(Event::Apply(lease)) => Some(lease),
                        Ok(Event::Delete(_)) => None,
                        // The watch has logged the failure, and tries again.
                        Err(_) => continue,
                    };
                    on_read();
                    standby.observe(lease, &self.identity);
                }
                () = standby.wait_for_turn() => {
                    let lease = standby.lease.clone().unwrap_or_default();
                    if self.claim(lease).await.is_ok() {
                        tracing::info!(identity = self.identity, "leading");
                        return;
                    }
                    standby.claim_at = Some(Instant::now() + RETRY_AFTER);
                }
            }
        }
    }

    /// Runs `work` for as long as the Lease is certain to be ours, and then drops it.
    pub async fn hold(&mut self, work: impl Future<Output = ()>) {
        let Some(held) = &self.held else {
            return;
        };
        let claimed_at = held.sent_at;
        let deadline = Cell::new(claimed_at + WRITE_WINDOW);
        tokio::select! {
            biased;
            () = wait_until_past(&deadline) => {}
            () = self.keep_renewing(claimed_at, &deadline) => {}
            () = run_only_before(&deadline, work) => {}
        }
        self.held = None;
        tracing::warn!("the Lease could not be renewed, so nothing more is written");
    }

    /// Moves `deadline` later with each renewal. Returns if someone changed or deleted the Lease.
    async fn keep_renewing(&mut self, claimed_at: Instant, deadline: &Cell<Instant>) {
        let mut renew_at = claimed_at + RENEW_EVERY;
        while let Some(held) = &self.held {
            let lease = held.lease.clone();
            sleep_until(renew_at).await;
            let sent_at = Instant::now();
            match self.claim(lease).await {
                Ok(()) => {
                    deadline.set(sent_at + WRITE_WINDOW);
                    renew_at = sent_at + RENEW_EVERY;
                }
                Err(failure) if failure.is_overtaken() => return,
                Err(_) => renew_at = sent_at + RETRY_AFTER,
            }
        }
    }

    /// Lets a standby take over at once. Call this only after the leader's work has been dropped.
    pub async fn resign(&mut self) {
        if self.held.take().is_none() {
            return;
        }
        if let Err(failure) = within(CALL_TIME_LIMIT, self.clear_holder()).await {
            self.logged
                .log_if_new(&failure.problem("give up the Lease"));
        }
    }

    async fn clear_holder(&self) -> kube::Result<()> {
        // Our copy may be stale, because a renewal can arrive although we never saw its reply.
        let mut lease = self.api.get(CONTROLLER).await?;
        if holder(&lease) == Some(&self.identity) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(&lease).await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. This fails if the Lease has changed since `lease` was read.
    async fn claim(&mut self, mut lease: Lease) -> Result<(), ApiFailure> {
        let sent_at = Instant::now();
        mark_as_held_by(&mut lease, &self.identity);
        match within(CALL_TIME_LIMIT, self.write(&lease)).await {
            Ok(lease) => {
                self.logged.clear();
                self.held = Some(HeldLease { lease, sent_at });
                Ok(())
            }
            Err(failure) => {
                // Losing a race to another replica is normal, and not worth a warning.
                if !failure.is_conflict() {
                    self.logged.log_if_new(&failure.problem("write the Lease"));
                }
                Err(failure)
            }
        }
    }

    async fn write(&self, lease: &Lease) -> kube::Result<Lease> {
        let parameters = PostParams::default();
        if lease.metadata.resource_version.is_some() {
            self.api.replace(CONTROLLER, &parameters, lease).await
        } else {
            self.api.create(&parameters, lease).await
        }
    }
}

impl Standby {
    /// Takes in a read of the Lease. Any change of the Lease starts the wait again.
    fn observe(&mut self, lease: Option<Lease>, our_identity: &str) {
        if self.claim_at.is_some() && lease == self.lease {
            return;
        }
        // The holder of a deleted Lease goes on until its next renewal fails, so we wait for it.
        let latest = lease.as_ref().or(self.lease.as_ref());
        let mut wait = Duration::ZERO;
        if let Some(latest) = latest
            && let Some(leader) = holder(latest)
            && leader != our_identity
        {
            if self.lease.as_ref().and_then(holder) != Some(leader) {
                tracing::info!(leader, "standing by");
            }
            wait = duration(latest).unwrap_or(LEASE_DURATION);
        }
        self.claim_at = Some(Instant::now() + wait);
        self.lease = lease;
    }

    async fn wait_for_turn(&self) {
        match self.claim_at {
            Some(time) => sleep_until(time).await,
            None => std::future::pending().await,
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    let identity = lease.spec.as_ref()?.holder_identity.as_deref();
    identity.filter(|identity| !identity.is_empty())
}

fn duration(lease: &Lease) -> Option<Duration> {
    let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
    Some(Duration::from_secs(seconds.try_into().ok()?))
}

fn mark_as_held_by(lease: &mut Lease, identity: &str) {
    let now = MicroTime(Timestamp::now());
    let is_takeover = holder(lease) != Some(identity);
    lease.metadata.name = Some(CONTROLLER.to_owned());
    let spec = lease.spec.get_or_insert_default();
    if is_takeover {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(now.clone());
        spec.lease_transitions = match spec.lease_transitions {
            Some(count) => Some(count.saturating_add(1)),
            None => Some(0),
        };
    }
    spec.renew_time = Some(now);
    spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
}

/// Returns once `deadline` has passed. The deadline may be moved later in the meantime.
async fn wait_until_past(deadline: &Cell<Instant>) {
    while Instant::now() < deadline.get() {
        sleep_until(deadline.get()).await;
    }
}

/// Runs `work`, but never polls it after `deadline`. A timer alone is not enough: when a paused
/// process resumes, its work can be woken before its timers fire.
async fn run_only_before(deadline: &Cell<Instant>, work: impl Future<Output = ()>) {
    let mut work = pin!(work);
    poll_fn(|context| {
        if Instant::now() >= deadline.get() {
            return Poll::Ready(());
        }
        work.as_mut().poll(context)
    })
    .await;
}
