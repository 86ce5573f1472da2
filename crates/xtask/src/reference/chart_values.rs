//! The table of chart values, from the comments in `values.yaml`.

use anyhow::{Result, ensure};
use sandbox::repository;
use serde_json::Value;

use super::{code, table_head, table_row};

const VALUES: &str = "charts/nodegroup-tagger/values.yaml";

/// A longer default would make the table hard to read.
const LONGEST_DEFAULT: usize = 40;

/// Each key that has a comment above it gets a row, which also covers the keys under it. A value
/// that no comment covers is an error. A YAML parser drops comments, so this reads the lines.
pub fn table() -> Result<String> {
    let text = std::fs::read_to_string(repository().join(VALUES))?;
    let defaults: Value = serde_saphyr::from_str(&text)?;

    let mut table = table_head(&["Value", "Default", "Meaning"]);
    let mut comment = Vec::new();
    let mut path = Vec::new();
    let mut depth_of_last_row = None;
    for line in text.lines().filter(|line| !line.is_empty()) {
        let content = line.trim_start();
        if let Some(words) = content.strip_prefix("# ") {
            comment.push(words);
            continue;
        }
        let depth = (line.len() - content.len()) / 2;
        if depth_of_last_row.is_some_and(|row_depth| depth > row_depth) {
            continue;
        }
        let (key, inline_value) = content.split_once(':').unwrap_or((content, ""));
        path.truncate(depth);
        path.push(key);
        let name = path.join(".");
        if comment.is_empty() {
            ensure!(
                inline_value.is_empty(),
                "{name} has no comment in {VALUES}: write one on the line above it"
            );
            depth_of_last_row = None;
            continue;
        }

        let mut default = code(path.iter().fold(&defaults, |value, key| &value[key]));
        if default.len() > LONGEST_DEFAULT {
            default = format!("See [values.yaml](../../{VALUES})");
        }
        table += &table_row(&[&format!("`{name}`"), &default, &comment.join(" ")]);
        comment.clear();
        depth_of_last_row = Some(depth);
    }
    Ok(table)
}
