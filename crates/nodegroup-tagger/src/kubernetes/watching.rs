//! Watches Kubernetes objects for as long as the process runs, and recovers from failures.
//!
//! kube's `watcher` lists the objects, and then follows their changes. It sends `Init` when a list
//! begins, `InitApply` for each listed object, and `InitDone` when the list is complete. After
//! that it sends `Apply` or `Delete` for each change. If it is polled after an error, it tries
//! again. This wrapper passes the events on, and closes four gaps:
//!
//! - The watcher has no time limit for a page of its list, so one request that hangs would stop it
//!   for ever. The wrapper gives up on the page, and starts a new watcher.
//! - The watcher tries again without a pause, and kube's optional back-off grows to a minute. That
//!   is too long for leader election, where a standby replica must see each renewal of a 15-second
//!   Lease. After each error, the wrapper pauses for one to three seconds.
//! - The watcher resumes a broken watch without listing again. If every watch breaks, as it can
//!   behind a proxy, no change ever arrives. The wrapper then starts a new watcher from time to
//!   time, so that the changes arrive through its list.
//! - The watcher reports a lasting failure at every attempt. The wrapper logs it only once.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Config, Error, Event, watcher},
};
use nodegroup_tagger_core::report::{Problem, Read, Reason};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::calls::{ApiFailure, PAGE, TIME_LIMIT};
use crate::telemetry::logs::LoggedProblem;

/// The API server ends each watch request after this long, and the watcher then makes a new one.
/// The watcher treats a longer silence as a dead connection.
const WATCH_SECONDS: u32 = 60;

/// While watches keep breaking, the objects are listed again this often.
const RELIST_EVERY: Duration = Duration::from_secs(15);

/// An outage is over once no watch has broken for as long as a healthy watch lasts.
const OUTAGE_ENDS_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64);

/// A watch that the controller can do without may stay forbidden for good, so it asks less often.
const WHILE_FORBIDDEN: Duration = Duration::from_secs(10);

/// A watch that cannot start fails again well within this time. So an older failure is over.
const FAILURE_LASTS: Duration = Duration::from_secs(15);

/// A watch resumes from the last resource version that it saw. With this HTTP status, the API
/// server says that the version is too old.
const GONE: u16 = 410;

/// Returns an endless stream of the watcher's events. `what` names the objects in messages.
///
/// Each item is a [`Read`], which is a `Result` whose error is a [`Problem`] to show to the user.
/// An error means that a list failed or timed out, or that a watch could not be started. The error
/// has been logged already, and the stream tries again when it is next polled. A watch that breaks
/// after it has started is only logged, and gives no item. Nor does a recovery, until some object
/// changes.
///
/// A new list can begin at any time. The caller must then replace the objects that it holds with
/// the listed ones, because no `Delete` is sent for an object that went in the meantime.
pub fn watch<K>(
    api: Api<K>,
    config: Config,
    what: &'static str,
) -> impl Stream<Item = Read<Event<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    stream_of(Watch::new(api, config, what, None))
}

/// The same, for objects that the RBAC of an earlier release does not allow. `cost` says what is
/// lost if the watch is forbidden.
pub fn watch_if_allowed<K>(
    api: Api<K>,
    config: Config,
    what: &'static str,
    cost: &'static str,
) -> impl Stream<Item = Read<Event<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    stream_of(Watch::new(api, config, what, Some(cost)))
}

fn stream_of<K>(watch: Watch<K>) -> impl Stream<Item = Read<Event<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    // The stream keeps an unfinished call of `next` between polls. So a caller can stop waiting for
    // an item, as `select!` does, without restarting a pause or a time limit.
    stream::unfold(watch, |mut watch| async move {
        let item = watch.next().await?;
        Some((item, watch))
    })
}

struct Watch<K> {
    api: Api<K>,
    config: Config,
    /// Names the objects in messages.
    what: &'static str,
    /// What is lost if the watch is forbidden, if the controller can do without it.
    cost_if_forbidden: Option<&'static str>,
    /// The events of kube's watcher.
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    phase: Phase,
    /// How long `Phase::BackingOff` lasts.
    pause: Duration,
    /// Remembers the last error that the caller was given, so that a repeat is not logged.
    logged: LoggedProblem,
    /// The latest series of broken watches, if a watch has ever broken.
    outage: Option<Outage>,
}

/// Decides how to wait for the watcher's next event.
enum Phase {
    /// The watcher is listing, so its next event is due within [`TIME_LIMIT`].
    Listing,
    /// The list is complete. The next event comes when an object changes, however late that is.
    Watching,
    /// The watcher returned an error, so the wait begins with a pause. No time limit is needed: the
    /// watcher either resumes its watch, or sends `Init` at once, which leads to `Listing`.
    BackingOff,
}

