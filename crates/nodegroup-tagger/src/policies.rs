//! Policies as the API server holds them.

use std::{collections::BTreeMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use nodegroup_tagger_core::{
    api::{FINALIZER, RECONCILE_REQUESTED_AT},
    policy::{Field, Invalid, Policies, Policy, Stored},
    reason::clip,
};
use serde_json::Value;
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
    let spec = serde_path_to_error::deserialize(spec).map_err(|error| {
        let field = error.path().iter().fold(Field::spec(), |field, segment| match segment {
            Segment::Seq { index } => field.at(index),
            Segment::Map { key } => field.at(key),
            Segment::Enum { .. } | Segment::Unknown => field,
        });
        field.breaks(clip(&error.inner().to_string(), 600))
    })?;
    Policy::new(name, spec)
}
