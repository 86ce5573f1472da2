//! The controller's whole loop, as a state machine with no I/O and no clock.
//!
//! [`ControlLoop`] is told what happened and what time it is, and answers with what to do next:
//! read, write, or publish. The binary carries that out against AWS and Kubernetes, and the
//! simulation carries it out in memory.
//!
//! From the top down:
//! - `control_loop` and `schedule` decide when to read and when to publish.
//! - `approvals` keeps the answers for the policies that wait under `--max-changed-groups`.
//! - `fleet` hands each event to the ASG that it concerns, and `places` limits how many are worked
//!   on at once.
//! - `asg` takes one ASG through its phases. `asg_tags` and `resource_tags` know what is special
//!   about each kind of tag.
//! - `writer` makes the calls for either kind, and deals with refusals and failures.

mod approvals;
mod asg;
mod asg_tags;
mod call;
mod control_loop;
mod fleet;
mod fleet_refusals;
mod orphans;
mod places;
mod priorities;
mod refusals;
mod repairs;
mod requests;
mod resource_tags;
mod schedule;
mod state_cache;
mod timing;
mod writer;

pub use self::{
    call::{AwsWriteId, Call, Failure, MadeChanges, Outcome},
    control_loop::{Action, BackgroundReads, ControlLoop, Publication, ReadFailure, ReadRequest},
    fleet::{FleetRead, GroupRead},
    state_cache::StateListing,
    timing::{Backoff, Timing, WRITE_TIME_LIMIT},
};
