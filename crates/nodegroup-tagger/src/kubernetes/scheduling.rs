//! Pods that have no node, and the objects that bear on where they can run. Only `explain` reads
//! these.

use std::{collections::BTreeSet, convert::identity, fmt::Debug};

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{PersistentVolumeClaim, Pod, PodSpec},
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use nodegroup_tagger_core::{
    explain::{Listed, SchedulingObjects, Workload},
    report::{Problem, Read, Reason, near, some_of},
};
use serde::de::DeserializeOwned;

use super::{
    calls::{self, limited},
    pods::waits_for_new_node,
};

const PAGE_SIZE: u32 = 500;

/// The pods that wait for a new node, in one namespace or else in all.
pub async fn waiting_pods(client: &Client, namespace: Option<&str>) -> Read<Vec<Workload>> {
    let api = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let parameters = ListParams::default()
        .fields("spec.nodeName=,status.phase!=Succeeded,status.phase!=Failed")
        .limit(PAGE_SIZE);
    let keep = |pod: Pod| waits_for_new_node(&pod.metadata).then(|| workload(pod));
    match calls::list(&api, parameters, keep).await {
        Ok(pods) => Ok(pods.into_iter().flatten().collect()),
        Err(failure) => Err(failure.problem("list pods")),
    }
}

fn workload(pod: Pod) -> Workload {
    Workload {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        spec: pod.spec.unwrap_or_default(),
        ..Workload::default()
    }
}

pub async fn pod(client: &Client, namespace: &str, name: &str) -> Read<Workload> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    match limited(api.get_opt(name)).await {
        Ok(Some(pod)) => Ok(workload(pod)),
        Ok(None) => {
            let hint = hint_for_missing_pod(&api, name).await;
            let message = format!("the namespace {namespace} has no pod {name:?}. {hint}");
            Err(Problem::new(Reason::KubernetesError, message))
        }
        Err(failure) => Err(failure.problem("read the pod")),
    }
}

async fn hint_for_missing_pod(api: &Api<Pod>, name: &str) -> String {
    let listed = calls::list(api, ListParams::default(), |pod| pod.name_any()).await;
    let names = listed.unwrap_or_default();
    let candidates = near(name, names.iter().map(String::as_str));
    if candidates.is_empty() {
        "Name another namespace with -n.".to_owned()
    } else {
        format!("Did you mean {}?", some_of(candidates))
    }
}

/// Adds to `objects` the kinds that these pods need, with one list for each kind. Returns notes on
/// what could not be read.
pub async fn read_objects(
    client: Option<&Client>,
    pods: &[Workload],
    objects: &mut SchedulingObjects,
) -> Vec<String> {
    let has_claims = pods.iter().any(Workload::has_volume_claims);
    let has_manifests = pods.iter().any(|pod| !pod.is_admitted());
    let has_runtime_classes = pods
        .iter()
        .any(|pod| !pod.is_admitted() && pod.spec.runtime_class_name.is_some());

    let for_claims = client.filter(|_| has_claims);
    let for_priorities = client.filter(|_| has_manifests);
    let for_runtimes = client.filter(|_| has_runtime_classes);
    let claims_api = for_claims.map(|client| claims_api(client, pods));
    let notes = tokio::join!(
        fill(&mut objects.daemon_sets, all(client), pod_spec_of),
        fill(&mut objects.claims, claims_api, identity),
        fill(&mut objects.volumes, all(for_claims), identity),
        fill(&mut objects.storage_classes, all(for_claims), identity),
        fill(&mut objects.priority_classes, all(for_priorities), identity),
        fill(&mut objects.runtime_classes, all(for_runtimes), identity),
    );
    <[_; 6]>::from(notes).into_iter().flatten().collect()
}

fn all<K: Resource<DynamicType = ()>>(client: Option<&Client>) -> Option<Api<K>> {
    Some(Api::all(client?.clone()))
}

/// A developer may have rights in only one namespace, so no more is asked for than is needed.
fn claims_api(client: &Client, pods: &[Workload]) -> Api<PersistentVolumeClaim> {
    let with_claims = pods.iter().filter(|pod| pod.has_volume_claims());
    let namespaces: BTreeSet<_> = with_claims.map(|pod| &pod.namespace).collect();
    match namespaces.first() {
        Some(namespace) if namespaces.len() == 1 => Api::namespaced(client.clone(), namespace),
        _ => Api::all(client.clone()),
    }
}

fn pod_spec_of(daemon_set: DaemonSet) -> PodSpec {
    let pod_spec = daemon_set.spec.and_then(|spec| spec.template.spec);
    pod_spec.unwrap_or_default()
}

/// Lists one kind into `listed`, and returns a note if that fails. Without an `api`, the kind is
/// marked as not read.
async fn fill<K, T>(
    listed: &mut Listed<T>,
    api: Option<Api<K>>,
    keep: impl Fn(K) -> T,
) -> Option<String>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let Some(api) = api else {
        let problem = Problem::new(Reason::KubernetesError, "Kubernetes was not read.");
        listed.add_read(Err(problem));
        return None;
    };
    let parameters = ListParams::default().limit(PAGE_SIZE);
    let read = calls::list(&api, parameters, |object| (key_of(&object), keep(object))).await;
    let doing = format!("list {}", K::plural(&()));
    listed.add_read(read.map_err(|failure| failure.problem(&doing)));
    let problem = listed.problem.as_ref()?;
    Some(format!("Some verdicts may be Unknown: {problem}"))
}

/// The object's key in a [`Listed`].
fn key_of(object: &impl ResourceExt) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}
