//! The report as a table, as Markdown and as CSV.

use std::collections::BTreeSet;

use anyhow::Result;
use nodegroup_tagger_core::report::{Compliance, counted, printable};
use serde_json::json;

use super::view::{Row, View};
use crate::commands::{markdown, output::write_notes, table};

const COLUMNS: [&str; 9] = [
    "nodeGroup",
    "asg",
    "instances",
    "key",
    "verdict",
    "value",
    "want",
    "source",
    "policy",
];

fn cells(row: &Row) -> [String; 9] {
    let row = json!(row);
    COLUMNS.map(|column| match &row[column] {
        serde_json::Value::Null => String::new(),
        cell => cell
            .as_str()
            .map_or_else(|| cell.to_string(), str::to_owned),
    })
}

fn total(rows: &[Row]) -> String {
    let groups = |is: fn(&&Row) -> bool| {
        rows.iter()
            .filter(is)
            .map(|row| &row.node_group)
            .collect::<BTreeSet<_>>()
            .len()
    };
    let (all, at_fault) = (groups(|_| true), groups(|row| !row.verdict.is_met()));
    let verdicts = [
        Compliance::NotAllowed,
        Compliance::Missing,
        Compliance::Defaulted,
        Compliance::Ok,
    ]
    .map(|verdict| {
        format!(
            "{} {verdict}",
            rows.iter().filter(|row| row.verdict == verdict).count()
        )
    });
    format!(
        "Compliant: {} of {}. Tags: {}.",
        all - at_fault,
        counted(all, "node group"),
        verdicts.join(", ")
    )
}

pub(super) fn table(view: &View) -> Result<String> {
    let heading = COLUMNS.map(|column| column.replace("nodeGroup", "node group").to_uppercase());
    let mut text = table::table([heading].into_iter().chain(view.rows.iter().map(cells)));
    write_notes(&mut text, &view.notes)?;
    Ok(format!("{text}\n{}\n", total(&view.rows)))
}

pub(super) fn markdown(view: &View) -> String {
    let rows = view
        .rows
        .iter()
        .map(|row| markdown::row(&cells(row)))
        .collect::<String>();
    let notes = view
        .notes
        .iter()
        .map(|note| format!("\nNote: {}\n", markdown::code(note)))
        .collect::<String>();
    format!(
        "**{}**\n\n| {} |\n{}|\n{rows}{notes}",
        total(&view.rows),
        COLUMNS.join(" | "),
        "|---".repeat(COLUMNS.len())
    )
}

pub(super) fn csv(view: &View) -> Result<String> {
    // Without a byte order mark, Excel reads the file in a legacy code page.
    let mut writer = csv::Writer::from_writer(Vec::from("\u{feff}"));
    writer.write_record(COLUMNS)?;
    for row in &view.rows {
        writer.write_record(cells(row).map(|cell| inert(&cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// No formula for a spreadsheet, and no command for a terminal.
fn inert(cell: &str) -> String {
    let guard = if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        "'"
    } else {
        ""
    };
    let kept = cell.chars().map(|c| {
        if "\t\r\n".contains(c) {
            c.to_string()
        } else {
            printable(&c.to_string())
        }
    });
    format!("{guard}{}", kept.collect::<String>())
}
