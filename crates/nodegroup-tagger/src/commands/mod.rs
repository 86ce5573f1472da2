//! One file or folder for each command, and what they share: flags, input files and output.

pub mod cli;
pub mod iam_policy;
mod input;
pub mod plan;
pub mod run;
mod values;
