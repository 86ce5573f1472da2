//! Where the pods run that matter to one pod's affinity, anti-affinity and topology spread.
//!
//! This is worked out once for the pod. It follows the scheduler's plugins InterPodAffinity and
//! PodTopologySpread.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    cause::Cause,
    objects::{DaemonSetPod, PlacedPod, SchedulingObjects},
    workload::Workload,
};
use crate::{
    autoscaler::HOSTNAME,
    inventory::{
        Node, Snapshot,
        pod::{
            PodNeeds,
            neighbours::{AffinityTerm, Spread},
            selection::NAME_FIELD,
        },
    },
    report::{Problem, Reason},
};

/// Where some pods run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodsByDomain {
    pub topology_key: String,
    /// The values that their nodes have for the key.
    pub domains: BTreeSet<String>,
    /// The positions of the DaemonSets whose pods are among them. Those run on a new node too.
    pub daemon_sets: Vec<usize>,
    /// Which pods these are, for a message.
    pub pods: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SpreadCount {
    pub rule: Spread,
    pub pods_by_domain: BTreeMap<String, usize>,
    /// The positions of the DaemonSets whose pods count too.
    pub daemon_sets: Vec<usize>,
    pub counts_itself: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Neighbourhood {
    /// The pod must share a domain with each of these.
    pub wanted: Vec<PodsByDomain>,
    /// The pod wants to be near pods like itself, and there is none yet, so it may go anywhere.
    pub may_be_first: bool,
    /// The pod must share no domain with these, by its own rule or by theirs.
    pub avoided: Vec<PodsByDomain>,
    pub spreads: Vec<SpreadCount>,
}

/// A placed pod with its node.
type Placement<'a> = (&'a PlacedPod, &'a Node);

/// The cluster's pods and nodes, indexed for finding many pods' neighbours.
pub(super) struct Census<'a> {
    nodes: Vec<&'a Node>,
    by_namespace: BTreeMap<&'a str, Vec<Placement<'a>>>,
    /// Each anti-affinity term that placed pods have, with the domains in which they run.
    guarded_domains: BTreeMap<&'a AffinityTerm, BTreeSet<String>>,
    daemon_sets: &'a [&'a DaemonSetPod],
    /// What could not be read, and why.
    gap: Option<(&'static str, Problem)>,
}

