//! Every call to AWS passes through a gate, which limits its rate and its time, retries it, and
//! reports each attempt.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use nodegroup_tagger_core::report::Reason;
use strum::IntoEnumIterator;
use tokio::{
    sync::{Mutex, Semaphore},
    time,
};

use crate::{
    action::Action,
    credentials::CachedCredentials,
    error::{CallError, Fault},
};

const ATTEMPTS: u32 = 3;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(200);
/// When at least this many calls of a lane wait for tokens, they are let through in batches.
const SMALLEST_BATCH: u32 = 4;
/// Callers take a second without progress as a sign that calls hang, so this stays below that.
const LONGEST_WAIT_FOR_A_BATCH: Duration = Duration::from_millis(750);

/// Hears of every attempt at a call, with the reason if the attempt failed.
pub type Observer = Arc<dyn Fn(Action, Option<Reason>) + Send + Sync>;

/// The token bucket that each service gets.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

impl RateLimit {
    /// How long an empty bucket takes to gain this many tokens, or to fill up if it holds fewer.
    fn time_to_refill(self, tokens: u32) -> Duration {
        Duration::from_secs(1) * tokens.min(self.burst.get()) / self.per_second.get()
    }
}

/// The gate of one AWS service.
pub struct Gate {
    limit: RateLimit,
    bucket: DefaultDirectRateLimiter,
    /// Each action has an urgent lane and an ordinary one, so that calls which hang or pile up hold
    /// up no other kind of call.
    lanes: HashMap<(Action, bool), Lane>,
    credentials: CachedCredentials,
    observer: Observer,
}

struct Lane {
    is_urgent: bool,
    /// A call holds one of these from its first attempt to its last.
    places: Semaphore,
    /// Only the call that holds this lock waits on the bucket. Otherwise each new token would wake
    /// every call.
    head_of_queue: Mutex<()>,
    /// How many calls are waiting for a token.
    waiting: AtomicU32,
}

/// Counts a call as waiting for a token, until it has one or is cancelled.
struct Waiting<'a>(&'a Lane);

impl<'a> Waiting<'a> {
    fn new(lane: &'a Lane) -> Self {
        lane.waiting.fetch_add(1, Relaxed);
        Self(lane)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    pub fn new(limit: RateLimit, credentials: CachedCredentials, observer: Observer) -> Self {
        let mut lanes = HashMap::new();
        for action in Action::iter() {
            for is_urgent in [false, true] {
                let lane = Lane {
                    is_urgent,
                    places: Semaphore::new(action.most_in_flight()),
                    head_of_queue: Mutex::new(()),
                    waiting: AtomicU32::new(0),
                };
                lanes.insert((action, is_urgent), lane);
            }
        }
        let quota = Quota::per_second(limit.per_second).allow_burst(limit.burst);
        Self {
            limit,
            bucket: RateLimiter::direct(quota),
            lanes,
            credentials,
            observer,
        }
    }

    /// `send` is called once for each attempt, so it must be safe to repeat.
    pub async fn call<T, E, F>(&self, action: Action, send: impl Fn() -> F) -> Result<T, CallError>
    where
        E: Into<Fault>,
        F: Future<Output = Result<T, E>>,
    {
        self.call_in_lane(action, false, send).await
    }

    /// Like [`Self::call`], but an urgent call does not queue behind ordinary ones.
    pub async fn call_in_lane<T, E, F>(
        &self,
        action: Action,
        is_urgent: bool,
        send: impl Fn() -> F,
    ) -> Result<T, CallError>
    where
        E: Into<Fault>,
        F: Future<Output = Result<T, E>>,
    {
        let lane = &self.lanes[&(action, is_urgent)];
        let _place = lane.places.acquire().await;
        let mut attempt = 1;
        loop {
            self.take_token(lane).await;
            let result = self.send_once(action, &send).await;
            (self.observer)(action, result.as_ref().err().map(Fault::reason));
            let fault = match result {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if !fault.may_pass() || attempt == ATTEMPTS {
                return Err(CallError { action, fault });
            }
            tracing::debug!(%action, attempt, %fault, "trying an AWS call again");
            time::sleep(pause_after(attempt)).await;
            attempt += 1;
        }
    }

    async fn take_token(&self, lane: &Lane) {
        let _waiting = Waiting::new(lane);
        let _head_of_queue = lane.head_of_queue.lock().await;
        if self.bucket.check().is_ok() {
            return;
        }
        // Calls that are made together take much less CPU than calls that each follow a wait. The
        // pause also leaves the tokens to any other lane that needs one meanwhile.
        let waiting = lane.waiting.load(Relaxed);
        if waiting >= SMALLEST_BATCH && !lane.is_urgent {
            let refill = self.limit.time_to_refill(waiting);
            time::sleep(refill.min(LONGEST_WAIT_FOR_A_BATCH)).await;
        }
        self.bucket.until_ready().await;
    }

    async fn send_once<T, E, F>(&self, action: Action, send: impl Fn() -> F) -> Result<T, Fault>
    where
        E: Into<Fault>,
        F: Future<Output = Result<T, E>>,
    {
        self.credentials.get().await?;
        // The SDK's futures are large. Without the box, every waiting call would have room for one.
        let reply = Box::pin(send());
        match time::timeout(action.time_limit(), reply).await {
            Ok(reply) => reply.map_err(Into::into),
            Err(_) => Err(Fault::TimedOut),
        }
    }

    /// Follows page tokens to the end. A page may be short or empty and still have a token.
    pub async fn pages<T, E, F>(
        &self,
        action: Action,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<Vec<T>, CallError>
    where
        E: Into<Fault>,
        F: Future<Output = Result<(Vec<T>, Option<String>), E>>,
    {
        let mut items = Vec::new();
        let mut token = None;
        loop {
            let (page, next_token) = self.call(action, || send(token.clone())).await?;
            items.extend(page);
            if next_token.as_deref().is_none_or(str::is_empty) {
                return Ok(items);
            }
            if next_token == token {
                let fault = Fault::Server("a page token repeats".to_owned());
                return Err(CallError { action, fault });
            }
            token = next_token;
        }
    }
}

/// The pause grows with each attempt. It is partly random, so that calls which failed together are
/// not tried again together.
fn pause_after(attempt: u32) -> Duration {
    let jitter = 0.5 + fastrand::f64();
    (FIRST_RETRY_PAUSE * attempt * attempt).mul_f64(jitter)
}
