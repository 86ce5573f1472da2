//! The Kubernetes objects in a file, including those inside a `List`.

use anyhow::{Result, anyhow, bail};
use nodegroup_tagger_core::{
    inventory::yaml::{Cause, Limits, Node, Reader, Size},
    policy::{Field, FieldError, Invalid},
};
use serde_json::Value;

use super::files::Text;

/// The API server stores at most 1.5 MiB for an object, so real ones stay well below these.
/// docs/reference/reading-clusters-and-files.md states the numbers.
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
    loop {
        match reader.next_object() {
            Ok(Some(node)) => visit_node(&file.name, &node, &mut visit)?,
            Ok(None) => return Ok(()),
            Err(error) => {
                if matches!(error.cause, Cause::Syntax(_))
                    && let Some(line) = line_with_no_break_space(&file.content)
                {
                    bail!(
                        "{}: {error}. Line {line} has a no-break space: use a plain one",
                        file.name
                    );
                }
                bail!("{}: {error}", file.name);
            }
        }
    }
}

/// Text from a web page can have these where YAML needs a space, and they look just like one.
fn line_with_no_break_space(text: &str) -> Option<usize> {
    for (index, line) in text.lines().enumerate() {
        let is_in_indentation = line.trim_start_matches([' ', '-']).starts_with('\u{a0}');
        if is_in_indentation || line.contains(":\u{a0}") {
            return Some(index + 1);
        }
    }
    None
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
        let error = anyhow!("{file}:{line}: this is not a Kubernetes object: it has no kind");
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