impl<'a> Census<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        objects: &'a SchedulingObjects,
        daemon_sets: &'a [&'a DaemonSetPod],
    ) -> Self {
        let mut census = Self {
            nodes: Vec::new(),
            by_namespace: BTreeMap::new(),
            guarded_domains: BTreeMap::new(),
            daemon_sets,
            gap: None,
        };
        let why = |problem: Option<&Problem>| match problem {
            Some(problem) => problem.clone(),
            None => Problem::new(Reason::KubernetesError, "Kubernetes was not read."),
        };
        match (snapshot.nodes.value(), objects.placed_pods.value()) {
            (Some(nodes), Some(pods)) => {
                census.nodes = nodes.all().collect();
                census.index(pods);
            }
            (None, _) => census.gap = Some(("the nodes", why(snapshot.nodes.problem()))),
            (_, None) => {
                census.gap = Some(("the running pods", why(objects.placed_pods.problem())));
            }
        }
        census
    }

    fn index(&mut self, pods: &'a [PlacedPod]) {
        let nodes: HashMap<_, _> = self.nodes.iter().map(|it| (&*it.name, *it)).collect();
        for pod in pods {
            let Some(&node) = nodes.get(pod.node.as_str()) else {
                continue;
            };
            self.by_namespace
                .entry(&pod.namespace)
                .or_default()
                .push((pod, node));
            for term in &pod.anti_affinity {
                if let Some(domain) = node.labels.get(&term.topology_key) {
                    self.guarded_domains
                        .entry(term)
                        .or_default()
                        .insert(domain.to_owned());
                }
            }
        }
    }

    /// `needs` are the pod's own, without those of its volumes. What cannot be judged is left out
    /// of the result, and added to `causes`.
    pub fn around(
        &self,
        pod: &Workload,
        needs: &PodNeeds,
        causes: &mut Vec<Cause>,
    ) -> Neighbourhood {
        let rules = &pod.spec.neighbours;
        let mut around = Neighbourhood::default();
        if let Some((what, problem)) = &self.gap
            && pod.depends_on_placed_pods()
        {
            causes.push(Cause::unreadable(what, problem));
        }

        if !rules.affinity.iter().all(AffinityTerm::is_modelled) {
            causes.push(not_modelled("required pod affinity"));
        } else if self.gap.is_none() {
            self.add_affinity(pod, &mut around);
        }
        for term in &rules.anti_affinity {
            if !term.is_modelled() {
                causes.push(not_modelled("required pod anti-affinity"));
                continue;
            }
            let pods = format!("pods with {}", term.pods);
            around
                .avoided
                .push(self.locate(term, std::slice::from_ref(term), pods));
        }
        self.add_anti_affinity_of_others(pod, &mut around);
        for rule in &rules.spreads {
            around.spreads.push(self.count(rule, pod, needs));
        }
        around
    }

    /// The scheduler counts only the pods that match all of the terms at once.
    fn add_affinity(&self, pod: &Workload, around: &mut Neighbourhood) {
        let terms = &pod.spec.neighbours.affinity;
        if terms.is_empty() {
            return;
        }
        let selectors: BTreeSet<_> = terms.iter().map(|term| term.pods.to_string()).collect();
        let pods = format!("a pod with {}", Vec::from_iter(selectors).join(" and "));
        for term in terms {
            around.wanted.push(self.locate(term, terms, pods.clone()));
        }
        around.may_be_first = around.wanted.iter().all(|it| it.domains.is_empty())
            && terms
                .iter()
                .all(|term| term.matches(&pod.namespace, &pod.labels));
    }

    fn add_anti_affinity_of_others(&self, pod: &Workload, around: &mut Neighbourhood) {
        let keeps_pod_away =
            |term: &AffinityTerm| term.is_modelled() && term.matches(&pod.namespace, &pod.labels);
        for (term, domains) in &self.guarded_domains {
            if keeps_pod_away(term) {
                around.avoided.push(PodsByDomain {
                    topology_key: term.topology_key.clone(),
                    domains: domains.clone(),
                    daemon_sets: Vec::new(),
                    pods: format!("pods whose own anti-affinity names {}", term.pods),
                });
            }
        }
        for (position, other) in self.daemon_sets.iter().enumerate() {
            let terms = other.spec.neighbours.anti_affinity.iter();
            for term in terms.filter(|term| keeps_pod_away(term)) {
                around.avoided.push(PodsByDomain {
                    topology_key: term.topology_key.clone(),
                    domains: BTreeSet::new(),
                    daemon_sets: vec![position],
                    pods: format!(
                        "the pods of the DaemonSet {}/{}",
                        other.namespace, other.name
                    ),
                });
            }
        }
    }

    /// Finds the pods that match all of `terms`, by the topology key of `term`.
    fn locate(&self, term: &AffinityTerm, terms: &[AffinityTerm], pods: String) -> PodsByDomain {
        let key = &term.topology_key;
        let namespaces = self.by_namespace.iter();
        let covered =
            namespaces.filter(|(name, _)| terms.iter().all(|it| it.covers_namespace(name)));
        let mut domains = BTreeSet::new();
        for (other, node) in covered.flat_map(|(_, placements)| placements) {
            if terms.iter().all(|it| it.pods.matches(&other.labels)) {
                domains.extend(node.labels.get(key));
            }
            // A new node is none of the hosts, so it only matters whether there is any.
            if key == HOSTNAME && !domains.is_empty() {
                break;
            }
        }
        PodsByDomain {
            topology_key: key.clone(),
            domains: domains.into_iter().map(str::to_owned).collect(),
            daemon_sets: self.daemon_sets_where(|other| {
                terms
                    .iter()
                    .all(|it| it.matches(&other.namespace, &other.labels))
            }),
            pods,
        }
    }

    fn count(&self, rule: &Spread, pod: &Workload, needs: &PodNeeds) -> SpreadCount {
        let domain_of = |node: &'a Node| {
            let domain = node.labels.get(&rule.topology_key)?;
            is_counted(node, rule, pod, needs).then_some(domain)
        };
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for &node in &self.nodes {
            if let Some(domain) = domain_of(node) {
                counts.insert(domain, 0);
            }
        }
        let same_namespace = self.by_namespace.get(pod.namespace.as_str());
        for &(other, node) in same_namespace.into_iter().flatten() {
            if !other.is_being_deleted
                && rule.counts(&other.labels)
                && let Some(domain) = domain_of(node)
            {
                *counts.entry(domain).or_default() += 1;
            }
        }

        let mut counts = Vec::from_iter(counts);
        if rule.topology_key == HOSTNAME {
            // A new node is none of the hosts, so only the emptiest of thousands matter.
            counts.sort_by_key(|(_, pods)| *pods);
            counts.truncate(rule.min_domains.max(1));
        }
        SpreadCount {
            rule: rule.clone(),
            pods_by_domain: counts
                .into_iter()
                .map(|(domain, pods)| (domain.to_owned(), pods))
                .collect(),
            daemon_sets: self.daemon_sets_where(|other| {
                other.namespace == pod.namespace && rule.counts(&other.labels)
            }),
            counts_itself: rule.pods.matches(&pod.labels),
        }
    }

    fn daemon_sets_where(&self, matches: impl Fn(&DaemonSetPod) -> bool) -> Vec<usize> {
        let positions = 0..self.daemon_sets.len();
        positions
            .filter(|it| matches(self.daemon_sets[*it]))
            .collect()
    }
}

/// Whether the scheduler counts this node, and the pods on it, for one of the pod's spreads.
fn is_counted(node: &Node, rule: &Spread, pod: &Workload, needs: &PodNeeds) -> bool {
    let label = |name: &str| match name {
        NAME_FIELD => Some(&*node.name),
        _ => node.labels.get(name),
    };
    let mut rules = pod.spec.neighbours.spreads.iter();
    rules.all(|it| node.labels.get(&it.topology_key).is_some())
        && (!rule.honors_node_affinity || needs.accepts_labels(label))
        && (!rule.honors_taints || node.taints.iter().all(|it| needs.tolerations.allow(it)))
}

fn not_modelled(feature: &str) -> Cause {
    Cause::not_modelled(feature)
        .saying("Its namespaceSelector chooses namespaces by their labels, which are not read.")
}
