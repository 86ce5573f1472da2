//! Picks out of Kubernetes manifests the pods that they would create, and the other objects that
//! decide where those pods can run.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec};
use nodegroup_tagger_core::{
    explain::{SchedulingObjects, Workload},
    inventory::{Amount, yaml::Node},
    policy::{Field, Invalid},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    files::Text,
    objects::{self, Object},
};
use crate::kubernetes::policies;

/// An object of any other kind is a workload if it has containers where a Deployment has them.
const WORKLOAD_KINDS: [&str; 6] = [
    "Pod",
    "CronJob",
    "Job",
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
];

/// The fields that hold a map from resource names to quantities.
const QUANTITY_MAPS: [&str; 5] = ["requests", "limits", "overhead", "podFixed", "capacity"];

/// An object, a container or a volume takes kilobytes of memory, however short its text is.
/// These limit how many are kept. docs/plan.md states the numbers.
const MOST_PARTS_PER_POD: usize = 2_000;
const MOST_PARTS: usize = 200_000;

/// `namespace` is for the objects that name none.
pub fn read(
    files: impl Iterator<Item = Result<Text>>,
    namespace: &str,
) -> Result<(Vec<Workload>, SchedulingObjects)> {
    let mut collector = Collector {
        default_namespace: namespace,
        pods: Vec::new(),
        others: SchedulingObjects::default(),
        parts: 0,
    };
    let mut file_names = Vec::new();
    for file in files {
        let file = file?;
        objects::each(&file, |object| collector.add(&object?))?;
        file_names.push(file.name);
    }
    ensure!(
        !collector.pods.is_empty(),
        "there is no Pod, Deployment, StatefulSet, Job or CronJob in {}",
        file_names.join(", ")
    );
    Ok((collector.pods, collector.others))
}

struct Collector<'a> {
    default_namespace: &'a str,
    pods: Vec<Workload>,
    others: SchedulingObjects,
    /// The objects, containers and volumes that were kept so far.
    parts: usize,
}

impl Collector<'_> {
    fn add(&mut self, object: &Object) -> Result<()> {
        if let Err(invalid) = self.add_by_kind(object) {
            return Err(object.locate(invalid.first()));
        }
        ensure!(
            self.parts <= MOST_PARTS,
            "{}: the files have more than {MOST_PARTS} objects, containers and volumes: \
             explain fewer at a time",
            object.place()
        );
        Ok(())
    }

    fn add_by_kind(&mut self, object: &Object) -> Result<(), Invalid> {
        let name = name_of(object).to_owned();
        let namespace = metadata(object, "namespace").unwrap_or(self.default_namespace);
        let namespaced_name = format!("{namespace}/{name}");
        let others = &mut self.others;
        match object.kind {
            "PersistentVolumeClaim" => {
                let claim = parse_with_quantities(object)?;
                others.claims.by_name.insert(namespaced_name, claim);
            }
            "PersistentVolume" => {
                let volume = parse_with_quantities(object)?;
                others.volumes.by_name.insert(name, volume);
            }
            "RuntimeClass" => {
                let class = parse_with_quantities(object)?;
                others.runtime_classes.by_name.insert(name, class);
            }
            "StorageClass" => {
                others.storage_classes.by_name.insert(name, parse(object)?);
            }
            "PriorityClass" => {
                others.priority_classes.by_name.insert(name, parse(object)?);
            }
            _ if !is_workload(object) => return Ok(()),
            kind => {
                self.parts += parts_of_pod(object)?;
                let pod = workload(object, namespace)?;
                if kind == "DaemonSet" {
                    others.daemon_sets.by_name.insert(namespaced_name, pod.spec);
                } else {
                    self.pods.push(pod);
                }
            }
        }
        self.parts += 1;
        Ok(())
    }
}

fn metadata<'a>(object: &Object<'a>, key: &str) -> Option<&'a str> {
    object.node.child("metadata")?.text(key)
}

fn name_of<'a>(object: &Object<'a>) -> &'a str {
    let name = metadata(object, "name").or(metadata(object, "generateName"));
    name.unwrap_or_default()
}

