//! An ASG's live instances and what dies with them, as far as `alsoTag` asks for them.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::pairs::Pairs;
use crate::{api::ResourceKind, report::Read};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    /// It may be older than the snapshot, since a slow EC2 is not waited for.
    pub read_began: Option<Instant>,
    /// Each in the order of the ids.
    pub by_kind: BTreeMap<ResourceKind, Read<Arc<Vec<Resource>>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: String,
    pub tags: Pairs,
}
