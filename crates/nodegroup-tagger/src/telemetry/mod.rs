//! Logs, metrics and probes.
//! Nothing here decides anything.

pub mod health;
pub mod http;
pub mod logs;
pub mod metrics;
