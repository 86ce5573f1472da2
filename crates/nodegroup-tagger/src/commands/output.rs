//! What commands print, and how they end.

use std::{
    fmt,
    io::{ErrorKind, Write},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use nodegroup_tagger_core::report::{printable, printable_json};
use serde::Serialize;

/// As `kubectl diff` has it: 1 is left for the command's "no".
pub const ERROR: u8 = 2;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Magenta.on_default();

/// Keeps colours only for a terminal that wants them. A reader that leaves early, as `head` does, is no error.
pub fn print(text: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

pub fn print_json(value: &impl Serialize, code: ExitCode) -> anyhow::Result<ExitCode> {
    print(
        &format!(
            "{}\n",
            printable_json(&serde_json::to_string_pretty(value)?)
        ),
        code,
    )
}

pub fn write_notes(f: &mut impl fmt::Write, notes: &[String]) -> fmt::Result {
    write!(f, "{}", if notes.is_empty() { "" } else { "\n" })?;
    notes
        .iter()
        .try_for_each(|note| writeln!(f, "{DIM}Note: {}{DIM:#}", printable(note)))
}
