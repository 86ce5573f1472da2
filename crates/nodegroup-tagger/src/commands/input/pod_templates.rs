//! Finds the pod templates in an object of any kind, by their shape.

use nodegroup_tagger_core::{
    inventory::{pod::Labels, yaml::Node},
    policy::Field,
};

/// A template may have only these, if an operator adds the containers.
const PLACEMENT_FIELDS: [&str; 3] = ["nodeSelector", "affinity", "tolerations"];

pub struct PodTemplate<'a> {
    /// Where the pod's spec is in the object.
    pub field: Field,
    pub spec: &'a Node,
    /// The map that has the spec, and may have `metadata` beside it.
    pub parent: &'a Node,
}

impl<'a> PodTemplate<'a> {
    /// The template whose spec is at `path`, if there is anything there.
    pub fn at(object: &'a Node, path: &[&str]) -> Option<Self> {
        let (last, to_parent) = path.split_last()?;
        let parent = object.descendant(to_parent)?;
        Some(Self {
            field: Field(path.iter().map(ToString::to_string).collect()),
            spec: parent.child(last).filter(|spec| !spec.is_null())?,
            parent,
        })
    }

    /// The template's place in its object, such as `spec.workerGroupSpecs[0].template`.
    pub fn place(&self) -> Field {
        match self.field.0.split_last() {
            Some((last, others)) if last == "spec" && !others.is_empty() => Field(others.to_vec()),
            _ => self.field.clone(),
        }
    }

    pub fn labels(&self) -> Labels {
        let mut labels = Labels::new();
        if let Some(map) = self.parent.descendant(&["metadata", "labels"]) {
            for (name, value) in map.members() {
                if let Some(value) = value.as_text() {
                    labels.insert(name.to_owned(), value.to_owned());
                }
            }
        }
        labels
    }
}

/// What an object has that bears on pods, in the order in which it has them.
#[derive(Default)]
pub struct Found<'a> {
    pub templates: Vec<PodTemplate<'a>>,
    /// The places outside those templates that ask for resources or choose nodes. An operator puts
    /// these into its pods in some way of its own.
    pub loose_settings: Vec<Field>,
}

pub fn find(object: &Node) -> Found<'_> {
    let mut found = Found::default();
    for (key, member) in object.members() {
        // A status may repeat a template, and makes no pod.
        if key != "metadata" && key != "status" {
            search(member, object, &mut vec![key.to_owned()], &mut found);
        }
    }
    found
}

fn search<'a>(node: &'a Node, parent: &'a Node, path: &mut Vec<String>, found: &mut Found<'a>) {
    if has_containers(node) || is_template_without_containers(node, path) {
        found.templates.push(PodTemplate {
            field: Field(path.clone()),
            spec: node,
            parent,
        });
        return;
    }
    if chooses_nodes(node) || asks_for_resources(node) {
        found.loose_settings.push(Field(path.clone()));
    }
    let items = node.items().unwrap_or_default().iter().enumerate();
    let steps = items.map(|(index, item)| (index.to_string(), item));
    for (step, child) in steps.chain(node.members().map(|(key, member)| (key.to_owned(), member))) {
        path.push(step);
        search(child, node, path, found);
        path.pop();
    }
}

fn chooses_nodes(node: &Node) -> bool {
    PLACEMENT_FIELDS
        .iter()
        .any(|field| node.child(field).is_some())
}

/// A volume claim has `resources` too, with only `storage` in them.
fn asks_for_resources(node: &Node) -> bool {
    let amounts = ["requests", "limits"].map(|field| node.descendant(&["resources", field]));
    let mut members = amounts.into_iter().flatten().flat_map(Node::members);
    members.any(|(name, _)| name != "storage")
}

fn has_containers(node: &Node) -> bool {
    let containers = node.child("containers").and_then(Node::items);
    containers.is_some_and(|containers| containers.iter().any(is_container))
}

/// An admission policy has the same shape, with a pattern such as `*` for a name.
fn is_container(node: &Node) -> bool {
    match node.text("name") {
        Some(name) => !name.contains(['*', '?', '{']),
        None => node.child("image").is_some() || node.child("resources").is_some(),
    }
}

fn is_template_without_containers(node: &Node, path: &[String]) -> bool {
    let [.., parent_key, key] = path else {
        return false;
    };
    key == "spec" && parent_key.to_lowercase().ends_with("template") && chooses_nodes(node)
}
