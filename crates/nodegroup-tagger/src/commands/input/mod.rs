//! The files that `-f` names.

mod blanks;
pub mod files;
pub mod manifest;
pub mod objects;
pub mod policy_errors;
pub mod workloads;
