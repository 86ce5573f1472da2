//! Every call passes here: it is rate-limited, bounded in flight, time-limited, retried and counted.

use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::{
    sync::{Mutex, Semaphore},
    time,
};

use crate::{
    Action, Budget, IN_FLIGHT, Observer,
    credentials::CachedCredentials,
    error::{CallError, Fault},
};

/// EKS has no batch describe, and every write waits for the last of them.
const EKS_IN_FLIGHT: usize = 32;
const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

pub struct Gate {
    /// In the order of `Service`. Callers queue for a bucket, or each token would wake them all.
    lanes: [(Mutex<DefaultDirectRateLimiter>, Semaphore); 3],
    credentials: CachedCredentials,
    observer: Observer,
}

impl Gate {
    pub fn new(budget: Budget, credentials: CachedCredentials, observer: Observer) -> Self {
        let quota = Quota::per_second(budget.per_second).allow_burst(budget.burst);
        let lanes = [EKS_IN_FLIGHT, IN_FLIGHT, IN_FLIGHT]
            .map(|most| (Mutex::new(RateLimiter::direct(quota)), Semaphore::new(most)));
        Self { lanes, credentials, observer }
    }

    /// `send` must be safe to repeat, as every call of ours is.
    pub async fn call<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
        &self,
        action: Action,
        send: impl Fn() -> F,
    ) -> Result<T, CallError> {
        let (bucket, in_flight) = &self.lanes[action.service() as usize];
        let _place = in_flight.acquire().await;
        let mut attempt = 1;
        loop {
            let result = async {
                bucket.lock().await.until_ready().await;
                self.credentials.get().await?;
                // Boxed, because the SDK's futures are large and many callers wait here at once.
                let reply = time::timeout(action.time_limit(), Box::pin(send())).await;
                reply.map_err(|_| Fault::TimedOut)?.map_err(Into::<Fault>::into)
            }
            .await;
            (self.observer)(action, result.as_ref().err().map(Fault::reason));
            match result {
                Err(fault) if fault.may_pass() && attempt < ATTEMPTS => {
                    tracing::debug!(%action, attempt, %fault, "trying an AWS call again");
                    time::sleep(FIRST_PAUSE.mul_f64(f64::from(attempt * attempt) * (0.5 + fastrand::f64()))).await;
                    attempt += 1;
                }
                result => return result.map_err(|fault| CallError { action, fault }),
            }
        }
    }

    /// Follows page tokens to the end. A page may be short or empty and still have a token.
    pub async fn pages<T, E: Into<Fault>, F: Future<Output = Result<(Vec<T>, Option<String>), E>>>(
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
                    return Err(CallError { action, fault: Fault::Server("a page token repeats".to_owned()) });
                }
                next => token = next,
            }
        }
    }
}
