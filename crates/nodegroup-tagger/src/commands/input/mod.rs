//! The files that `-f` names.

pub mod files;
pub mod manifest;
mod yaml;
