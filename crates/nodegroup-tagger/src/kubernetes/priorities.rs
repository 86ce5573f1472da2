//! Reads and writes the ConfigMap of Cluster Autoscaler's priority expander.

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

use super::calls::{ApiFailure, CONTROLLER, limited};

pub async fn read(client: &Client, namespace: &str) -> Read<Priorities> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let config_map = match limited(api.get_opt(PRIORITY_CONFIG_MAP)).await {
        Ok(Some(config_map)) => config_map,
        Ok(None) => return Ok(Priorities::default()),
        Err(failure) => return Err(problem("read", namespace, &failure)),
    };
    if !is_ours(&config_map) {
        return Ok(Priorities {
            foreign_in: Some(namespace.to_owned()),
            ..Priorities::default()
        });
    }
    let mut data = config_map.data.unwrap_or_default();
    let text = data.remove(PRIORITY_KEY).unwrap_or_default();
    Ok(Priorities::ours(text, config_map.metadata.resource_version))
}

fn is_ours(config_map: &ConfigMap) -> bool {
    let managed = config_map.annotations().get(MANAGED_ANNOTATION);
    managed.is_some_and(|value| value == "true")
}

/// Writes `text` as the priorities, and leaves the ConfigMap's other keys alone.
///
/// `version` is the version that was read, or `None` if there was no ConfigMap. The write fails if
/// someone has changed or created the ConfigMap since that read.
pub async fn replace(
    client: &Client,
    namespace: &str,
    text: &str,
    version: Option<&str>,
) -> Result<ObjectMeta, Problem> {
    let patch = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": PRIORITY_CONFIG_MAP,
            "resourceVersion": version,
            "annotations": {MANAGED_ANNOTATION: "true"},
        },
        "data": {PRIORITY_KEY: text},
    }));
    let parameters = PatchParams {
        // Without a version, only a conflict of field managers protects someone's new ConfigMap.
        force: version.is_some(),
        ..PatchParams::apply(CONTROLLER)
    };
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    match limited(api.patch(PRIORITY_CONFIG_MAP, &parameters, &patch)).await {
        Ok(config_map) => Ok(config_map.metadata),
        Err(failure) => Err(problem("write", namespace, &failure)),
    }
}

fn problem(verb: &str, namespace: &str, failure: &ApiFailure) -> Problem {
    let doing = format!("{verb} ConfigMap {namespace}/{PRIORITY_CONFIG_MAP}");
    failure.problem(&doing)
}
