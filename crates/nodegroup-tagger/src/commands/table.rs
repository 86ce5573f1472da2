//! Lays out text in columns.

use nodegroup_tagger_core::report::printable;

/// The first row is the heading. An empty cell is shown as `-`.
pub fn table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> String {
    let rows: Vec<Vec<String>> = rows
        .into_iter()
        .map(|row| row.into_iter().map(shown_cell).collect())
        .collect();

    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(cell.chars().count());
        }
    }

    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, &width) in row.iter().zip(&widths) {
            line += &format!("{cell:width$}  ");
        }
        text += line.trim_end();
        text += "\n";
    }
    text
}

fn shown_cell(cell: String) -> String {
    if cell.is_empty() {
        return "-".to_owned();
    }
    printable(&cell)
}
