//! What the controller did lately on one ASG, which a snapshot cannot show.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use super::contested::ContestedTags;
use crate::{
    api::Written,
    inventory::{Resources, Tags},
    report::Problem,
};

/// A command has made no writes, and uses the default.
#[derive(Clone, Debug, Default)]
pub struct RecentWrites<'a> {
    /// The writes that AWS has accepted since the ledger was last stored, by key.
    pub(crate) acknowledged: Cow<'a, BTreeMap<String, Written>>,
    /// The ASG was read so soon after a write that the snapshot may not show that write.
    pub(crate) snapshot_may_be_stale: bool,
    /// The group's list of requested labels changed less than a poll ago, so it stays as it is.
    pub(crate) has_taken_a_request: bool,
    pub(crate) contested: ContestedTags<'a>,
    /// The keys that AWS refuses to delete.
    pub(crate) undeletable: BTreeSet<&'a str>,
    /// Stands in for the snapshot's resources while those may not show our writes to them.
    pub(crate) resources: Option<&'a Resources>,
    /// Why the ASG's line in the priority ConfigMap may not be as the snapshot has it.
    pub(crate) priority_in_doubt: Option<&'a Problem>,
}

impl RecentWrites<'_> {
    /// The tags that the ASG must have by now, given the ones that were read.
    pub(super) fn applied_to(&self, read: &Tags) -> Tags {
        let mut tags = read.clone();
        if self.snapshot_may_be_stale {
            for (key, written) in self.acknowledged.iter() {
                tags.set(key, written.tag.clone());
            }
        }
        tags
    }
}
