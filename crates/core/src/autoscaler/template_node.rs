//! The node that Cluster Autoscaler assumes a group would get.
//!
//! It starts from the instance type, applies the ASG's tags as they are now, and then applies what
//! it reads from EKS. If the group has a running node, it copies that node instead, and takes only
//! the resources that the copy lacks from the rest.

use std::collections::BTreeMap;

use super::{
    derived_labels::{self, NEW_HOSTNAME},
    names::{ARCH, CPU, HOSTNAME, MEMORY, OS, PODS},
    rules,
    settings::AutoscalerSettings,
};
use crate::{
    api::{GroupKind, Taint},
    inventory::{
        Amount, Group, GroupFacts, INSTANCE_TYPE_LABELS, InstanceType, NVIDIA_GPU, Node,
        TemplateTagKind, UnnamedType, parse_taint,
    },
    report::Problem,
};

/// Where the autoscaler has a label, taint or amount from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The instance type, the ASG's first zone, or what it assumes of any node.
    Default,
    AsgTag,
    NodeGroupTag,
    Eks,
    RunningNode,
}

#[derive(Clone, Debug)]
pub struct Assumed<T> {
    pub value: T,
    pub origin: Origin,
}

/// Why the labels and amounts that follow from the instance type are not known.
#[derive(Clone, Debug)]
pub(crate) enum UnknownType {
    NotRead(Problem),
    LaunchConfiguration,
    Requirements,
    /// The group names no type, or one that EC2 does not know.
    NotInEc2,
}

#[derive(Clone, Debug, Default)]
pub struct TemplateNode {
    labels: BTreeMap<String, Assumed<String>>,
    pub taints: Vec<Assumed<Taint>>,
    amounts: BTreeMap<String, Assumed<Amount>>,
    /// The name of the running node that this is a copy of, if it is one.
    pub copy_of: Option<String>,
    unknown_type: Option<UnknownType>,
}

impl TemplateNode {
    /// If the group's nodes were not read, this is the node that the autoscaler assumes at zero.
    pub(crate) fn new(facts: GroupFacts, settings: &AutoscalerSettings) -> Self {
        let mut node = Self::from_asg(facts);
        if settings.reads_node_groups() && node.leads_to_group(facts) {
            node.apply_node_group(facts.group, settings);
        }
        node.finish(facts, settings)
    }

    /// The node that the autoscaler assumes if its IAM role may not describe node groups.
    pub(crate) fn without_eks(facts: GroupFacts, settings: &AutoscalerSettings) -> Self {
        Self::from_asg(facts).finish(facts, settings)
    }

    fn finish(mut self, facts: GroupFacts, settings: &AutoscalerSettings) -> Self {
        let nodes = facts.nodes.unwrap_or_default();
        if let Some(running) = nodes.iter().find(|node| node.ready_since.is_some()) {
            let mut copy = Self::copy(running);
            if settings.adds_resources_to_copies() {
                copy.add_missing_amounts(self);
            }
            self = copy;
        } else {
            self.copy_labels_to_older_names();
            if settings.labels_template_nodes() {
                self.set_label(rules::TEMPLATE_NODE_LABEL, "true", Origin::Default);
            }
        }
        self.taints
            .retain(|it| !settings.ignores_taint(&it.value.key));
        self
    }

    fn add_missing_amounts(&mut self, at_zero: Self) {
        for (name, amount) in at_zero.amounts {
            if !amount.value.is_zero() {
                self.amounts.entry(name).or_insert(amount);
            }
        }
    }

    fn copy_labels_to_older_names(&mut self) {
        for [name, older_name] in rules::COPIED_LABELS {
            if let Some(label) = self.labels.get(name) {
                self.labels.insert(older_name.to_owned(), label.clone());
            }
        }
    }

