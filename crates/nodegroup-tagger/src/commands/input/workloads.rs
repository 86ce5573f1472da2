//! Picks out of Kubernetes manifests the pods that they would create, and the other objects that
//! decide where those pods can run.

use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec};
use nodegroup_tagger_core::{
    explain::{DaemonSetPod, SchedulingObjects, Workload},
    inventory::{pod::Labels, yaml::Node},
    policy::{Field, Invalid},
    report::{printable, some_of},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    files::Files,
    objects::{self, Object},
    pod_templates::{self, Found, PodTemplate},
    scheduling_fields,
};
use crate::kubernetes::wire_pod::WireSpec;

/// Where a Deployment has its pod's spec, and many custom resources do too.
const USUAL_PATH: [&str; 3] = ["spec", "template", "spec"];

/// An object, a container or a volume takes kilobytes of memory, however short its text is.
/// These limit how many are kept. docs/reference/reading-clusters-and-files.md states the
/// numbers.
const MOST_PARTS_PER_POD: usize = 2_000;
const MOST_PARTS: usize = 200_000;

#[derive(Default)]
pub struct Manifests {
    pub pods: Vec<Workload>,
    pub objects: SchedulingObjects,
    pub notes: Vec<String>,
}

/// `namespace` is for the objects that name none.
pub fn read(files: Files, namespace: &str) -> Result<Manifests> {
    let mut collector = Collector {
        default_namespace: namespace,
        found: Manifests::default(),
        without_templates: Vec::new(),
        parts: 0,
    };
    collector.found.notes.extend(files.note());
    let mut file_names = Vec::new();
    for file in files.read() {
        let file = file?;
        objects::each(&file, |object| collector.add(&object?))?;
        file_names.push(file.name);
    }

    let mut found = collector.found;
    if !collector.without_templates.is_empty() {
        found.notes.push(format!(
            "No pod template was found in {}. If an operator makes pods from one of these, ask \
             again once they exist.",
            collector.without_templates.join(", ")
        ));
    }
    let notes: String = found
        .notes
        .iter()
        .map(|note| format!(" {}", printable(note)))
        .collect();
    ensure!(
        !found.pods.is_empty(),
        "there is no Pod, Deployment or other pod template in {}.{notes}",
        file_names.join(", ")
    );
    Ok(found)
}

struct Collector<'a> {
    default_namespace: &'a str,
    found: Manifests,
    /// The kind and name of each custom resource in which no pod template was found.
    without_templates: Vec<String>,
    /// The objects, containers and volumes that were kept so far.
    parts: usize,
}

