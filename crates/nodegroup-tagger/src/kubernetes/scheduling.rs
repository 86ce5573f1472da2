//! The objects that bear on where pods can run: DaemonSets, storage and classes.

use std::{collections::BTreeSet, fmt::Debug};

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::CSIDriver,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use nodegroup_tagger_core::{
    explain::{CsiDriver, DaemonSetPod, Listed, SchedulingObjects, Workload},
    report::{Problem, Reason},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::calls::{self, LARGE_PAGE};

/// k8s-openapi's type lacks the fields of later Kubernetes versions.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CSIDriver)]
#[serde(default)]
struct WireCsiDriver {
    metadata: ObjectMeta,
    spec: CsiDriver,
}

/// Adds to `objects` the kinds that these pods need, with one list for each kind. Returns what
/// could not be read.
pub async fn read_objects(
    client: Option<&Client>,
    pods: &[&Workload],
    objects: &mut SchedulingObjects,
) -> Vec<Problem> {
    let has_manifests = pods.iter().any(|pod| !pod.spec.is_admitted());
    let has_runtime_classes = pods.iter().any(|pod| pod.spec.awaits_runtime_class());
    let for_priorities = client.filter(|_| has_manifests);
    let for_runtimes = client.filter(|_| has_runtime_classes);
    let problems = tokio::join!(
        fill(&mut objects.daemon_sets, all(client), pod_of),
        fill(&mut objects.priority_classes, all(for_priorities), Some),
        fill(&mut objects.runtime_classes, all(for_runtimes), Some),
    );
    let mut problems: Vec<_> = <[_; 3]>::from(problems).into_iter().flatten().collect();
    problems.extend(read_storage(client, pods, objects).await);
    problems
}

/// A cluster can have very many claims and volumes, so only those that the pods use are kept.
async fn read_storage(
    client: Option<&Client>,
    pods: &[&Workload],
    objects: &mut SchedulingObjects,
) -> Vec<Problem> {
    let mut used_claims = BTreeSet::new();
    let mut namespaces = BTreeSet::new();
    for pod in pods {
        for name in pod.spec.claim_names() {
            used_claims.insert(format!("{}/{name}", pod.namespace));
            namespaces.insert(pod.namespace.as_str());
        }
    }
    let client = client.filter(|_| !used_claims.is_empty());

    // A developer may have rights in only one namespace, so no more is asked for than is needed.
    let only_namespace = namespaces
        .first()
        .copied()
        .filter(|_| namespaces.len() == 1);
    let claims_api = client.map(|client| calls::within_namespace(client, only_namespace));
    let keep_claim =
        |claim: PersistentVolumeClaim| used_claims.contains(&key_of(&claim)).then_some(claim);
    let first = tokio::join!(
        fill(&mut objects.claims, claims_api, keep_claim),
        fill(&mut objects.storage_classes, all(client), Some),
        fill(
            &mut objects.csi_drivers,
            all(client),
            |it: WireCsiDriver| Some(it.spec)
        ),
    );

    let claims = objects.claims.by_name.values();
    let bound: BTreeSet<_> = claims
        .filter_map(|it| it.spec.as_ref()?.volume_name.clone())
        .collect();
    let keep_volume =
        |volume: PersistentVolume| bound.contains(&volume.name_any()).then_some(volume);
    let reports_room = objects
        .csi_drivers
        .by_name
        .values()
        .any(|it| it.storage_capacity);
    let second = tokio::join!(
        fill(&mut objects.volumes, all(client), keep_volume),
        fill(
            &mut objects.storage_capacities,
            all(client.filter(|_| reports_room)),
            Some
        ),
    );
    <[_; 3]>::from(first)
        .into_iter()
        .chain(<[_; 2]>::from(second))
        .flatten()
        .collect()
}

fn all<K: Resource<DynamicType = ()>>(client: Option<&Client>) -> Option<Api<K>> {
    Some(Api::all(client?.clone()))
}

fn pod_of(daemon_set: DaemonSet) -> Option<DaemonSetPod> {
    let namespace = daemon_set.namespace()?;
    let name = daemon_set.name_any();
    let template = daemon_set.spec?.template;
    let labels = template
        .metadata
        .and_then(|it| it.labels)
        .unwrap_or_default();
    Some(DaemonSetPod::new(
        &namespace,
        &name,
        labels,
        &template.spec?,
    ))
}

/// Lists one kind into `listed`, and returns the problem if that fails. Without an `api`, the kind
/// is marked as not read.
async fn fill<K, T>(
    listed: &mut Listed<T>,
    api: Option<Api<K>>,
    keep: impl Fn(K) -> Option<T>,
) -> Option<Problem>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let Some(api) = api else {
        let problem = Problem::new(Reason::KubernetesError, "Kubernetes was not read.");
        listed.add_read(Err(problem));
        return None;
    };
    let mut kept = Vec::new();
    let parameters = ListParams::default().limit(LARGE_PAGE);
    let keep_with_key = |object| {
        let key = key_of(&object);
        kept.extend(keep(object).map(|value| (key, value)));
    };
    let read = calls::list(&api, parameters, keep_with_key).await;
    let doing = format!("list {}", K::plural(&()));
    listed.add_read(
        read.map(|_| kept)
            .map_err(|failure| failure.problem(&doing)),
    );
    listed.problem.clone()
}

/// The object's key in a [`Listed`].
fn key_of(object: &impl ResourceExt) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}
