//! Nodes and user data for a world, and what its node-template tags should be.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use nodegroup_tagger_core::{
    api::{Effect, Taint},
    inventory::{LaunchTemplate, Node, Pairs, Texts, UserData, parse_taint},
};

use super::{
    World,
    site::{key, map},
};

pub const TYPE: &str = "node.kubernetes.io/instance-type";
pub const STORAGE: &str = "…/resources/ephemeral-storage";
pub const CPU: &str = "…/resources/cpu";
pub const MEMORY: &str = "…/resources/memory";
pub const PODS: &str = "…/resources/pods";
pub const GPU: &str = "…/resources/nvidia.com/gpu";
pub const USUAL: &str = "autoscaler: {nodeTemplate: {}}";
pub const PRUNE: &str = "autoscaler: {nodeTemplate: {prune: true}}";

pub fn taint(key: &str, value: &str, effect: Effect) -> Taint {
    Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect,
    }
}

pub fn disks<const N: usize>(disks: [(&str, Option<u32>); N]) -> LaunchTemplate {
    LaunchTemplate {
        disks: disks.map(|(device, gib)| (device.to_owned(), gib)).into(),
        ..LaunchTemplate::default()
    }
}

pub fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Pairs {
    Texts::default().pairs(&map(pairs))
}

/// With the members of its spec, in YAML's flow style.
pub fn node_config(spec: &str) -> String {
    format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{{spec}}}\n")
}

/// Under the policy `zero`, with `nodeTemplate: {}`.
pub fn usual() -> World {
    let mut world = World::new();
    world.apply("zero", USUAL);
    world
}

impl World {
    pub fn of_types(&mut self, types: &[&str]) -> &mut Self {
        self.group.instance_types = types.iter().map(|name| (*name).to_owned()).collect();
        self
    }

    /// A g5.xlarge whose node group has the label that the autoscaler wants on GPU nodes.
    pub fn with_gpus(&mut self) -> &mut Self {
        let name = "k8s.amazonaws.com/accelerator";
        self.group.labels.insert(name.to_owned(), "a10g".to_owned());
        self.of_types(&["g5.xlarge"])
    }

    /// In a launch template of the user's, with a volume of 20 GiB.
    pub fn with_user_data(&mut self, text: &str) -> &mut Self {
        self.with_template(LaunchTemplate {
            user_data: UserData::parse(text.as_bytes()),
            ..disks([])
        })
    }

    /// As EKS's own launch template has it.
    pub fn with_max_pods(&mut self, pods: u32) -> &mut Self {
        let user_data = UserData::parse(
            node_config(&format!("kubelet: {{config: {{maxPods: {pods}}}}}")).as_bytes(),
        );
        self.asg.launch_template = Some(Ok(Arc::new(LaunchTemplate {
            user_data,
            ..disks([])
        })));
        self
    }

    /// A node of the group's first type that was made, and turned Ready, this long ago.
    pub fn node<const N: usize>(
        &mut self,
        minutes: u64,
        allocatable: [(&str, &str); N],
    ) -> &mut Node {
        let (created, labels) = (
            self.now() - Duration::from_secs(60 * minutes),
            pairs([(TYPE, &self.group.instance_types[0])]),
        );
        self.nodes.push_mut(Node {
            created,
            ready_since: Some(created),
            is_ready: true,
            labels,
            allocatable: pairs(allocatable),
            ..Node::default()
        })
    }

    /// Likewise, with more labels and these taints, each as `value:Effect`.
    pub fn node_with<const L: usize, const T: usize>(
        &mut self,
        minutes: u64,
        labels: [(&str, &str); L],
        taints: [(&str, &str); T],
    ) -> &mut Self {
        let node = self.node(minutes, []);
        node.labels = node.labels.merged(&pairs(labels));
        for (key, text) in taints {
            node.taints.push(parse_taint(key, text).unwrap());
        }
        self
    }

    pub fn at_zero(&mut self) -> &mut Self {
        self.settle().nodes.clear();
        self.restart();
        self.settle()
    }

    /// That the template tags of ours are these, and otherwise those of a plain 20 GiB group.
    #[track_caller]
    pub fn assert_template<const N: usize>(&mut self, expected: [(&str, &str); N]) {
        let mut all: BTreeMap<_, _> = map([
            ("…/label/eks.amazonaws.com/capacityType", "ON_DEMAND"),
            ("…/label/eks.amazonaws.com/nodegroup", "web"),
            (STORAGE, "17408Mi"),
        ]);
        all.append(&mut map(expected));
        let tags = self
            .settle()
            .asg
            .tags
            .iter()
            .filter(|(it, tag)| it.starts_with(&key("…")) && !tag.propagate);
        assert_eq!(
            tags.map(|(key, tag)| (key.clone(), tag.value.clone()))
                .collect::<BTreeMap<_, _>>(),
            all
        );
    }
}
