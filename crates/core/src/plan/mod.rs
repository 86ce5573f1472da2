//! From one snapshot, one plan for the fleet: who wins each key, what the ledger allows, and what fits.
//! [`FleetPlan`] is the way in. The controller carries it out, and the commands print it.

mod also_tag;
mod asg;
mod fleet;
mod foreign;
mod launch;
mod ledger;
mod precedence;
mod priority;
mod retained;
mod slots;
mod stance;
mod summary;
mod unplanned;

pub use self::{
    also_tag::ResourceChanges, asg::*, fleet::*, priority::StrayLine, summary::*,
    unplanned::Unplanned,
};
