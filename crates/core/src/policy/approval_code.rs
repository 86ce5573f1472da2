//! The code that approves a spec.
//!
//! Users commit codes beside their specs, so a spec must keep its code in every later release. The
//! code is therefore a hash of the spec without its default values: a release that adds a field
//! with a default changes no code.

use serde_json::{Value, json};

use crate::{
    api::{Autoscaler, GroupKind, Inherit, NodeTemplate, PolicySpec, Selector},
    inventory::short_hash,
};

pub(super) fn approval_code(spec: &PolicySpec) -> String {
    let mut spec = json!(spec);
    remove_defaults(&mut spec, &json!(every_default()));
    spec.sort_all_objects();
    short_hash(spec.to_string())
}

/// A spec with every optional section, in which each field has its default.
fn every_default() -> PolicySpec {
    PolicySpec {
        selector: Selector {
            kinds: Some(vec![GroupKind::Managed]),
            ..Selector::default()
        },
        inherit: Some(Inherit::default()),
        autoscaler: Some(Autoscaler {
            node_template: Some(NodeTemplate::default()),
            ..Autoscaler::default()
        }),
        ..PolicySpec::default()
    }
}

fn remove_defaults(section: &mut Value, defaults: &Value) {
    let Some(fields) = section.as_object_mut() else {
        return;
    };
    fields.retain(|name, value| {
        let default = &defaults[name];
        if !default.is_object() {
            return value != default;
        }
        remove_defaults(value, default);
        // This is the one section that means something even when it is empty.
        name == "nodeTemplate" || *value != json!({})
    });
}
