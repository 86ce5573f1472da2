//! The Kubernetes objects in a file, including those inside a `List`.

use anyhow::{Context, Result, anyhow};
use nodegroup_tagger_core::{
    inventory::yaml::{Limits, Node, Reader, Size},
    policy::{Field, FieldError, Invalid},
};
use serde_json::Value;

use super::files::Text;

/// The API server stores at most 1.5 MiB for an object, so real ones stay well below these.
/// docs/plan.md states the numbers.
const LIMITS: Limits = Limits {
    depth: 128,
    values_per_object: 250_000,
    repeated: Size {
        values: 1_000_000,
        bytes: 16 << 20,
    },
};

pub struct Object<'a> {
    pub file: &'a str,
    pub kind: &'a str,
    pub node: &'a Node,
}

impl Object<'_> {
    /// The file and the line on which the object starts.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.node.line)
    }

    /// Call this only for an object that is used, so that a bad value in another fails nothing.
    pub fn to_json(&self) -> Result<Value, Invalid> {
        let json = self.node.to_json();
        json.map_err(|unreadable| Field(unreadable.path).breaks(unreadable.reason))
    }

    /// Puts the file and the line before an error.
    pub fn locate(&self, error: &FieldError) -> anyhow::Error {
        let line = self.node.line_of(&error.field.0);
        anyhow!("{}:{line}: {error}", self.file)
    }
}

/// Calls `visit` with each object, and with an error for each document that is not an object.
/// An error from `visit`, or in the YAML itself, ends the file.
pub fn each(file: &Text, mut visit: impl FnMut(Result<Object>) -> Result<()>) -> Result<()> {
    let mut reader = Reader::new(&file.content, LIMITS);
    while let Some(node) = reader.next_object().with_context(|| file.name.clone())? {
        visit_node(&file.name, &node, &mut visit)?;
    }
    Ok(())
}

fn visit_node(
    file: &str,
    node: &Node,
    visit: &mut impl FnMut(Result<Object>) -> Result<()>,
) -> Result<()> {
    if node.is_null() {
        return Ok(());
    }
    let Some(kind) = node.text("kind") else {
        let line = node.line;
        let error = anyhow!("{file}:{line}: this is no Kubernetes object: it has no kind");
        return visit(Err(error));
    };
    if kind.ends_with("List")
        && let Some(items) = node.child("items").and_then(Node::items)
    {
        for item in items {
            visit_node(file, item, visit)?;
        }
        return Ok(());
    }
    visit(Ok(Object { file, kind, node }))
}
