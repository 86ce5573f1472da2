//! Node selectors and required node affinity, by Kubernetes' own rules.

use std::{cmp::Ordering, fmt};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, PodSpec};
use strum::{Display, EnumString};

use crate::report::{clip, plain_or_quoted};

/// The field by which `matchFields` asks for a node's name. It is never among a node's labels.
pub(crate) const NAME_FIELD: &str = "metadata.name";

const MOST_SHOWN_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// A manifest is not validated, so it may have any text here.
    #[strum(default)]
    Unknown(String),
}

/// What a pod asks of one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Requirement {
    pub name: String,
    operator: Operator,
    pub values: Vec<String>,
}

impl Requirement {
    pub fn one_of(name: &str, values: Vec<String>) -> Self {
        Self {
            name: name.to_owned(),
            operator: Operator::In,
            values,
        }
    }

    pub fn exists(name: &str) -> Self {
        Self::new(name, "Exists", None)
    }

    pub(super) fn new(name: &str, operator: &str, values: Option<Vec<String>>) -> Self {
        let operator = operator.parse();
        Self {
            name: name.to_owned(),
            operator: operator.expect("any text is an operator, if only an unknown one"),
            values: values.unwrap_or_default(),
        }
    }

    fn of_expression(expression: &NodeSelectorRequirement) -> Self {
        Self::new(
            &expression.key,
            &expression.operator,
            expression.values.clone(),
        )
    }

    /// The same requirement for another label.
    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    /// `label` is the label's value on a node, or `None` if the node lacks the label.
    pub fn holds(&self, label: Option<&str>) -> bool {
        match self.operator {
            Operator::In => self.lists(label),
            Operator::NotIn => !self.lists(label),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => self.compare_with_bound(label) == Some(Ordering::Greater),
            Operator::Lt => self.compare_with_bound(label) == Some(Ordering::Less),
            Operator::Unknown(_) => false,
        }
    }

    /// Whether only a node that has the label can meet the requirement.
    pub fn needs_the_label(&self) -> bool {
        !self.holds(None)
    }

    fn lists(&self, label: Option<&str>) -> bool {
        label.is_some_and(|label| self.values.iter().any(|value| value == label))
    }

    fn compare_with_bound(&self, label: Option<&str>) -> Option<Ordering> {
        let number: i64 = label?.parse().ok()?;
        let bound: i64 = self.values.first()?.parse().ok()?;
        Some(number.cmp(&bound))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = plain_or_quoted(&self.name);
        let values: Vec<_> = self.values.iter().map(|it| plain_or_quoted(it)).collect();
        match (&self.operator, &values[..]) {
            (Operator::In, [value]) => write!(f, "{name}={value}"),
            (operator, []) => write!(f, "{name} {operator}"),
            (operator, _) => {
                let list = clip(&values.join(", "), MOST_SHOWN_BYTES);
                write!(f, "{name} {operator} ({list})")
            }
        }
    }
}

/// A node must meet every requirement of at least one of the terms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Constraint {
    /// The volume claim that the constraint comes from, if it is not the pod's own.
    pub claim: Option<String>,
    pub terms: Vec<Vec<Requirement>>,
}

impl Constraint {
    /// The pod's `nodeSelector` and its required node affinity.
    pub fn all_of(spec: &PodSpec) -> Vec<Self> {
        let mut selected = Vec::new();
        for (name, value) in spec.node_selector.iter().flatten() {
            selected.push(Requirement::one_of(name, vec![value.clone()]));
        }
        let mut constraints = vec![Self {
            claim: None,
            terms: vec![selected],
        }];
        if let Some(selector) = required_node_affinity(spec) {
            constraints.push(Self::of_selector(selector, None));
        }
        constraints
    }

    pub fn of_selector(selector: &NodeSelector, claim: Option<String>) -> Self {
        let mut terms = Vec::new();
        for term in &selector.node_selector_terms {
            let expressions = term.match_expressions.iter().chain(&term.match_fields);
            let requirements: Vec<_> = expressions
                .flatten()
                .map(Requirement::of_expression)
                .collect();
            // In Kubernetes an empty term matches no node, while here it would match all.
            if !requirements.is_empty() {
                terms.push(requirements);
            }
        }
        if terms.is_empty() {
            let never_met = Requirement::one_of(NAME_FIELD, Vec::new());
            terms.push(vec![never_met]);
        }
        Self { claim, terms }
    }

    /// `label` gives the value that a node has for a label's name.
    pub fn holds<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let is_met = |wanted: &Requirement| wanted.holds(label(&wanted.name));
        self.terms.iter().any(|term| term.iter().all(is_met))
    }
}

fn required_node_affinity(spec: &PodSpec) -> Option<&NodeSelector> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    affinity
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}
