//! The one reader of AWS and Kubernetes, for the controller and for every command.
//!
//! Each read can fail or be late on its own, and holds up only what needs it. A read has two parts:
//! - The whole fleet waits for the `cluster` and its states, the list of `groups`, and the `asgs`.
//! - Each group is then `waiting` only for its own `details`, such as its launch template.
//!
//! `reader` puts the two together. `cached` keeps answers between passes, and `in_flight` decides
//! how long an answer is waited for.

pub mod activities;
mod asgs;
mod cached;
mod cluster;
mod details;
mod groups;
mod in_flight;
mod instance_types;
mod reader;
mod scope;
mod sources;
mod waiting;

pub use self::{
    cluster::wrong_cluster,
    reader::Reader,
    scope::ReadScope,
    sources::{NodesAndPods, Sources},
};
