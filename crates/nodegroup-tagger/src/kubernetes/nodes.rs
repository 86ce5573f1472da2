//! The cluster's nodes, each cut down to what learning needs as soon as it is parsed.

use std::{
    collections::{BTreeMap, HashSet},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::ObjectMeta,
    runtime::watcher::{Config, Event},
};
use nodegroup_tagger_core::{
    api::Taint,
    inventory::{Node, Texts},
};
use serde::Deserialize;
use tokio::sync::watch;

use super::calls::{self, Failure};

/// By name.
pub type Nodes = BTreeMap<String, Arc<Node>>;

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
    taints: Vec<v1::Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: BTreeMap<String, String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Time>,
}

impl Wire {
    fn cut_down(self, texts: &mut Texts) -> (String, Arc<Node>) {
        let Self { metadata, spec, status } = &self;
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        let ready = ready.filter(|_| !spec.unschedulable && metadata.deletion_timestamp.is_none());
        let taint = |taint: &v1::Taint| {
            let effect = serde_json::from_value(taint.effect.as_str().into()).ok()?;
            Some(Taint { key: taint.key.clone(), value: taint.value.clone().unwrap_or_default(), effect })
        };
        let node = Node {
            instance_id: spec.provider_id.strip_prefix("aws://").and_then(|id| id.rsplit('/').next()).map(Into::into),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            ready_since: ready.and_then(|ready| Some(ready.last_transition_time.as_ref()?.0)),
            labels: texts.pairs(self.labels()),
            taints: texts.taints(&Vec::from_iter(spec.taints.iter().filter_map(taint))),
            allocatable: texts.pairs(&status.allocatable),
        };
        (self.name_any(), Arc::new(node))
    }
}

pub async fn list(client: &Client) -> Result<Nodes, Failure> {
    let mut texts = Texts::default();
    let nodes = calls::list(&Api::all(client.clone()), |node: Wire| node.cut_down(&mut texts)).await?;
    Ok(nodes.into_iter().collect())
}

/// Keeps `nodes` current, once they are all listed. It wakes its receivers only then: no node starts a pass.
pub async fn watch(client: &Client, nodes: watch::Sender<Option<Nodes>>) {
    let mut events = pin!(calls::watch(Api::<Wire>::all(client.clone()), Config::default(), "nodes"));
    let (mut texts, mut first, mut listed) = (Texts::default(), Nodes::new(), HashSet::new());
    while let Some(event) = events.next().await {
        nodes.send_if_modified(|published| {
            let (is_first_list, is_listed) = (published.is_none(), matches!(event, Event::InitDone));
            // A later list updates in place, so that the nodes are never held twice.
            let nodes = published.as_mut().unwrap_or(&mut first);
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(node) => {
                    listed.insert(node.name_any());
                    nodes.extend([node.cut_down(&mut texts)]);
                }
                Event::InitDone => {
                    let listed = std::mem::take(&mut listed);
                    nodes.retain(|name, _| listed.contains(name));
                }
                Event::Apply(node) => nodes.extend([node.cut_down(&mut texts)]),
                Event::Delete(node) => drop(nodes.remove(&node.name_any())),
            }
            if is_first_list && is_listed {
                *published = Some(std::mem::take(&mut first));
            }
            is_first_list && is_listed
        });
    }
}
