//! What is known of the node that a group would really get. No policy goes into it.

use std::collections::BTreeMap;

use super::{
    contradictions::{is_contradicted, is_taint_contradicted},
    derived_amounts, derived_labels,
    disks::{self, UnknownDisk},
    fact::{Estimate, Fact, FactSource, Facts, Known},
    image,
    names::{ARCH, OS, STORAGE, is_derivable, is_startup_taint, is_windows_label},
    rules::{self, misleads_autoscaler},
    similar_groups,
    sources::largest_amounts,
};
use crate::{
    api::{GroupKind, Taint},
    inventory::{
        Amount, GroupFacts, NEURON, NEURON_CORE, TemplateTagKind, keys, parse_taint,
        strictest_taints,
    },
};

/// The kubelet still copies each of these labels to an older name.
const OLDER_NAMES: [(&str, &str); 2] = [
    (OS, "beta.kubernetes.io/os"),
    (ARCH, "beta.kubernetes.io/arch"),
];

/// Whether a node of the group has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// A node was learned from, so a label that is not known is not on the nodes.
    Seen,
    NotSeen,
    /// The nodes or the states were not read, so a node may have run without our knowing.
    NotRead,
}

pub struct RealNode<'a> {
    pub(super) facts: GroupFacts<'a>,
    pub(super) labels: Facts<'a, &'a str>,
    pub(super) taints: Facts<'a, Taint>,
    pub(super) amounts: Facts<'a, Estimate>,
    /// Why storage could not be derived, if it could not.
    pub(super) unknown_disk: Option<UnknownDisk>,
}

impl<'a> RealNode<'a> {
    /// The state in `facts` must already have learned from the nodes that run now.
    pub(crate) fn new(facts: GroupFacts<'a>) -> Self {
        let storage = disks::storage(facts);
        let derived_storage = storage.as_ref().ok().copied().flatten();
        Self {
            facts,
            labels: gather_labels(facts),
            taints: gather_taints(facts),
            amounts: gather_amounts(facts, derived_storage),
            unknown_disk: storage.err(),
        }
    }

    pub fn history(&self) -> History {
        let facts = self.facts;
        if let Some(learned) = facts.learned() {
            // The first release remembered only the labels that a policy listed, so a label that
            // its state lacks proves nothing. Such a state has no hash of the user data.
            let has_every_label = learned.user_data.is_some()
                || learned.labels.contains_key(OS)
                || facts.nodes.is_some_and(|nodes| !nodes.is_empty());
            if has_every_label {
                return History::Seen;
            }
        }
        if facts.nodes.is_some() && facts.snapshot.knows_states {
            History::NotSeen
        } else {
            History::NotRead
        }
    }

    pub fn label(&self, name: &str) -> Known<Fact<'a, &'a str>> {
        if let Some(fact) = self.labels.best(name) {
            return Known::Present(*fact);
        }
        if self.would_know_of_label(name) {
            Known::Absent
        } else {
            Known::Unknown
        }
    }

    /// Whether the label would be known if the nodes had it. Topology labels differ from node to
    /// node, so they are never remembered.
    pub(super) fn would_know_of_label(&self, name: &str) -> bool {
        self.history() == History::Seen && !name.starts_with("topology.")
    }

