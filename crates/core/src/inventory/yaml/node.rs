//! A parsed value that remembers its line.

use std::{collections::HashMap, rc::Rc};

use serde_json::{Map, Value};

use super::scalar::Scalar;

/// A clone shares its content, so an alias costs no memory until it is turned into JSON.
#[derive(Clone, Debug)]
pub struct Node {
    /// For a member of a map, this is the line of its key.
    pub line: usize,
    pub(super) content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Scalar(Scalar),
    List(Rc<[Node]>),
    Map(Rc<[Member]>),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    key: Rc<str>,
    value: Node,
    /// It was copied from another map by `<<`, and so may share its key with another member.
    is_merged: bool,
}

/// A value that has no JSON form.
#[derive(Debug)]
pub struct Unreadable {
    /// The keys and list positions that lead to the value.
    pub path: Vec<String>,
    pub reason: String,
}

impl Unreadable {
    fn new(reason: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            reason: reason.into(),
        }
    }

    fn inside(mut self, step: impl ToString) -> Self {
        self.path.insert(0, step.to_string());
        self
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Scalar::Null))
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    /// The keys and values of a map. Anything else has none.
    pub fn members(&self) -> impl DoubleEndedIterator<Item = (&str, &Node)> {
        let members: &[Member] = match &self.content {
            Content::Map(members) => members,
            _ => &[],
        };
        members.iter().map(|member| (&*member.key, &member.value))
    }

    /// A map's member by its key, or a list's item by its position.
    pub fn child(&self, step: &str) -> Option<&Node> {
        if let Some(items) = self.items() {
            return items.get(step.parse::<usize>().ok()?);
        }
        // If two members have the key, the later one counts.
        let (_, value) = self.members().rfind(|(key, _)| *key == step)?;
        Some(value)
    }

    pub fn descendant(&self, path: &[&str]) -> Option<&Node> {
        let mut node = self;
        for step in path {
            node = node.child(step)?;
        }
        Some(node)
    }

    /// The member with this key, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.child(key)?.as_text()
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(Scalar::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// The line of the last step of the path that exists.
    pub fn line_of(&self, path: &[String]) -> usize {
        let mut node = self;
        for step in path {
            match node.child(step) {
                Some(child) => node = child,
                None => break,
            }
        }
        node.line
    }

    /// Leaves out the null members of maps, as the API server does. A key may be set only once.
    pub fn to_json(&self) -> Result<Value, Unreadable> {
        self.convert(RepeatedKeys::AreRefused)
    }

    /// The same, except that the last of a key's values counts, as it does in kubectl.
    pub fn to_json_like_kubectl(&self) -> Result<Value, Unreadable> {
        self.convert(RepeatedKeys::LastCounts)
    }

    fn convert(&self, repeated: RepeatedKeys) -> Result<Value, Unreadable> {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_json().map_err(Unreadable::new),
            Content::List(items) => {
                let mut list = Vec::with_capacity(items.len());
                for (index, item) in items.iter().enumerate() {
                    list.push(
                        item.convert(repeated)
                            .map_err(|error| error.inside(index))?,
                    );
                }
                Ok(Value::Array(list))
            }
            Content::Map(members) => map_to_json(members, repeated),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum RepeatedKeys {
    AreRefused,
    LastCounts,
}

fn map_to_json(members: &[Member], repeated: RepeatedKeys) -> Result<Value, Unreadable> {
    let mut map = Map::new();
    let mut line_of_key = HashMap::new();
    for member in members {
        let key = &*member.key;
        let line = member.value.line;
        // kubectl drops the earlier value without a word, which is never what the author meant.
        if repeated == RepeatedKeys::AreRefused
            && !member.is_merged
            && let Some(earlier) = line_of_key.insert(key, line)
        {
            let reason = format!("is set on line {earlier} and again on line {line}: keep one");
            return Err(Unreadable::new(reason).inside(key));
        }
        let value = member
            .value
            .convert(repeated)
            .map_err(|error| error.inside(key))?;
        if value.is_null() {
            map.remove(key);
        } else {
            map.insert(key.to_owned(), value);
        }
    }
    Ok(Value::Object(map))
}

/// Adds a key and its value to the members of a map that is being read.
pub(super) fn add_member(members: &mut Vec<Member>, key: &Scalar, line: usize, value: Node) {
    let mut content = value.content;
    if matches!(key, Scalar::Merge) {
        if let Some(merged) = merged_members(&content) {
            members.extend(merged);
            return;
        }
        content = Content::Scalar(Scalar::Unreadable("must be a map, or a list of maps"));
    }
    let key = match key.to_key() {
        Ok(key) => key,
        Err(reason) => {
            content = Content::Scalar(Scalar::Unreadable(reason));
            Rc::from("?")
        }
    };
    members.push(Member {
        key,
        value: Node { line, content },
        is_merged: false,
    });
}

/// What `<<` copies from its value. Returns `None` unless that is a map or a list of maps.
fn merged_members(value: &Content) -> Option<Vec<Member>> {
    // The first map of a list wins, so its members go last.
    let sources = match value {
        Content::List(items) => items.iter().rev().map(|item| &item.content).collect(),
        single => vec![single],
    };
    let mut merged = Vec::new();
    for source in sources {
        let Content::Map(members) = source else {
            return None;
        };
        for member in members.iter() {
            merged.push(Member {
                is_merged: true,
                ..member.clone()
            });
        }
    }
    Some(merged)
}
