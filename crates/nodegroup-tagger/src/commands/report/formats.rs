//! The report as a table, as Markdown and as CSV.

use anyhow::Result;
use nodegroup_tagger_core::{api::Source, report::printable};
use serde_json::json;

use super::{
    row::{Fields, Row},
    view::View,
};
use crate::commands::{markdown, output::write_notes, table};

struct Column {
    /// The name in CSV and Markdown, which is also the name of the field in JSON.
    name: &'static str,
    /// The name in the table.
    heading: &'static str,
    cell: fn(&Fields) -> String,
}

impl Column {
    const fn new(name: &'static str, heading: &'static str, cell: fn(&Fields) -> String) -> Self {
        Self {
            name,
            heading,
            cell,
        }
    }
}

const OF_THE_TAG: [Column; 9] = [
    Column::new("nodeGroup", "NODE GROUP", |row| row.node_group.to_owned()),
    Column::new("asg", "ASG", |row| row.asg.to_owned()),
    Column::new("instances", "INSTANCES", |row| row.instances.to_string()),
    Column::new("key", "KEY", |row| row.key.to_owned()),
    Column::new("verdict", "VERDICT", |row| row.verdict.to_owned()),
    Column::new("value", "VALUE", |row| or_empty(row.value)),
    Column::new("want", "WANT", |row| or_empty(row.want)),
    Column::new("source", "SOURCE", |row| source_name(row.source)),
    Column::new("policy", "POLICY", |row| row.policy.to_owned()),
];

const OF_THE_RESOURCE: [Column; 2] = [
    Column::new("resource", "RESOURCE", |row| or_empty(row.resource)),
    Column::new("resourceKind", "KIND", |row| row.resource_kind.to_owned()),
];

const OF_THE_CLUSTER: [Column; 3] = [
    Column::new("cluster", "CLUSTER", |row| row.cluster.to_owned()),
    Column::new("region", "REGION", |row| row.region.to_owned()),
    Column::new("account", "ACCOUNT", |row| row.account.to_owned()),
];

/// Scripts read the CSV, so a new column goes at the end.
fn all_columns() -> Vec<&'static Column> {
    OF_THE_TAG
        .iter()
        .chain(&OF_THE_RESOURCE)
        .chain(&OF_THE_CLUSTER)
        .collect()
}

/// A terminal is narrow, so the table leaves out the columns that are the same in every row.
fn table_columns(view: &View) -> Vec<&'static Column> {
    let mut columns = Vec::new();
    if view.cluster.is_none() {
        columns.extend(&OF_THE_CLUSTER);
    }
    columns.extend(&OF_THE_TAG);
    if view.resources_checked {
        columns.extend(&OF_THE_RESOURCE);
    }
    columns
}

fn or_empty(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

/// A source is spelled as in JSON.
fn source_name(source: Option<Source>) -> String {
    json!(source).as_str().unwrap_or_default().to_owned()
}

fn cells(row: &Row, columns: &[&Column]) -> Vec<String> {
    let fields = row.fields();
    columns
        .iter()
        .map(|column| (column.cell)(&fields))
        .collect()
}

pub(super) fn table(view: &View) -> Result<String> {
    let columns = table_columns(view);
    let headings: Vec<_> = columns.iter().map(|it| it.heading.to_owned()).collect();
    let rows = view.rows.iter().map(|row| cells(row, &columns));
    let mut text = table::table([headings].into_iter().chain(rows));
    write_notes(&mut text, &view.notes)?;
    Ok(text + &format!("\n{}\n", view.summary))
}

pub(super) fn markdown(view: &View) -> String {
    let columns = all_columns();
    let names: Vec<_> = columns.iter().map(|column| column.name).collect();
    let mut text = format!("**{}**\n\n", view.summary);
    text += &format!("| {} |\n", names.join(" | "));
    text += &format!("{}|\n", "|---".repeat(columns.len()));
    for row in &view.rows {
        text += &markdown::row(&cells(row, &columns));
    }
    for note in &view.notes {
        text += &format!("\nNote: {}\n", markdown::code(note));
    }
    text
}

pub(super) fn csv(view: &View) -> Result<String> {
    let columns = all_columns();
    // Without a byte order mark, Excel reads the file in a legacy code page.
    let mut writer = csv::Writer::from_writer(Vec::from("\u{feff}"));
    writer.write_record(columns.iter().map(|column| column.name))?;
    for row in &view.rows {
        writer.write_record(cells(row, &columns).iter().map(|cell| safe_csv_cell(cell)))?;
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
