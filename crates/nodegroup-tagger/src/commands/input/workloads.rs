//! Picks out of Kubernetes manifests the pods that they would make, and the objects that bear on those.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec};
use nodegroup_tagger_core::{
    explain::{SchedulingObjects, Workload},
    inventory::Amount,
    policy::{Field, Invalid},
};
use serde_json::Value;

use super::{files::Text, objects};
use crate::kubernetes::policies;

/// `namespace` is for objects that name none.
pub fn read(
    files: impl Iterator<Item = Result<Text>>,
    namespace: &str,
) -> Result<(Vec<Workload>, SchedulingObjects)> {
    let (mut pods, mut others, mut names) = (Vec::new(), SchedulingObjects::default(), Vec::new());
    for file in files {
        let file = file?;
        objects::each(&file, |object| {
            let object = object?;
            collect(
                object.kind,
                object.tree.value(),
                namespace,
                &mut pods,
                &mut others,
            )
            .map_err(|it| object.locate(&it))
        })?;
        names.push(file.name);
    }
    ensure!(
        !pods.is_empty(),
        "there is no Pod, Deployment, StatefulSet, Job or CronJob in {}",
        names.join(", ")
    );
    Ok((pods, others))
}

fn collect(
    kind: &str,
    mut object: Value,
    namespace: &str,
    pods: &mut Vec<Workload>,
    others: &mut SchedulingObjects,
) -> Result<(), Invalid> {
    let text = |field: &str| object["metadata"][field].as_str().map(str::to_owned);
    let (name, namespace) = (
        text("name").or(text("generateName")).unwrap_or_default(),
        text("namespace").unwrap_or(namespace.to_owned()),
    );
    let path = match kind {
        "Pod" => "/spec",
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    };
    let top = Field::default();
    let is_workload = [
        "Pod",
        "CronJob",
        "Job",
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
    ]
    .contains(&kind)
        || object.pointer(&format!("{path}/containers")).is_some();
    if is_workload || ["PersistentVolumeClaim", "PersistentVolume", "RuntimeClass"].contains(&kind)
    {
        quote_quantities(&top, "", &mut object)?;
    }
    match kind {
        "PersistentVolumeClaim" => {
            _ = others.claims.by_name.insert(
                format!("{namespace}/{name}"),
                policies::deserialize(&top, &object)?,
            );
        }
        "PersistentVolume" => {
            _ = others
                .volumes
                .by_name
                .insert(name, policies::deserialize(&top, &object)?);
        }
        "StorageClass" => {
            _ = others
                .storage_classes
                .by_name
                .insert(name, policies::deserialize(&top, &object)?);
        }
        "PriorityClass" => {
            _ = others
                .priority_classes
                .by_name
                .insert(name, policies::deserialize(&top, &object)?);
        }
        "RuntimeClass" => {
            _ = others
                .runtime_classes
                .by_name
                .insert(name, policies::deserialize(&top, &object)?);
        }
        _ if is_workload => {
            let field = path
                .split('/')
                .skip(1)
                .fold(top, |field, step| field.at(step));
            let spec: PodSpec = policies::deserialize(
                &field,
                object
                    .pointer(path)
                    .ok_or_else(|| field.breaks("is required"))?,
            )?;
            if kind == "DaemonSet" {
                others
                    .daemon_sets
                    .by_name
                    .insert(format!("{namespace}/{name}"), spec);
                return Ok(());
            }
            let templates: Option<Vec<PersistentVolumeClaim>> = policies::deserialize(
                &Field::spec().at("volumeClaimTemplates"),
                &object["spec"]["volumeClaimTemplates"],
            )?;
            let claim_templates = templates
                .into_iter()
                .flatten()
                .filter_map(|it| Some((format!("{}-{name}-0", it.metadata.name?), it.spec?)));
            pods.push(Workload {
                namespace,
                claim_templates: claim_templates.collect(),
                name,
                spec,
            });
        }
        _ => {}
    }
    Ok(())
}

/// The API server takes a number for a quantity. `parent` is the name of the field that holds `value`.
fn quote_quantities(field: &Field, parent: &str, value: &mut Value) -> Result<(), Invalid> {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(n, item)| quote_quantities(&field.at(n), "", item)),
        Value::Object(members) => members.iter_mut().try_for_each(|(name, member)| {
            if !["requests", "limits", "overhead", "podFixed", "capacity"].contains(&parent)
                || member.is_object()
                || member.is_array()
            {
                return quote_quantities(&field.at(name), name, member);
            }
            let text = member
                .as_str()
                .map_or_else(|| member.to_string(), str::to_owned);
            Amount::parse(&text).ok_or_else(|| {
                field
                    .at(name)
                    .breaks("must be a quantity, such as 4, 500m or 30Gi")
            })?;
            *member = text.into();
            Ok(())
        }),
        _ => Ok(()),
    }
}
