//! The member `autoscaler` of a policy, as a line to paste.

use std::fmt;

use serde_json::{Value, json};

use crate::{api::Learn, policy::Policy};

/// The value of `autoscaler`.
#[derive(Clone, PartialEq)]
pub(super) struct Setting(Value);

impl Setting {
    pub fn discovery_enabled() -> Self {
        Self(json!({"discovery": "Enabled"}))
    }

    pub fn node_template(members: Value) -> Self {
        Self(json!({"nodeTemplate": members}))
    }

    /// This setting together with all that the policy has already. A user who pastes the line in
    /// place of the old one, or below it, then loses nothing.
    pub fn added_to(&self, policy: &Policy) -> Self {
        let mut whole = json!(policy.spec.autoscaler.clone().unwrap_or_default());
        if let Some(template) = whole.get_mut("nodeTemplate").and_then(Value::as_object_mut) {
            let defaults = json!(Learn::default());
            if let Some(Value::Object(learn)) = template.get_mut("learn") {
                learn.retain(|field, list| *list != defaults[field]);
            }
            template.retain(|_, member| *member != json!({}));
        }
        merge(&mut whole, &self.0);
        Self(whole)
    }
}

fn merge(into: &mut Value, added: &Value) {
    match (into, added) {
        (Value::Object(into), Value::Object(added)) => {
            for (name, member) in added {
                merge(into.entry(name).or_insert(Value::Null), member);
            }
        }
        (Value::Array(into), Value::Array(added)) => {
            for item in added {
                if !into.contains(item) {
                    into.push(item.clone());
                }
            }
        }
        (into, _) => *into = added.clone(),
    }
}

/// YAML's flow style. The policy's own words are plain, and users' text is quoted as JSON.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "autoscaler: {}", in_flow_style("autoscaler", &self.0))
    }
}

fn in_flow_style(field: &str, value: &Value) -> String {
    let has_users_keys = matches!(field, "labels" | "resources");
    match value {
        Value::Object(members) => {
            let mut texts = Vec::new();
            for (name, member) in members {
                if has_users_keys {
                    texts.push(format!("{}: {member}", json!(name)));
                } else {
                    texts.push(format!("{name}: {}", in_flow_style(name, member)));
                }
            }
            format!("{{{}}}", texts.join(", "))
        }
        Value::String(word) if field == "discovery" => word.clone(),
        _ => value.to_string(),
    }
}
