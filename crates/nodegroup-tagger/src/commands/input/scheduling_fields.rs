//! Parses a part of a manifest as the API server would, which is more lenient than serde.

use nodegroup_tagger_core::{
    inventory::{Amount, yaml::Node},
    policy::{Field, Invalid},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::kubernetes::policies;

/// The fields that hold a map from resource names to quantities.
const QUANTITY_MAPS: [&str; 5] = ["requests", "limits", "overhead", "podFixed", "capacity"];

/// `field` is where `node` is in its object.
pub fn parse<T: DeserializeOwned + Serialize>(node: &Node, field: &Field) -> Result<T, Invalid> {
    let mut json = node.to_json_like_kubectl().map_err(|unreadable| {
        Field([field.0.clone(), unreadable.path].concat()).breaks(unreadable.reason)
    })?;
    normalize(&mut json, &mut field.clone())?;
    policies::deserialize(field, &json)
}

/// Turns each quantity into a string, and drops the empty items that a Helm template can leave in
/// a list.
fn normalize(value: &mut Value, field: &mut Field) -> Result<(), Invalid> {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                field.0.push(index.to_string());
                normalize(item, field)?;
                field.0.pop();
            }
            items.retain(|item| !item.is_null());
        }
        Value::Object(members) => {
            for (name, member) in members {
                field.0.push(name.clone());
                if QUANTITY_MAPS.contains(&name.as_str()) {
                    quote_quantities(member, field)?;
                }
                normalize(member, field)?;
                field.0.pop();
            }
        }
        _ => {}
    }
    Ok(())
}

fn quote_quantities(quantities: &mut Value, field: &Field) -> Result<(), Invalid> {
    for (name, quantity) in quantities.as_object_mut().into_iter().flatten() {
        let text = match &*quantity {
            Value::Array(_) | Value::Object(_) => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if Amount::parse_in_pod(&text).is_none() {
            return Err(field
                .at(name)
                .breaks("must be a quantity, such as 4, 500m or 30Gi"));
        }
        *quantity = Value::String(text);
    }
    Ok(())
}
