//! The JSON form of an IAM policy.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::action::Action;

pub fn document(statements: &[impl Serialize]) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    sid: String,
    effect: &'static str,
    action: Vec<String>,
    resource: Vec<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    condition: Map<String, Value>,
}

impl Statement {
    pub fn allow(id: &str, actions: &[Action], resources: Vec<String>) -> Self {
        Self {
            sid: id.to_owned(),
            effect: "Allow",
            action: actions.iter().map(Action::to_string).collect(),
            resource: resources,
            condition: Map::new(),
        }
    }

    pub fn deny(id: &str, actions: &[Action], resources: Vec<String>) -> Self {
        Self {
            effect: "Deny",
            ..Self::allow(id, actions, resources)
        }
    }

    /// Adds a condition. A statement can use each operator only once.
    pub fn when(mut self, operator: &str, key: &str, value: impl Serialize) -> Self {
        let test = json!({key: value});
        self.condition.insert(operator.to_owned(), test);
        self
    }
}
