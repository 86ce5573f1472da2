//! Decides which tags an ASG should have and what may be done to get there. Nothing here does I/O or reads a clock.
//!
//! [`plan::plan`] is the way in. For one ASG it asks each [`policy`] for its claims, picks a winner per key, applies
//! the ownership rules and the 50-tag budget, and returns the new ledger, the writes and a [`report`].

mod also_tag;
mod budget;
pub mod change;
mod claim;
mod contest;
pub mod fleet;
pub mod glob;
pub mod keys;
pub mod ledger;
pub mod node;
pub mod pacing;
pub mod placeholder;
pub mod plan;
pub mod policy;
pub mod priority;
pub mod quantity;
pub mod reason;
pub mod report;
mod selector;
mod stance;
pub mod state;
pub mod summary;
mod template;
mod validate;

pub use nodegroup_tagger_api as api;
