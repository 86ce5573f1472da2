//! What is said to users: reasons, findings and drift.

mod change;
mod group;
mod reason;

pub use self::{change::*, group::*, reason::*};
