//! The files that `-f` names.

pub mod files;
pub mod manifest;
pub mod objects;
pub mod workloads;
mod yaml;
