//! Label selectors, by Kubernetes' own rules.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1;

use super::selection::Requirement;
use crate::{inventory::pairs::Pairs, report::clip};

const MOST_SHOWN_BYTES: usize = 200;

pub type Labels = BTreeMap<String, String>;

/// An object's labels, in either of the forms in which they are kept.
pub(crate) trait HasLabels {
    fn label(&self, name: &str) -> Option<&str>;
}

impl HasLabels for Labels {
    fn label(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str)
    }
}

impl HasLabels for Pairs {
    fn label(&self, name: &str) -> Option<&str> {
        self.get(name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LabelSelector {
    /// A selector that is left out matches nothing, while an empty one matches everything.
    Nothing,
    All(Vec<Requirement>),
}

impl LabelSelector {
    pub fn new(selector: Option<&v1::LabelSelector>) -> Self {
        let Some(selector) = selector else {
            return Self::Nothing;
        };
        let mut requirements = Vec::new();
        for (name, value) in selector.match_labels.iter().flatten() {
            requirements.push(Requirement::one_of(name, vec![value.clone()]));
        }
        for it in selector.match_expressions.iter().flatten() {
            requirements.push(Requirement::new(&it.key, &it.operator, it.values.clone()));
        }
        Self::All(requirements)
    }

    /// Applies `matchLabelKeys` with the operator `In`, or `mismatchLabelKeys` with `NotIn`. A key
    /// that the pod's own labels lack is ignored.
    pub fn narrow(&mut self, keys: Option<&[String]>, operator: &str, own: &Labels) {
        let Self::All(requirements) = self else {
            return;
        };
        for key in keys.unwrap_or_default() {
            let Some(value) = own.get(key) else {
                continue;
            };
            // The API server may have added the requirement already.
            let requirement = Requirement::new(key, operator, Some(vec![value.clone()]));
            if !requirements.contains(&requirement) {
                requirements.push(requirement);
            }
        }
    }

    pub fn requirements(&self) -> &[Requirement] {
        match self {
            Self::Nothing => &[],
            Self::All(requirements) => requirements,
        }
    }

    /// `label` gives the value that an object has for a label's name.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        match self {
            Self::Nothing => false,
            Self::All(requirements) => requirements.iter().all(|it| it.holds(label(&it.name))),
        }
    }

    pub fn matches(&self, labels: &impl HasLabels) -> bool {
        self.matches_with(|name| labels.label(name))
    }
}

/// Completes the words "pods with".
impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("no labelSelector"),
            Self::All(requirements) if requirements.is_empty() => f.write_str("any labels"),
            Self::All(requirements) => {
                let texts: Vec<_> = requirements.iter().map(ToString::to_string).collect();
                f.write_str(&clip(&texts.join(", "), MOST_SHOWN_BYTES))
            }
        }
    }
}
