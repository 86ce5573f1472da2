//! The parts of the policy's schema that attributes cannot express: bounds on the entries of a
//! map, and validation rules in CEL, the API server's expression language.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, JSON, JSONSchemaProps,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::limits::*;

const UNKNOWN_PLACEHOLDER: &str = "unknown placeholder: use $(cluster), $(nodeGroup), \
                                   $(label:NAME) or $(tag:KEY), or $$( for a literal $(";

/// Returns a rule that refuses a map if the CEL expression `is_bad` holds for some key `k`. The
/// rule's message names that key, and continues with `problem`.
fn no_key_where(is_bad: &str, problem: &str) -> Value {
    json!({
        "rule": format!("!self.exists(k, {is_bad})"),
        "message": format!("a key {problem}"),
        "messageExpression": format!("'key %s {problem}'.format([self.filter(k, {is_bad})[0]])"),
    })
}

fn key_length_rule(longest: usize) -> Value {
    no_key_where(
        &format!("size(k) < 1 || size(k) > {longest}"),
        &format!("must have 1 to {longest} characters"),
    )
}

fn tag_map(extra_key_rules: &[Value]) -> Schema {
    let mut key_rules = vec![
        key_length_rule(KEY),
        no_key_where(
            &format!("k.matches(r'{RESERVED_KEY_PATTERN}')"),
            "is reserved: aws:*, *eks:* and kubernetes.io/cluster/* belong to AWS and EKS",
        ),
        no_key_where(
            &format!("k.matches(r'{DISCOVERY_KEY_PATTERN}')"),
            "is reserved for discovery: use autoscaler.discovery",
        ),
    ];
    key_rules.extend_from_slice(extra_key_rules);
    let value_rules = json!([
        {
            "rule": format!("size(self) <= {VALUE}"),
            "message": format!("must have at most {VALUE} characters"),
        },
        {
            "rule": format!("self.matches(r'{PLACEHOLDERS_PATTERN}')"),
            "message": UNKNOWN_PLACEHOLDER,
        },
    ]);
    json_schema!({
        "type": "object",
        "maxProperties": TAGS,
        "x-kubernetes-validations": key_rules,
        "additionalProperties": {
            "type": "string",
            // This only bounds the cost of the rules. A rule checks the real limit, because the API
            // server's message for `maxLength` speaks of bytes and not of characters.
            "maxLength": 4 * VALUE,
            "x-kubernetes-validations": value_rules,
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
    let key_is_not_reserved = format!(
        "!self.key.matches(r'{RESERVED_KEY_PATTERN}') \
         && !self.key.startsWith('{AUTOSCALER_PREFIX}')"
    );
    let placeholders_are_known =
        format!("!has(self.default) || self.default.matches(r'{PLACEHOLDERS_PATTERN}')");
    // A full match of each glob would exceed the API server's cost limit for CEL. So this rule
    // compares only a glob's two ends and its length.
    let default_is_allowed = "!has(self.default) || !has(self.allowed) \
                              || self.default.contains('$(') \
                              || self.allowed.exists(g, \
                              self.default.startsWith(g.find('^[^*?]*')) \
                              && self.default.endsWith(g.find('[^*?]*$')) \
                              && (g.contains('*') || size(g) == size(self.default)))";
    json!([
        {
            "rule": key_is_not_reserved,
            "fieldPath": ".key",
            "message": "is reserved for AWS, EKS or Cluster Autoscaler",
        },
        {
            "rule": placeholders_are_known,
            "fieldPath": ".default",
            "message": UNKNOWN_PLACEHOLDER,
        },
        {
            "rule": default_is_allowed,
            "fieldPath": ".default",
            "message": "must match one of the allowed values",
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
                "message": "must have at least two characters that are not wildcards",
            }],
        },
    })
}

pub fn spec_rules() -> Value {
    json!([
        {
            "rule": "!has(self.tags) || !has(self.groupOnlyTags) \
                     || !self.tags.exists(k, k in self.groupOnlyTags)",
            "fieldPath": ".groupOnlyTags",
            "message": "a key is also in tags: keep it in one of them",
            "messageExpression": "'key %s is also in tags: keep it in one of them'\
                                  .format([self.tags.filter(k, k in self.groupOnlyTags)[0]])",
        },
        {
            "rule": "!has(self.autoscaler) || !has(self.autoscaler.discovery) \
                     || self.autoscaler.discovery != 'Disabled' || self.deletionPolicy == 'Delete'",
            "fieldPath": ".autoscaler.discovery",
            "message": "Disabled requires deletionPolicy: Delete, \
                        so that deleting the policy brings discovery back",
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
        "x-kubernetes-validations": [key_length_rule(NAME)],
        "additionalProperties": {"type": "string", "maxLength": VALUE},
    })
}

fn map_by_kubernetes_name(longest_name: usize, value_schema: Value) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": TAGS,
        "x-kubernetes-validations": [
            key_length_rule(longest_name),
            no_key_where(
                &format!("!k.matches(r'{QUALIFIED_NAME_PATTERN}')"),
                "must be a Kubernetes name, such as example.com/rack",
            ),
        ],
        "additionalProperties": value_schema,
    })
}

pub fn labels(_: &mut SchemaGenerator) -> Schema {
    let label_value = json!({
        "type": "string",
        "maxLength": LABEL_VALUE,
        "pattern": LABEL_VALUE_PATTERN,
    });
    map_by_kubernetes_name(LABEL_NAME, label_value)
}

pub fn resources(_: &mut SchemaGenerator) -> Schema {
    let quantity = json!({
        "x-kubernetes-int-or-string": true,
        "minimum": 0,
        "maxLength": QUANTITY,
        // CEL has `isQuantity`, but Kubernetes 1.32 finds it too costly on an int-or-string.
        "pattern": QUANTITY_PATTERN,
    });
    map_by_kubernetes_name(RESOURCE_NAME, quantity)
}

/// Gives a new policy `observedGeneration: -1`. Without a status, Flux would report the policy as
/// ready before the controller has seen it.
pub fn default_the_status(crd: &mut CustomResourceDefinition) {
    for version in &mut crd.spec.versions {
        if let Some(status) = status_schema(version) {
            status.nullable = None;
            status.default = Some(JSON(json!({"observedGeneration": -1})));
        }
    }
}

fn status_schema(version: &mut CustomResourceDefinitionVersion) -> Option<&mut JSONSchemaProps> {
    let root = version.schema.as_mut()?.open_api_v3_schema.as_mut()?;
    root.properties.as_mut()?.get_mut("status")
}
