//! From one snapshot, one plan for the fleet: who wins each key, what the ledger allows, and what fits.

mod also_tag;
mod asg;
pub mod ledger;
mod precedence;
pub mod priority;
mod slots;
mod stance;
mod summary;

pub use self::{asg::*, precedence::*, stance::*, summary::*};
