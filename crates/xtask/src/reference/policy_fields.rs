//! Every field of a policy, with the description that `kubectl explain` also shows.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{code, table_head, table_row};

/// The CRD lists fields by name. A reader needs them from the most used to the least.
const SPEC_ORDER: [&str; 12] = [
    "selector",
    "tags",
    "groupOnlyTags",
    "inherit",
    "requiredTags",
    "removeTags",
    "alsoTag",
    "autoscaler",
    "mode",
    "existingTags",
    "deletionPolicy",
    "precedence",
];

/// The fields of a condition are Kubernetes's own.
const NOT_EXPANDED: &str = "conditions";

const COLUMNS: [&str; 3] = ["Field", "Type", "Meaning"];

pub fn sections() -> Result<String> {
    let [policy, _] = nodegroup_tagger_api::crds();
    let schema = json!(policy.spec.versions[0].schema);
    let parts = &schema["openAPIV3Schema"]["properties"];

    let mut spec_fields = fields_of(&parts["spec"]);
    spec_fields.sort_by_key(|(name, _)| {
        let position = SPEC_ORDER.iter().position(|it| it == name);
        position.unwrap_or(SPEC_ORDER.len())
    });
    let mut text = String::new();
    for (name, field) in spec_fields {
        let (description, kind) = (description(name, field)?, type_and_default(field));
        text += &format!("\n## `{name}`\n\n{description}\n\nType: {kind}.\n");
        let rows = rows_under(&format!("{name}."), field)?;
        if !rows.is_empty() {
            text += &(table_head(&COLUMNS) + &rows);
        }
    }
    text += "\n## `status`\n";
    text += &(table_head(&COLUMNS) + &rows_under("", &parts["status"])?);
    Ok(text)
}

/// The fields of an object, or of the objects in a list.
fn fields_of(schema: &Value) -> Vec<(&str, &Value)> {
    let object = schema.get("items").unwrap_or(schema);
    let fields = object["properties"].as_object().into_iter().flatten();
    fields.map(|(name, field)| (name.as_str(), field)).collect()
}

fn rows_under(prefix: &str, parent: &Value) -> Result<String> {
    let mut rows = String::new();
    for (name, field) in fields_of(parent) {
        let path = format!("{prefix}{name}");
        let description = description(&path, field)?;
        rows += &table_row(&[&format!("`{path}`"), &type_and_default(field), description]);
        if name != NOT_EXPANDED {
            rows += &rows_under(&format!("{path}."), field)?;
        }
    }
    Ok(rows)
}

fn description<'a>(path: &str, field: &'a Value) -> Result<&'a str> {
    let description = field["description"].as_str();
    description.with_context(|| format!("the field {path} needs a doc comment in crates/api"))
}

fn type_and_default(field: &Value) -> String {
    match field.get("default") {
        Some(default) if !default.is_object() => {
            format!("{}, by default {}", type_of(field), code(default))
        }
        _ => type_of(field),
    }
}

fn type_of(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        // An optional field also lists null.
        let values = values.iter().filter(|value| !value.is_null());
        return values.map(code).collect::<Vec<_>>().join(" or ");
    }
    if let Some(item) = field.get("items") {
        let plural = if item.get("enum").is_some() { "" } else { "s" };
        return format!("list of {}{plural}", type_of(item));
    }
    if field.get("additionalProperties").is_some() {
        return "map".to_owned();
    }
    field["type"].as_str().unwrap_or_default().to_owned()
}
