//! Policies as the API server holds them.

use std::{collections::BTreeMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use nodegroup_tagger_core::{
    api::{FINALIZER, RECONCILE_REQUESTED_AT},
    policy::{Field, Invalid, Policies, Policy, Stored},
    report::clip,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

/// Tells one edition of a policy from the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Edition {
    pub uid: String,
    pub generation: i64,
    pub requested_at: Option<String>,
}

impl Edition {
    pub fn of(object: &DynamicObject) -> Self {
        Self {
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            requested_at: object.annotations().get(RECONCILE_REQUESTED_AT).cloned(),
        }
    }
}

/// Every policy of the cluster at one moment.
#[derive(Clone, Default)]
pub struct PolicySet {
    pub policies: Policies,
    pub editions: BTreeMap<String, Edition>,
}

impl PolicySet {
    /// Returns whether anything changed that a pass cares about. A new status does not.
    pub fn put(&mut self, object: &DynamicObject) -> bool {
        let (name, edition) = (object.name_any(), Edition::of(object));
        let marks = |stored: &Stored| (stored.deleting, stored.has_finalizer);
        let known = self.policies.0.get(&name).filter(|_| self.editions.get(&name) == Some(&edition));
        if known.is_some_and(|known| marks(known) == (is_deleting(object), has_finalizer(object))) {
            return false;
        }
        self.policies.0.insert(name.clone(), stored(object));
        self.editions.insert(name, edition);
        true
    }

    pub fn remove(&mut self, name: &str) -> bool {
        self.policies.0.remove(name);
        self.editions.remove(name).is_some()
    }

    /// Whether someone applied a policy or asked for a pass since `earlier`.
    pub fn has_news_for(&self, earlier: &Self) -> bool {
        self.editions.iter().any(|(name, edition)| earlier.editions.get(name) != Some(edition))
    }
}

fn is_deleting(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn has_finalizer(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

pub fn stored(object: &DynamicObject) -> Stored {
    Stored {
        policy: parse(&object.name_any(), &object.data["spec"]).map(Arc::new),
        deleting: is_deleting(object),
        has_finalizer: has_finalizer(object),
    }
}

pub fn parse(name: &str, spec: &Value) -> Result<Policy, Invalid> {
    Policy::new(name, deserialize(&Field::spec(), spec)?)
}

/// `value` is what an object has at `field`.
pub fn deserialize<T: DeserializeOwned + Serialize>(field: &Field, value: &Value) -> Result<T, Invalid> {
    let parsed: T = serde_path_to_error::deserialize(value).map_err(|error| {
        let (field, found) =
            error.path().iter().fold((field.clone(), value), |(field, value), segment| match segment {
                Segment::Seq { index } => (field.at(index), &value[index]),
                Segment::Map { key } => (field.at(key), &value[key]),
                Segment::Enum { .. } | Segment::Unknown => (field, value),
            });
        let cause = error.inner().to_string();
        match found {
            Value::Number(_) | Value::Bool(_)
                if cause.ends_with("expected a string") || cause.ends_with("IntOrString") =>
            {
                field.breaks(format!("must be a string, and is read as {found}: add quotes"))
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
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(n, it)| no_list_for_a_map(&field.at(n), it, &parsed[n]))
        }
        Value::Object(map) => map.iter().try_for_each(|(key, it)| no_list_for_a_map(&field.at(key), it, &parsed[key])),
        _ => Ok(()),
    }
}
