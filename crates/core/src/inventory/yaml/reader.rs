//! Builds nodes from the parser's events, and stops as soon as a limit is passed.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, StrInput};

use super::{
    limits::{Limits, Size},
    node::{Content, Member, Node, add_member},
    scalar::Scalar,
};
use crate::report::clip;

/// The parser's anchor id for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// Why the rest of a text is not read.
#[derive(Debug, thiserror::Error)]
#[error("{cause} at line {line}, column {column}")]
pub struct Error {
    pub cause: Cause,
    line: usize,
    column: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Syntax(String),
    #[error("a map or a list is used as a key, which Kubernetes does not allow,")]
    KeyIsNotScalar,
    #[error("an alias is inside the value that it refers to")]
    AliasToItself,
    #[error("maps and lists are nested more than {0} deep")]
    TooDeep(usize),
    #[error("one object is too large: with its aliases expanded, it passes {0} values")]
    TooManyValues(usize),
    #[error("aliases repeat more than the limit of {} values or {} bytes", .0.values, .0.bytes)]
    TooMuchRepeated(Size),
}

impl Error {
    fn new(cause: Cause, position: &Marker) -> Self {
        Self {
            cause,
            line: position.line(),
            column: position.col() + 1,
        }
    }
}

/// Reads one object at a time, because a parsed object takes many times the memory of its text.
pub struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    limits: Limits,
    /// The maps and lists that have started and not yet ended, the outermost first.
    open: Vec<Open>,
    anchors: HashMap<usize, Finished>,
    total: Size,
    /// The part of `total` that came from aliases.
    repeated: Size,
    /// How many of the values in `total` were handed over, and so take no more memory here.
    values_handed_over: usize,
}

struct Open {
    collection: Collection,
    line: usize,
    anchor: usize,
    total_at_start: Size,
    anchors_at_start: usize,
    deepest_child: usize,
}

enum Collection {
    List(Vec<Node>),
    Map {
        members: Vec<Member>,
        /// A key whose value is still to come.
        key: Option<Key>,
    },
}

struct Key {
    scalar: Scalar,
    line: usize,
}

