//! The command line. Each command has its own module; this one only chooses.

mod cli;
mod kubernetes;
mod policies;
mod run;
mod snapshot;
mod states;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

/// As `kubectl diff` has it: 1 is left for "there are changes".
const ERROR: u8 = 2;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(options) => block_on(run::run(options)),
    };
    outcome.unwrap_or_else(|error| {
        anstream::eprintln!("error: {error:#}");
        ExitCode::from(ERROR)
    })
}

/// The command runs on this thread. One worker serves connections and probes, however many cores the node has.
fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(command));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
