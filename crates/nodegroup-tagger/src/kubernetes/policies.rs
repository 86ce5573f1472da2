//! Policies as the API server holds them.

use std::sync::Arc;

use kube::{ResourceExt, api::DynamicObject};
use nodegroup_tagger_core::{
    api::{FINALIZER, RECONCILE_REQUESTED_AT, RELEASE_RETAINED},
    policy::{Edition, Exclusions, Field, Invalid, Policies, Policy, StoredPolicy},
    report::clip,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

pub fn edition(object: &DynamicObject) -> Edition {
    Edition {
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
        requested_at: object.annotations().get(RECONCILE_REQUESTED_AT).cloned(),
        releases_retained: object
            .annotations()
            .get(RELEASE_RETAINED)
            .is_some_and(|value| value == "true"),
    }
}

/// Returns whether anything changed that a pass cares about. A new status does not.
pub fn put(policies: &mut Policies, object: &DynamicObject) -> bool {
    let known = policies
        .0
        .get(&object.name_any())
        .map(|it| (&it.edition, it.deleting, it.has_finalizer));
    let is_new = known != Some((&edition(object), is_deleting(object), has_finalizer(object)));
    policies
        .0
        .extend(is_new.then(|| (object.name_any(), stored(object))));
    is_new
}

fn is_deleting(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn has_finalizer(object: &DynamicObject) -> bool {
    object
        .finalizers()
        .iter()
        .any(|finalizer| finalizer == FINALIZER)
}

pub fn stored(object: &DynamicObject) -> StoredPolicy {
    StoredPolicy {
        exclusions: Arc::new(Exclusions::of(&object.data["spec"])),
        edition: edition(object),
        policy: parse(&object.name_any(), &object.data["spec"]).map(Arc::new),
        deleting: is_deleting(object),
        has_finalizer: has_finalizer(object),
    }
}

pub fn parse(name: &str, spec: &Value) -> Result<Policy, Invalid> {
    Policy::new(name, deserialize(&Field::spec(), spec)?)
}

/// `value` is what an object has at `field`.
pub fn deserialize<T: DeserializeOwned + Serialize>(
    field: &Field,
    value: &Value,
) -> Result<T, Invalid> {
    let parsed: T = serde_path_to_error::deserialize(value).map_err(|error| {
        let (field, found) = error.path().iter().fold(
            (field.clone(), value),
            |(field, value), segment| match segment {
                Segment::Seq { index } => (field.at(index), &value[index]),
                Segment::Map { key } => (field.at(key), &value[key]),
                Segment::Enum { .. } | Segment::Unknown => (field, value),
            },
        );
        let cause = error.inner().to_string();
        match found {
            Value::Number(_) | Value::Bool(_)
                if cause.ends_with("expected a string") || cause.ends_with("IntOrString") =>
            {
                field.breaks(format!(
                    "must be a string, and is read as {found}: add quotes"
                ))
            }
            _ => field.breaks(clip(&cause.replace(char::is_control, " "), 600)),
        }
    })?;
    no_list_for_a_map(field, value, &json!(parsed)).map(|()| parsed)
}

/// serde takes a list for a struct, and the API server does not.
fn no_list_for_a_map(field: &Field, given: &Value, parsed: &Value) -> Result<(), Invalid> {
    match given {
        Value::Array(_) if parsed.is_object() => Err(field.breaks("must be a map, not a list")),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(n, it)| no_list_for_a_map(&field.at(n), it, &parsed[n])),
        Value::Object(map) => map
            .iter()
            .try_for_each(|(key, it)| no_list_for_a_map(&field.at(key), it, &parsed[key])),
        _ => Ok(()),
    }
}
