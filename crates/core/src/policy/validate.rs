//! The rules of the CRD's schema, checked again: a stored policy may predate a rule, and `plan` has no API server.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regex::Regex;

use super::{glob::Globs, placeholder::Text};
use crate::{
    api::{self, DeletionPolicy, Discovery, Operator, PolicySpec, limits::*},
    inventory::{
        Amount,
        keys::{self, pattern},
    },
    report::clip,
};

/// Why a policy cannot be accepted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {rule}")]
pub struct Invalid {
    pub field: Field,
    pub rule: String,
}

/// The way to a field from the top of the object: field names, map keys and list positions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field(pub Vec<String>);

impl Field {
    pub fn spec() -> Self {
        Self::default().at("spec")
    }

    pub fn at(&self, step: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([step.to_string()]).collect())
    }

    pub fn breaks(&self, rule: impl ToString) -> Invalid {
        Invalid {
            field: self.clone(),
            rule: rule.to_string(),
        }
    }

    fn require(&self, holds: bool, rule: impl ToString) -> Check {
        if holds {
            Ok(())
        } else {
            Err(self.breaks(rule))
        }
    }

    fn characters(&self, text: &str, least: usize, most: usize) -> Check {
        let rule = if least == 0 {
            format!("at most {most}")
        } else {
            format!("{least} to {most}")
        };
        self.require(
            (least..=most).contains(&text.chars().count()),
            format!("must have {rule} characters"),
        )
    }

    fn list<T>(&self, items: &[T], each: impl Fn(Self, &T) -> Check) -> Check {
        self.require(
            items.len() <= LIST,
            format!("must have at most {LIST} items"),
        )?;
        items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| each(self.at(index), item))
    }

    /// An empty list in a selector could mean all or none, so it is refused.
    fn filled_list<T>(&self, items: &Option<Vec<T>>, each: impl Fn(Self, &T) -> Check) -> Check {
        let Some(items) = items else { return Ok(()) };
        self.require(
            !items.is_empty(),
            "must have at least 1 item; leave the field out to match everything",
        )?;
        self.list(items, each)
    }

    fn map<T>(
        &self,
        map: &BTreeMap<String, T>,
        longest_key: usize,
        each: impl Fn(Self, &str, &T) -> Check,
    ) -> Check {
        self.require(
            map.len() <= TAGS,
            format!("must have at most {TAGS} entries"),
        )?;
        map.iter().try_for_each(|(key, value)| {
            let fits = (1..=longest_key).contains(&key.chars().count());
            self.at(key).require(
                fits,
                format!("the key must have 1 to {longest_key} characters"),
            )?;
            each(self.at(key), key, value)
        })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            if step.parse::<usize>().is_ok() {
                write!(f, "[{step}]")?;
            } else if (1..=64).contains(&step.len())
                && step.chars().all(|c| c.is_ascii_alphanumeric())
            {
                write!(f, "{}{step}", if index == 0 { "" } else { "." })?;
            } else {
                write!(f, "[{:?}]", clip(step, 2 * KEY))?;
            }
        }
        Ok(())
    }
}

type Check = Result<(), Invalid>;

pub fn validate(spec: &PolicySpec) -> Check {
    let top = Field::spec();
    validate_selector(&top.at("selector"), &spec.selector)?;
    top.at("tags").map(&spec.tags, KEY, |field, key, value| {
        tag(&field, key, value)?;
        let rule = "the key is for Cluster Autoscaler and must not reach instances: move it to groupOnlyTags";
        field.require(!keys::is_for_autoscaler(key), rule)
    })?;
    top.at("groupOnlyTags")
        .map(&spec.group_only_tags, KEY, |field, key, value| {
            tag(&field, key, value)?;
            field.require(
                !spec.tags.contains_key(key),
                "the key is also in tags: keep it in one of them",
            )
        })?;
    required_tags(&top.at("requiredTags"), &spec.required_tags)?;
    top.at("removeTags")
        .list(&spec.remove_tags, |field, glob| {
            static NARROW: LazyLock<Regex> = LazyLock::new(|| pattern(NARROW_GLOB_PATTERN));
            field.require(
                NARROW.is_match(glob),
                "must have two characters that are not wildcards",
            )?;
            name(field, glob)
        })?;
    top.at("alsoTag").list(&spec.also_tag, |_, _| Ok(()))?;
    if let Some(inherit) = &spec.inherit {
        top.at("inherit")
            .at("exclude")
            .list(&inherit.exclude, name)?;
    }
    let Some(autoscaler) = &spec.autoscaler else {
        return Ok(());
    };
    let field = top.at("autoscaler");
    field.at("discovery").require(
        autoscaler.discovery != Some(Discovery::Disabled) || spec.deletion_policy == DeletionPolicy::Delete,
        "Disabled requires deletionPolicy: Delete, so that deleting the policy brings discovery back",
    )?;
    field.at("expanderPriority").require(
        autoscaler.expander_priority.is_none_or(|p| p >= 1),
        "must be 1 or more",
    )?;
    autoscaler
        .node_template
        .iter()
        .try_for_each(|template| node_template(&field.at("nodeTemplate"), template))
}

