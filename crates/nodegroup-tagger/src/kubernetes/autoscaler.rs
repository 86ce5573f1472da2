//! Finds Cluster Autoscaler's Deployment and its status. Only commands read these.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{Api, Client, ResourceExt, api::ListParams};
use nodegroup_tagger_core::explain::AutoscalerSettings;

use super::calls::{self, ApiFailure, limited};

const SELECTORS: [&str; 2] = [
    "app=cluster-autoscaler",
    "app.kubernetes.io/name in (aws-cluster-autoscaler,cluster-autoscaler)",
];
const STATUS: &str = "cluster-autoscaler-status";
/// The first that reads all that EKS knows of a group, as every later one does.
const RECENT_MINOR: u32 = 31;

async fn find(api: Api<Deployment>) -> Result<Option<Deployment>, ApiFailure> {
    let mut found = Vec::new();
    for selector in SELECTORS {
        found.extend(calls::list(&api, ListParams::default().labels(selector), |it| it).await?);
    }
    Ok(found.into_iter().min_by_key(is_stopped))
}

fn is_stopped(deployment: &Deployment) -> bool {
    deployment
        .spec
        .as_ref()
        .is_some_and(|spec| spec.replicas == Some(0))
}

pub async fn read(
    client: Option<&Client>,
    cluster: &str,
    namespace: &str,
    notes: &mut Vec<String>,
) -> AutoscalerSettings {
    let Some(client) = client else {
        return AutoscalerSettings::assumed(cluster, RECENT_MINOR);
    };
    let version = limited(client.apiserver_version()).await.ok();
    let minor = version
        .and_then(|it| it.minor.trim_end_matches('+').parse().ok())
        .unwrap_or(RECENT_MINOR);
    let found = match find(Api::all(client.clone())).await {
        Err(_) => find(Api::namespaced(client.clone(), namespace)).await,
        found => found,
    };
    let deployment = found.as_ref().ok().and_then(Option::as_ref);
    let containers = deployment
        .and_then(|it| it.spec.as_ref()?.template.spec.as_ref())
        .map(|it| &it.containers[..])
        .unwrap_or_default();
    let container = containers.iter().min_by_key(|it| {
        !it.image
            .as_ref()
            .is_some_and(|image| image.contains("autoscaler"))
    });
    let mut settings = container.map_or_else(
        || AutoscalerSettings::assumed(cluster, minor),
        |it| AutoscalerSettings::of_container(it, minor),
    );
    let assumed = format!("so version 1.{minor} and discovery by the two usual tags are assumed.");
    notes.extend(match &found {
        Ok(Some(deployment)) => is_stopped(deployment).then(|| {
            "Cluster Autoscaler's Deployment has no replica, so no group wakes now.".to_owned()
        }),
        Ok(None) => Some(format!(
            "Cluster Autoscaler's Deployment was not found, {assumed}"
        )),
        Err(failure) => Some(format!(
            "Cluster Autoscaler's flags are not known, {assumed} The cause: {}",
            failure.problem("list Deployments")
        )),
    });

    let namespace = settings
        .namespace
        .clone()
        .or_else(|| deployment?.namespace())
        .unwrap_or_else(|| namespace.to_owned());
    match limited(Api::<ConfigMap>::namespaced(client.clone(), &namespace).get_opt(STATUS)).await {
        Ok(map) => map
            .and_then(|map| map.data?.remove("status"))
            .iter()
            .for_each(|text| settings.read_status(text)),
        Err(failure) => notes.push(format!(
            "Whether the autoscaler has backed off from a group is not known: {}",
            failure.problem("read its status")
        )),
    }
    settings
}
