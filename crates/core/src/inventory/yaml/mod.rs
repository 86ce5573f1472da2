//! YAML and JSON, read as Kubernetes' own tools read them, within limits on size.
//!
//! serde-saphyr's parser does all the parsing. Its serde layer is not used, because that gives the
//! same string for `0X1F` and `"0X1F"`, and fails a whole file for one value that nobody uses.
//!
//! This folder adds what is particular to Kubernetes: the types that kubectl and nodeadm give to
//! unquoted values, a `List` read one item at a time, and limits that count for each object.

mod limits;
mod node;
mod reader;
mod scalar;

pub use self::{
    limits::{Limits, Size},
    node::{Node, Unreadable},
    reader::{Cause, Error, Reader},
};
