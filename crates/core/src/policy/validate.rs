//! The rules of the CRD's schema, checked again.
//!
//! A stored policy may be older than a rule, and `validate` and `plan` have no API server to ask.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::LazyLock,
};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regex::Regex;

pub use super::invalid::{Field, FieldError, Invalid};
use super::{glob::Globs, placeholder::Text};
use crate::{
    api::{self, DeletionPolicy, Discovery, Operator, PolicySpec, limits},
    inventory::{Amount, keys},
};

/// Finds every error of the spec, in one pass.
pub fn validate(spec: &PolicySpec) -> Result<(), Invalid> {
    let top = Field::spec();
    let mut check = Checker::default();
    check.selector(&top.at("selector"), &spec.selector);
    check.tags(&top.at("tags"), &spec.tags);
    check.group_only_tags(&top.at("groupOnlyTags"), spec);
    check.required_tags(&top.at("requiredTags"), &spec.required_tags);
    check.remove_tags(&top.at("removeTags"), &spec.remove_tags);
    check.list_length(&top.at("alsoTag"), &spec.also_tag, limits::LIST);
    if let Some(inherit) = &spec.inherit {
        check.names(&top.at("inherit").at("exclude"), &inherit.exclude);
    }
    if let Some(autoscaler) = &spec.autoscaler {
        check.autoscaler(&top.at("autoscaler"), autoscaler, spec.deletion_policy);
    }
    Invalid::check(check.errors)
}

pub(super) fn is_valid_selector(selector: &api::Selector) -> bool {
    let mut check = Checker::default();
    check.selector(&Field::default(), selector);
    check.errors.is_empty()
}

/// Collects errors. Each method checks the value that a spec has at `field`.
#[derive(Default)]
struct Checker {
    errors: Vec<FieldError>,
}

// The parts of a spec.
impl Checker {
    fn selector(&mut self, field: &Field, selector: &api::Selector) {
        let glob_lists = [
            ("names", &selector.names),
            ("excludeNames", &selector.exclude_names),
            ("instanceTypes", &selector.instance_types),
        ];
        for (name, globs) in glob_lists {
            if let Some(globs) = globs {
                self.not_empty(&field.at(name), globs);
                self.names(&field.at(name), globs);
            }
        }
        if let Some(kinds) = &selector.kinds {
            self.not_empty(&field.at("kinds"), kinds);
            self.list_length(&field.at("kinds"), kinds, limits::LIST);
        }
        self.values_to_match(&field.at("matchLabels"), &selector.match_labels);
        self.values_to_match(&field.at("matchTags"), &selector.match_tags);
        if let Some(expressions) = &selector.match_expressions {
            let field = field.at("matchExpressions");
            self.not_empty(&field, expressions);
            self.list_length(&field, expressions, limits::LIST);
            for (index, expression) in expressions.iter().enumerate() {
                self.expression(&field.at(index), expression);
            }
        }
    }

    fn values_to_match(&mut self, field: &Field, values: &BTreeMap<String, String>) {
        self.map_size(field, values, limits::NAME);
        for (key, value) in values {
            self.length(&field.at(key), value, 0..=limits::VALUE);
        }
    }

    fn expression(&mut self, field: &Field, expression: &api::Expression) {
        self.length(&field.at("key"), &expression.key, 1..=limits::NAME);
        let field = field.at("values");
        if let Some(values) = &expression.values {
            self.not_empty(&field, values);
            self.texts(&field, values, 0..=limits::VALUE);
        }
        let needs_values = matches!(expression.operator, Operator::In | Operator::NotIn);
        if needs_values != expression.values.is_some() {
            self.refuse(
                &field,
                "is required with In and NotIn, and not allowed with Exists and DoesNotExist",
            );
        }
    }

    fn tags(&mut self, field: &Field, tags: &BTreeMap<String, String>) {
        self.map_size(field, tags, limits::KEY);
        for (key, value) in tags {
            let field = field.at(key);
            self.tag(&field, key, value);
            // Moving a discovery key would not help, and `tag` has said what does.
            if keys::is_for_autoscaler(key) && !keys::is_discovery(key) {
                self.refuse(
                    &field,
                    "the key is for Cluster Autoscaler and must not reach instances: \
                     move it to groupOnlyTags",
                );
            }
        }
    }

