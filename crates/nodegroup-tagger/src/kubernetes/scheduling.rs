//! Pods that have no node, and the objects that bear on where they can run. Only `explain` reads these.

use std::{collections::BTreeSet, fmt::Debug};

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::Pod};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use nodegroup_tagger_core::{
    explain::{Listed, SchedulingObjects, Workload},
    report::{Problem, Read, Reason, near, some_of},
};
use serde::de::DeserializeOwned;

use super::calls::{self, limited};

fn workload(pod: Pod) -> Workload {
    Workload {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        spec: pod.spec.unwrap_or_default(),
        ..Workload::default()
    }
}

/// In every namespace if none is given. A DaemonSet's pod is for a node that exists.
pub async fn waiting_pods(client: &Client, namespace: Option<&str>) -> Read<Vec<Workload>> {
    let api = namespace.map_or_else(
        || Api::all(client.clone()),
        |namespace| Api::namespaced(client.clone(), namespace),
    );
    let parameters = ListParams::default()
        .fields("spec.nodeName=,status.phase!=Succeeded,status.phase!=Failed")
        .limit(500);
    let waits = |pod: &Pod| {
        pod.metadata.deletion_timestamp.is_none()
            && pod
                .owner_references()
                .iter()
                .all(|it| it.kind != "DaemonSet")
    };
    let pods = calls::list(&api, parameters, |pod| waits(&pod).then(|| workload(pod))).await;
    Ok(pods
        .map_err(|failure| failure.problem("list pods"))?
        .into_iter()
        .flatten()
        .collect())
}

pub async fn pod(client: &Client, namespace: &str, name: &str) -> Read<Workload> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    if let Some(pod) = limited(api.get_opt(name))
        .await
        .map_err(|failure| failure.problem("read the pod"))?
    {
        return Ok(workload(pod));
    }
    let names = calls::list(&api, ListParams::default(), |pod| pod.name_any())
        .await
        .unwrap_or_default();
    let near = near(name, names.iter().map(String::as_str));
    let hint = if near.is_empty() {
        "Name another namespace with -n.".to_owned()
    } else {
        format!("Near names: {}.", some_of(near))
    };
    Err(Problem::new(
        Reason::KubernetesError,
        format!("the namespace {namespace} has no pod {name:?}. {hint}"),
    ))
}

/// By name, or by `namespace/name`.
pub fn key_of(object: &impl ResourceExt) -> String {
    object.namespace().map_or(object.name_any(), |namespace| {
        format!("{namespace}/{}", object.name_any())
    })
}

async fn fill<K, T>(
    listed: &mut Listed<T>,
    api: Option<Api<K>>,
    is_needed: bool,
    keep: impl Fn(K) -> T,
) -> Option<String>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let Some(api) = api.filter(|_| is_needed) else {
        listed.add_read(Err(Problem::new(
            Reason::KubernetesError,
            "Kubernetes was not read.",
        )));
        return None;
    };
    let read = calls::list(&api, ListParams::default().limit(500), |it| {
        (key_of(&it), keep(it))
    })
    .await;
    listed.add_read(read.map_err(|failure| failure.problem(&format!("list {}", K::plural(&())))));
    listed
        .problem
        .as_ref()
        .map(|problem| format!("Some verdicts may be Unknown: {problem}"))
}

/// Adds to `objects` what these pods need. The calls do not grow with the pods. Returns notes on what could not be read.
pub async fn read_objects(
    client: Option<&Client>,
    pods: &[Workload],
    objects: &mut SchedulingObjects,
) -> Vec<String> {
    let has_claim = |pod: &Workload| {
        pod.spec
            .volumes
            .iter()
            .flatten()
            .any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some())
    };
    let namespaces = pods
        .iter()
        .filter(|it| has_claim(it) || !it.claim_templates.is_empty())
        .map(|it| &it.namespace)
        .collect::<BTreeSet<_>>();
    let claims = client
        .cloned()
        .map(|client| match Vec::from_iter(&namespaces)[..] {
            [namespace] => Api::namespaced(client, namespace),
            _ => Api::all(client),
        });
    let (has_claims, unadmitted) = (
        !namespaces.is_empty(),
        pods.iter()
            .filter(|pod| pod.spec.priority.is_none())
            .collect::<Vec<_>>(),
    );
    let pod_of = |it: DaemonSet| {
        it.spec
            .and_then(|spec| spec.template.spec)
            .unwrap_or_default()
    };
    let notes = tokio::join!(
        fill(
            &mut objects.daemon_sets,
            client.cloned().map(Api::all),
            true,
            pod_of
        ),
        fill(&mut objects.claims, claims, has_claims, |it| it),
        fill(
            &mut objects.volumes,
            client.cloned().map(Api::all),
            has_claims,
            |it| it
        ),
        fill(
            &mut objects.storage_classes,
            client.cloned().map(Api::all),
            has_claims,
            |it| it
        ),
        fill(
            &mut objects.priority_classes,
            client.cloned().map(Api::all),
            !unadmitted.is_empty(),
            |it| it
        ),
        fill(
            &mut objects.runtime_classes,
            client.cloned().map(Api::all),
            unadmitted
                .iter()
                .any(|it| it.spec.runtime_class_name.is_some()),
            |it| it
        ),
    );
    <[_; 6]>::from(notes).into_iter().flatten().collect()
}
