//! One node group with its ASG, its nodes and its state, and how AWS and the API server answer for
//! them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodegroup_tagger_core::{
    api::{NodeGroupTagState, ResourceKind, StateSpec, StateStatus, Tag},
    inventory::{Asg, Group, Node, Observed, Resource, Tags, Texts},
    report::{Change, OptionalRead, Problem, Reason},
};

/// `…` stands for the start of the node-template keys.
pub fn key(short: &str) -> String {
    short.replace('…', "k8s.io/cluster-autoscaler/node-template")
}

pub fn tag(value: &str, propagate: bool) -> Tag {
    Tag {
        value: value.to_owned(),
        propagate,
    }
}

pub fn map<const N: usize, T: FromIterator<(String, String)>>(pairs: [(&str, &str); N]) -> T {
    pairs
        .into_iter()
        .map(|(name, value)| (key(name), value.to_owned()))
        .collect()
}

pub fn problem(reason: Reason) -> Problem {
    Problem::new(reason, "it failed")
}

/// What lastingly ails a site.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ailment {
    #[default]
    None,
    Unreadable,
    /// EKS does not list it, and its ASG is there.
    Unlisted,
    Gone,
    EveryWriteIsDenied,
    EveryWriteHangs,
    StateIsUnwritable,
    StateWritesHang,
}

#[derive(Clone, Default)]
pub struct Site {
    pub group: Group,
    pub asg: Asg,
    pub nodes: Vec<Node>,
    pub state: Option<StateSpec>,
    pub status: Option<StateStatus>,
    /// The name and labels that its state was last stored with.
    pub(super) state_metadata: ObjectMeta,
    last_version: RefCell<(u64, Option<StateSpec>)>,
    pub ailment: Ailment,
    /// AWS denies any call that holds one of these.
    pub denied_keys: BTreeSet<String>,
    /// Every write to the ASG that AWS took.
    pub calls: Vec<Vec<Change>>,
    /// The keys of every write to the ASG or its resources, taken or not.
    pub attempts: Vec<Vec<String>>,
    /// How many times the controller has tried to write its state.
    pub state_writes: usize,
}

impl Site {
    /// A managed group whose ASG has the five tags from EKS.
    pub fn new(name: &str) -> Self {
        let from_eks = [
            ("eks:cluster-name", "prod"),
            ("eks:nodegroup-name", name),
            ("kubernetes.io/cluster/prod", "owned"),
            ("k8s.io/cluster-autoscaler/enabled", "true"),
            ("k8s.io/cluster-autoscaler/prod", "owned"),
        ];
        let tags = from_eks
            .into_iter()
            .map(|(key, value)| (key.to_owned(), tag(value, true)))
            .collect();
        Self {
            group: Group {
                name: name.to_owned(),
                instance_types: vec!["m5.large".to_owned()],
                ami_type: "AL2023_x86_64_STANDARD".to_owned(),
                capacity_type: Some("ON_DEMAND".to_owned()),
                disk_gib: Some(20),
                ..Group::default()
            },
            asg: Asg {
                name: format!("eks-{name}-1"),
                arn: format!("arn:{name}"),
                tags,
                max_size: 10,
                zones: vec!["eu-west-1a".to_owned()],
                ..Asg::default()
            },
            ..Self::default()
        }
    }

    pub fn tag(&self, short: &str) -> Option<&str> {
        self.asg.tags.get(&key(short)).map(|tag| tag.value.as_str())
    }

    #[track_caller]
    pub fn stored(&self) -> &StateSpec {
        self.state.as_ref().expect("there is a state")
    }

    #[track_caller]
    pub fn shown(&self) -> &StateStatus {
        self.status.as_ref().expect("the state has a status")
    }

    /// Its nodes, as the cluster has them.
    pub(super) fn registered_nodes(&self) -> impl Iterator<Item = Node> {
        let registered = |(n, node): (usize, &Node)| Node {
            instance_id: node
                .instance_id
                .clone()
                .or(Some(self.instance_id(n).into())),
            ..node.clone()
        };
        self.nodes.iter().enumerate().map(registered)
    }

    fn instance_id(&self, n: usize) -> String {
        format!("i-{}-{n}", self.asg.name)
    }

    pub(super) fn observe(&self, tags: &Tags, now: Instant) -> Option<Observed> {
        let (group, mut asg) = (
            Arc::new(self.group.clone()),
            Asg {
                tags: tags.clone(),
                ..self.asg.clone()
            },
        );
        asg.instance_ids =
            OptionalRead::Done((0..self.nodes.len()).map(|n| self.instance_id(n)).collect());
        asg.resources.read_began = Some(now);
        match self.ailment {
            Ailment::Unlisted | Ailment::Gone => None,
            Ailment::Unreadable => Some(Observed::Unreadable {
                name: group.name.clone(),
                last_known: Some(group),
                problem: problem(Reason::AwsError),
            }),
            _ => Some(Observed::Read { group, asg }),
        }
    }

    /// It follows the content, so that a test may change a state behind the controller's back.
    fn version(&self) -> Option<String> {
        let mut last = self.last_version.borrow_mut();
        if last.1 != self.state {
            *last = (last.0 + 1, self.state.clone());
        }
        self.state.as_ref().map(|_| last.0.to_string())
    }
    pub(super) fn object(&self) -> Option<NodeGroupTagState> {
        let spec = self.state.clone()?;
        let mut metadata = self.state_metadata.clone();
        metadata
            .name
            .get_or_insert_with(|| self.asg.id().state_name(&spec.node_group));
        metadata.resource_version = self.version();
        Some(NodeGroupTagState {
            metadata,
            spec,
            status: self.status.clone(),
        })
    }

    pub(super) fn has_version(&self, metadata: &ObjectMeta) -> bool {
        self.version() == metadata.resource_version
    }

    pub(super) fn would_overflow(&self, changes: &[Change]) -> bool {
        let added = changes
            .iter()
            .filter(|it| it.want.is_some() && !self.asg.tags.contains_key(&it.key))
            .count();
        added > 0
            && self
                .asg
                .tags
                .keys()
                .filter(|key| !key.starts_with("aws:"))
                .count()
                + added
                > 50
    }

    /// Adds an instance with these tags, and a volume with none.
    pub fn launch_instance(&mut self, tags: &BTreeMap<String, String>) {
        let kinds = [
            (ResourceKind::Instances, tags),
            (ResourceKind::Volumes, &BTreeMap::new()),
        ];
        for (kind, tags) in kinds {
            let of_kind = self
                .asg
                .resources
                .by_kind
                .entry(kind)
                .or_insert(Ok(Arc::default()));
            let resources = Arc::make_mut(of_kind.as_mut().unwrap());
            resources.push(Resource {
                id: format!("{kind:?}-{}", resources.len()),
                tags: Texts::default().pairs(tags),
            });
        }
    }

    pub fn resources(&self, kind: ResourceKind) -> &[Resource] {
        self.asg.resources.by_kind[&kind].as_ref().unwrap()
    }

    pub fn tag_resources(&mut self, ids: &[String], tags: &BTreeMap<String, String>) {
        let all = self
            .asg
            .resources
            .by_kind
            .values_mut()
            .flatten()
            .flat_map(|all| Arc::make_mut(all).iter_mut());
        for it in all.filter(|it| ids.contains(&it.id)) {
            it.tags = it.tags.merged(&Texts::default().pairs(tags));
        }
    }
}
