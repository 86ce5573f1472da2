//! Works out what should change on each ASG: which policy wins each key, what the ledger allows,
//! and what fits within 50 tags.
//!
//! [`FleetPlan`] is the way in. The controller carries the plan out, and the commands print it.

mod also_tag;
mod approval;
mod asg;
mod conditions;
mod contested;
mod fleet;
mod foreign;
mod freeze;
mod gathered;
mod hidden;
mod history;
mod hold;
mod instance_metadata;
mod key_plan;
mod ledger;
mod leftovers;
mod precedence;
mod priority;
mod recent_writes;
mod removals;
mod renames;
mod retained;
mod roles;
mod slots;
mod summary;
mod unplanned;
mod winners;

pub(crate) use self::contested::{CONTESTED_AFTER, ContestedTags};
pub use self::{
    also_tag::ResourceChanges,
    asg::{AsgPlan, Changes},
    fleet::{FleetPlan, KnownFleet},
    gathered::GatheredFacts,
    hold::{Approval, Hold},
    priority::{PriorityChange, StrayLine},
    recent_writes::RecentWrites,
    summary::{GroupProblem, Summary, summarise},
    unplanned::Unplanned,
};
