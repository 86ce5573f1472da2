//! The Kubernetes objects in a file, also those inside a `List`.

use anyhow::{Result, anyhow};
use nodegroup_tagger_core::policy::Invalid;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    files::Text,
    yaml::{self, Tree},
};

pub struct Object<'a> {
    pub file: &'a str,
    pub line: u64,
    pub kind: &'a str,
    pub tree: &'a Tree,
}

impl Object<'_> {
    /// With its file and line.
    pub fn locate(&self, invalid: &Invalid) -> anyhow::Error {
        anyhow!(
            "{}:{}: {invalid}",
            self.file,
            self.tree.line(&invalid.field.0).unwrap_or(self.line)
        )
    }
}

/// `take` also gets an error for each document that is no object.
pub fn each(file: &Text, mut take: impl FnMut(Result<Object>) -> Result<()>) -> Result<()> {
    yaml::each_document(file, |document| walk(&file.name, &document, &mut take))
}

fn walk(
    file: &str,
    document: &Spanned<Tree>,
    take: &mut impl FnMut(Result<Object>) -> Result<()>,
) -> Result<()> {
    let (tree, line) = (&document.value, document.referenced.line());
    match (tree.text("kind"), tree.child("items")) {
        _ if matches!(tree, Tree::Scalar(Value::Null)) => Ok(()),
        (Some(kind), Some((_, Tree::List(items)))) if kind.ends_with("List") => {
            items.iter().try_for_each(|item| walk(file, item, take))
        }
        (Some(kind), _) => take(Ok(Object {
            file,
            line,
            kind,
            tree,
        })),
        (None, _) => take(Err(anyhow!(
            "{file}:{line}: this is no Kubernetes object: it has no kind"
        ))),
    }
}
