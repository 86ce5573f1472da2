//! One file or folder for each command, and what they share:
//! flags, input files, the read of the fleet, and output.

mod check;
pub mod cli;
mod explain;
mod flags;
mod fleet;
mod iam_policy;
mod init;
mod input;
mod markdown;
mod output;
mod place;
mod plan;
mod policy_files;
mod report;
mod run;
mod show;
mod table;
mod validate;
mod values;
