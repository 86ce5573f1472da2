//! The pods that have a node, as far as other pods' affinity and spread look at them.

use std::collections::BTreeSet;

use kube::{Client, ResourceExt, api::ListParams};
use nodegroup_tagger_core::{
    explain::{PlacedPod, Workload},
    inventory::Texts,
    report::{OptionalRead, Read},
};

use super::{
    calls::{self, LARGE_PAGE},
    wire_pod::WirePod,
};

const ON_A_NODE: &str = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";

/// For more namespaces than this, one list of the whole cluster is cheaper than one list of each.
const MOST_NAMESPACES: usize = 20;

/// Any pod's anti-affinity can keep another pod away, so this reads every namespace if it may.
pub async fn read_all(client: &Client, asked_about: &[&Workload]) -> OptionalRead<Vec<PlacedPod>> {
    let problem = match list(client, None).await {
        Ok(pods) => return OptionalRead::Done(pods),
        Err(problem) => problem,
    };
    // A developer may have rights only in a few namespaces.
    match namespaces_looked_at(asked_about.iter().copied()) {
        Some(namespaces) => list_each(client, namespaces).await.into(),
        None => OptionalRead::Failed(problem),
    }
}

/// Reads only what the pods' own rules look at, which for most pods is nothing.
pub async fn read_needed(
    client: &Client,
    asked_about: &[&Workload],
) -> OptionalRead<Vec<PlacedPod>> {
    let depending = asked_about
        .iter()
        .copied()
        .filter(|it| it.depends_on_placed_pods());
    match namespaces_looked_at(depending) {
        Some(namespaces) => list_each(client, namespaces).await.into(),
        None => list(client, None).await.into(),
    }
}

/// Returns `None` if the whole cluster must be listed.
fn namespaces_looked_at<'a>(pods: impl Iterator<Item = &'a Workload>) -> Option<BTreeSet<&'a str>> {
    let mut namespaces = BTreeSet::new();
    for pod in pods {
        namespaces.extend(pod.namespaces_looked_at()?);
    }
    (namespaces.len() <= MOST_NAMESPACES).then_some(namespaces)
}

async fn list_each(client: &Client, namespaces: BTreeSet<&str>) -> Read<Vec<PlacedPod>> {
    let mut pods = Vec::new();
    for namespace in namespaces {
        pods.append(&mut list(client, Some(namespace)).await?);
    }
    Ok(pods)
}

async fn list(client: &Client, namespace: Option<&str>) -> Read<Vec<PlacedPod>> {
    let mut texts = Texts::default();
    let cut_down = |pod: WirePod| {
        let is_being_deleted = pod.is_being_deleted();
        let namespace = pod.namespace().unwrap_or_default();
        let labels = pod.metadata.labels.unwrap_or_default();
        let mut placed = PlacedPod::new(&namespace, &labels, &pod.spec.into(), &mut texts);
        placed.is_being_deleted = is_being_deleted;
        placed
    };
    let parameters = ListParams::default().fields(ON_A_NODE).limit(LARGE_PAGE);
    let listed = calls::list(
        &calls::within_namespace(client, namespace),
        parameters,
        cut_down,
    )
    .await;
    listed.map_err(|failure| failure.problem("list running pods"))
}
