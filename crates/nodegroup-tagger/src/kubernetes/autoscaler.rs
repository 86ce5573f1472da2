//! Finds Cluster Autoscaler's Deployment and its status.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Container},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use nodegroup_tagger_core::autoscaler::AutoscalerSettings;

use super::calls::{self, ApiFailure, limited};

/// The labels that the example manifests and the Helm chart give to the Deployment.
const SELECTORS: [&str; 2] = [
    "app=cluster-autoscaler",
    "app.kubernetes.io/name in (aws-cluster-autoscaler,cluster-autoscaler)",
];

/// Where to look for the Deployment.
#[derive(Clone, Copy)]
pub enum Search<'a> {
    /// In the whole cluster, or in this namespace if that is not allowed.
    EverywhereOr(&'a str),
    OnlyIn(&'a str),
}

impl<'a> Search<'a> {
    fn namespace(self) -> &'a str {
        let (Self::EverywhereOr(namespace) | Self::OnlyIn(namespace)) = self;
        namespace
    }
}

/// Falls back on usual settings for what cannot be read, and adds a note for each such case.
pub async fn read(
    client: Option<&Client>,
    cluster: &str,
    search: Search<'_>,
    notes: &mut Vec<String>,
) -> AutoscalerSettings {
    let Some(client) = client else {
        return AutoscalerSettings::assumed(cluster, AutoscalerSettings::RECENT_MINOR);
    };
    let minor = kubernetes_minor(client).await;
    let minor = minor.unwrap_or(AutoscalerSettings::RECENT_MINOR);
    let found = find_deployment(client, search).await;
    notes.extend(note_on_deployment(&found, minor));

    let deployment = found.ok().flatten();
    let mut settings = match deployment.as_ref().and_then(autoscaler_container) {
        Some(container) => AutoscalerSettings::of_container(container, minor),
        None => AutoscalerSettings::assumed(cluster, minor),
    };

    settings.is_stopped = deployment.as_ref().is_some_and(is_stopped);

    let own_namespace = deployment.and_then(|deployment| deployment.namespace());
    let status_namespace = settings.namespace.clone().or(own_namespace);
    let status_namespace = status_namespace.as_deref().unwrap_or(search.namespace());
    match status(client, status_namespace, &settings.status_config_map).await {
        Ok(Some(text)) => settings.read_status(&text),
        Ok(None) => {}
        Err(failure) => notes.push(format!(
            "Whether the autoscaler has backed off from a group is not known: {}",
            failure.problem("read its status")
        )),
    }
    settings
}

async fn kubernetes_minor(client: &Client) -> Option<u32> {
    let version = limited(client.apiserver_version()).await.ok()?;
    // EKS reports a minor version such as "31+".
    version.minor.trim_end_matches('+').parse().ok()
}

async fn find_deployment(
    client: &Client,
    search: Search<'_>,
) -> Result<Option<Deployment>, ApiFailure> {
    if let Search::EverywhereOr(_) = search
        && let Ok(found) = find_in(Api::all(client.clone())).await
    {
        return Ok(found);
    }
    find_in(Api::namespaced(client.clone(), search.namespace())).await
}

/// Of several Deployments, one that runs is preferred.
async fn find_in(api: Api<Deployment>) -> Result<Option<Deployment>, ApiFailure> {
    let mut found = Vec::new();
    for selector in SELECTORS {
        let parameters = ListParams::default().labels(selector);
        found.extend(calls::list(&api, parameters, |deployment| deployment).await?);
    }
    Ok(found.into_iter().min_by_key(is_stopped))
}

fn is_stopped(deployment: &Deployment) -> bool {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    let ready = deployment
        .status
        .as_ref()
        .and_then(|status| status.ready_replicas);
    wanted == Some(0) || ready.unwrap_or_default() == 0
}

fn note_on_deployment(
    found: &Result<Option<Deployment>, ApiFailure>,
    minor: u32,
) -> Option<String> {
    let assumed = format!(
        "so this assumes version 1.{minor}, with auto-discovery by the two tags that EKS sets."
    );
    let note = match found {
        Ok(Some(_)) => return None,
        Ok(None) => format!(
            "Cluster Autoscaler's Deployment was not found, {assumed} If the cluster has no \
             autoscaler, no group scales up."
        ),
        Err(failure) => format!(
            "Cluster Autoscaler's flags are not known, {assumed} The cause: {}",
            failure.problem("list Deployments")
        ),
    };
    Some(note)
}

/// The pod may have sidecars. If no image's name tells them apart, the first container is taken.
fn autoscaler_container(deployment: &Deployment) -> Option<&Container> {
    let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
    let by_image = containers.iter().find(|it| has_autoscaler_image(it));
    by_image.or(containers.first())
}

fn has_autoscaler_image(container: &Container) -> bool {
    let image = container.image.as_deref().unwrap_or_default();
    image.contains("autoscaler")
}

async fn status(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, ApiFailure> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let config_map = limited(api.get_opt(name)).await?;
    Ok(config_map.and_then(|map| map.data?.remove("status")))
}
