//! The manual's commands mean the same when pasted into bash and into zsh.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

use regex::Regex;
use sandbox::tool;

use super::{code_blocks, commands_of, pages};

/// With no program on the path, each shell hands every command to its handler, so nothing real
/// runs.
const STUBS: &str = r#"
set -u
PATH=$HOME/no-programs
record() { printf '%s\n' "$(printf '<%s>' "$@")" >> "$HOME/calls"; }
stub() { record "$@"; echo output 2> /dev/null; }
command_not_found_handle() { stub "$@"; }
command_not_found_handler() { stub "$@"; }
"#;

static ZSH: LazyLock<PathBuf> = LazyLock::new(|| tool("zsh"));

fn bash() -> Command {
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-s"]);
    bash
}

/// Interactive, because only then is `#` an ordinary word. The other options keep it off the
/// terminal.
fn zsh() -> Command {
    let mut zsh = Command::new(&*ZSH);
    zsh.args([
        "--no-rcs",
        "--interactive",
        "--no-zle",
        "--no-monitor",
        "--no-prompt-sp",
        "--no-prompt-cr",
        "-s",
    ]);
    zsh
}

fn captured(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|it| it[1].to_owned())
        .collect()
}

/// Sets `variables` before `block`, as an earlier block would have, and records them after it.
fn script(block: &str, variables: &BTreeSet<String>) -> String {
    // A command with a slash in its name never reaches the handler.
    let paths = captured(r"(?m)(?:^|[|;&(])\s*([\w.-]*/[\w./-]+)", block);
    let stubs = paths
        .iter()
        .map(|path| format!("{path}() {{ stub {path} \"$@\"; }}\n"))
        .collect::<String>();
    let set = variables
        .iter()
        .map(|name| format!("{name}=the.{name}/value\n"))
        .collect::<String>();
    let values = variables
        .iter()
        .map(|name| format!(" \"${name}\""))
        .collect::<String>();
    format!("{STUBS}{stubs}{set}{block}\nrecord finished{values}\n")
}

/// Each command's arguments, sorted because the parts of a pipeline run at once, or else the
/// shell's complaint.
fn calls(mut shell: Command, script: &str) -> Result<Vec<String>, String> {
    let home = tempfile::tempdir().unwrap();
    let (input, folder) = (home.path().join("input"), home.path().join("empty"));
    fs::write(&input, script).unwrap();
    fs::create_dir(&folder).unwrap();
    shell
        .env_clear()
        .env("HOME", home.path())
        .envs([("PS1", ""), ("PS2", "")])
        .current_dir(folder);
    let ran = shell.stdin(File::open(input).unwrap()).output().unwrap();
    let recorded = fs::read_to_string(home.path().join("calls")).unwrap_or_default();
    if !ran.stderr.is_empty() || !recorded.contains("<finished>") {
        return Err(format!(
            "{:?} stopped: {}",
            shell.get_program(),
            String::from_utf8_lossy(&ran.stderr)
        ));
    }
    let mut calls = recorded.lines().map(str::to_owned).collect::<Vec<_>>();
    calls.sort();
    Ok(calls)
}

/// `block` may use the variables that `manual` sets, and no others.
fn compare(block: &str, manual: &str) -> Result<(), String> {
    let script = script(block, &captured(r"(?m)(?:^|\s)([A-Z][A-Z_]*)=", manual));
    let (bash, zsh) = (calls(bash(), &script)?, calls(zsh(), &script)?);
    if bash == zsh {
        Ok(())
    } else {
        Err(format!("bash ran {bash:#?}\nzsh ran {zsh:#?}"))
    }
}

#[test]
fn every_block_of_the_manual_runs_the_same_commands_in_both() {
    let mut blocks = code_blocks("sh");
    let walkthroughs = pages().into_iter().map(|page| commands_of(&page.text));
    blocks.extend(walkthroughs.filter(|script| !script.is_empty()));
    assert!(blocks.len() >= 15);
    let manual = blocks.concat();
    let faults = blocks
        .iter()
        .filter_map(|block| Some(format!("{block}{}\n\n", compare(block, &manual).err()?)));
    let faults = faults.collect::<String>();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn what_breaks_when_pasted_is_caught_and_its_remedy_is_not() {
    for (broken, mended) in [
        ("aws arn:$ACCOUNT:role/a", "aws arn:${ACCOUNT}:role/a"),
        ("ARN=\"$ACCOUNT:role\"", "ARN=\"${ACCOUNT}:role\""),
        (
            "helm --set tolerations[0].key=a",
            "helm --set 'tolerations[0].key=a'",
        ),
        ("aws --keys eks:*", "aws --keys 'eks:*'"),
        ("kubectl get ngtp  # each policy", "kubectl get ngtp"),
        (".ci/run  # all", ".ci/run"),
        ("aws $ACOUNT", "aws $ACCOUNT"),
        ("aws 'open", "aws 'closed'"),
    ] {
        let manual = "ACCOUNT=1 ARN=2";
        assert!(compare(broken, manual).is_err(), "{broken}");
        assert_eq!(compare(mended, manual), Ok(()), "{mended}");
    }
}
