//! Puts users' text into Markdown so that it stays text.

use nodegroup_tagger_core::report::printable;

/// A run of backticks that is longer than any in `text`, so that `text` cannot close it.
pub fn fence(text: &str) -> String {
    let runs = text.split(|c| c != '`');
    let longest_run = runs.map(str::len).max().unwrap_or_default();
    "`".repeat(longest_run + 1)
}

/// A code span, in which nothing is markup, a link or a mention.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let fence = fence(text);
    // A backtick at either end of the text would otherwise join the fence.
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// One line of a table, with each cell in a code span.
pub fn row(cells: &[String]) -> String {
    let mut line = String::from("|");
    for cell in cells {
        // A pipe ends a cell even inside a code span.
        let escaped = code(cell).replace('|', r"\|");
        line += &format!(" {escaped} |");
    }
    line + "\n"
}
