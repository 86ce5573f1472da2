//! The command line. Each folder may use only those before it: `telemetry`, `kubernetes`,
//! `snapshot`, `controller`, `commands`.

mod commands;
mod controller;
mod kubernetes;
mod snapshot;
mod telemetry;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::cli::main()
}
