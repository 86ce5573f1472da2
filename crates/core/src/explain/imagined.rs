//! The node that Cluster Autoscaler imagines for a group, from its tags as they are now.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{requests::Amounts, selection::parse_taint, settings::AutoscalerSettings};
use crate::{
    api::{GroupKind, Tag, Taint},
    autoscaler::{ARCH, Launch, OS, ZONE_LABELS, label_of_image},
    inventory::{
        Amount, GroupFacts, NVIDIA_GPU, Node,
        keys::{self, Facet},
    },
    report::{Problem, Reason},
};

/// Where the autoscaler has a fact from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Origin {
    /// The instance type, the ASG's first zone, or what it assumes of any node.
    Assumed,
    AsgTag,
    NodeGroupTag,
    #[serde(rename = "EKS")]
    Eks,
    RunningNode,
}

#[derive(Clone, Debug, Default)]
pub struct ImaginedNode {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<(Taint, Origin)>,
    pub amounts: Amounts,
    /// Of the labels and amounts, by the key that a tag for each would have.
    origins: BTreeMap<String, Origin>,
    /// It is a copy of this node, which the autoscaler prefers to any tag.
    pub copy_of: Option<String>,
    /// Why what follows from the instance type is missing.
    pub(super) type_problem: Option<Problem>,
}

pub(super) const TYPE_LABELS: [&str; 2] = [
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
];
pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

/// The labels that every node of the group gets from EC2, for its first type and zone.
pub(super) fn labels_from_ec2(launch: Launch) -> BTreeMap<String, String> {
    let GroupFacts {
        group,
        asg,
        snapshot,
        ..
    } = launch.0;
    let arch = launch
        .instance_type()
        .ok()
        .flatten()
        .map(|it| if it.is_arm { "arm64" } else { "amd64" });
    let regions = [
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
    ]
    .map(|it| (it, Some(snapshot.cluster.region())));
    let labels = TYPE_LABELS
        .map(|name| (name, launch.type_name()))
        .into_iter()
        .chain(regions);
    let labels =
        labels.chain(ZONE_LABELS.map(|name| (name, asg.zones.first().map(String::as_str))));
    let labels = labels.chain([
        (ARCH, arch.or(label_of_image(group, ARCH))),
        (HOSTNAME, Some("(a new name)")),
    ]);
    labels
        .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
        .collect()
}

impl ImaginedNode {
    pub(super) fn new(
        facts: GroupFacts,
        settings: &AutoscalerSettings,
        may_read_eks: bool,
    ) -> Self {
        let mut node = match facts
            .nodes
            .unwrap_or_default()
            .iter()
            .find(|node| node.ready_since.is_some())
        {
            Some(running) => Self::copy(running),
            None => Self::from_tags(facts, settings, may_read_eks),
        };
        node.taints
            .retain(|(taint, _)| !settings.ignores_taint(&taint.key));
        node
    }

    fn copy(running: &Node) -> Self {
        let mut node = Self {
            copy_of: Some(running.name.to_string()),
            ..Self::default()
        };
        for facet in [Facet::Label, Facet::Taint, Facet::Resource] {
            for (name, value) in running.pairs(facet).iter() {
                node.set(facet, name, value, Origin::RunningNode);
            }
        }
        node.set(Facet::Label, HOSTNAME, "(a new name)", Origin::Assumed);
        node
    }