    fn group_only_tags(&mut self, field: &Field, spec: &PolicySpec) {
        self.map_size(field, &spec.group_only_tags, limits::KEY);
        for (key, value) in &spec.group_only_tags {
            let field = field.at(key);
            self.tag(&field, key, value);
            if spec.tags.contains_key(key) {
                self.refuse(&field, "the key is also in tags: keep it in one of them");
            }
        }
    }

    fn tag(&mut self, field: &Field, key: &str, value: &str) {
        if keys::is_reserved(key) {
            self.refuse(
                field,
                "the key is reserved: aws:*, *eks:* and kubernetes.io/cluster/* \
                 belong to AWS and EKS",
            );
        }
        if keys::is_discovery(key) {
            self.refuse(
                field,
                "the key is reserved for discovery: use autoscaler.discovery",
            );
        }
        self.length(field, value, 0..=limits::VALUE);
        if let Err(error) = Text::parse(value) {
            self.refuse(field, error);
        }
    }

    fn required_tags(&mut self, field: &Field, tags: &[api::RequiredTag]) {
        self.list_length(field, tags, limits::TAGS);
        let mut earlier_keys = BTreeSet::new();
        for (index, tag) in tags.iter().enumerate() {
            let field = field.at(index);
            self.required_tag(&field, tag);
            if !earlier_keys.insert(&tag.key) {
                self.refuse(&field, "the key is required twice");
            }
        }
    }

    fn required_tag(&mut self, field: &Field, tag: &api::RequiredTag) {
        self.length(&field.at("key"), &tag.key, 1..=limits::KEY);
        if keys::is_reserved(&tag.key) || keys::is_for_autoscaler(&tag.key) {
            self.refuse(
                &field.at("key"),
                "is reserved for AWS, EKS or Cluster Autoscaler",
            );
        }
        self.texts(&field.at("aliases"), &tag.aliases, 1..=limits::KEY);

        let errors_before = self.errors.len();
        if let Some(allowed) = &tag.allowed {
            self.not_empty(&field.at("allowed"), allowed);
            self.texts(&field.at("allowed"), allowed, 1..=limits::VALUE);
        }
        let Some(default) = &tag.default else {
            return;
        };
        let field = field.at("default");
        self.length(&field, default, 1..=limits::VALUE);
        let default = match Text::parse(default) {
            Ok(default) => default,
            Err(error) => return self.refuse(&field, error),
        };
        // Matching is slow on texts that are over their limits.
        let are_within_limits = self.errors.len() == errors_before;
        if are_within_limits
            && let Some(allowed) = &tag.allowed
            && let Some(value) = default.literal()
            && !Globs::new(allowed).matches(&value)
        {
            self.refuse(&field, "must match one of the allowed values");
        }
    }

    fn remove_tags(&mut self, field: &Field, globs: &[String]) {
        static NARROW: LazyLock<Regex> =
            LazyLock::new(|| keys::pattern(limits::NARROW_GLOB_PATTERN));
        self.list_length(field, globs, limits::LIST);
        for (index, glob) in globs.iter().enumerate() {
            let field = field.at(index);
            if NARROW.is_match(glob) {
                self.length(&field, glob, 1..=limits::NAME);
            } else {
                self.refuse(
                    &field,
                    "must have at least two characters that are not wildcards",
                );
            }
        }
    }

    fn autoscaler(&mut self, field: &Field, spec: &api::Autoscaler, on_deletion: DeletionPolicy) {
        if spec.discovery == Some(Discovery::Disabled) && on_deletion != DeletionPolicy::Delete {
            self.refuse(
                &field.at("discovery"),
                "Disabled requires deletionPolicy: Delete, \
                 so that deleting the policy brings discovery back",
            );
        }
        if spec.expander_priority.is_some_and(|priority| priority < 1) {
            self.refuse(&field.at("expanderPriority"), "must be 1 or more");
        }
        if let Some(template) = &spec.node_template {
            self.node_template(&field.at("nodeTemplate"), template);
        }
    }

