//! The values that are worked out for one group before it is planned.

use std::borrow::Cow;

use super::{ledger, recent_writes::RecentWrites};
use crate::{
    api::{GroupKind, StateSpec},
    inventory::{Asg, Group, GroupFacts, Node, Snapshot, Tags},
};

/// Owns what [`GroupFacts`] borrows.
pub struct GatheredFacts<'a> {
    snapshot: &'a Snapshot,
    group: Cow<'a, Group>,
    asg: &'a Asg,
    tags: Tags,
    foreign_tags: Tags,
    nodes: Option<Vec<&'a Node>>,
    pub(super) state: StateSpec,
}

impl<'a> GatheredFacts<'a> {
    /// Brings the ASG's `state` up to date with the tags that were read.
    pub(super) fn new(
        snapshot: &'a Snapshot,
        group: &'a Group,
        asg: &'a Asg,
        mut state: StateSpec,
        recent: &RecentWrites,
    ) -> Self {
        let tags = recent.applied_to(&asg.tags);
        ledger::take_in_live_tags(&mut state.ledger, &tags, &recent.acknowledged, group);
        let foreign_tags = ledger::tags_without_ours(&state.ledger, &tags);

        // A self-managed group's name and tags are those of its ASG. Ours are left out, or a policy
        // could select a group because of a tag that it wrote there itself.
        let mut group = Cow::Borrowed(group);
        if group.kind == GroupKind::SelfManaged {
            group.to_mut().take_from_asg(&asg.name, &foreign_tags);
        }
        state.node_group.clone_from(&group.name);

        let nodes = match (snapshot.nodes.value(), asg.instance_ids.value()) {
            (Some(nodes), Some(instance_ids)) => Some(nodes.on(instance_ids)),
            _ => None,
        };
        Self {
            snapshot,
            group,
            asg,
            tags,
            foreign_tags,
            nodes,
            state,
        }
    }

    pub fn facts(&self) -> GroupFacts<'_> {
        GroupFacts {
            snapshot: self.snapshot,
            group: &self.group,
            asg: self.asg,
            tags: &self.tags,
            foreign_tags: &self.foreign_tags,
            nodes: self.nodes.as_deref(),
            state: &self.state,
        }
    }
}
