//! The files that `-f` names.

pub mod files;
pub mod manifest;
mod objects;
pub mod workloads;
mod yaml;
