//! What a pass leaves for the controller to tell users.

use std::collections::BTreeSet;

use nodegroup_tagger_core::report::{Change, Report};

#[derive(Default)]
pub struct Outcome {
    pub reports: Vec<Report>,
    pub writes: Vec<Write>,
    /// The policies with something left to release, if that is known for sure.
    pub owners: Option<BTreeSet<String>>,
}

/// Changes that were made for one group.
pub struct Write {
    pub node_group: String,
    pub changes: Vec<Change>,
}
