//! The pods that the scheduler has found no node for.
//!
//! A pod's environment and commands may hold secrets. They are skipped as the pod is parsed, and
//! only its scheduling needs are kept.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream::LocalBoxStream};
use k8s_openapi::{
    api::core::v1::{self, NodeAffinity, PodSpec, ResourceRequirements, Toleration},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
    runtime::watcher::{Config, Event},
};
use nodegroup_tagger_core::{
    inventory::pod::{PendingPodIndex, PendingPods, PodNeeds},
    report::{OptionalRead, Read},
};
use serde::Deserialize;

use super::{
    calls::{self, ApiFailure},
    watching::{self, WatchHealth},
};

/// The API server reports a pod as deleted once it has a node.
const WITHOUT_A_NODE: &str = "spec.nodeName=,status.phase=Pending";

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = v1::Pod)]
#[serde(default)]
struct WirePod {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Affinity,
    tolerations: Option<Vec<Toleration>>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Option<ResourceRequirements>,
    overhead: Option<BTreeMap<String, Quantity>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Option<ResourceRequirements>,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl WirePod {
    /// Whether the autoscaler would look for a node for this pod.
    fn needs_a_new_node(&self) -> bool {
        let is_unschedulable = |it: &Condition| {
            it.r#type == "PodScheduled" && it.status == "False" && it.reason == "Unschedulable"
        };
        waits_for_new_node(&self.metadata) && self.status.conditions.iter().any(is_unschedulable)
    }

    /// Returns the pod's kind if that is new.
    fn put_in(self, index: &mut PendingPodIndex) -> Option<Arc<PodNeeds>> {
        let uid = self.uid().unwrap_or_default();
        if !self.needs_a_new_node() {
            index.remove(&uid);
            return None;
        }
        index.put(uid, PodNeeds::of(&self.spec.into()))
    }
}

/// A DaemonSet's pod is meant for a node that exists already.
pub fn waits_for_new_node(pod: &ObjectMeta) -> bool {
    let mut owners = pod.owner_references.iter().flatten();
    pod.deletion_timestamp.is_none() && owners.all(|owner| owner.kind != "DaemonSet")
}

impl From<Spec> for PodSpec {
    fn from(spec: Spec) -> Self {
        let container = |it: Container| v1::Container {
            resources: it.resources,
            restart_policy: it.restart_policy,
            ..v1::Container::default()
        };
        Self {
            node_selector: spec.node_selector,
            affinity: Some(v1::Affinity {
                node_affinity: spec.affinity.node_affinity,
                ..v1::Affinity::default()
            }),
            tolerations: spec.tolerations,
            init_containers: Some(spec.init_containers.into_iter().map(container).collect()),
            containers: spec.containers.into_iter().map(container).collect(),
            resources: spec.resources,
            overhead: spec.overhead,
            ..Self::default()
        }
    }
}

pub async fn list(client: &Client) -> Result<PendingPods, ApiFailure> {
    let api = Api::<WirePod>::all(client.clone());
    let parameters = ListParams::default().fields(WITHOUT_A_NODE);
    let mut index = PendingPodIndex::default();
    calls::list(&api, parameters, |pod| drop(pod.put_in(&mut index))).await?;
    Ok(index.kinds())
}

/// What the control loop must hear of.
pub enum PodNews {
    /// The first list has succeeded or failed, or has succeeded after failing.
    Listed,
    NewKind(Arc<PodNeeds>),
}

/// Dropping this ends the watch.
pub struct PodWatch {
    events: LocalBoxStream<'static, Read<Event<WirePod>>>,
    index: PendingPodIndex,
    /// The uids that the list in progress has had so far.
    listed: HashSet<String>,
    pub health: WatchHealth,
}

impl PodWatch {
    /// Nothing happens until [`Self::next_news`] is awaited.
    pub fn new(client: &Client) -> Self {
        let api = Api::<WirePod>::all(client.clone());
        let config = Config::default().fields(WITHOUT_A_NODE);
        let cost = "labels that pending pods ask for get no tag";
        Self {
            events: watching::watch_if_allowed(api, config, "pods", cost).boxed_local(),
            index: PendingPodIndex::default(),
            listed: HashSet::new(),
            health: WatchHealth::default(),
        }
    }

    pub fn read(&self) -> OptionalRead<PendingPods> {
        match self.health.problem() {
            Some(problem) => OptionalRead::Failed(problem.clone()),
            None if self.health.is_listed() => OptionalRead::Done(self.index.kinds()),
            None => OptionalRead::Skipped,
        }
    }

    /// Keeps the watch going until there is news. It is safe to cancel.
    pub async fn next_news(&mut self) -> Option<PodNews> {
        loop {
            let event = self.events.next().await?;
            let before = (self.health.is_listed(), self.health.has_answer());
            let new_kind = self.apply(event);
            if (self.health.is_listed(), self.health.has_answer()) != before {
                return Some(PodNews::Listed);
            }
            if let Some(kind) = new_kind.filter(|_| self.health.is_listed()) {
                return Some(PodNews::NewKind(kind));
            }
        }
    }

    fn apply(&mut self, event: Read<Event<WirePod>>) -> Option<Arc<PodNeeds>> {
        match event {
            Ok(Event::Init) => self.listed.clear(),
            Ok(Event::InitApply(pod)) => {
                self.listed.extend(pod.uid());
                return pod.put_in(&mut self.index);
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut self.listed);
                self.index.retain(|uid| listed.contains(uid));
                self.health.list_was_completed();
            }
            Ok(Event::Apply(pod)) => return pod.put_in(&mut self.index),
            Ok(Event::Delete(pod)) => self.index.remove(&pod.uid().unwrap_or_default()),
            Err(problem) => self.health.failed(problem),
        }
        None
    }
}