    fn from_tags(facts: GroupFacts, settings: &AutoscalerSettings, may_read_eks: bool) -> Self {
        let (launch, group) = (Launch(facts), facts.group);
        let mut node = Self {
            labels: labels_from_ec2(launch),
            ..Self::default()
        };
        node.labels.insert(OS.to_owned(), "linux".to_owned());
        node.amounts
            .insert("pods".to_owned(), Amount::whole(110u32));
        match launch.instance_type() {
            Ok(Some(it)) => {
                let amounts = [
                    ("cpu", Amount::whole(it.cpus)),
                    ("memory", Amount::mebibytes(it.memory_mib)),
                    (NVIDIA_GPU, Amount::whole(it.whole_nvidia_gpus)),
                ];
                node.amounts
                    .extend(amounts.map(|(name, amount)| (name.to_owned(), amount)));
            }
            Ok(None) => {
                node.type_problem = Some(Problem::new(
                    Reason::AwsError,
                    "the group names no type that EC2 knows.",
                ));
            }
            Err(problem) => node.type_problem = Some(problem.clone()),
        }
        for (key, Tag { value, .. }) in facts.tags.iter() {
            let of_eks = || {
                Some((
                    Facet::Label,
                    key.split("eks:").nth(1).filter(|name| !name.is_empty())?,
                ))
            };
            for (facet, name) in Facet::of(key).or_else(of_eks) {
                node.set(facet, name, value, Origin::AsgTag);
            }
        }

        // It asks EKS for the node group that these two labels name.
        let names = [
            ("nodegroup-name", &group.name),
            ("cluster-name", &facts.snapshot.cluster.name),
        ];
        if may_read_eks
            && settings.minor >= 24
            && group.kind == GroupKind::Managed
            && names
                .iter()
                .all(|(label, it)| node.labels.get(*label) == Some(it))
        {
            let names = group
                .labels
                .keys()
                .map(String::as_str)
                .chain([keys::NODE_GROUP_LABEL, keys::CAPACITY_TYPE_LABEL]);
            for (name, value) in names.filter_map(|name| Some((name, group.label(name)?))) {
                node.set(Facet::Label, name, value, Origin::Eks);
            }
            let taints = group
                .taints
                .iter()
                .filter(|taint| settings.minor >= 31 && !taint.value.is_empty());
            for taint in taints {
                node.taints.retain(|(other, _)| other != taint);
                node.taints.push((taint.clone(), Origin::Eks));
            }
            let amounts = group
                .misplaced_tags()
                .filter(|(facet, ..)| *facet == Facet::Resource);
            for (facet, name, value) in amounts {
                node.set(facet, name, value, Origin::NodeGroupTag);
            }
        }
        node
    }

    /// What does not parse is ignored, as the autoscaler does.
    fn set(&mut self, facet: Facet, name: &str, value: &str, origin: Origin) {
        match (facet, Amount::parse(value)) {
            (Facet::Label, _) => _ = self.labels.insert(name.to_owned(), value.to_owned()),
            (Facet::Resource, Some(amount)) => _ = self.amounts.insert(name.to_owned(), amount),
            (Facet::Resource, None) => return,
            (Facet::Taint, _) => {
                return self
                    .taints
                    .extend(parse_taint(name, value).map(|taint| (taint, origin)));
            }
        }
        self.origins.insert(facet.key(name), origin);
    }

    pub fn origin(&self, facet: Facet, name: &str) -> Origin {
        self.origins
            .get(&facet.key(name))
            .copied()
            .unwrap_or(if self.copy_of.is_some() {
                Origin::RunningNode
            } else {
                Origin::Assumed
            })
    }

    /// Why a label or amount is not known, if it would have come from the instance type.
    pub(super) fn problem_with(&self, facet: Facet, name: &str) -> Option<&Problem> {
        let is_missing = match facet {
            Facet::Resource => {
                ["cpu", "memory", NVIDIA_GPU].contains(&name) && !self.amounts.contains_key(name)
            }
            _ => (name == ARCH || TYPE_LABELS.contains(&name)) && !self.labels.contains_key(name),
        };
        self.type_problem.as_ref().filter(|_| is_missing)
    }

    /// ", from ...", for a message.
    pub(super) fn whence(&self, facet: Facet, name: &str, origin: Origin) -> String {
        let key = facet
            .key(name)
            .replace("k8s.io/cluster-autoscaler/node-template", "…");
        match origin {
            Origin::Assumed => String::new(),
            Origin::AsgTag => format!(", from the ASG's tag {key}"),
            Origin::NodeGroupTag => format!(", from the node group's own tag {key}"),
            Origin::Eks => ", from EKS".to_owned(),
            Origin::RunningNode => format!(
                ", from the running node {}",
                self.copy_of.as_deref().unwrap_or_default()
            ),
        }
    }
}