    /// The label whose tag decides the value of this one. For most labels that is the label itself.
    pub(crate) fn deciding_label<'n>(&self, name: &'n str) -> &'n str {
        for [current_name, older_name] in rules::COPIED_LABELS {
            if name == older_name && self.copy_of.is_none() {
                return current_name;
            }
        }
        name
    }

    fn copy(running: &Node) -> Self {
        let mut node = Self {
            copy_of: Some(running.name.to_string()),
            ..Self::default()
        };
        for (name, value) in running.labels.iter() {
            node.set_label(name, value, Origin::RunningNode);
        }
        node.set_label(HOSTNAME, NEW_HOSTNAME, Origin::Default);
        for taint in &running.taints {
            node.add_taint(taint.clone(), Origin::RunningNode);
        }
        for (name, text) in running.allocatable.iter() {
            node.set_amount_if_valid(name, text, Origin::RunningNode);
        }
        node
    }

    fn from_asg(facts: GroupFacts) -> Self {
        let mut node = Self::default();
        for (name, value) in derived_labels::from_ec2(facts) {
            node.set_label(name, value, Origin::Default);
        }
        node.set_label(OS, rules::ASSUMED_OS, Origin::Default);
        node.set_amount(PODS, Amount::whole(rules::ASSUMED_PODS), Origin::Default);
        match facts.assumed_type() {
            Ok(Some(instance_type)) => node.apply_instance_type(instance_type),
            Ok(None) => node.apply_unnamed_type(facts.asg.unnamed_type.as_ref()),
            Err(problem) => node.unknown_type = Some(UnknownType::NotRead(problem.clone())),
        }
        for (key, tag) in facts.tags.iter() {
            node.apply_asg_tag(key, &tag.value);
        }
        node
    }

    /// The autoscaler takes all of the type's CPU and memory to be allocatable.
    fn apply_instance_type(&mut self, instance_type: &InstanceType) {
        let amounts = [
            (CPU, Amount::whole(instance_type.cpus)),
            (MEMORY, Amount::mebibytes(instance_type.memory_mib)),
            (
                NVIDIA_GPU,
                Amount::whole(rules::counted_gpus(instance_type)),
            ),
        ];
        for (name, amount) in amounts {
            self.set_amount(name, amount, Origin::Default);
        }
    }

    /// Of instance requirements, the autoscaler takes the minimums.
    fn apply_unnamed_type(&mut self, unnamed_type: Option<&UnnamedType>) {
        self.unknown_type = Some(match unnamed_type {
            Some(&UnnamedType::Requirements {
                cpus,
                memory_mib,
                nvidia_gpus,
            }) => {
                self.set_amount(CPU, Amount::whole(cpus), Origin::Default);
                self.set_amount(MEMORY, Amount::mebibytes(memory_mib), Origin::Default);
                self.set_amount(NVIDIA_GPU, Amount::whole(nvidia_gpus), Origin::Default);
                UnknownType::Requirements
            }
            Some(UnnamedType::LaunchConfiguration) => UnknownType::LaunchConfiguration,
            None => UnknownType::NotInEc2,
        });
    }

    /// The autoscaler ignores a tag whose value does not parse.
    fn apply_asg_tag(&mut self, key: &str, value: &str) {
        match rules::described_by_tag(key) {
            Some((TemplateTagKind::Label, name)) => self.set_label(name, value, Origin::AsgTag),
            Some((TemplateTagKind::Taint, name)) => {
                if let Some(taint) = parse_taint(name, value) {
                    self.add_taint(taint, Origin::AsgTag);
                }
            }
            Some((TemplateTagKind::Resource, name)) => {
                self.set_amount_if_valid(name, value, Origin::AsgTag);
            }
            None => {}
        }
    }

    /// Whether the labels so far send the autoscaler to this very node group in EKS.
    fn leads_to_group(&self, facts: GroupFacts) -> bool {
        facts.group.kind == GroupKind::Managed
            && self.label(rules::NODE_GROUP_NAME_LABEL) == Some(&facts.group.name)
            && self.label(rules::CLUSTER_NAME_LABEL) == Some(&facts.snapshot.cluster.name)
    }

    fn apply_node_group(&mut self, group: &Group, settings: &AutoscalerSettings) {
        for (name, value) in rules::overriding_labels(group) {
            self.set_label(name, value, Origin::Eks);
        }
        for (name, text) in rules::overriding_amounts(group) {
            self.set_amount_if_valid(name, text, Origin::NodeGroupTag);
        }
        if !settings.reads_node_group_taints() {
            return;
        }
        for taint in rules::taints_read_from_eks(group) {
            self.add_taint(taint.clone(), Origin::Eks);
        }
    }

    fn set_label(&mut self, name: &str, value: &str, origin: Origin) {
        let value = value.to_owned();
        self.labels
            .insert(name.to_owned(), Assumed { value, origin });
    }

    /// Taints add up: one from EKS does not replace a different one from a tag.
    fn add_taint(&mut self, value: Taint, origin: Origin) {
        self.taints.retain(|other| other.value != value);
        self.taints.push(Assumed { value, origin });
    }

    fn set_amount(&mut self, name: &str, value: Amount, origin: Origin) {
        self.amounts
            .insert(name.to_owned(), Assumed { value, origin });
    }

    fn set_amount_if_valid(&mut self, name: &str, text: &str, origin: Origin) {
        if let Some(amount) = Amount::parse(text) {
            self.set_amount(name, amount, origin);
        }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(|label| label.value.as_str())
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.labels.iter();
        labels.map(|(name, label)| (name.as_str(), label.value.as_str()))
    }

    pub fn amounts(&self) -> impl Iterator<Item = (&str, Amount)> {
        let amounts = self.amounts.iter();
        amounts.map(|(name, amount)| (name.as_str(), amount.value))
    }

    /// The autoscaler assumes none of a resource that it has not been told of.
    pub fn amount(&self, resource: &str) -> Amount {
        let assumed = self.amounts.get(resource);
        assumed.map(|amount| amount.value).unwrap_or_default()
    }

    pub(crate) fn label_origin(&self, name: &str) -> Origin {
        self.origin_of(self.labels.get(name))
    }

    pub(crate) fn amount_origin(&self, resource: &str) -> Origin {
        self.origin_of(self.amounts.get(resource))
    }

    /// What a copy lacks, it lacks because the running node does.
    fn origin_of<T>(&self, assumed: Option<&Assumed<T>>) -> Origin {
        match assumed {
            Some(assumed) => assumed.origin,
            None if self.copy_of.is_some() => Origin::RunningNode,
            None => Origin::Default,
        }
    }

    /// Why we do not know a label that the autoscaler takes from the instance type.
    pub(crate) fn problem_with_label(&self, name: &str) -> Option<&UnknownType> {
        let is_from_type = name == ARCH || INSTANCE_TYPE_LABELS.contains(&name);
        let is_missing = is_from_type && !self.labels.contains_key(name);
        self.unknown_type.as_ref().filter(|_| is_missing)
    }

    /// Why we do not know an amount that the autoscaler takes from the instance type.
    pub(crate) fn problem_with_amount(&self, resource: &str) -> Option<&UnknownType> {
        let is_from_type = matches!(resource, CPU | MEMORY | NVIDIA_GPU);
        let is_missing = is_from_type && !self.amounts.contains_key(resource);
        self.unknown_type.as_ref().filter(|_| is_missing)
    }

    /// What the autoscaler's own extra pod takes of the node. A copy gets no such pod.
    pub(crate) fn extra_pod_requests(&self) -> BTreeMap<String, Amount> {
        if self.copy_of.is_some() {
            return BTreeMap::new();
        }
        let requests = rules::extra_pod_requests();
        BTreeMap::from(requests.map(|(name, amount)| (name.to_owned(), amount)))
    }
}
