//! Selectors, required node affinity and tolerations, by Kubernetes' own rules.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, PodSpec, Toleration};

use crate::{
    api::{Effect, Taint},
    report::{clip, plain_or_quoted},
};

/// Stands for a node's name, which `matchFields` may ask for and no new node has.
const NAME_FIELD: &str = "metadata.name";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Requirement {
    pub name: String,
    operator: String,
    pub values: Vec<String>,
}

impl Requirement {
    pub fn one_of(name: &str, values: Vec<String>) -> Self {
        Self {
            name: name.to_owned(),
            operator: "In".to_owned(),
            values,
        }
    }

    pub fn holds(&self, label: Option<&str>) -> bool {
        let is_listed = || {
            self.values
                .iter()
                .any(|value| Some(value.as_str()) == label)
        };
        let numbers = || {
            Some((
                label?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator.as_str() {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "Gt" => numbers().is_some_and(|(has, bound)| has > bound),
            "Lt" => numbers().is_some_and(|(has, bound)| has < bound),
            _ => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, values) = (
            plain_or_quoted(&self.name),
            self.values
                .iter()
                .map(|it| plain_or_quoted(it))
                .collect::<Vec<_>>(),
        );
        match (self.operator.as_str(), &values[..]) {
            ("In", [value]) => write!(f, "{name}={value}"),
            (operator, []) => write!(f, "{name} {operator}"),
            (operator, _) => write!(f, "{name} {operator} ({})", clip(&values.join(", "), 200)),
        }
    }
}

/// A node must meet every requirement of one of the terms.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Constraint {
    /// The claim that it comes from, if not from the pod itself.
    pub claim: Option<String>,
    pub terms: Vec<Vec<Requirement>>,
}

impl Constraint {
    pub fn of_selector(selector: &NodeSelector, claim: Option<String>) -> Self {
        let requirement = |it: &NodeSelectorRequirement| Requirement {
            name: it.key.clone(),
            operator: it.operator.clone(),
            values: it.values.clone().unwrap_or_default(),
        };
        let terms = selector.node_selector_terms.iter().map(|it| {
            it.match_expressions
                .iter()
                .chain(&it.match_fields)
                .flatten()
                .map(requirement)
                .collect::<Vec<_>>()
        });
        // An empty term matches no node.
        let mut terms = terms.filter(|term| !term.is_empty()).collect::<Vec<_>>();
        terms.extend(
            terms
                .is_empty()
                .then(|| vec![Requirement::one_of(NAME_FIELD, Vec::new())]),
        );
        Self { claim, terms }
    }

    pub fn all_of(spec: &PodSpec) -> Vec<Self> {
        let selected = spec
            .node_selector
            .iter()
            .flatten()
            .map(|(name, value)| Requirement::one_of(name, vec![value.clone()]));
        let required = spec.affinity.as_ref().and_then(|it| {
            it.node_affinity
                .as_ref()?
                .required_during_scheduling_ignored_during_execution
                .as_ref()
        });
        [Self {
            claim: None,
            terms: vec![selected.collect()],
        }]
        .into_iter()
        .chain(required.map(|it| Self::of_selector(it, None)))
        .collect()
    }

    pub fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        self.terms.iter().any(|term| {
            term.iter()
                .all(|it| it.holds(labels.get(&it.name).map(String::as_str)))
        })
    }
}

/// A taint from its key and `value:Effect`.
pub(super) fn parse_taint(key: &str, text: &str) -> Option<Taint> {
    let (value, effect) = text.rsplit_once(':')?;
    Some(Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect: serde_json::from_value(effect.into()).ok()?,
    })
}

pub(super) fn keeps_off(taint: &Taint, tolerations: &[Toleration]) -> bool {
    let tolerates = |it: &Toleration| {
        let [key, operator, value, effect] = [&it.key, &it.operator, &it.value, &it.effect]
            .map(|it| it.as_deref().unwrap_or_default());
        (effect.is_empty() || effect == format!("{:?}", taint.effect))
            && (key.is_empty() || key == taint.key)
            && (operator == "Exists" || (matches!(operator, "" | "Equal") && value == taint.value))
    };
    taint.effect != Effect::PreferNoSchedule && !tolerations.iter().any(tolerates)
}
