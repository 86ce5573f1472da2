//! Chooses the labels that get a tag because pending pods ask for them.
//!
//! A GPU node has over a hundred labels, and an ASG has 45 free tags. So a label that only a node
//! can show gets its tag when a pod needs it. For example, a pod selects
//! `nvidia.com/gpu.product=A10G`. The group's last node had that label and room for the pod, but
//! the template node lacks the label, so the autoscaler would leave the pod pending. The label's
//! name goes into the group's state, and from then on it has a tag, with the node's value.
//!
//! Anyone who can create a pod can ask. So a pod chooses only among the labels that the real node
//! has, and never supplies a name or a value.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    fact::{Fact, FactSource, Known},
    names::{CPU, MEMORY, is_of_the_size},
    real_node::{RealNode, is_tagged_by_default},
    settings::AutoscalerSettings,
    template_node::TemplateNode,
};
use crate::{
    api::limits,
    inventory::{
        Amount, TemplateTagKind, keys,
        pod::{
            PodNeeds,
            selection::{Constraint, Requirement},
        },
    },
    policy::{Policy, is_excluded_for},
    report::{Problem, Reason, named},
};

const MOST_NAMES: usize = 10;

/// What some pods ask of one group.
#[derive(Default)]
pub(crate) struct LabelRequests<'a> {
    /// The labels that can be written on request, and are needed by a pod that fits the real node.
    needed: BTreeSet<&'a str>,
    /// Those of them that the template node lacks, with the labels of one pod next to each other.
    missing: Vec<&'a str>,
}

impl<'a> LabelRequests<'a> {
    /// `policies` are those that select the group and have a node template.
    pub fn new<'p>(
        node: &RealNode<'a>,
        policies: &[&Policy],
        pods: impl IntoIterator<Item = &'p PodNeeds>,
    ) -> Self {
        let mut requests = Self::default();
        let mut matcher = None;
        for pod in pods {
            let matcher = matcher.get_or_insert_with(|| Matcher::new(node));
            for name in matcher.labels_needed_by(pod).unwrap_or_default() {
                if !requests.needed.contains(name) && can_be_requested(node, name, policies) {
                    requests.needed.insert(name);
                    if matcher.template_lacks(name) {
                        requests.missing.push(name);
                    }
                }
            }
        }
        requests
    }

    /// What the pods of the snapshot ask for.
    pub fn of_pending_pods(node: &RealNode<'a>, policies: &[&Policy]) -> Self {
        let pods = node
            .facts
            .snapshot
            .pending_pods
            .value()
            .into_iter()
            .flatten();
        Self::new(node, policies, pods.map(|kind| &**kind))
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.needed.contains(name)
    }

    /// The list to store in place of `stored`. A name that no pod needs moves behind those that are
    /// needed, so the one at the end was asked for longest ago.
    pub fn names_to_store(&self, stored: &[String]) -> Vec<String> {
        let stored_names = stored.iter().map(String::as_str);
        let (needed, idle): (Vec<_>, Vec<_>) = stored_names.partition(|name| self.is_pending(name));
        let names = needed
            .into_iter()
            .chain(self.missing_from(stored))
            .chain(idle);
        names.take(MOST_NAMES).map(str::to_owned).collect()
    }

    /// The names that [`Self::names_to_store`] adds.
    pub fn new_names(&self, stored: &[String]) -> Vec<String> {
        let mut names = self.names_to_store(stored);
        names.retain(|name| !stored.contains(name));
        names
    }

    fn missing_from(&self, names: &[String]) -> impl Iterator<Item = &str> {
        let missing = self.missing.iter().copied();
        missing.filter(|name| names.iter().all(|other| other != name))
    }

    /// The finding for the labels that the state's list has no room for.
    pub fn no_room_in_list(&self, stored: &[String]) -> Option<Problem> {
        let names = self.names_to_store(stored);
        let left_out: Vec<_> = self.missing_from(&names).collect();
        if left_out.is_empty() {
            return None;
        }
        let message = format!(
            "pending pods need the {}, but a group has tags for at most {MOST_NAMES} labels that \
             pods ask for. List the extra labels under autoscaler.nodeTemplate.learn.labels.",
            named("label", &left_out)
        );
        Some(Problem::new(Reason::NoRoomForLabel, message))
    }

    /// The labels that would get a tag, once the `earlier` requests are served. There are none if
    /// the ASG lacks the slots for all of them.
    pub fn labels_to_be_written(&self, earlier: &Self, node: &RealNode) -> Vec<String> {
        let mut together = Self {
            needed: &earlier.needed | &self.needed,
            missing: earlier.missing.clone(),
        };
        let added = self.missing.iter().filter(|name| !earlier.is_pending(name));
        together.missing.extend(added);

        let mut names = together.names_to_store(&node.facts.state.requested_labels);
        names.retain(|name| together.missing.contains(&name.as_str()));
        if names.len() > together.slots_for_new_labels(node) {
            return Vec::new();
        }
        names.retain(|name| self.missing.contains(&name.as_str()));
        names
    }

    /// The ASG's free slots, and those of our own tags that give way to a label that a pod needs.
    pub fn slots_for_new_labels(&self, node: &RealNode) -> usize {
        let facts = node.facts;
        let stored = &facts.state.requested_labels;
        let gives_up_its_slot = |key: &&String| match TemplateTagKind::of(key) {
            Some((TemplateTagKind::Resource, name)) => is_of_the_size(name),
            Some((TemplateTagKind::Label, name)) => {
                stored.iter().any(|it| it == name) && !self.is_pending(name)
            }
            _ => false,
        };
        let only_ours = facts
            .tags
            .keys()
            .filter(|key| !facts.foreign_tags.contains_key(key));
        let taken = facts.tags.slots_used() - only_ours.filter(gives_up_its_slot).count();
        limits::TAGS.saturating_sub(taken)
    }
}

