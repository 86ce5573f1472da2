//! The files that `-f` names.

mod blanks;
pub mod files;
pub mod manifest;
pub mod objects;
mod pod_templates;
pub mod policy_errors;
mod scheduling_fields;
pub mod workloads;
