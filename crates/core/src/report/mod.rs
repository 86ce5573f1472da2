//! What is said to users: reasons, findings and drift.
//! Users' own text is escaped here, once, on its way into a message.

mod change;
mod group;
mod problem;
mod reason;
mod text;

pub use self::{change::*, group::*, problem::*, reason::*, text::*};
