//! The rules for writing: record, write, confirm, wait, back off.
//! [`FleetSync`] is told what was read and how each call ended, and answers with the next calls.

mod asg;
mod backoff;
mod call;
mod fleet;
mod priorities;
mod records;
mod refusals;
mod repairs;
mod resources;
mod tags;

pub use self::{backoff::*, call::*, fleet::*, records::StateListing};
