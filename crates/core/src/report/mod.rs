//! What users are told: reasons, findings and drift.
//! Users' own text is escaped here, once, on its way into a message.

mod change;
mod command;
mod compliance;
mod group;
mod problem;
mod read;
mod reason;
mod text;

pub use self::{
    change::*, command::*, compliance::*, group::*, problem::*, read::*, reason::*, text::*,
};
