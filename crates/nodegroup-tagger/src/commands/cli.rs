//! Parses the command line, and runs the command that it names.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use nodegroup_tagger_core::report::printable;

use super::{
    check, explain, iam_policy, init,
    output::{ERROR, print},
    plan, report, run, show, validate,
};
use crate::kubernetes::calls::CONTROLLER;

const EXAMPLES: &str = "\
Only `run` and `check --try-write` write anything. The other commands only read.

Examples:
  nodegroup-tagger show
  nodegroup-tagger init > policy.yaml
  nodegroup-tagger plan -f policy.yaml";

/// Keeps the Auto Scaling groups (ASGs) behind your EKS node groups tagged
#[derive(Parser)]
#[command(name = "nodegroup-tagger", version, max_term_width = 120)]
#[command(after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller. The Helm chart does this for you
    #[command(after_help = run::EXAMPLES)]
    Run(run::Options),

    /// Print a first set of policies for the cluster's node groups
    #[command(after_help = init::EXAMPLES)]
    Init(init::Options),

    /// Check policy files for errors
    #[command(after_help = validate::EXAMPLES)]
    Validate(validate::Options),

    /// Show which tags the controller would add, change or remove
    #[command(after_help = plan::EXAMPLES)]
    Plan(plan::Options),

    /// Say whether a node group will scale up for a pod, and if not, why
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::Options),

    /// List the node groups, or show one group's tags and what a new node would look like
    #[command(after_help = show::EXAMPLES)]
    Show(show::Options),

    /// Report which ASGs, instances and volumes have the required tags
    #[command(after_help = report::EXAMPLES)]
    Report(report::Options),

    /// Check that an identity has the permissions that the controller needs
    #[command(after_help = check::EXAMPLES)]
    Check(check::Options),

    /// Print the IAM policy for the controller's role, or the role's trust policy
    #[command(after_help = iam_policy::EXAMPLES)]
    IamPolicy(iam_policy::Options),

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(nodegroup-tagger completions bash)")]
    Completions { shell: Shell },
}

pub fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(code) => code,
        Err(error) => {
            anstream::eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::from(ERROR)
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(options) => block_on(run::run(options)),
        Command::Init(options) => block_on(init::run(options)),
        Command::Validate(options) => validate::run(options),
        Command::Plan(options) => block_on(plan::run(options)),
        Command::Explain(options) => block_on(explain::run(options)),
        Command::Report(options) => block_on(report::run(options)),
        Command::Show(options) => block_on(show::run(options)),
        Command::Check(options) => block_on(check::run(options)),
        Command::IamPolicy(options) => iam_policy::run(options),
        Command::Completions { shell } => print(&completion_script(shell), ExitCode::SUCCESS),
    }
}

fn completion_script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), CONTROLLER, &mut script);
    // For bash, clap_complete spells the hyphen in the program's name in two different ways.
    // Unless they agree, the script completes no flag.
    String::from_utf8_lossy(&script).replace("nodegroup__subcmd__tagger", "nodegroup__tagger")
}

/// Runs the command on this thread. One worker thread serves connections and probes, however many
/// cores the machine has.
fn block_on(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(Box::pin(command));
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