/// Whether a request is what the label needs to get a tag.
fn can_be_requested(node: &RealNode, name: &str, policies: &[&Policy]) -> bool {
    let Some(label) = node.labels.best(name) else {
        return false;
    };
    let mut sources = node.labels.iter().filter(|fact| fact.name == name);
    let has_a_tag_anyway = sources.any(|fact| is_tagged_by_default(node, fact))
        || policies.iter().any(|policy| is_listed_by(policy, label));
    // A key that AWS refuses would let a pod keep the policy from being Ready.
    let is_writable = keys::refusal(&TemplateTagKind::Label.key(name), label.value).is_none();
    let is_wanted = |policy: &&Policy| !is_excluded_for(policy, name, policies);
    !has_a_tag_anyway && is_writable && policies.iter().any(is_wanted)
}

fn is_listed_by(policy: &Policy, label: &Fact<&str>) -> bool {
    let Some(template) = policy.node_template.as_ref().filter(|_| policy.enforces()) else {
        return false;
    };
    template.spec.labels.contains_key(label.name)
        || (label.source == FactSource::Learned && template.learn_labels.matches(label.name))
}

/// Tries pods on one group's real node.
struct Matcher<'a, 'b> {
    node: &'b RealNode<'a>,
    labels: BTreeMap<&'a str, &'a str>,
    template: TemplateNode,
}

impl<'a, 'b> Matcher<'a, 'b> {
    fn new(node: &'b RealNode<'a>) -> Self {
        let cluster = &node.facts.snapshot.cluster.name;
        let settings = AutoscalerSettings::assumed(cluster, AutoscalerSettings::RECENT_MINOR);
        Self {
            node,
            labels: node.labels().collect(),
            template: TemplateNode::without_eks(node.facts, &settings),
        }
    }

    fn template_lacks(&self, name: &str) -> bool {
        self.template.label(name).is_none() && self.template.problem_with_label(name).is_none()
    }

    /// The real node's labels that the pod needs, or `None` if the node is known not to take it.
    fn labels_needed_by(&self, pod: &PodNeeds) -> Option<Vec<&'a str>> {
        let mut names = Vec::new();
        for constraint in &pod.constraints {
            for wanted in self.best_term(constraint)? {
                if wanted.needs_the_label()
                    && let Some((name, _)) = self.labels.get_key_value(wanted.name.as_str())
                {
                    names.push(*name);
                }
            }
        }
        let takes_the_pod = self.node.taints().all(|taint| pod.tolerations.allow(taint))
            && pod
                .requests
                .iter()
                .all(|(name, amount)| self.may_have(name, *amount));
        takes_the_pod.then_some(names)
    }

    /// Of the terms that the real node may meet, the one that takes the fewest tags to satisfy.
    fn best_term<'c>(&self, constraint: &'c Constraint) -> Option<&'c Vec<Requirement>> {
        let terms = constraint.terms.iter();
        let possible = terms.filter(|term| term.iter().all(|wanted| self.may_meet(wanted)));
        possible.min_by_key(|term| {
            let unmet = || {
                term.iter()
                    .filter(|it| !it.holds(self.template.label(&it.name)))
            };
            let has_no_remedy = unmet().any(|wanted| {
                !self.template_lacks(&wanted.name) || !self.labels.contains_key(&*wanted.name)
            });
            (has_no_remedy, unmet().count())
        })
    }

    fn may_meet(&self, wanted: &Requirement) -> bool {
        match self.labels.get(wanted.name.as_str()) {
            Some(value) => wanted.holds(Some(value)),
            None => wanted.holds(None) || !self.node.would_know_of_label(&wanted.name),
        }
    }

    fn may_have(&self, resource: &str, wanted: Amount) -> bool {
        let devices = self.node.accelerator_count(resource);
        // A plugin may share one device among pods, and only a node can show whether it does.
        if devices.is_some_and(|count| count > 0) && !self.node.has_run_assumed_type() {
            return true;
        }
        let instance_type = self.node.facts.assumed_type().ok().flatten();
        match (self.node.amount(resource), resource, instance_type) {
            (Known::Present(fact), ..) => wanted <= fact.value,
            (Known::Absent, ..) => false,
            (Known::Unknown, CPU, Some(it)) => wanted <= Amount::whole(it.cpus),
            (Known::Unknown, MEMORY, Some(it)) => wanted <= Amount::mebibytes(it.memory_mib),
            (Known::Unknown, ..) => devices != Some(0),
        }
    }
}
