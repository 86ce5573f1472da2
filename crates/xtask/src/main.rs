//! The project's own commands: `cargo xtask --help`.

mod bench;
mod demo;
mod generate;
mod reference;
mod schema;

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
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
    /// Run every test, or with `core` those that need no sandbox
    #[command(args_conflicts_with_subcommands = true)]
    Test {
        #[command(subcommand)]
        subset: Option<Subset>,
        /// Run only the Rust tests that these arguments choose, as for `cargo test --`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        only: Vec<String>,
    },
    /// Measure the release binary. All parts take about 35 minutes
    Bench {
        /// Run only these parts
        parts: Vec<bench::Part>,
    },
    /// Run the ownership simulation at length
    Simulate {
        /// How many histories each of its tests plays
        #[arg(long, default_value = "100000")]
        histories: u32,
        /// The seed that chooses the histories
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

#[derive(Subcommand)]
enum Subset {
    /// Run the planner's tests, the unit tests and the tests of flags. They need no sandbox
    Core {
        /// Run only the tests that these arguments choose, as for `cargo test --`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        only: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { keep } => {
            build()?;
            demo::show(keep)
        }
        Task::Test { subset, only } => match subset {
            Some(Subset::Core { only }) => test_core(&only),
            None => test_everything(&only),
        },
        Task::Bench { parts } => bench::run(&build_release()?, &parts),
        Task::Simulate { histories, seed } => simulate(histories, seed),
        Task::Generate { check } => {
            build()?;
            generate::all(check)
        }
    }
}

fn test_everything(only: &[String]) -> Result<()> {
    if only.is_empty() {
        run(launcher().arg("selftest"))?;
    }
    run(cargo_test().arg("--").args(only))
}

fn test_core(only: &[String]) -> Result<()> {
    let mut test = cargo_test();
    test.args(["--lib", "--bins", "--test", "planner", "--test", "flags"]);
    run(test.arg("--").args(only))
}

/// Tests are always chosen from the whole workspace. With `--package`, cargo would build the
/// dependencies a second time, with other features.
fn cargo_test() -> Command {
    let mut test = cargo();
    test.args(["test", "--workspace", "--locked", "--no-fail-fast"]);
    test
}

fn build() -> Result<()> {
    run(cargo().args(["build", "--bin", "nodegroup-tagger"]))
}

/// Returns the path of the binary.
fn build_release() -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--release", "--locked"]);
    run(build.args(["--package", "nodegroup-tagger"]))?;

    // This program is `debug/xtask` in the target folder.
    let this_program = std::env::current_exe()?;
    let target = this_program
        .ancestors()
        .nth(2)
        .context("not in a target folder")?;
    Ok(target.join("release/nodegroup-tagger"))
}

fn simulate(histories: u32, seed: u32) -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--release", "--package", "nodegroup-tagger-core"]);
    test.args(["--test", "planner", "simulation"]);
    test.env("SIMULATION_HISTORIES", histories.to_string());
    test.env("SIMULATION_SEED", seed.to_string());
    run(&mut test)
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(repository());
    // `cargo run` set these variables for this program. Build scripts watch them, and would all
    // run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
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
