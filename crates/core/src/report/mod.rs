//! What is said to users: reasons, findings and drift.
//! Users' own text is escaped here, once, on its way into a message.

mod change;
mod compliance;
mod group;
mod problem;
mod reason;
mod text;

pub use self::{change::*, compliance::*, group::*, problem::*, reason::*, text::*};