fn path_to_pod_spec(kind: &str) -> &'static [&'static str] {
    match kind {
        "Pod" => &["spec"],
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => &["spec", "template", "spec"],
    }
}

fn pod_spec_field(kind: &str) -> Field {
    let steps = path_to_pod_spec(kind).iter().map(ToString::to_string);
    Field(steps.collect())
}

fn is_workload(object: &Object) -> bool {
    let pod_spec = object.node.descendant(path_to_pod_spec(object.kind));
    let containers = pod_spec.and_then(|spec| spec.child("containers"));
    WORKLOAD_KINDS.contains(&object.kind) || containers.is_some_and(|it| !it.is_null())
}

/// Counts a workload's containers and volumes, before they are parsed.
fn parts_of_pod(object: &Object) -> Result<usize, Invalid> {
    let length = |list: Option<&Node>| list.and_then(Node::items).map_or(0, <[Node]>::len);
    let mut parts = length(object.node.descendant(&["spec", "volumeClaimTemplates"]));
    if let Some(spec) = object.node.descendant(path_to_pod_spec(object.kind)) {
        for list in [
            "containers",
            "initContainers",
            "ephemeralContainers",
            "volumes",
        ] {
            parts += length(spec.child(list));
        }
    }
    if parts > MOST_PARTS_PER_POD {
        let rule = format!("must have at most {MOST_PARTS_PER_POD} containers and volumes");
        return Err(pod_spec_field(object.kind).breaks(rule));
    }
    Ok(parts)
}

fn workload(object: &Object, namespace: &str) -> Result<Workload, Invalid> {
    let mut json = object.to_json()?;
    quote_quantities(&mut json)?;

    let field = pod_spec_field(object.kind);
    let Some(spec) = json.pointer(&format!("/{}", field.0.join("/"))) else {
        return Err(field.breaks("is required"));
    };
    let spec: PodSpec = policies::deserialize(&field, spec)?;
    let templates: Option<Vec<PersistentVolumeClaim>> = policies::deserialize(
        &Field::spec().at("volumeClaimTemplates"),
        &json["spec"]["volumeClaimTemplates"],
    )?;

    let name = name_of(object);
    let mut claims = Vec::new();
    for template in templates.unwrap_or_default() {
        if let Some(template_name) = template.metadata.name
            && let Some(claim) = template.spec
        {
            // A StatefulSet gives this name to the claim of its first pod.
            claims.push((format!("{template_name}-{name}-0"), claim));
        }
    }
    Ok(Workload {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        claim_templates: claims.into_iter().collect(),
        spec,
    })
}

fn parse<T: DeserializeOwned + Serialize>(object: &Object) -> Result<T, Invalid> {
    policies::deserialize(&Field::default(), &object.to_json()?)
}

fn parse_with_quantities<T: DeserializeOwned + Serialize>(object: &Object) -> Result<T, Invalid> {
    let mut json = object.to_json()?;
    quote_quantities(&mut json)?;
    policies::deserialize(&Field::default(), &json)
}

/// Turns each quantity into a string. The API server also takes a number, and serde does not.
fn quote_quantities(value: &mut Value) -> Result<(), Invalid> {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                quote_quantities(item).map_err(|invalid| invalid.inside(index))?;
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                if QUANTITY_MAPS.contains(&name.as_str()) {
                    quote_members(member).map_err(|invalid| invalid.inside(name))?;
                }
                quote_quantities(member).map_err(|invalid| invalid.inside(name))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn quote_members(quantities: &mut Value) -> Result<(), Invalid> {
    for (name, quantity) in quantities.as_object_mut().into_iter().flatten() {
        let text = match &*quantity {
            Value::Array(_) | Value::Object(_) => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if Amount::parse(&text).is_none() {
            return Err(Field::named(name).breaks("must be a quantity, such as 4, 500m or 30Gi"));
        }
        *quantity = Value::String(text);
    }
    Ok(())
}