impl<K> Watch<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    fn new(
        api: Api<K>,
        config: Config,
        what: &'static str,
        cost_if_forbidden: Option<&'static str>,
    ) -> Self {
        let config = config.page_size(PAGE).timeout(WATCH_SECONDS);
        Self {
            events: watcher(api.clone(), config.clone()).boxed(),
            api,
            config,
            what,
            cost_if_forbidden,
            phase: Phase::Listing,
            pause: Duration::ZERO,
            logged: LoggedProblem::default(),
            outage: None,
        }
    }

    /// Waits for an event, or for a failure that the caller should know of. Returns `None` only if
    /// kube's stream ends, which it is not meant to do.
    async fn next(&mut self) -> Option<Read<Event<K>>> {
        loop {
            let result = match self.phase {
                Phase::Listing => {
                    let Ok(result) = timeout(TIME_LIMIT, self.events.next()).await else {
                        self.restart_watcher();
                        return Some(Err(self.log_failure(ApiFailure::TimedOut)));
                    };
                    result
                }
                Phase::Watching => self.events.next().await,
                Phase::BackingOff => {
                    sleep(self.pause).await;
                    self.events.next().await
                }
            };
            match result? {
                Ok(event) => {
                    self.on_event(&event);
                    return Some(Ok(event));
                }
                Err(error) => {
                    if let Some(problem) = self.on_error(error) {
                        return Some(Err(problem));
                    }
                }
            }
        }
    }

    fn on_event(&mut self, event: &Event<K>) {
        self.phase = match event {
            Event::Init | Event::InitApply(_) => Phase::Listing,
            Event::InitDone | Event::Apply(_) | Event::Delete(_) => Phase::Watching,
        };
        // The watcher sends `Init` before it makes a request, so `Init` proves no recovery.
        if !matches!(event, Event::Init) {
            self.logged.clear();
        }
    }

    /// Returns a problem if the caller should know of this error.
    fn on_error(&mut self, error: Error) -> Option<Problem> {
        self.phase = Phase::BackingOff;
        self.pause = Duration::from_millis(fastrand::u64(1000..3000));
        match error {
            Error::InitialListFailed(error) | Error::WatchStartFailed(error) => {
                let problem = self.log_failure(ApiFailure::Failed(error));
                if problem.reason == Reason::MissingPermission {
                    self.pause = WHILE_FORBIDDEN;
                }
                Some(problem)
            }
            Error::WatchFailed(error) => {
                self.on_broken_watch(error);
                None
            }
            Error::WatchError(status) if status.code != GONE => {
                self.on_broken_watch(kube::Error::Api(status));
                None
            }
            // With `GONE` too, the watcher has no version to resume from. It then lists again.
            Error::WatchError(_) | Error::NoResourceVersion => None,
        }
    }

    /// Handles a watch that started well and failed later. The watcher resumes such a watch by
    /// itself, so it is restarted only when the breaks have gone on for [`RELIST_EVERY`].
    fn on_broken_watch(&mut self, error: kube::Error) {
        let problem = self.problem(ApiFailure::Failed(error));
        let now = Instant::now();
        let mut outage = match self.outage.take() {
            Some(outage) if now - outage.last_break <= OUTAGE_ENDS_AFTER => outage,
            _ => Outage::starting_at(now),
        };
        outage.last_break = now;
        outage.logged.log_if_new(&problem);
        if now >= outage.relist_at {
            outage.relist_at = now + RELIST_EVERY;
            self.restart_watcher();
        }
        self.outage = Some(outage);
    }

    /// Replaces the watcher with a new one, which begins by listing all the objects.
    fn restart_watcher(&mut self) {
        self.events = watcher(self.api.clone(), self.config.clone()).boxed();
    }

    /// Logs the failure unless it repeats the last one, and returns it in the caller's form.
    fn log_failure(&mut self, failure: ApiFailure) -> Problem {
        let problem = self.problem(failure);
        self.logged.log_if_new(&problem);
        problem
    }

    fn problem(&self, failure: ApiFailure) -> Problem {
        let doing = format!("watch {}", self.what);
        match self.cost_if_forbidden {
            Some(cost) => failure.problem_that_costs(&doing, cost),
            None => failure.problem(&doing),
        }
    }
}

/// Whether what a watch has seen so far can be trusted.
#[derive(Default)]
pub struct WatchHealth {
    /// A list has been completed, so every object has been seen.
    is_listed: bool,
    last_failure: Option<(Problem, Instant)>,
}

impl WatchHealth {
    pub fn list_was_completed(&mut self) {
        self.is_listed = true;
        self.last_failure = None;
    }

    pub fn failed(&mut self, problem: Problem) {
        self.last_failure = Some((problem, Instant::now()));
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// Whether the first list has either succeeded or failed.
    pub fn has_answer(&self) -> bool {
        self.is_listed || self.last_failure.is_some()
    }

    /// The failure that still lasts, if there is one.
    pub fn problem(&self) -> Option<&Problem> {
        let (problem, at) = self.last_failure.as_ref()?;
        (!self.is_listed || at.elapsed() < FAILURE_LASTS).then_some(problem)
    }
}

/// A series of broken watches, each within [`OUTAGE_ENDS_AFTER`] of the one before.
///
/// Only time ends an outage. A list or a few events between two breaks do not show that watches
/// work again, so an outage keeps its own record of what was logged, which no event clears.
struct Outage {
    last_break: Instant,
    /// The first break at or after this time restarts the watcher.
    relist_at: Instant,
    logged: LoggedProblem,
}

impl Outage {
    fn starting_at(now: Instant) -> Self {
        Self {
            last_break: now,
            relist_at: now + RELIST_EVERY,
            logged: LoggedProblem::default(),
        }
    }
}
