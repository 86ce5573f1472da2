//! Columns of text.

use nodegroup_tagger_core::report::printable;

/// The first row is the heading.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows
        .into_iter()
        .map(|row| {
            row.map(|cell| {
                if cell.is_empty() {
                    "-".to_owned()
                } else {
                    printable(&cell)
                }
            })
        })
        .collect::<Vec<_>>();
    let widths: [usize; N] = std::array::from_fn(|n| {
        rows.iter()
            .map(|row| row[n].chars().count())
            .max()
            .unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| format!("{}\n", line(row).trim_end()))
        .collect()
}
