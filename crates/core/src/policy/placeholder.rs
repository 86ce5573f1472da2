//! Tag values with `$(...)` in them.

use crate::{
    inventory::Group,
    report::{Problem, Reason, clip},
};

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Literal(String),
    Cluster,
    NodeGroup,
    Label(String),
    Tag(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Text(Vec<Piece>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "unknown placeholder {0:?}: use $(cluster), $(nodeGroup), $(label:NAME) or $(tag:KEY), or $$( for a literal $("
)]
pub struct UnknownPlaceholder(String);

/// What a group lacks to fill a placeholder.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Lacks<'a> {
    #[error("label {0:?}")]
    Label(&'a str),
    #[error("tag {0:?}")]
    Tag(&'a str),
}

impl Lacks<'_> {
    pub(crate) fn problem(&self, key: &str) -> Problem {
        let message = format!(
            "tag {key:?} is left out: the node group has no {self}. Add that, or narrow the selector."
        );
        Problem::new(Reason::MissingValue, message)
    }
}

impl Text {
    pub fn parse(text: &str) -> Result<Self, UnknownPlaceholder> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("$(") {
            if before.ends_with('$') {
                pieces.push(Piece::Literal(format!("{before}(")));
                rest = after;
                continue;
            }
            let unknown = |name: &str| UnknownPlaceholder(clip(&format!("$({name}"), 64));
            let (name, after) = after.split_once(')').ok_or_else(|| unknown(after))?;
            let placeholder = match (name, name.split_once(':')) {
                ("cluster", _) => Piece::Cluster,
                ("nodeGroup", _) => Piece::NodeGroup,
                (_, Some(("label", label))) if !label.is_empty() => Piece::Label(label.to_owned()),
                (_, Some(("tag", key))) if !key.is_empty() => Piece::Tag(key.to_owned()),
                _ => return Err(unknown(&format!("{name})"))),
            };
            pieces.extend([Piece::Literal(before.to_owned()), placeholder]);
            rest = after;
        }
        pieces.push(Piece::Literal(rest.to_owned()));
        Ok(Self(pieces))
    }

    /// The value, if it is the same for every group.
    pub fn literal(&self) -> Option<String> {
        self.0
            .iter()
            .map(|piece| {
                if let Piece::Literal(text) = piece {
                    Some(text.as_str())
                } else {
                    None
                }
            })
            .collect()
    }

    /// What is filled in is never expanded again.
    pub fn expand(&self, cluster: &str, group: &Group) -> Result<String, Lacks<'_>> {
        self.0
            .iter()
            .map(|piece| match piece {
                Piece::Literal(text) => Ok(text.as_str()),
                Piece::Cluster => Ok(cluster),
                Piece::NodeGroup => Ok(group.name.as_str()),
                Piece::Label(name) => group.label(name).ok_or(Lacks::Label(name)),
                Piece::Tag(key) => group
                    .tags
                    .get(key)
                    .map(String::as_str)
                    .ok_or(Lacks::Tag(key)),
            })
            .collect()
    }
}
