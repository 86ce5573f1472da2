//! Waiting for a time that may not be set.

use std::{future::pending, time::Instant};

use tokio::time::sleep_until;

/// Without a time, this never returns.
pub async fn sleep_until_some(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time.into()).await,
        None => pending().await,
    }
}
