//! The cluster's nodes, each cut down to what learning needs as soon as it is parsed.

use std::{
    collections::{BTreeMap, HashSet},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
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
    inventory::{Node, Nodes, Texts, taint_values},
    report::{Problem, Read},
};
use serde::Deserialize;
use tokio::sync::watch;

use super::{
    calls::{self, ApiFailure},
    watching,
};

/// A watch that cannot start fails again well within this time.
const FAILURE_LASTS: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct WatchedNodes {
    by_name: BTreeMap<String, Arc<Node>>,
    is_listed: bool,
    failure: Option<(Problem, Instant)>,
}

impl WatchedNodes {
    pub fn has_answer(&self) -> bool {
        self.is_listed || self.failure.is_some()
    }

    pub fn read(&self) -> Read<Nodes> {
        match &self.failure {
            Some((problem, at)) if !self.is_listed || at.elapsed() < FAILURE_LASTS => {
                Err(problem.clone())
            }
            _ if self.is_listed => Ok(self.by_name.values().cloned().collect()),
            _ => Err(Problem::unread("The nodes")),
        }
    }
}

/// Leaves out the images, which are most of a node.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = v1::Node)]
#[serde(default)]
struct Wire {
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
    /// Text, since a kubelet may write a time that does not parse, and that must not fail the whole list.
    last_transition_time: Option<String>,
}

impl Wire {
    fn cut_down(self, texts: &mut Texts) -> (String, Arc<Node>) {
        let Self {
            metadata,
            spec,
            status,
        } = &self;
        let ready = status
            .conditions
            .iter()
            .find(|it| it.r#type == "Ready" && it.status == "True");
        let ready = ready.filter(|_| !spec.unschedulable && metadata.deletion_timestamp.is_none());
        let ready_since = ready
            .and_then(|it| it.last_transition_time.as_deref())
            .map(str::parse::<Timestamp>);
        let taint = |taint: &WireTaint| {
            let effect = serde_json::from_value(taint.effect.as_str().into()).ok()?;
            Some(Taint {
                key: taint.key.clone(),
                value: taint.value.clone(),
                effect,
            })
        };
        let node = Node {
            instance_id: spec
                .provider_id
                .strip_prefix("aws://")
                .and_then(|id| id.rsplit('/').next())
                .map(Into::into),
            created: metadata
                .creation_timestamp
                .as_ref()
                .map(|time| time.0)
                .unwrap_or_default(),
            name: self.name_any().into(),
            is_garbled: matches!(ready_since, Some(Err(_))),
            ready_since: ready_since.and_then(Result::ok),
            labels: texts.pairs(self.labels()),
            taints: texts.pairs(&taint_values(
                &spec.taints.iter().filter_map(taint).collect::<Vec<_>>(),
            )),
            allocatable: texts.pairs(&status.allocatable),
            capacity: texts.pairs(&status.capacity),
        };
        (self.name_any(), Arc::new(node))
    }
}

pub async fn list(client: &Client) -> Result<Nodes, ApiFailure> {
    let mut texts = Texts::default();
    let nodes = calls::list(
        &Api::all(client.clone()),
        ListParams::default(),
        |node: Wire| node.cut_down(&mut texts),
    )
    .await?;
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}

/// Keeps `nodes` current. It wakes their receivers only with the first list, or its failure: no node starts a pass.
pub async fn keep_current(client: &Client, nodes: watch::Sender<WatchedNodes>) {
    let mut events = pin!(watching::watch(
        Api::<Wire>::all(client.clone()),
        Config::default(),
        "nodes"
    ));
    let (mut texts, mut listed) = (Texts::default(), HashSet::new());
    while let Some(event) = events.next().await {
        nodes.send_if_modified(|nodes| {
            let before = (nodes.is_listed, nodes.has_answer());
            // A later list updates in place, so that the nodes are never held twice.
            match event {
                Err(problem) => nodes.failure = Some((problem, Instant::now())),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(node)) => {
                    listed.insert(node.name_any());
                    nodes.by_name.extend([node.cut_down(&mut texts)]);
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    nodes.by_name.retain(|name, _| listed.contains(name));
                    (nodes.is_listed, nodes.failure) = (true, None);
                }
                Ok(Event::Apply(node)) => nodes.by_name.extend([node.cut_down(&mut texts)]),
                Ok(Event::Delete(node)) => drop(nodes.by_name.remove(&node.name_any())),
            }
            before != (nodes.is_listed, nodes.has_answer())
        });
    }
}
