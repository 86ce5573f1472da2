//! What a pod requires of the pods around it: affinity, anti-affinity and topology spread.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint};

use super::label_selector::{HasLabels, LabelSelector, Labels};

/// Kubernetes gives every namespace this label, with the namespace's name.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Only the rules that the scheduler must keep. It may break a preferred one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NeighbourRules {
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spreads: Vec<Spread>,
}

impl NeighbourRules {
    /// `namespace` and `labels` are the pod's own.
    pub fn of(namespace: &str, labels: &Labels, spec: &PodSpec) -> Self {
        let mut rules = Self::default();
        let convert = |terms: &Option<Vec<PodAffinityTerm>>| {
            let terms = terms.iter().flatten();
            terms
                .map(|term| AffinityTerm::new(term, namespace, labels))
                .collect()
        };
        if let Some(affinity) = &spec.affinity {
            if let Some(towards) = &affinity.pod_affinity {
                rules.affinity =
                    convert(&towards.required_during_scheduling_ignored_during_execution);
            }
            if let Some(away) = &affinity.pod_anti_affinity {
                rules.anti_affinity =
                    convert(&away.required_during_scheduling_ignored_during_execution);
            }
        }
        for constraint in spec.topology_spread_constraints.iter().flatten() {
            if constraint.when_unsatisfiable == "DoNotSchedule" {
                rules.spreads.push(Spread::new(constraint, labels));
            }
        }
        rules
    }

    /// Every name and value that the rules hold.
    pub(super) fn texts(&self) -> Vec<&String> {
        let mut texts = Vec::new();
        let mut selectors = Vec::new();
        for term in self.affinity.iter().chain(&self.anti_affinity) {
            texts.push(&term.topology_key);
            texts.extend(&term.namespaces);
            selectors.extend([&term.pods, &term.namespace_selector]);
        }
        for spread in &self.spreads {
            texts.push(&spread.topology_key);
            selectors.push(&spread.pods);
        }
        for requirement in selectors.into_iter().flat_map(LabelSelector::requirements) {
            texts.push(&requirement.name);
            texts.extend(&requirement.values);
        }
        texts
    }
}

/// The pods that a pod must share a topology domain with, or must not. A **domain** is all the
/// nodes that have one value of the topology key, such as one zone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AffinityTerm {
    pub topology_key: String,
    pub pods: LabelSelector,
    namespaces: Vec<String>,
    namespace_selector: LabelSelector,
}

impl AffinityTerm {
    fn new(term: &PodAffinityTerm, own_namespace: &str, own_labels: &Labels) -> Self {
        let mut pods = LabelSelector::new(term.label_selector.as_ref());
        pods.narrow(term.match_label_keys.as_deref(), "In", own_labels);
        pods.narrow(term.mismatch_label_keys.as_deref(), "NotIn", own_labels);

        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(own_namespace.to_owned());
        }
        Self {
            topology_key: term.topology_key.clone(),
            pods,
            namespaces,
            namespace_selector: LabelSelector::new(term.namespace_selector.as_ref()),
        }
    }

    /// Whether the term chooses namespaces by name alone. Their other labels are not read.
    pub fn is_modelled(&self) -> bool {
        let mut requirements = self.namespace_selector.requirements().iter();
        requirements.all(|it| it.name == NAMESPACE_NAME_LABEL)
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        let label = |name: &str| (name == NAMESPACE_NAME_LABEL).then_some(namespace);
        self.namespaces.iter().any(|it| it == namespace)
            || self.namespace_selector.matches_with(label)
    }

    pub fn matches(&self, namespace: &str, labels: &impl HasLabels) -> bool {
        self.covers_namespace(namespace) && self.pods.matches(labels)
    }

    /// The namespaces that the term covers, unless a selector chooses them.
    pub fn listed_namespaces(&self) -> Option<&[String]> {
        (self.namespace_selector == LabelSelector::Nothing).then_some(&self.namespaces)
    }
}

/// A topology spread constraint with `DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spread {
    pub topology_key: String,
    pub pods: LabelSelector,
    pub max_skew: usize,
    pub min_domains: usize,
    /// Only the nodes that the pod's selector and node affinity accept are counted.
    pub honors_node_affinity: bool,
    /// Only the nodes whose taints the pod tolerates are counted.
    pub honors_taints: bool,
}

impl Spread {
    fn new(constraint: &TopologySpreadConstraint, own_labels: &Labels) -> Self {
        let mut pods = LabelSelector::new(constraint.label_selector.as_ref());
        pods.narrow(constraint.match_label_keys.as_deref(), "In", own_labels);
        Self {
            topology_key: constraint.topology_key.clone(),
            pods,
            max_skew: constraint.max_skew.try_into().unwrap_or_default(),
            min_domains: constraint.min_domains.unwrap_or(1).try_into().unwrap_or(1),
            honors_node_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honors_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        }
    }

    /// Whether a pod of the same namespace counts towards its domain. The scheduler counts no pod
    /// for an empty selector.
    pub fn counts(&self, labels: &impl HasLabels) -> bool {
        !self.pods.requirements().is_empty() && self.pods.matches(labels)
    }
}
