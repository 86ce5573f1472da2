//! The command line. Each command has its own module; this one only chooses.

mod commands;
mod controller;
mod kubernetes;
mod snapshot;
mod telemetry;

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser};

use crate::{
    commands::{
        cli::{Cli, Command},
        iam_policy, plan, run,
    },
    kubernetes::calls,
};

/// As `kubectl diff` has it: 1 is left for "there are changes".
const ERROR: u8 = 2;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(options) => block_on(run::run(options)),
        Command::Plan(options) => block_on(plan::run(options)),
        Command::IamPolicy(options) => print(&format!("{:#}\n", iam_policy::document(options)), ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), calls::CONTROLLER, &mut script);
            // For bash, clap_complete spells a hyphen in the program's name in two ways, and completes no flag.
            let script = String::from_utf8_lossy(&script).replace("nodegroup__subcmd__tagger", "nodegroup__tagger");
            print(&script, ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        anstream::eprintln!("error: {error:#}");
        ExitCode::from(ERROR)
    })
}

/// Keeps colours only for a terminal that wants them. A reader that leaves early, as `head` does, is no error.
fn print(text: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

/// The command runs on this thread. One worker serves connections and probes, however many cores the node has.
fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(command));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
