//! A watch that mends itself, and logs each new kind of failure once.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Config, Error, Event},
};
use nodegroup_tagger_core::report::{Problem, Read};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::calls::{ApiFailure, PAGE, TIME_LIMIT};
use crate::telemetry::logs::LoggedProblem;

/// The API server ends each watch after this long, and the watcher takes a longer silence for a dead connection.
const WATCH_SECONDS: u32 = 60;
/// A watch that keeps breaking brings no changes, so they are fetched by listing this often.
const RELIST_EVERY: Duration = Duration::from_secs(15);
const GONE: u16 = 410;

/// Failures in mid-stream. A new list or a few events between them are no recovery.
#[derive(Default)]
struct Breaks {
    logged: LoggedProblem,
    /// Since the last list, and the latest.
    times: Option<(Instant, Instant)>,
}

impl Breaks {
    /// Returns whether it is time to list again.
    fn add(&mut self, problem: &Problem) -> bool {
        let now = Instant::now();
        if self
            .times
            .take_if(|(_, latest)| now - *latest > Duration::from_secs(WATCH_SECONDS.into()))
            .is_some()
        {
            self.logged = LoggedProblem::default();
        }
        self.logged.raise(problem);
        let first = self.times.map_or(now, |(first, _)| first);
        let is_time = now - first >= RELIST_EVERY;
        self.times = Some((if is_time { now } else { first }, now));
        is_time
    }
}

/// An error means that the objects cannot be listed or watched just now. It is logged already.
pub fn watch<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static>(
    api: Api<K>,
    config: Config,
    what: &'static str,
) -> impl Stream<Item = Read<Event<K>>> {
    let start = move || {
        watcher::watcher(
            api.clone(),
            config.clone().page_size(PAGE).timeout(WATCH_SECONDS),
        )
        .boxed()
    };
    let state = (
        start(),
        start,
        LoggedProblem::default(),
        Breaks::default(),
        true,
        false,
    );
    stream::unfold(
        state,
        move |(mut events, start, mut logged, mut breaks, mut is_listing, mut failed)| async move {
            let problem = |failure: ApiFailure| failure.problem(&format!("watch {what}"));
            let item = loop {
                if std::mem::take(&mut failed) {
                    // kube's own back-off grows to a minute, which would outlast a Lease.
                    sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
                }
                // The watcher would wait for a page of its list for ever.
                let next = if is_listing {
                    timeout(TIME_LIMIT, events.next()).await
                } else {
                    Ok(events.next().await)
                };
                let Ok(next) = next else {
                    events = start();
                    break Err(problem(ApiFailure::TimedOut));
                };
                failed = next.as_ref()?.is_err();
                let in_mid_stream = match next? {
                    Ok(event) => break Ok(event),
                    Err(Error::InitialListFailed(error) | Error::WatchStartFailed(error)) => {
                        break Err(problem(ApiFailure::Failed(error)));
                    }
                    Err(Error::WatchError(status)) if status.code != GONE => {
                        kube::Error::Api(status)
                    }
                    Err(Error::WatchFailed(error)) => error,
                    // A watch that expires is routine.
                    Err(_) => continue,
                };
                if breaks.add(&problem(ApiFailure::Failed(in_mid_stream))) {
                    (events, is_listing) = (start(), true);
                }
            };
            if let Ok(event) = &item {
                is_listing = matches!(event, Event::Init | Event::InitApply(_));
            }
            if !matches!(item, Ok(Event::Init)) {
                logged.set(item.as_ref().err());
            }
            Some((item, (events, start, logged, breaks, is_listing, failed)))
        },
    )
}
