//! How commands print, and the exit code of an error.

use std::{
    fmt,
    io::{ErrorKind, Write},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use nodegroup_tagger_core::report::{printable, printable_json};
use serde::Serialize;

/// The exit code of an error. As in `kubectl diff`, 1 means that the command's answer is "no".
pub const ERROR: u8 = 2;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Magenta.on_default();

/// Prints `text` and returns `code`. Colours are stripped unless the terminal wants them.
pub fn print(text: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Ok(()) => Ok(code),
        // A reader may leave early, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(code),
        Err(error) => Err(error.into()),
    }
}

pub fn print_json(value: &impl Serialize, code: ExitCode) -> anyhow::Result<ExitCode> {
    let json = serde_json::to_string_pretty(value)?;
    print(&format!("{}\n", printable_json(&json)), code)
}

/// Writes the notes below other text, after an empty line.
pub fn write_notes(f: &mut impl fmt::Write, notes: &[String]) -> fmt::Result {
    if !notes.is_empty() {
        writeln!(f)?;
    }
    for note in notes {
        writeln!(f, "{}", note_line(note))?;
    }
    Ok(())
}

/// This is for commands whose standard output is a file with no place for notes, such as CSV.
pub fn print_notes_to_stderr(notes: &[String]) {
    for note in notes {
        anstream::eprintln!("{}", note_line(note));
    }
}

fn note_line(note: &str) -> String {
    format!("{DIM}Note: {}{DIM:#}", printable(note))
}
