//! Cluster Autoscaler's priority ConfigMap.

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use nodegroup_tagger_core::{
    inventory::{MANAGED_ANNOTATION, PRIORITY_CONFIG_MAP, PRIORITY_KEY, Priorities},
    report::{Problem, Read},
};
use serde_json::json;

use super::calls::{CONTROLLER, limited};

pub async fn read(client: &Client, namespace: &str) -> Read<Priorities> {
    let reply = limited(
        Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(PRIORITY_CONFIG_MAP),
    )
    .await;
    Ok(
        match reply.map_err(|failure| {
            failure.problem(&format!("read ConfigMap {namespace}/{PRIORITY_CONFIG_MAP}"))
        })? {
            None => Priorities::default(),
            Some(map)
                if map
                    .annotations()
                    .get(MANAGED_ANNOTATION)
                    .is_none_or(|it| it != "true") =>
            {
                Priorities {
                    foreign_in: Some(namespace.to_owned()),
                    ..Priorities::default()
                }
            }
            Some(map) => {
                let text = map
                    .data
                    .and_then(|mut data| data.remove(PRIORITY_KEY))
                    .unwrap_or_default();
                Priorities::ours(text, map.metadata.resource_version)
            }
        },
    )
}

/// Fails if someone changed or made the ConfigMap since `version` was read. Its other keys stay.
pub async fn replace(
    client: &Client,
    namespace: &str,
    text: &str,
    version: Option<&str>,
) -> Result<ObjectMeta, Problem> {
    let metadata = json!({"name": PRIORITY_CONFIG_MAP, "resourceVersion": version, "annotations": {MANAGED_ANNOTATION: "true"}});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {PRIORITY_KEY: text}});
    let parameters = PatchParams {
        force: version.is_some(),
        ..PatchParams::apply(CONTROLLER)
    };
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let reply = limited(api.patch(PRIORITY_CONFIG_MAP, &parameters, &Patch::Apply(map))).await;
    reply.map(|map| map.metadata).map_err(|failure| {
        failure.problem(&format!(
            "write ConfigMap {namespace}/{PRIORITY_CONFIG_MAP}"
        ))
    })
}
