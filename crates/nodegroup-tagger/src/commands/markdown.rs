//! Users' text in Markdown.

use nodegroup_tagger_core::report::printable;

/// More backticks than `text` has in a row.
pub fn fence(text: &str) -> String {
    "`".repeat(
        1 + text
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or_default(),
    )
}

/// A code span, in which nothing is markup, a link or a mention.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let fence = fence(text);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// One line of a table whose cells are all text.
pub fn row(cells: &[String]) -> String {
    format!(
        "| {} |\n",
        cells
            .iter()
            .map(|cell| code(cell).replace('|', r"\|"))
            .collect::<Vec<_>>()
            .join(" | ")
    )
}
