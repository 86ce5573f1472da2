//! Where programs are, and how they are run.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("tests/ is in the repository")
}

/// The Python program that installs and runs the sandbox's tools.
pub fn launcher() -> Command {
    let mut command = Command::new("python3");
    command.arg(repository().join("tests/sandbox/launch.py"));
    command
}

/// A pinned program, installed on first use.
pub fn tool(name: &str) -> PathBuf {
    output(launcher().args(["tool", name]).stderr(Stdio::inherit()))
        .trim()
        .into()
}

/// The controller that cargo built along with the running program.
pub fn binary() -> PathBuf {
    let running = std::env::current_exe().expect("the running program has a path");
    let found = running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join("nodegroup-tagger"))
        .find(|p| p.is_file());
    found.expect("the controller is not built: use `cargo xtask test`, or run `cargo build --workspace` first")
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let program = command.get_program().to_owned();
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {program:?}: {error}. Is it installed?"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let arguments: Vec<_> = command.get_args().collect();
    assert!(
        output.status.success(),
        "{program:?} {arguments:?} ended with {}:\n{stdout}{stderr}",
        output.status
    );
    stdout.into_owned()
}
