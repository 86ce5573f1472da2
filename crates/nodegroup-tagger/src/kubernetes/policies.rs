//! Policies as the API server holds them.

use std::sync::Arc;

use kube::{ResourceExt, api::DynamicObject};
use nodegroup_tagger_core::{
    api::{APPROVE, FINALIZER, RECONCILE_REQUESTED_AT, RELEASE_RETAINED},
    policy::{Exclusions, Field, Invalid, Policies, Policy, RequiredKeys, Revision, StoredPolicy},
    report::clip,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

/// serde's message quotes the value, which can be long.
const LONGEST_CAUSE: usize = 600;

pub fn revision(object: &DynamicObject) -> Revision {
    let annotations = object.annotations();
    Revision {
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
        requested_at: annotations.get(RECONCILE_REQUESTED_AT).cloned(),
        releases_retained: annotations
            .get(RELEASE_RETAINED)
            .is_some_and(|it| it == "true"),
        approved_code: annotations.get(APPROVE).cloned(),
    }
}

/// Adds or replaces a policy, and returns whether the change matters to a pass. A new status does
/// so only if it lets the spec through, or no longer does.
pub fn put(
    policies: &mut Policies,
    object: &DynamicObject,
    max_changed_groups: Option<usize>,
) -> bool {
    let name = object.name_any();
    if let Some(known) = policies.0.get_mut(&name)
        && known.revision == revision(object)
        && known.deleting == is_deleting(object)
        && known.has_finalizer == has_finalizer(object)
    {
        let awaited_approval = known.awaits_approval();
        known.let_through = codes_let_through(object);
        return known.awaits_approval() != awaited_approval;
    }
    let stored = StoredPolicy {
        max_changed_groups,
        ..stored(object)
    };
    policies.0.insert(name, stored);
    true
}

fn is_deleting(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn has_finalizer(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|it| it == FINALIZER)
}

fn codes_let_through(object: &DynamicObject) -> Vec<String> {
    Vec::deserialize(&object.data["status"]["letThrough"]).unwrap_or_default()
}

/// The policy as a controller without `--max-changed-groups` sees it.
pub fn stored(object: &DynamicObject) -> StoredPolicy {
    let spec = &object.data["spec"];
    StoredPolicy {
        exclusions: Arc::new(Exclusions::of(spec)),
        required_keys: Arc::new(RequiredKeys::of(spec)),
        revision: revision(object),
        policy: parse(&object.name_any(), spec).map(Arc::new),
        deleting: is_deleting(object),
        has_finalizer: has_finalizer(object),
        max_changed_groups: None,
        let_through: codes_let_through(object),
        reports_watching_pods: object.data["status"]["watchingPods"].as_bool(),
    }
}

pub fn parse(name: &str, spec: &Value) -> Result<Policy, Invalid> {
    Policy::new(name, deserialize(&Field::spec(), spec)?)
}

/// Reads the value that an object has at `field`. The error names the innermost wrong field.
pub fn deserialize<T: DeserializeOwned + Serialize>(
    field: &Field,
    value: &Value,
) -> Result<T, Invalid> {
    let parsed: T = match serde_path_to_error::deserialize(value) {
        Ok(parsed) => parsed,
        Err(error) => return Err(describe(&error, field, value)),
    };
    if let Some(mut steps) = list_in_place_of_map(value, &json!(parsed)) {
        steps.splice(..0, field.0.iter().cloned());
        return Err(Field(steps).breaks("must be a map, not a list"));
    }
    Ok(parsed)
}

fn describe(
    error: &serde_path_to_error::Error<serde_json::Error>,
    field: &Field,
    value: &Value,
) -> Invalid {
    let mut field = field.clone();
    let mut found = value;
    for segment in error.path() {
        match segment {
            Segment::Seq { index } => {
                field = field.at(index);
                found = &found[index];
            }
            Segment::Map { key } => {
                field = field.at(key);
                found = &found[key];
            }
            Segment::Enum { .. } | Segment::Unknown => {}
        }
    }

    let cause = error.inner().to_string();
    let expects_string = cause.ends_with("expected a string") || cause.ends_with("IntOrString");
    if expects_string && (found.is_number() || found.is_boolean()) {
        return field.breaks(format!(
            "must be a string, and is read as {found}: add quotes"
        ));
    }
    field.breaks(clip(&cause.replace(char::is_control, " "), LONGEST_CAUSE))
}

/// serde accepts a list for a struct, and the API server does not. This compares what was given
/// with what serde made of it, and returns the path to the first such list.
fn list_in_place_of_map(given: &Value, parsed: &Value) -> Option<Vec<String>> {
    match given {
        Value::Array(_) if parsed.is_object() => return Some(Vec::new()),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(mut path) = list_in_place_of_map(item, &parsed[index]) {
                    path.insert(0, index.to_string());
                    return Some(path);
                }
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                if let Some(mut path) = list_in_place_of_map(member, &parsed[key]) {
                    path.insert(0, key.clone());
                    return Some(path);
                }
            }
        }
        _ => {}
    }
    None
}
