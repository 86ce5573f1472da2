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

/// A tag value as a policy gives it, split into literal text and placeholders.
#[derive(Clone, Debug, PartialEq)]
pub struct Text(Vec<Piece>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "unknown placeholder {0:?}: use $(cluster), $(nodeGroup), $(label:NAME) or $(tag:KEY), \
     or $$( for a literal $("
)]
pub struct UnknownPlaceholder(String);

impl UnknownPlaceholder {
    fn new(as_written: &str) -> Self {
        Self(clip(as_written, 64))
    }
}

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
            "tag {key:?} is left out, because its placeholder has no value: the node group has \
             no {self}. Add that to the node group, or narrow the selector."
        );
        Problem::new(Reason::MissingValue, message)
    }
}

impl Piece {
    /// `name` is the text between `$(` and `)`.
    fn placeholder(name: &str) -> Option<Self> {
        match name.split_once(':') {
            None if name == "cluster" => Some(Self::Cluster),
            None if name == "nodeGroup" => Some(Self::NodeGroup),
            Some(("label", label)) if !label.is_empty() => Some(Self::Label(label.to_owned())),
            Some(("tag", key)) if !key.is_empty() => Some(Self::Tag(key.to_owned())),
            _ => None,
        }
    }
}

impl Text {
    pub fn parse(text: &str) -> Result<Self, UnknownPlaceholder> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after_opening)) = rest.split_once("$(") {
            // `$$(` stands for a literal `$(`.
            if before.ends_with('$') {
                pieces.push(Piece::Literal(format!("{before}(")));
                rest = after_opening;
                continue;
            }
            let Some((name, after_closing)) = after_opening.split_once(')') else {
                return Err(UnknownPlaceholder::new(&format!("$({after_opening}")));
            };
            let Some(placeholder) = Piece::placeholder(name) else {
                return Err(UnknownPlaceholder::new(&format!("$({name})")));
            };
            pieces.push(Piece::Literal(before.to_owned()));
            pieces.push(placeholder);
            rest = after_closing;
        }
        pieces.push(Piece::Literal(rest.to_owned()));
        Ok(Self(pieces))
    }

    /// The value, if it has no placeholder and so is the same for every group.
    pub fn literal(&self) -> Option<String> {
        let mut value = String::new();
        for piece in &self.0 {
            let Piece::Literal(text) = piece else {
                return None;
            };
            value.push_str(text);
        }
        Some(value)
    }

    /// The value for one group. Text that fills a placeholder is never expanded again.
    pub fn expand(&self, cluster: &str, group: &Group) -> Result<String, Lacks<'_>> {
        let mut value = String::new();
        for piece in &self.0 {
            let text: &str = match piece {
                Piece::Literal(text) => text,
                Piece::Cluster => cluster,
                Piece::NodeGroup => &group.name,
                Piece::Label(name) => group.label(name).ok_or(Lacks::Label(name))?,
                Piece::Tag(key) => group.tags.get(key).ok_or(Lacks::Tag(key))?,
            };
            value.push_str(text);
        }
        Ok(value)
    }
}
