//! When a pass runs: at each poll, at each resync, on a changed policy, and once a write has settled.

use std::time::{Duration, Instant};

use nodegroup_tagger_core::{plan::summarise, policy::Stored, report::Purpose};
use tokio::{
    sync::watch,
    time::{timeout, timeout_at},
};

use super::{outcome::Outcome, pass::Passes, policies::Controller};
use crate::{
    commands::run::Process,
    kubernetes::{calls::Complaint, policies::PolicySet},
};

/// `kubectl apply` of a folder sends its policies closer together than this, and so starts one pass.
const QUIET: Duration = Duration::from_millis(100);
const MOST_COALESCED: usize = 50;
/// A pass that ran before the finalizer is on could write nothing, and would have to run again.
const FINALIZER_WAIT: Duration = Duration::from_secs(2);

pub type Latest = watch::Receiver<Option<PolicySet>>;

pub async fn run(process: &Process, mut passes: Passes<'_>, mut latest: Latest, controller: &Controller) {
    let Process { options, health, metrics, .. } = process;
    let mut complaint = Complaint::default();
    let (mut before, mut resync_at) = (PolicySet::default(), Instant::now());
    while let Some(set) = next_set(&mut latest).await {
        let began = Instant::now();
        if began >= resync_at || set.has_news_for(&before) {
            passes.forget_what_was_read();
            resync_at = began + options.resync_interval;
        }

        let busy = health.busy();
        let result = passes.run(&set, &latest).await;
        drop(busy);

        let summaries = summarise(&set.policies, result.as_ref().map(|outcome| outcome.reports.as_slice()));
        metrics.pass_ended(began.elapsed(), &summaries);
        match &result {
            Ok(outcome) => {
                complaint.clear();
                metrics.groups_were_read(&outcome.reports);
                let changes = outcome.writes.iter().flat_map(|write| &write.changes);
                metrics.repaired(changes.filter(|change| change.purpose == Purpose::Repair).count());
            }
            Err(problem) => complaint.raise(problem),
        }
        controller.publish(&set, summaries, &result.unwrap_or_else(|_| Outcome::default()));
        tracing::debug!(milliseconds = began.elapsed().as_millis() as u64, "pass ended");
        before = set;

        let poll_at = (Instant::now() + options.poll_interval).min(resync_at.max(Instant::now() + QUIET));
        let wake_at = passes.settles_after(began).map_or(poll_at, |settles_at| settles_at.min(poll_at));
        if timeout_at(wake_at.into(), latest.changed()).await.is_ok() {
            coalesce(&mut latest).await;
        }
    }
}

async fn next_set(latest: &mut Latest) -> Option<PolicySet> {
    latest.wait_for(Option::is_some).await.ok()?;
    let has_finalizers =
        |set: &Option<PolicySet>| !set.iter().flat_map(|set| set.policies.0.values()).any(Stored::awaits_finalizer);
    let _ = timeout(FINALIZER_WAIT, latest.wait_for(has_finalizers)).await;
    latest.borrow_and_update().clone()
}

async fn coalesce(latest: &mut Latest) {
    for _ in 0..MOST_COALESCED {
        if timeout(QUIET, latest.changed()).await.is_err() {
            return;
        }
    }
}
