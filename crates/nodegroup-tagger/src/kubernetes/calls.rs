//! Calls to the API server: each has a time limit, and a failure says what to do about it.

use std::{error::Error, fmt::Debug, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::watcher,
};
use nodegroup_tagger_core::report::{Problem, Reason, clip};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

/// Names the controller as a field manager, as the source of Events and as its Lease.
pub const CONTROLLER: &str = "nodegroup-tagger";

/// Objects in one page of a list. A page is held whole while it is parsed.
pub const PAGE: u32 = 100;

/// kube's client retries some failures many times, and has no limit of its own.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The API server ends each watch after this long, and the watcher takes a longer silence for a dead connection.
const WATCH_SECONDS: u32 = 60;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the API server did not answer in time.")]
    TimedOut,
    #[error("{}", explain(.0))]
    Failed(kube::Error),
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            let remedy = match status.code {
                401 => " Renew the credentials.",
                403 => " Grant it: the chart's RBAC has what is needed.",
                // A missing object is named in the details; a missing kind is not.
                404 if status.details.as_ref().is_none_or(|details| details.name.is_empty()) => {
                    " Install the CRDs, with the chart or from manifests/crds.yaml."
                }
                _ => "",
            };
            format!("{}.{remedy}", clip(status.message.trim().trim_end_matches('.'), 600))
        }
        error => {
            let root = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
            format!("the API server cannot be reached or understood ({}).", root.unwrap_or(error))
        }
    }
}

impl Failure {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Someone else wrote or deleted the object since it was read.
    pub fn is_overtaken(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    pub fn problem(&self, doing: &str) -> Problem {
        Problem::new(Reason::KubernetesError, format!("cannot {doing}: {self}"))
    }
}

pub async fn limited<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    within(TIME_LIMIT, call).await
}

pub async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    timeout(limit, call).await.map_err(|_| Failure::TimedOut)?.map_err(Failure::Failed)
}

/// Untyped, so that one object which does not deserialize cannot fail a whole list or watch.
pub fn untyped<K: Resource<DynamicType = ()>>(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<K>(&()))
}

/// Lists page by page, and keeps only what `keep` makes of each object.
pub async fn list<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    mut keep: impl FnMut(K) -> T,
) -> Result<Vec<T>, Failure> {
    let (mut kept, mut parameters) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = limited(api.list(&parameters)).await?;
        kept.extend(page.items.into_iter().map(&mut keep));
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

/// A watch that mends itself, and logs each new kind of failure once.
pub fn watch<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static>(
    api: Api<K>,
    config: watcher::Config,
    what: &'static str,
) -> impl Stream<Item = watcher::Event<K>> {
    let start = move || watcher(api.clone(), config.clone().page_size(PAGE).timeout(WATCH_SECONDS)).boxed();
    let state = (start(), start, Complaint::default(), true);
    stream::unfold(state, move |(mut events, start, mut complaint, mut is_listing)| async move {
        loop {
            // The watcher would wait for a page of its list for ever.
            let next = if is_listing { timeout(TIME_LIMIT, events.next()).await } else { Ok(events.next().await) };
            let failure = match next {
                Ok(None) => return None,
                Ok(Some(Ok(event))) => {
                    is_listing = matches!(event, watcher::Event::Init | watcher::Event::InitApply(_));
                    if !matches!(event, watcher::Event::Init) {
                        complaint.clear();
                    }
                    return Some((event, (events, start, complaint, is_listing)));
                }
                Ok(Some(Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)))) => {
                    Some(Failure::Failed(error))
                }
                // A watch that ends or expires is routine.
                Ok(Some(Err(_))) => None,
                Err(_) => {
                    events = start();
                    Some(Failure::TimedOut)
                }
            };
            failure.inspect(|failure| complaint.raise(&failure.problem(&format!("watch {what}"))));
            // kube's own back-off grows to a minute, which would outlast a Lease.
            sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
        }
    })
}

/// Logs a problem when it is new, and not again while it lasts.
#[derive(Default)]
pub struct Complaint(Option<Problem>);

impl Complaint {
    pub fn raise(&mut self, problem: &Problem) {
        if self.0.as_ref() != Some(problem) {
            tracing::warn!(reason = %problem.reason, problem = problem.message, "cannot go on");
            self.0 = Some(problem.clone());
        }
    }

    pub fn clear(&mut self) {
        if let Some(problem) = self.0.take() {
            tracing::info!(reason = %problem.reason, "recovered");
        }
    }
}
