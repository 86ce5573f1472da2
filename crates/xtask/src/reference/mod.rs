//! The parts of the manual's reference that follow from the CRD, the commands' help and the chart.

pub mod chart_values;
pub mod commands;
pub mod policy_fields;

use anyhow::{Context, Result};
use sandbox::repository;
use serde_json::Value;

const MARKER: &str =
    "<!-- `cargo xtask generate` writes the rest of this page. Do not edit it. -->\n";

/// Returns the page at `path` with `generated` in place of all that follows its marker.
pub fn page_with(path: &str, generated: &str) -> Result<String> {
    let page = std::fs::read_to_string(repository().join(path))?;
    let (introduction, _) = page
        .split_once(MARKER)
        .with_context(|| format!("{path} lacks the line {MARKER}"))?;
    Ok(format!("{introduction}{MARKER}{generated}"))
}

fn table_head(titles: &[&str]) -> String {
    format!("\n{}|{}\n", table_row(titles), "---|".repeat(titles.len()))
}

fn table_row(cells: &[&str]) -> String {
    let mut row = String::from("|");
    for cell in cells {
        row += &format!(" {} |", cell.replace('|', r"\|").replace('\n', " "));
    }
    row + "\n"
}

/// A value as a code span. A string has quotes only if it is empty.
fn code(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() => format!("`{text}`"),
        _ => format!("`{value}`"),
    }
}