impl<'a> Collector<'a> {
    fn add(&mut self, object: &Object) -> Result<()> {
        let added = if is_custom(object) {
            self.add_custom(object)
        } else {
            self.add_built_in(object)
        };
        if let Err(invalid) = added {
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

    fn namespace_of<'o>(&self, object: &Object<'o>) -> &'o str
    where
        'a: 'o,
    {
        let given = metadata(object, "namespace").filter(|name| !name.is_empty());
        given.unwrap_or(self.default_namespace)
    }

    fn add_built_in(&mut self, object: &Object) -> Result<(), Invalid> {
        let name = name_of(object).to_owned();
        let namespaced_name = format!("{}/{name}", self.namespace_of(object));
        let others = &mut self.found.objects;
        match object.kind {
            "PersistentVolumeClaim" => {
                _ = others
                    .claims
                    .by_name
                    .insert(namespaced_name, parse(object)?);
            }
            "PersistentVolume" => _ = others.volumes.by_name.insert(name, parse(object)?),
            "RuntimeClass" => _ = others.runtime_classes.by_name.insert(name, parse(object)?),
            "StorageClass" => _ = others.storage_classes.by_name.insert(name, parse(object)?),
            "PriorityClass" => _ = others.priority_classes.by_name.insert(name, parse(object)?),
            kind => {
                let Some(path) = path_to_pod_spec(kind) else {
                    return self.add_templates(object, pod_templates::find(object.node).templates);
                };
                let Some(template) = PodTemplate::at(object.node, path) else {
                    let field = Field(path.iter().map(ToString::to_string).collect());
                    return Err(field.breaks("is required"));
                };
                return self.add_pod(object, &template, &name);
            }
        }
        self.parts += 1;
        Ok(())
    }

    fn add_custom(&mut self, object: &Object) -> Result<(), Invalid> {
        let Found {
            templates,
            loose_settings,
        } = pod_templates::find(object.node);
        if !templates.is_empty() && !loose_settings.is_empty() {
            let places = some_of(loose_settings.iter().map(ToString::to_string));
            self.found.notes.push(format!(
                "The {} {:?} also asks for resources or chooses nodes outside its pod templates, at \
                 {places}. That was not judged: ask again once its pods exist.",
                object.kind,
                name_of(object)
            ));
        }
        if templates.is_empty() && object.kind != "NodeGroupTagPolicy" {
            self.without_templates
                .push(format!("the {} {:?}", object.kind, name_of(object)));
            self.parts += 1;
        }
        self.add_templates(object, templates)
    }

    fn add_templates(
        &mut self,
        object: &Object,
        templates: Vec<PodTemplate>,
    ) -> Result<(), Invalid> {
        let name = name_of(object);
        for template in &templates {
            if self.parts > MOST_PARTS {
                break;
            }
            if templates.len() == 1 && template.field.0 == USUAL_PATH {
                return self.add_pod(object, template, name);
            }
            // Only its shape says that this is a template, and the resource's own schema may allow
            // what a pod's does not.
            let place = format!("{name} ({})", template.place());
            if let Err(invalid) = self.add_pod(object, template, &place) {
                let error = object.locate(invalid.first());
                self.found.notes.push(format!(
                    "The {} {place} was not judged: {error}.",
                    object.kind
                ));
                self.parts += 1;
            }
        }
        Ok(())
    }

    fn add_pod(
        &mut self,
        object: &Object,
        template: &PodTemplate,
        name: &str,
    ) -> Result<(), Invalid> {
        let claim_templates = object.node.descendant(&["spec", "volumeClaimTemplates"]);
        let claim_templates =
            claim_templates.filter(|it| template.field.0 == USUAL_PATH && !it.is_null());
        self.parts += 1 + parts_of_pod(template, claim_templates)?;

        let spec: WireSpec = scheduling_fields::parse(template.spec, &template.field)?;
        let spec = PodSpec::from(spec);
        let namespace = self.namespace_of(object);
        let labels = labels_of_pod(object, template);
        if object.kind == "DaemonSet" {
            let daemon_sets = &mut self.found.objects.daemon_sets.by_name;
            daemon_sets.insert(
                format!("{namespace}/{name}"),
                DaemonSetPod::new(namespace, name, labels, &spec),
            );
            return Ok(());
        }

        let mut pod = Workload::new(namespace, name, labels, &spec);
        if let Some(node) = claim_templates {
            let field = Field::spec().at("volumeClaimTemplates");
            let claims: Vec<PersistentVolumeClaim> = scheduling_fields::parse(node, &field)?;
            for claim in claims {
                if let (Some(claim_name), Some(claim)) = (claim.metadata.name, claim.spec) {
                    // A StatefulSet gives this name to the claim of its first pod.
                    Arc::make_mut(&mut pod.spec)
                        .add_claim(format!("{claim_name}-{name}-0"), &claim);
                }
            }
        }
        self.found.pods.push(pod);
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

/// The name of a custom API group must have a dot. Some, such as Spark's, even end in `.k8s.io`.
fn is_custom(object: &Object) -> bool {
    const BUILT_IN: [&str; 14] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    let api_version = object.node.text("apiVersion").unwrap_or_default();
    let (group, _) = api_version.split_once('/').unwrap_or_default();
    let stem = group.strip_suffix(".k8s.io");
    group.contains('.') && !stem.is_some_and(|stem| BUILT_IN.contains(&stem))
}

/// Where a built-in workload must have its pod's spec.
fn path_to_pod_spec(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&["spec"]),
        "PodTemplate" => Some(&["template", "spec"]),
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        "Job" | "Deployment" | "StatefulSet" | "ReplicaSet" => Some(&USUAL_PATH),
        _ => None,
    }
}

/// A controller labels its pods with their revision, and `matchLabelKeys` often names that label.
/// A manifest's revision is taken to be a new one.
fn labels_of_pod(object: &Object, template: &PodTemplate) -> Labels {
    let mut labels = template.labels();
    let revision_label = match object.kind {
        "Deployment" => "pod-template-hash",
        "StatefulSet" => "controller-revision-hash",
        _ => return labels,
    };
    labels.insert(revision_label.to_owned(), "new".to_owned());
    labels
}

/// Counts a pod's containers and volumes, before they are parsed.
fn parts_of_pod(template: &PodTemplate, claim_templates: Option<&Node>) -> Result<usize, Invalid> {
    let length = |list: Option<&Node>| list.and_then(Node::items).map_or(0, <[Node]>::len);
    let mut parts = length(claim_templates);
    for list in [
        "containers",
        "initContainers",
        "ephemeralContainers",
        "volumes",
    ] {
        parts += length(template.spec.child(list));
    }
    if parts > MOST_PARTS_PER_POD {
        let rule = format!("must have at most {MOST_PARTS_PER_POD} containers and volumes");
        return Err(template.field.breaks(rule));
    }
    Ok(parts)
}

fn parse<T: DeserializeOwned + Serialize>(object: &Object) -> Result<T, Invalid> {
    scheduling_fields::parse(object.node, &Field::default())
}
