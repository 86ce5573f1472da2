//! The cluster's nodes, each cut down to what learning needs as soon as it is parsed.

use std::{
    collections::{BTreeMap, HashSet},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
    runtime::watcher::{Config, Event},
};
use nodegroup_tagger_core::{
    api::Taint,
    inventory::{Node, Nodes, Texts, parse_effect, strictest_taints},
    report::{Problem, Read},
};
use serde::Deserialize;
use tokio::sync::watch;

use super::{
    calls::{self, ApiFailure},
    watching::{self, WatchHealth},
};

/// The nodes as the watch has last seen them.
#[derive(Default)]
pub struct WatchedNodes {
    by_name: BTreeMap<String, Arc<Node>>,
    pub health: WatchHealth,
}

impl WatchedNodes {
    pub fn read(&self) -> Read<Nodes> {
        if let Some(problem) = self.health.problem() {
            return Err(problem.clone());
        }
        if !self.health.is_listed() {
            return Err(Problem::unread("The nodes"));
        }
        Ok(self.by_name.values().cloned().collect())
    }
}

/// A node as the API server sends it, without the list of images, which is most of its size.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = v1::Node)]
#[serde(default)]
struct WireNode {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    taints: Vec<WireTaint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WireTaint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: BTreeMap<String, String>,
    capacity: BTreeMap<String, String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    /// This is text, because one kubelet's invalid time must not fail the whole list.
    last_transition_time: Option<String>,
}

impl WireNode {
    fn cut_down(&self, texts: &mut Texts) -> Arc<Node> {
        let created = self.metadata.creation_timestamp.as_ref();
        let is_cordoned_or_deleted =
            self.spec.unschedulable || self.metadata.deletion_timestamp.is_some();
        let ready = self.ready_condition();
        let usable = ready.filter(|_| !is_cordoned_or_deleted);
        let ready_since = usable.and_then(|it| it.last_transition_time.as_deref());
        let ready_since = ready_since.map(str::parse::<Timestamp>);
        Arc::new(Node {
            name: self.name_any().into(),
            instance_id: self.instance_id().map(Box::from),
            created: created.map(|time| time.0).unwrap_or_default(),
            has_invalid_ready_time: matches!(ready_since, Some(Err(_))),
            ready_since: ready_since.and_then(Result::ok),
            is_ready: ready.is_some(),
            labels: texts.pairs(self.labels()),
            taints: self.taints(),
            allocatable: texts.pairs(&self.status.allocatable),
            capacity: texts.pairs(&self.status.capacity),
        })
    }

    /// The provider id has the form `aws:///ZONE/INSTANCE`.
    fn instance_id(&self) -> Option<&str> {
        let path = self.spec.provider_id.strip_prefix("aws://")?;
        path.rsplit('/').next()
    }

    fn ready_condition(&self) -> Option<&Condition> {
        let mut conditions = self.status.conditions.iter();
        conditions.find(|it| it.r#type == "Ready" && it.status == "True")
    }

    fn taints(&self) -> Vec<Taint> {
        let mut taints = Vec::new();
        for taint in &self.spec.taints {
            if let Some(effect) = parse_effect(&taint.effect) {
                taints.push(Taint {
                    key: taint.key.clone(),
                    value: taint.value.clone(),
                    effect,
                });
            }
        }
        strictest_taints(&taints).into_iter().cloned().collect()
    }
}

pub async fn list(client: &Client) -> Result<Nodes, ApiFailure> {
    let api = Api::<WireNode>::all(client.clone());
    let mut texts = Texts::default();
    let cut_down = |node: WireNode| node.cut_down(&mut texts);
    let nodes = calls::list(&api, ListParams::default(), cut_down).await?;
    Ok(nodes.into_iter().collect())
}

/// Keeps `nodes` current. Their receivers are notified only when the first list fails or succeeds,
/// because a change to a node must not start a pass.
pub async fn keep_current(client: &Client, nodes: watch::Sender<WatchedNodes>) {
    let api = Api::<WireNode>::all(client.clone());
    let mut events = pin!(watching::watch(api, Config::default(), "nodes"));
    let mut updater = Updater::default();
    while let Some(event) = events.next().await {
        nodes.send_if_modified(|nodes| {
            let before = (nodes.health.is_listed(), nodes.health.has_answer());
            updater.apply(event, nodes);
            (nodes.health.is_listed(), nodes.health.has_answer()) != before
        });
    }
}

/// Applies the watch's events. A new list updates the nodes in place, so that they are never held
/// in memory twice.
#[derive(Default)]
struct Updater {
    texts: Texts,
    /// The names that the list in progress has had so far.
    listed_names: HashSet<String>,
}

impl Updater {
    fn apply(&mut self, event: Read<Event<WireNode>>, nodes: &mut WatchedNodes) {
        match event {
            Ok(Event::Init) => self.listed_names.clear(),
            Ok(Event::InitApply(node)) => {
                self.listed_names.insert(node.name_any());
                self.store(&node, nodes);
            }
            Ok(Event::InitDone) => {
                let listed_names = std::mem::take(&mut self.listed_names);
                nodes.by_name.retain(|name, _| listed_names.contains(name));
                nodes.health.list_was_completed();
            }
            Ok(Event::Apply(node)) => self.store(&node, nodes),
            Ok(Event::Delete(node)) => {
                nodes.by_name.remove(&node.name_any());
            }
            Err(problem) => nodes.health.failed(problem),
        }
    }

    fn store(&mut self, node: &WireNode, nodes: &mut WatchedNodes) {
        let cut_down = node.cut_down(&mut self.texts);
        nodes.by_name.insert(node.name_any(), cut_down);
    }
}
