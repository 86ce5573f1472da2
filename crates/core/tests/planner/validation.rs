//! The check of a policy's spec reports all of its errors at once.

use nodegroup_tagger_core::policy::{Invalid, Policy};
use serde_json::{Value, json};

fn refusal(spec: Value) -> Invalid {
    Policy::new("p", serde_json::from_value(spec).unwrap()).unwrap_err()
}

#[test]
fn every_broken_rule_is_reported_with_its_field() {
    let invalid = refusal(json!({
        "selector": {"names": [], "excludeNames": ["", "fine", ""]},
        "tags": {"aws:a": "$(nope)", "fine": "x"},
        "groupOnlyTags": {"fine": "x"},
        "requiredTags": [
            {"key": "A", "allowed": ["4*"], "default": "5"},
            {"key": "A", "aliases": [""]},
        ],
        "removeTags": ["*", "fine", "a*"],
        "autoscaler": {
            "discovery": "Disabled",
            "expanderPriority": 0,
            "nodeTemplate": {"labels": {"a b": "c d"}, "resources": {"cpu": -1}},
        },
    }));
    let errors = invalid.errors().iter();
    let fields: Vec<String> = errors.map(|error| error.field.to_string()).collect();
    assert_eq!(
        fields,
        [
            "spec.selector.names",
            "spec.selector.excludeNames[0]",
            "spec.selector.excludeNames[2]",
            "spec.tags[\"aws:a\"]",
            "spec.tags[\"aws:a\"]",
            "spec.groupOnlyTags.fine",
            "spec.requiredTags[0].default",
            "spec.requiredTags[1].aliases[0]",
            "spec.requiredTags[1]",
            "spec.removeTags[0]",
            "spec.removeTags[2]",
            "spec.autoscaler.discovery",
            "spec.autoscaler.expanderPriority",
            "spec.autoscaler.nodeTemplate.labels[\"a b\"]",
            "spec.autoscaler.nodeTemplate.labels[\"a b\"]",
            "spec.autoscaler.nodeTemplate.resources.cpu",
        ]
    );
}

#[test]
fn a_message_gives_five_errors_and_counts_the_rest() {
    let message = refusal(json!({"selector": {}, "removeTags": vec!["*"; 7]})).to_string();
    assert!(message.starts_with("spec.removeTags[0]: "), "{message}");
    assert!(
        message.ends_with(
            "; spec.removeTags[4]: must have at least two characters that are not wildcards; and 2 more"
        ),
        "{message}"
    );
}
