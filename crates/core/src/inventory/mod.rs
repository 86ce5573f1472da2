//! What was read from AWS and Kubernetes, as plain values.

mod group;
pub mod keys;
mod node;
mod quantity;
pub mod state;

pub use self::{group::*, keys::Facet, node::*, quantity::*};
