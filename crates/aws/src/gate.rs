//! Every call passes here: it is rate-limited, bounded in flight, time-limited, retried and counted.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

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
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Hears of every attempt at a call, with the reason if it failed.
pub type Observer = Arc<dyn Fn(Action, Option<Reason>) + Send + Sync>;

/// The token bucket that each service gets.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

/// One service's.
pub struct Gate {
    limit: RateLimit,
    bucket: DefaultDirectRateLimiter,
    /// By action and urgency, so that calls which hang or pile up hold up no other kind.
    lanes: HashMap<(Action, bool), Lane>,
    credentials: CachedCredentials,
    observer: Observer,
}

struct Lane {
    places: Semaphore,
    /// Callers queue for the bucket, or each token would wake them all.
    queue: Mutex<()>,
}

impl Gate {
    pub fn new(limit: RateLimit, credentials: CachedCredentials, observer: Observer) -> Self {
        let bucket =
            RateLimiter::direct(Quota::per_second(limit.per_second).allow_burst(limit.burst));
        let lane = |action: Action| Lane {
            places: Semaphore::new(action.most_in_flight()),
            queue: Mutex::new(()),
        };
        let lanes = Action::iter()
            .flat_map(|action| [false, true].map(|urgent| ((action, urgent), lane(action))));
        Self {
            limit,
            bucket,
            lanes: lanes.collect(),
            credentials,
            observer,
        }
    }

    /// A full lane sleeps until there are tokens for many. That lets other lanes go first, and calls that are made
    /// together take much less CPU than calls that each follow a wait.
    async fn take_token(&self, action: Action, lane: &Lane) {
        let _first = lane.queue.lock().await;
        while self.bucket.check().is_err() {
            let waiting = (action.most_in_flight() - lane.places.available_permits()) as u32;
            let refill = Duration::from_secs(1) * waiting.min(self.limit.burst.get())
                / self.limit.per_second.get();
            match lane.places.available_permits() {
                0 if waiting > 3 => time::sleep(refill.min(Duration::from_secs(1))).await,
                _ => return self.bucket.until_ready().await,
            }
        }
    }

    /// `send` must be safe to repeat, as every call of ours is.
    pub async fn call<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
        &self,
        action: Action,
        send: impl Fn() -> F,
    ) -> Result<T, CallError> {
        self.call_in_lane(action, false, send).await
    }

    pub async fn call_in_lane<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
        &self,
        action: Action,
        urgent: bool,
        send: impl Fn() -> F,
    ) -> Result<T, CallError> {
        let lane = &self.lanes[&(action, urgent)];
        let _place = lane.places.acquire().await;
        let mut attempt = 1;
        loop {
            let result = async {
                self.take_token(action, lane).await;
                self.credentials.get().await?;
                // Boxed, because the SDK's futures are large and many callers wait here at once.
                let reply = time::timeout(action.time_limit(), Box::pin(send())).await;
                reply
                    .map_err(|_| Fault::TimedOut)?
                    .map_err(Into::<Fault>::into)
            }
            .await;
            (self.observer)(action, result.as_ref().err().map(Fault::reason));
            match result {
                Err(fault) if fault.may_pass() && attempt < ATTEMPTS => {
                    tracing::debug!(%action, attempt, %fault, "trying an AWS call again");
                    time::sleep(
                        FIRST_PAUSE.mul_f64(f64::from(attempt * attempt) * (0.5 + fastrand::f64())),
                    )
                    .await;
                    attempt += 1;
                }
                result => return result.map_err(|fault| CallError { action, fault }),
            }
        }
    }

    /// Follows page tokens to the end. A page may be short or empty and still have a token.
    pub async fn pages<
        T,
        E: Into<Fault>,
        F: Future<Output = Result<(Vec<T>, Option<String>), E>>,
    >(
        &self,
        action: Action,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<Vec<T>, CallError> {
        let (mut items, mut token) = (Vec::new(), None);
        loop {
            let (page, next) = self.call(action, || send(token.clone())).await?;
            items.extend(page);
            match next.filter(|next| !next.is_empty()) {
                None => return Ok(items),
                next if next == token => {
                    return Err(CallError {
                        action,
                        fault: Fault::Server("a page token repeats".to_owned()),
                    });
                }
                next => token = next,
            }
        }
    }
}
