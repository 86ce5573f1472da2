//! Logs, metrics and probes.
//! Nothing here decides anything.

mod group_gauges;
pub mod health;
pub mod http;
pub mod logs;
pub mod metrics;
