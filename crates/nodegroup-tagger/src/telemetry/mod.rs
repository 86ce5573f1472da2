//! Logs, metrics and health probes. They report on the controller, and decide nothing for it.

mod group_gauges;
pub mod health;
pub mod http;
pub mod logs;
pub mod metrics;