    fn node_template(&mut self, field: &Field, template: &api::NodeTemplate) {
        self.labels(&field.at("labels"), &template.labels);
        self.taints(&field.at("taints"), &template.taints);
        self.resources(&field.at("resources"), &template.resources);
        self.names(&field.at("exclude"), &template.exclude);
        let learn = field.at("learn");
        self.names(&learn.at("resources"), &template.learn.resources);
        self.names(&learn.at("labels"), &template.learn.labels);
        self.names(&learn.at("taints"), &template.learn.taints);
    }

    fn labels(&mut self, field: &Field, labels: &BTreeMap<String, String>) {
        self.map_size(field, labels, limits::LABEL_NAME);
        for (name, value) in labels {
            self.qualified_name(&field.at(name), name);
            self.label_value(&field.at(name), value);
        }
    }

    fn taints(&mut self, field: &Field, taints: &[api::Taint]) {
        self.list_length(field, taints, limits::LIST);
        for (index, taint) in taints.iter().enumerate() {
            let field = field.at(index);
            self.length(&field.at("key"), &taint.key, 1..=limits::LABEL_NAME);
            self.qualified_name(&field.at("key"), &taint.key);
            self.label_value(&field.at("value"), &taint.value);
        }
    }

    fn resources(&mut self, field: &Field, resources: &BTreeMap<String, IntOrString>) {
        self.map_size(field, resources, limits::RESOURCE_NAME);
        for (name, amount) in resources {
            let field = field.at(name);
            self.qualified_name(&field, name);
            let is_quantity = match amount {
                IntOrString::Int(number) => *number >= 0,
                IntOrString::String(text) => Amount::parse(text).is_some(),
            };
            if !is_quantity {
                self.refuse(
                    &field,
                    "must be a quantity that is not negative, such as 4, 500m or 30Gi",
                );
            }
        }
    }
}

// The rules that several parts share.
impl Checker {
    fn refuse(&mut self, field: &Field, rule: impl ToString) {
        self.errors.push(field.error(rule));
    }

    fn length(&mut self, field: &Field, text: &str, allowed: RangeInclusive<usize>) {
        if allowed.contains(&text.chars().count()) {
            return;
        }
        let rule = match allowed.into_inner() {
            (0, most) => format!("must have at most {most} characters"),
            (least, most) => format!("must have {least} to {most} characters"),
        };
        self.refuse(field, rule);
    }

    fn list_length<T>(&mut self, field: &Field, items: &[T], most: usize) {
        if items.len() > most {
            self.refuse(field, format!("must have at most {most} items"));
        }
    }

    /// An empty list of things to match could mean all or none, so it is refused.
    fn not_empty<T>(&mut self, field: &Field, items: &[T]) {
        if items.is_empty() {
            self.refuse(
                field,
                "must have at least 1 item; leave the field out to match everything",
            );
        }
    }

    fn texts(&mut self, field: &Field, texts: &[String], length: RangeInclusive<usize>) {
        self.list_length(field, texts, limits::LIST);
        for (index, text) in texts.iter().enumerate() {
            self.length(&field.at(index), text, length.clone());
        }
    }

    /// Checks a list of names or globs.
    fn names(&mut self, field: &Field, names: &[String]) {
        self.texts(field, names, 1..=limits::NAME);
    }

    /// Checks the number of entries and the length of each key.
    fn map_size<T>(&mut self, field: &Field, map: &BTreeMap<String, T>, longest_key: usize) {
        if map.len() > limits::TAGS {
            self.refuse(field, format!("must have at most {} entries", limits::TAGS));
        }
        for key in map.keys() {
            if !(1..=longest_key).contains(&key.chars().count()) {
                let rule = format!("the key must have 1 to {longest_key} characters");
                self.refuse(&field.at(key), rule);
            }
        }
    }

    fn qualified_name(&mut self, field: &Field, name: &str) {
        if !keys::is_qualified_name(name) {
            self.refuse(
                field,
                "the key must be a Kubernetes name, such as example.com/rack",
            );
        }
    }

    fn label_value(&mut self, field: &Field, value: &str) {
        if value.chars().count() > limits::LABEL_VALUE {
            self.length(field, value, 0..=limits::LABEL_VALUE);
        } else if !keys::is_label_value(value) {
            self.refuse(
                field,
                "must be letters, digits, '-', '_' and '.', with a letter or digit at each end",
            );
        }
    }
}