    /// The label's value, if the label is known to be present.
    pub fn label_value(&self, name: &str) -> Option<&'a str> {
        self.labels.best(name).map(|fact| fact.value)
    }

    /// Every label that is known to be present.
    pub fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let labels = self.labels.best_of_each();
        labels.map(|fact| (fact.name, fact.value))
    }

    pub fn taint(&self, key: &str) -> Option<&Fact<'a, Taint>> {
        self.taints.best(key)
    }

    /// The taints that a node is known to keep after start-up.
    pub fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.best_of_each().map(|fact| &fact.value)
    }

    /// The taints that the user data sets, and that no node has shown to stay or to go.
    pub(crate) fn unconfirmed_taints(&self) -> impl Iterator<Item = &Taint> {
        let user_data = self.facts.own_user_data().into_iter();
        let taints = user_data.flat_map(|it| it.taints.iter().chain(&it.script_taints));
        taints.filter(|taint| {
            self.taint(&taint.key).is_none() && !is_removed_at_startup(self.facts, taint)
        })
    }

    /// Whether the configuration is sure to name every taint that a node would have. That needs
    /// proof that no node has been seen, since a node could have shown a taint from elsewhere.
    pub(super) fn has_only_configured_taints(&self) -> bool {
        let facts = self.facts;
        let has_had_no_node = self.history() == History::NotSeen
            && facts.learned().is_none()
            && facts.nodes.is_some_and(<[_]>::is_empty);
        // A self-managed group without user data sets up its nodes in a way that we cannot see.
        let has_configuration = facts.group.kind == GroupKind::Managed
            || facts.own_user_data().is_ok_and(|it| it.hash.is_some());
        has_had_no_node && has_configuration && facts.is_user_data_understood() == Ok(true)
    }

    /// What nodes showed of a resource, or what can be derived. The GPUs that the autoscaler counts
    /// itself are not derived: [`Self::accelerator_count`] has those.
    pub fn amount(&self, resource: &str) -> Known<Fact<'a, Amount>> {
        if let Some(fact) = self.known_amounts().find(|fact| fact.name == resource) {
            return Known::Present(fact);
        }
        // A derivable amount is forgotten when the launch template changes, so its lack proves
        // nothing.
        if self.has_run_assumed_type() && !is_derivable(resource) {
            Known::Absent
        } else {
            Known::Unknown
        }
    }

    /// Every resource that is known to be present.
    pub fn amounts(&self) -> BTreeMap<&'a str, Amount> {
        let mut amounts = BTreeMap::new();
        for fact in self.known_amounts() {
            amounts.entry(fact.name).or_insert(fact.value);
        }
        amounts
    }

    fn known_amounts(&self) -> impl Iterator<Item = Fact<'a, Amount>> {
        self.amounts.iter().filter_map(|fact| match fact.value {
            Estimate::Is(amount) => Some(Fact {
                name: fact.name,
                value: amount,
                source: fact.source,
            }),
            Estimate::Unread { .. } => None,
        })
    }

    pub fn instance_type_name(&self) -> Option<&'a str> {
        self.facts.assumed_type_name()
    }

    /// How many of this accelerator the instance type has. It is `None` if the resource is no
    /// accelerator, the type is not known, or EC2 lists none and may be wrong.
    pub fn accelerator_count(&self, resource: &str) -> Option<u32> {
        let count = self.facts.assumed_type().ok()??.count_of(resource)?;
        if count > 0 {
            return Some(count);
        }
        // EC2's description of a new Trainium or Inferentia type can lack its devices.
        let name = self.instance_type_name()?;
        let may_be_left_out = (name.starts_with("trn") || name.starts_with("inf"))
            && matches!(resource, NEURON | NEURON_CORE);
        let was_on_a_node = self
            .known_amounts()
            .any(|fact| fact.name == resource && !fact.value.is_zero());
        (!may_be_left_out && !was_on_a_node).then_some(0)
    }

    pub fn has_run_assumed_type(&self) -> bool {
        self.facts.has_run_assumed_type()
    }
}

/// Whether `nodeTemplate: {}` writes a tag for this label, with no `learn` list that names it.
pub(crate) fn is_tagged_by_default(node: &RealNode, label: &Fact<&str>) -> bool {
    match label.source {
        FactSource::Eks | FactSource::AddedByEks | FactSource::UserData | FactSource::Script => {
            true
        }
        FactSource::Learned => is_windows_label(label.name) && node.facts.is_windows(),
        FactSource::Image => is_windows_label(label.name) && label.value != rules::ASSUMED_OS,
        // The autoscaler works nearly all of these out by itself.
        FactSource::Platform => false,
        FactSource::Shared | FactSource::Derived => false,
    }
}

