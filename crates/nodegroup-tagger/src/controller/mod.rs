//! The leader's work: it carries out what the core decides, and tells users through status, Events and finalizers.

mod events;
mod outcome;
pub mod pass;
pub mod policies;
mod ranking;
pub mod schedule;
mod store;
mod turn;
mod untold;
