//! Finds all the errors of a policy in a file.
//!
//! The core reports every broken rule at once, but serde stops at the first unknown field or wrong
//! type. So each field that serde refuses is taken out of a copy, until the rest can be read.

use kube::Resource;
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    autoscaler::options::ignored_option,
    inventory::yaml::Node,
    policy::{Field, FieldError, Invalid, Policy, Text},
};
use serde_json::{Value, json};

use super::{blanks, manifest, objects::Object};

/// Each unknown field or wrong type takes another pass over the policy.
pub const MOST_PER_POLICY: usize = 100;

/// The policy, or all that the API server would refuse in it.
pub fn parse(object: &Object) -> Result<Policy, Vec<FieldError>> {
    let json = object.to_json().map_err(|it| it.errors().to_vec())?;
    let mut copy = WorkingCopy {
        json,
        removed: Vec::new(),
        errors: Vec::new(),
    };
    for _ in 0..MOST_PER_POLICY {
        let invalid = match manifest::name_and_spec(&copy.json) {
            Ok((name, spec)) => return copy.finish(Policy::new(&name, spec)),
            Err(invalid) => invalid,
        };
        copy.report(invalid.first());
        if !copy.get_past(&invalid.first().field) {
            break;
        }
    }
    Err(copy.errors)
}

struct WorkingCopy {
    json: Value,
    /// The fields that were taken out of `json`, in that order.
    removed: Vec<Removed>,
    errors: Vec<FieldError>,
}

struct Removed {
    /// The map or list that held the field, by its path in the copy at that time.
    parent: Field,
    /// The field's position, if it was in a list.
    index: Option<usize>,
    /// The field's path in the file.
    in_file: Field,
}

impl WorkingCopy {
    fn finish(mut self, checked: Result<Policy, Invalid>) -> Result<Policy, Vec<FieldError>> {
        match checked {
            Ok(policy) if self.errors.is_empty() => return Ok(policy),
            Ok(_) => {}
            Err(invalid) => {
                for error in invalid.errors().iter().take(MOST_PER_POLICY) {
                    self.report(error);
                }
            }
        }
        Err(self.errors)
    }

    fn report(&mut self, error: &FieldError) {
        let error = self.path_in_file(&error.field).error(&error.rule);
        if !self.removed.iter().any(|removed| removed.explains(&error)) {
            self.errors.push(error);
        }
    }

    /// Taking an item out of a list moved the later items up. This undoes those moves.
    fn path_in_file(&self, field: &Field) -> Field {
        let mut field = field.clone();
        for removed in self.removed.iter().rev() {
            if let Some(removed_index) = removed.index
                && field.is_within(&removed.parent)
                && let Some(step) = field.0.get_mut(removed.parent.0.len())
                && let Ok(index) = step.parse::<usize>()
                && index >= removed_index
            {
                *step = (index + 1).to_string();
            }
        }
        field
    }

    /// Changes the copy so that the field is no longer refused. Returns whether it could.
    fn get_past(&mut self, field: &Field) -> bool {
        let steps: Vec<&str> = field.0.iter().map(String::as_str).collect();
        let spec = &self.json["spec"];
        let lacks_selector = spec.is_object() && spec["selector"].is_null();
        // A policy cannot do without these fields, so they get a valid value.
        match steps[..] {
            ["apiVersion"] => self.json["apiVersion"] = json!(NodeGroupTagPolicy::api_version(&())),
            ["metadata"] | ["metadata", "name"] => self.json["metadata"] = json!({"name": "any"}),
            ["spec"] if lacks_selector => self.json["spec"]["selector"] = json!({}),
            _ => return self.remove(field).is_some(),
        }
        true
    }

    /// Returns the value that was taken out, or `None` if the copy has no such field.
    fn remove(&mut self, field: &Field) -> Option<Value> {
        let (last, parent) = field.0.split_last()?;
        let mut removed = Removed {
            parent: Field(parent.to_vec()),
            index: None,
            in_file: self.path_in_file(field),
        };
        let value = match descendant(&mut self.json, parent)? {
            Value::Object(members) => members.remove(last)?,
            Value::Array(items) => {
                let index = last.parse().ok().filter(|index| *index < items.len())?;
                removed.index = Some(index);
                items.remove(index)
            }
            _ => return None,
        };
        self.removed.push(removed);
        Some(value)
    }
}

impl Removed {
    /// Whether the error is there only because this field was taken out.
    fn explains(&self, error: &FieldError) -> bool {
        if error.field == self.in_file {
            return true;
        }
        let Some((last, parent)) = self.in_file.0.split_last() else {
            return false;
        };
        if error.field.0 != parent {
            return false;
        }
        match self.index {
            Some(_) => error.rule.starts_with("must have at least"),
            None => error.rule == format!("missing field `{last}`"),
        }
    }
}

fn descendant<'a>(mut value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    for step in path {
        value = match value {
            Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?)?,
            other => other.get_mut(step)?,
        };
    }
    Some(value)
}

/// What the API server would accept in a policy, though nobody means it.
pub fn likely_mistakes(policy: &Node) -> Vec<FieldError> {
    let mut mistakes = Vec::new();
    for blank in blanks::under(policy, &["spec", "selector"]) {
        let rule = "is blank, so it would match every node group";
        mistakes.push(blank.field.error(rule));
    }
    let Some(tags) = policy.descendant(&["spec", "groupOnlyTags"]) else {
        return mistakes;
    };
    let Ok(Value::Object(tags)) = tags.to_json() else {
        return mistakes;
    };
    for (key, value) in &tags {
        let text = value.as_str().and_then(|text| Text::parse(text).ok());
        let literal = text.and_then(|text| text.literal());
        if let Some(cause) = ignored_option(key, literal.as_deref()) {
            let field = Field::spec().at("groupOnlyTags").at(key);
            mistakes.push(field.error(format!("Cluster Autoscaler would ignore it: {cause}")));
        }
    }
    mistakes
}
