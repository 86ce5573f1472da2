//! How commands print, and the exit code of an error.

use std::{
    fmt,
    io::{self, BufWriter, ErrorKind, Write},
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
    UntilReaderLeaves(anstream::stdout()).write_all(text.as_bytes())?;
    Ok(code)
}

/// Prints the value as it is serialized, so that the whole text is never in memory.
pub fn print_json(value: &impl Serialize, code: ExitCode) -> anyhow::Result<ExitCode> {
    let stdout = UntilReaderLeaves(io::stdout().lock());
    let mut output = BufWriter::with_capacity(64 << 10, PrintableJson(stdout));
    serde_json::to_writer_pretty(&mut output, value)?;
    output.write_all(b"\n")?;
    output.flush()?;
    Ok(code)
}

/// Escapes what could control a terminal. Neither serde_json nor `BufWriter` splits a character
/// between two writes.
struct PrintableJson<W>(W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // serde_json has escaped the other control characters of ASCII.
        const DELETE: u8 = 0x7f;
        if bytes.is_ascii() && !bytes.contains(&DELETE) {
            self.0.write_all(bytes)?;
        } else {
            let escaped = printable_json(&String::from_utf8_lossy(bytes));
            self.0.write_all(escaped.as_bytes())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A reader may leave early, as `head` does. The rest is then dropped, and the exit code stands.
struct UntilReaderLeaves<W>(W);

impl<W: Write> Write for UntilReaderLeaves<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0.flush() {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            flushed => flushed,
        }
    }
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

/// A note, if there is one, to end an error's message with.
pub fn after_a_full_stop(note: Option<&str>) -> String {
    note.map(|note| format!(". {note}")).unwrap_or_default()
}

pub fn note_line(note: &str) -> String {
    format!("{DIM}Note: {}{DIM:#}", printable(note))
}
