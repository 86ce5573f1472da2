//! Decides which tags each ASG should have, and which calls get it there. Nothing here does I/O or
//! reads a clock.
//!
//! Each folder may use only those listed before it: [`report`], [`inventory`], [`policy`], [`tags`]
//! and [`autoscaler`], [`plan`], [`sync`] and [`explain`].

pub mod autoscaler;
pub mod explain;
pub mod inventory;
pub mod plan;
pub mod policy;
pub mod report;
pub mod sync;
pub mod tags;

pub use nodegroup_tagger_api as api;