#[derive(Clone)]
struct Finished {
    node: Node,
    size: Size,
    /// The levels of maps and lists in the node.
    depth: usize,
    /// A later alias may refer to a part of the node, so the reader holds on to that part.
    has_anchors: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, limits: Limits) -> Self {
        let mut options = Options::default();
        options.set_emit_comments(false);
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            limits,
            open: Vec::new(),
            anchors: HashMap::new(),
            total: Size::default(),
            repeated: Size::default(),
            values_handed_over: 0,
        }
    }

    /// All that was read so far.
    pub fn total(&self) -> Size {
        self.total
    }

    /// What aliases have repeated so far.
    pub fn repeated(&self) -> Size {
        self.repeated
    }

    /// The next document, or `None` at the end of the text.
    ///
    /// A `List` from kubectl can hold a whole cluster. So each Kubernetes object under a
    /// document's `items` is returned on its own, and the document follows without those objects.
    pub fn next_object(&mut self) -> Result<Option<Node>, Error> {
        while let Some(parsed) = self.parser.next_event() {
            let (event, span) = parsed.map_err(|error| {
                Error::new(Cause::Syntax(clip(&error.info(), 200)), error.marker())
            })?;
            match self.handle(event, span.start.line()) {
                Ok(None) => {}
                Ok(Some(object)) => return Ok(Some(object)),
                Err(cause) => return Err(Error::new(cause, &span.start)),
            }
        }
        Ok(None)
    }

    /// Returns an object if the event completes one.
    fn handle(&mut self, event: Event, line: usize) -> Result<Option<Node>, Cause> {
        let finished = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let scalar = Scalar::new(&text, style, tag.as_deref());
                let finished = self.scalar(scalar, text.len(), line)?;
                self.remember(anchor, finished)
            }
            Event::Alias(anchor) => self.alias(anchor, line)?,
            Event::SequenceStart(_, anchor, _) => {
                self.start(Collection::List(Vec::new()), anchor, line)?;
                return Ok(None);
            }
            Event::MappingStart(_, anchor, _) => {
                let members = Vec::new();
                self.start(Collection::Map { members, key: None }, anchor, line)?;
                return Ok(None);
            }
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            _ => return Ok(None),
        };
        self.place(finished)
    }

    fn count(&mut self, size: Size) -> Result<(), Cause> {
        self.total += size;
        if self.total.values - self.values_handed_over > self.limits.values_per_object {
            return Err(Cause::TooManyValues(self.limits.values_per_object));
        }
        Ok(())
    }

    fn check_depth(&self, more_levels: usize) -> Result<(), Cause> {
        if self.open.len() + more_levels > self.limits.depth {
            return Err(Cause::TooDeep(self.limits.depth));
        }
        Ok(())
    }

    fn scalar(&mut self, scalar: Scalar, bytes: usize, line: usize) -> Result<Finished, Cause> {
        let size = Size { values: 1, bytes };
        self.count(size)?;
        let content = Content::Scalar(scalar);
        Ok(Finished {
            node: Node { line, content },
            size,
            depth: 0,
            has_anchors: false,
        })
    }

    /// An alias counts as a full copy, because it becomes one in JSON.
    fn alias(&mut self, anchor: usize, line: usize) -> Result<Finished, Cause> {
        // The parser refuses an unknown anchor, so a missing one has started and not yet ended.
        let Some(mut copy) = self.anchors.get(&anchor).cloned() else {
            return Err(Cause::AliasToItself);
        };
        self.repeated += copy.size;
        if self.repeated.exceeds(self.limits.repeated) {
            return Err(Cause::TooMuchRepeated(self.limits.repeated));
        }
        self.count(copy.size)?;
        self.check_depth(copy.depth)?;
        copy.node.line = line;
        Ok(copy)
    }

    fn start(&mut self, collection: Collection, anchor: usize, line: usize) -> Result<(), Cause> {
        self.check_depth(1)?;
        self.open.push(Open {
            collection,
            line,
            anchor,
            total_at_start: self.total,
            anchors_at_start: self.anchors.len(),
            deepest_child: 0,
        });
        self.count(Size {
            values: 1,
            bytes: 0,
        })
    }

    fn end(&mut self) -> Finished {
        let open = self.open.pop().expect("the parser ends only what it began");
        let content = match open.collection {
            Collection::List(items) => Content::List(items.into()),
            Collection::Map { members, .. } => Content::Map(members.into()),
        };
        let line = open.line;
        let finished = Finished {
            node: Node { line, content },
            size: self.total - open.total_at_start,
            depth: open.deepest_child + 1,
            has_anchors: self.anchors.len() > open.anchors_at_start,
        };
        self.remember(open.anchor, finished)
    }

    fn remember(&mut self, anchor: usize, mut finished: Finished) -> Finished {
        if anchor != NO_ANCHOR {
            finished.has_anchors = true;
            self.anchors.insert(anchor, finished.clone());
        }
        finished
    }

    /// Puts a node into the map or list around it, or returns it if it is a whole object.
    fn place(&mut self, finished: Finished) -> Result<Option<Node>, Cause> {
        let node = finished.node;
        if self.is_in_items_of_document() && node.text("kind").is_some() {
            if !finished.has_anchors {
                self.values_handed_over += finished.size.values;
            }
            return Ok(Some(node));
        }
        let Some(parent) = self.open.last_mut() else {
            self.anchors = HashMap::new();
            self.values_handed_over = self.total.values;
            return Ok(Some(node));
        };
        parent.deepest_child = parent.deepest_child.max(finished.depth);
        parent.collection.add(node)?;
        Ok(None)
    }

    fn is_in_items_of_document(&self) -> bool {
        let [document, list] = self.open.as_slice() else {
            return false;
        };
        let Collection::Map { key: Some(key), .. } = &document.collection else {
            return false;
        };
        matches!(&key.scalar, Scalar::Text(text) if &**text == "items")
            && matches!(list.collection, Collection::List(_))
            && list.anchor == NO_ANCHOR
    }
}

impl Collection {
    fn add(&mut self, node: Node) -> Result<(), Cause> {
        match self {
            Self::List(items) => items.push(node),
            Self::Map { members, key } => match key.take() {
                Some(key) => add_member(members, &key.scalar, key.line, node),
                None => *key = Some(Key::of(node)?),
            },
        }
        Ok(())
    }
}

impl Key {
    fn of(Node { line, content }: Node) -> Result<Self, Cause> {
        match content {
            Content::Scalar(scalar) => Ok(Self { scalar, line }),
            Content::List(_) | Content::Map(_) => Err(Cause::KeyIsNotScalar),
        }
    }
}
