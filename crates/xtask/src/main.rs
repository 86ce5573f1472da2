//! The project's own commands: `cargo xtask --help`.

mod bench;
mod demo;
mod generate;
mod schema;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use sandbox::{launcher, repository};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show the controller at work in a local sandbox
    Demo {
        /// Stay up afterwards, to be explored with kubectl
        #[arg(long)]
        keep: bool,
    },
    /// Run every test
    Test {
        /// Run only the Rust tests that these arguments choose, as for `cargo test --`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        only: Vec<String>,
    },
    /// Measure the release binary. All parts take about 35 minutes
    Bench { parts: Vec<bench::Part> },
    /// Run the ownership simulation at length
    Simulate {
        /// How many histories each of its tests plays
        #[arg(long, default_value = "100000")]
        histories: u32,
        /// Chooses which
        #[arg(long, default_value = "1")]
        seed: u32,
    },
    /// Write the generated files
    Generate {
        /// Write nothing, and fail if one is stale
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { keep } => {
            run(cargo().args(["build", "--bin", "nodegroup-tagger"]))?;
            demo::show(keep)
        }
        Task::Test { only } => {
            if only.is_empty() {
                run(launcher().arg("selftest"))?;
            }
            run(cargo()
                .args(["test", "--workspace", "--locked", "--no-fail-fast", "--"])
                .args(only))
        }
        Task::Bench { parts } => {
            run(cargo().args([
                "build",
                "--release",
                "--locked",
                "--package",
                "nodegroup-tagger",
            ]))?;
            let target = std::env::current_exe()?
                .ancestors()
                .nth(2)
                .context("not in a target folder")?
                .to_owned();
            bench::run(&target.join("release/nodegroup-tagger"), &parts)
        }
        Task::Simulate { histories, seed } => run(cargo()
            .args([
                "test",
                "--release",
                "--package",
                "nodegroup-tagger-core",
                "--test",
                "planner",
                "simulation",
            ])
            .env("SIMULATION_HISTORIES", histories.to_string())
            .env("SIMULATION_SEED", seed.to_string())),
        Task::Generate { check } => generate::all(check),
    }
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(repository());
    // Build scripts watch the variables that `cargo run` set for this program, and would all run again.
    let of_this_program =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(of_this_program))
    {
        cargo.env_remove(name);
    }
    cargo
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_owned();
    let status = command
        .status()
        .with_context(|| format!("cannot run {program:?}: install it, and put it on PATH"))?;
    ensure!(
        status.success(),
        "{program:?} {:?} ended with {status}",
        command.get_args().collect::<Vec<_>>()
    );
    Ok(())
}
