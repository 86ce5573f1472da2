//! An ASG's live instances, and the volumes and network interfaces that are deleted with them.
//! Only the kinds that `alsoTag` names are read.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::pairs::Pairs;
use crate::{api::ResourceKind, report::Read};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    /// The read may be older than the snapshot, because a pass does not wait for a slow EC2.
    pub read_began: Option<Instant>,
    /// Each list is sorted by id.
    pub by_kind: BTreeMap<ResourceKind, Read<Arc<Vec<Resource>>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: String,
    pub tags: Pairs,
}