fn name(field: Field, text: &impl AsRef<str>) -> Check {
    field.characters(text.as_ref(), 1, NAME)
}

pub(super) fn validate_selector(field: &Field, selector: &api::Selector) -> Check {
    field.at("names").filled_list(&selector.names, name)?;
    field
        .at("excludeNames")
        .filled_list(&selector.exclude_names, name)?;
    field
        .at("instanceTypes")
        .filled_list(&selector.instance_types, name)?;
    field
        .at("kinds")
        .filled_list(&selector.kinds, |_, _| Ok(()))?;
    field
        .at("matchLabels")
        .map(&selector.match_labels, NAME, |field, _, value| {
            field.characters(value, 0, VALUE)
        })?;
    field
        .at("matchTags")
        .map(&selector.match_tags, NAME, |field, _, value| {
            field.characters(value, 0, VALUE)
        })?;
    field
        .at("matchExpressions")
        .filled_list(&selector.match_expressions, |field, expression| {
            name(field.at("key"), &expression.key)?;
            field
                .at("values")
                .filled_list(&expression.values, |field, value| {
                    field.characters(value, 0, VALUE)
                })?;
            field.at("values").require(
                matches!(expression.operator, Operator::In | Operator::NotIn)
                    == expression.values.is_some(),
                "is required with In and NotIn, and not allowed with Exists and DoesNotExist",
            )
        })
}

fn tag(field: &Field, key: &str, value: &str) -> Check {
    let rule =
        "the key is reserved: aws:*, *eks:* and kubernetes.io/cluster/* belong to AWS and EKS";
    field.require(!keys::is_reserved(key), rule)?;
    field.require(
        !keys::is_discovery(key),
        "the key is reserved for discovery: use autoscaler.discovery",
    )?;
    field.characters(value, 0, VALUE)?;
    Text::parse(value)
        .map(drop)
        .map_err(|error| field.breaks(error))
}

fn required_tags(field: &Field, all: &[api::RequiredTag]) -> Check {
    field.require(all.len() <= TAGS, format!("must have at most {TAGS} items"))?;
    all.iter().enumerate().try_for_each(
        |(
            index,
            api::RequiredTag {
                key,
                aliases,
                allowed,
                default,
            },
        )| {
            let field = field.at(index);
            field.at("key").characters(key, 1, KEY)?;
            let is_reserved = keys::is_reserved(key) || keys::is_for_autoscaler(key);
            field.at("key").require(
                !is_reserved,
                "is reserved for AWS, EKS or Cluster Autoscaler",
            )?;
            field.require(
                all[..index].iter().all(|it| it.key != *key),
                "the key is required twice",
            )?;
            field
                .at("aliases")
                .list(aliases, |field, alias| field.characters(alias, 1, KEY))?;
            field
                .at("allowed")
                .filled_list(allowed, |field, glob| field.characters(glob, 1, VALUE))?;

            let (field, Some(default)) = (field.at("default"), default) else {
                return Ok(());
            };
            field.characters(default, 1, VALUE)?;
            let literal = Text::parse(default)
                .map_err(|error| field.breaks(error))?
                .literal();
            let is_allowed = literal
                .zip(allowed.as_ref())
                .is_none_or(|(value, globs)| Globs::new(globs).matches(&value));
            field.require(is_allowed, "matches nothing in allowed")
        },
    )
}

fn node_template(field: &Field, template: &api::NodeTemplate) -> Check {
    field
        .at("labels")
        .map(&template.labels, LABEL_NAME, |field, name, value| {
            qualified_name(&field, name)?;
            label_value(&field, value)
        })?;
    field.at("taints").list(&template.taints, |field, taint| {
        field.at("key").characters(&taint.key, 1, LABEL_NAME)?;
        qualified_name(&field.at("key"), &taint.key)?;
        label_value(&field.at("value"), &taint.value)
    })?;
    field
        .at("resources")
        .map(&template.resources, RESOURCE_NAME, |field, name, amount| {
            qualified_name(&field, name)?;
            let valid = match amount {
                IntOrString::Int(number) => *number >= 0,
                IntOrString::String(text) => Amount::parse(text).is_some(),
            };
            field.require(
                valid,
                "must be a quantity that is not negative, such as 4, 500m or 30Gi",
            )
        })?;
    field.at("exclude").list(&template.exclude, name)?;
    let (field, learn) = (field.at("learn"), &template.learn);
    field.at("resources").list(&learn.resources, name)?;
    field.at("labels").list(&learn.labels, name)?;
    field.at("taints").list(&learn.taints, name)
}

fn qualified_name(field: &Field, name: &str) -> Check {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(QUALIFIED_NAME_PATTERN));
    field.require(
        NAME.is_match(name),
        "the key must be a Kubernetes name, such as example.com/rack",
    )
}

fn label_value(field: &Field, value: &str) -> Check {
    field.characters(value, 0, LABEL_VALUE)?;
    field.require(
        keys::is_label_value(value),
        "must be letters, digits, '-', '_' and '.', with a letter or digit at each end",
    )
}