fn gather_labels(facts: GroupFacts<'_>) -> Facts<'_, &str> {
    let mut labels = Facts::new();
    for (name, value) in &facts.group.labels {
        if !misleads_autoscaler(name) {
            labels.add(FactSource::Eks, name, value.as_str());
        }
    }
    if let Ok(user_data) = facts.own_user_data() {
        for (name, value) in &user_data.labels {
            if !misleads_autoscaler(name)
                && !is_contradicted(facts, TemplateTagKind::Label, name, value)
            {
                labels.add(FactSource::UserData, name, value);
            }
        }
    }
    if let Some(learned) = facts.learned() {
        for (name, value) in &learned.labels {
            labels.add(FactSource::Learned, name, value);
        }
    }
    for (source, name, value) in expected_labels(facts) {
        if !misleads_autoscaler(name)
            && !is_contradicted(facts, TemplateTagKind::Label, name, value)
            && facts.group.label(name).is_none()
        {
            labels.add(source, name, value);
        }
    }
    for name in [keys::NODE_GROUP_LABEL, keys::CAPACITY_TYPE_LABEL] {
        if let Some(value) = facts.group.label(name) {
            labels.add(FactSource::AddedByEks, name, value);
        }
    }
    for (name, value) in derived_labels::from_ec2(facts) {
        labels.add(FactSource::Platform, name, value);
    }
    for (name, value) in image::labels(facts.group) {
        labels.add(FactSource::Image, name, value);
    }
    for (name, older_name) in OLDER_NAMES {
        if let Some(value) = labels.best(name).map(|fact| fact.value) {
            labels.add(FactSource::Platform, older_name, value);
        }
    }
    labels
}

/// The labels that are likely and not certain, the better source first.
fn expected_labels(facts: GroupFacts<'_>) -> Vec<(FactSource, &str, &str)> {
    let mut labels = Vec::new();
    if let Ok(user_data) = facts.own_user_data() {
        for (name, value) in &user_data.script_labels {
            labels.push((FactSource::Script, name.as_str(), value.as_str()));
        }
    }
    for (name, value) in facts.state.shared.iter().flat_map(|copy| &copy.labels) {
        labels.push((FactSource::Shared, name, value));
    }
    for (name, value) in derived_labels::unknown_to_autoscaler(facts) {
        labels.push((FactSource::Derived, name, value));
    }
    labels
}

/// Whether nodes are known to lose this taint, by its name or because they were seen without it.
pub(super) fn is_removed_at_startup(facts: GroupFacts, taint: &Taint) -> bool {
    is_startup_taint(&taint.key) || is_taint_contradicted(facts, taint)
}

fn gather_taints(facts: GroupFacts<'_>) -> Facts<'_, Taint> {
    let mut taints = Facts::new();
    for taint in strictest_taints(&facts.group.taints) {
        if !is_removed_at_startup(facts, taint) {
            taints.add(FactSource::Eks, &taint.key, taint.clone());
        }
    }
    // Many taints in user data are removed at start-up, so one counts only once a node has kept it.
    let was_kept = |taint: &&Taint| {
        facts.learned_taint(&taint.key).as_ref() == Some(*taint)
            && !is_removed_at_startup(facts, taint)
    };
    let user_data = facts.own_user_data().ok();
    for taint in user_data
        .iter()
        .flat_map(|it| strictest_taints(&it.taints))
        .filter(was_kept)
    {
        taints.add(FactSource::UserData, &taint.key, taint.clone());
    }
    if let Some(learned) = facts.learned() {
        for (key, stored) in &learned.taints {
            if let Some(taint) = parse_taint(key, stored)
                && !is_removed_at_startup(facts, &taint)
            {
                taints.add(FactSource::Learned, key, taint);
            }
        }
    }
    for taint in user_data
        .iter()
        .flat_map(|it| &it.script_taints)
        .filter(was_kept)
    {
        taints.add(FactSource::Script, &taint.key, taint.clone());
    }
    taints
}

fn gather_amounts(facts: GroupFacts<'_>, derived_storage: Option<Estimate>) -> Facts<'_, Estimate> {
    let mut amounts = Facts::new();
    for (name, amount) in largest_amounts(facts.learned_amount_sets()) {
        amounts.add(FactSource::Learned, name, Estimate::Is(amount));
    }
    for (name, estimate) in similar_groups::borrowed_amounts(facts, derived_storage.is_some()) {
        amounts.add(FactSource::Shared, name, estimate);
    }
    if let Some(estimate) = derived_storage {
        amounts.add(FactSource::Derived, STORAGE, estimate);
    }
    for (name, estimate) in derived_amounts::all(facts) {
        amounts.add(FactSource::Derived, name, estimate);
    }
    amounts
}
