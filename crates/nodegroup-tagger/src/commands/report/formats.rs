//! The report as a table, as Markdown and as CSV.

use std::collections::BTreeSet;

use anyhow::Result;
use nodegroup_tagger_core::{
    api::Source,
    report::{Compliance, counted, printable},
};
use serde_json::json;

use super::view::{Row, View};
use crate::commands::{markdown, output::write_notes, table};

struct Column {
    /// The name in CSV and Markdown, which is also the name of the field in JSON.
    name: &'static str,
    /// The name in the table.
    heading: &'static str,
    cell: fn(&Row) -> String,
}

impl Column {
    const fn new(name: &'static str, heading: &'static str, cell: fn(&Row) -> String) -> Self {
        Self {
            name,
            heading,
            cell,
        }
    }
}

/// Scripts read the CSV, so a new column goes at the end.
const COLUMNS: [Column; 9] = [
    Column::new("nodeGroup", "NODE GROUP", |row| row.node_group.clone()),
    Column::new("asg", "ASG", |row| row.asg.clone()),
    Column::new("instances", "INSTANCES", |row| row.instances.to_string()),
    Column::new("key", "KEY", |row| row.key.clone()),
    Column::new("verdict", "VERDICT", |row| row.verdict.to_string()),
    Column::new("value", "VALUE", |row| or_empty(&row.value)),
    Column::new("want", "WANT", |row| or_empty(&row.want)),
    Column::new("source", "SOURCE", |row| source_name(row.source)),
    Column::new("policy", "POLICY", |row| row.policy.clone()),
];

fn or_empty(value: &Option<String>) -> String {
    value.clone().unwrap_or_default()
}

/// A source is spelled as in JSON.
fn source_name(source: Option<Source>) -> String {
    json!(source).as_str().unwrap_or_default().to_owned()
}

fn cells(row: &Row) -> [String; COLUMNS.len()] {
    COLUMNS.map(|column| (column.cell)(row))
}

fn total_line(rows: &[Row]) -> String {
    let mut all_groups = BTreeSet::new();
    let mut failing_groups = BTreeSet::new();
    for row in rows {
        all_groups.insert(&row.node_group);
        if !row.verdict.is_met() {
            failing_groups.insert(&row.node_group);
        }
    }

    let mut counts = Vec::new();
    for verdict in [
        Compliance::NotAllowed,
        Compliance::Missing,
        Compliance::Defaulted,
        Compliance::Ok,
    ] {
        let count = rows.iter().filter(|row| row.verdict == verdict).count();
        counts.push(format!("{count} {verdict}"));
    }
    format!(
        "Compliant: {} of {}. Tags: {}.",
        all_groups.len() - failing_groups.len(),
        counted(all_groups.len(), "node group"),
        counts.join(", ")
    )
}

pub(super) fn table(view: &View) -> Result<String> {
    let mut rows = vec![COLUMNS.map(|column| column.heading.to_owned())];
    rows.extend(view.rows.iter().map(cells));
    let mut text = table::table(rows);
    write_notes(&mut text, &view.notes)?;
    Ok(format!("{text}\n{}\n", total_line(&view.rows)))
}

pub(super) fn markdown(view: &View) -> String {
    let mut text = format!("**{}**\n\n", total_line(&view.rows));
    text += &format!("| {} |\n", COLUMNS.map(|column| column.name).join(" | "));
    text += &format!("{}|\n", "|---".repeat(COLUMNS.len()));
    for row in &view.rows {
        text += &markdown::row(&cells(row));
    }
    for note in &view.notes {
        text += &format!("\nNote: {}\n", markdown::code(note));
    }
    text
}

pub(super) fn csv(view: &View) -> Result<String> {
    // Without a byte order mark, Excel reads the file in a legacy code page.
    let mut writer = csv::Writer::from_writer(Vec::from("\u{feff}"));
    writer.write_record(COLUMNS.map(|column| column.name))?;
    for row in &view.rows {
        writer.write_record(cells(row).map(|cell| safe_csv_cell(&cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Keeps a spreadsheet from taking the cell for a formula, and a terminal from taking any of it
/// for a command.
fn safe_csv_cell(cell: &str) -> String {
    let mut safe = String::new();
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        safe.push('\'');
    }
    for c in cell.chars() {
        // CSV can hold tabs and line breaks, so those are not escaped.
        if matches!(c, '\t' | '\r' | '\n') {
            safe.push(c);
        } else {
            safe += &printable(&c.to_string());
        }
    }
    safe
}
