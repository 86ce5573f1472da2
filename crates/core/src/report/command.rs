//! A command that a message suggests to the user.

use std::fmt;

/// The words of a command. It is displayed with each word quoted as a shell needs it, so that
/// users' text stays text when the command is pasted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellCommand(Vec<String>);

impl ShellCommand {
    pub fn new<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        // A shell word cannot hold a NUL, and a terminal must not be sent control characters.
        Self(words.into_iter().map(super::text::printable).collect())
    }
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.iter().map(|word| quoted(word)).collect();
        f.write_str(&words.join(" "))
    }
}

fn quoted(word: &str) -> String {
    // shlex would also quote `name=value`, which needs no quotes as an argument.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=".contains(c);
    if !word.is_empty() && !word.starts_with('=') && word.chars().all(is_plain) {
        return word.to_owned();
    }
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
