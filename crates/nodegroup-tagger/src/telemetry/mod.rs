//! Logs, metrics and probes.

pub mod health;
pub mod http;
pub mod metrics;
