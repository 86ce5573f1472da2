//! The parts of the policy's schema that attributes cannot say: bounds on map entries, and CEL rules.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::limits::*;

const UNKNOWN_PLACEHOLDER: &str = "unknown placeholder: use $(cluster), $(nodeGroup), $(label:NAME) or $(tag:KEY), or $$( for a literal $(";

/// Refuses a map in which some key `k` satisfies `bad`, and names that key.
fn no_key_where(bad: &str, problem: &str) -> Value {
    json!({
        "rule": format!("!self.exists(k, {bad})"),
        "message": format!("a key {problem}"),
        "messageExpression": format!("'key %s {problem}'.format([self.filter(k, {bad})[0]])"),
    })
}

fn key_length(most: usize) -> Value {
    no_key_where(
        &format!("size(k) < 1 || size(k) > {most}"),
        &format!("must have 1 to {most} characters"),
    )
}

fn tag_map(extra_key_rules: &[Value]) -> Schema {
    let mut rules = vec![
        key_length(KEY),
        no_key_where(
            &format!("k.matches(r'{RESERVED_KEY_PATTERN}')"),
            "is reserved: aws:*, *eks:* and kubernetes.io/cluster/* belong to AWS and EKS",
        ),
        no_key_where(
            &format!("k.matches(r'{DISCOVERY_KEY_PATTERN}')"),
            "is reserved for discovery: use autoscaler.discovery",
        ),
    ];
    rules.extend_from_slice(extra_key_rules);
    json_schema!({
        "type": "object",
        "maxProperties": TAGS,
        "x-kubernetes-validations": rules,
        "additionalProperties": {
            "type": "string",
            // Only bounds the cost of the rules: the API server's own message would speak of bytes.
            "maxLength": 4 * VALUE,
            "x-kubernetes-validations": [
                {"rule": format!("size(self) <= {VALUE}"), "message": format!("must have at most {VALUE} characters")},
                {
                    "rule": format!("self.matches(r'{PLACEHOLDERS_PATTERN}')"),
                    "message": UNKNOWN_PLACEHOLDER,
                },
            ],
        },
    })
}

pub fn tags(_: &mut SchemaGenerator) -> Schema {
    tag_map(&[no_key_where(
        &format!("k.startsWith('{AUTOSCALER_PREFIX}')"),
        "is for Cluster Autoscaler and must not reach instances: move it to groupOnlyTags",
    )])
}

pub fn group_only_tags(_: &mut SchemaGenerator) -> Schema {
    tag_map(&[])
}

pub fn required_tag_rules() -> Value {
    json!([
        {
            "rule": format!("!self.key.matches(r'{RESERVED_KEY_PATTERN}') && !self.key.startsWith('{AUTOSCALER_PREFIX}')"),
            "fieldPath": ".key",
            "message": "is reserved for AWS, EKS or Cluster Autoscaler",
        },
        {
            "rule": format!("!has(self.default) || self.default.matches(r'{PLACEHOLDERS_PATTERN}')"),
            "fieldPath": ".default",
            "message": UNKNOWN_PLACEHOLDER,
        },
        {
            // CEL cannot afford a whole match. This compares a glob's two ends and its length.
            "rule": "!has(self.default) || !has(self.allowed) || self.default.contains('$(') \
                     || self.allowed.exists(g, self.default.startsWith(g.find('^[^*?]*')) \
                     && self.default.endsWith(g.find('[^*?]*$')) && (g.contains('*') || size(g) == size(self.default)))",
            "fieldPath": ".default",
            "message": "matches nothing in allowed",
        },
    ])
}

pub fn remove_tags(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": LIST,
        "items": {
            "type": "string",
            "maxLength": NAME,
            "x-kubernetes-validations": [{
                "rule": format!("self.matches(r'{NARROW_GLOB_PATTERN}')"),
                "message": "must have two characters that are not wildcards",
            }],
        },
    })
}

pub fn spec_rules() -> Value {
    json!([
        {
            "rule": "!has(self.tags) || !has(self.groupOnlyTags) || !self.tags.exists(k, k in self.groupOnlyTags)",
            "fieldPath": ".groupOnlyTags",
            "message": "a key is also in tags: keep it in one of them",
            "messageExpression":
                "'key %s is also in tags: keep it in one of them'.format([self.tags.filter(k, k in self.groupOnlyTags)[0]])",
        },
        {
            "rule": "!has(self.autoscaler) || !has(self.autoscaler.discovery) \
                     || self.autoscaler.discovery != 'Disabled' || self.deletionPolicy == 'Delete'",
            "fieldPath": ".autoscaler.discovery",
            "message": "Disabled requires deletionPolicy: Delete, so that deleting the policy brings discovery back",
        },
    ])
}

pub fn expression_rules() -> Value {
    json!([{
        "rule": "(self.operator in ['In', 'NotIn']) == has(self.values)",
        "fieldPath": ".values",
        "message": "is required with In and NotIn, and not allowed with Exists and DoesNotExist",
    }])
}

pub fn selector_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": TAGS,
        "x-kubernetes-validations": [key_length(NAME)],
        "additionalProperties": {"type": "string", "maxLength": VALUE},
    })
}

fn named_map(longest_name: usize, values: Value) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": TAGS,
        "x-kubernetes-validations": [
            key_length(longest_name),
            no_key_where(
                &format!("!k.matches(r'{QUALIFIED_NAME_PATTERN}')"),
                "must be a Kubernetes name, such as example.com/rack",
            ),
        ],
        "additionalProperties": values,
    })
}

pub fn labels(_: &mut SchemaGenerator) -> Schema {
    named_map(
        LABEL_NAME,
        json!({"type": "string", "maxLength": LABEL_VALUE, "pattern": LABEL_VALUE_PATTERN}),
    )
}

pub fn resources(_: &mut SchemaGenerator) -> Schema {
    // A pattern, because Kubernetes 1.32 finds CEL's isQuantity too costly on an int-or-string.
    let quantity = json!({"x-kubernetes-int-or-string": true, "minimum": 0, "maxLength": QUANTITY, "pattern": QUANTITY_PATTERN});
    named_map(RESOURCE_NAME, quantity)
}

/// Gives a new policy `observedGeneration: -1`, so that Flux does not take it for ready before its first pass.
pub fn default_the_status(crd: &mut CustomResourceDefinition) {
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        status.nullable = None;
        status.default = Some(JSON(json!({"observedGeneration": -1})));
    }
}
