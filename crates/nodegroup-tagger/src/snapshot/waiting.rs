//! The groups of the last snapshot that still wait for details of their own.
//!
//! A group is filed under the one thing that it waits for next. When that arrives, only the groups
//! filed under it are looked at.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Instant,
};

use nodegroup_tagger_core::inventory::Observed;

use super::{
    cached::ReadId,
    details::{Awaited, BareGroup, Details},
    in_flight::PATIENCE,
};

/// Groups go by their position in the snapshot.
#[derive(Default)]
pub struct WaitingGroups {
    groups: BTreeMap<usize, BareGroup>,
    by_read: BTreeMap<ReadId, Vec<usize>>,
    /// The awaited launch templates that may name an instance type.
    may_name_a_type: BTreeSet<ReadId>,
    /// The groups whose launch template named a type that has not been asked for yet.
    with_a_new_type: Vec<usize>,
    /// New types are gathered so that one call covers them all, but only until this time.
    ask_for_types_at: Option<Instant>,
    /// The groups that wait no longer, and have not been handed over.
    complete: BTreeMap<usize, Observed>,
}

impl WaitingGroups {
    /// Keeps the group if it has anything to wait for.
    pub fn add(&mut self, position: usize, group: BareGroup, details: &mut Details) {
        if let Some(awaited) = details.next_awaited(&group) {
            self.groups.insert(position, group);
            self.file_under(awaited, position, details);
        }
    }

    pub fn positions(&self) -> BTreeSet<usize> {
        self.groups.keys().copied().collect()
    }

    pub fn any_is_waiting(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn any_is_complete(&self) -> bool {
        !self.complete.is_empty()
    }

    pub fn take_complete(&mut self) -> BTreeMap<usize, Observed> {
        mem::take(&mut self.complete)
    }

    /// When [`Self::deadline_passed`] should be called.
    pub fn next_deadline(&self, details: &Details) -> Option<Instant> {
        let deadlines = [details.reads.next_deadline(), self.ask_for_types_at];
        deadlines.into_iter().flatten().min()
    }

    pub fn deadline_passed(&mut self, details: &mut Details) {
        for id in details.reads.give_up_on_overdue() {
            self.read_ended(id, details);
        }
        if self.ask_for_types_at.is_some_and(|at| Instant::now() >= at) {
            self.ask_for_new_types(details);
        }
    }

    /// The read was answered, or is no longer awaited.
    pub fn read_ended(&mut self, id: ReadId, details: &mut Details) {
        for position in self.by_read.remove(&id).unwrap_or_default() {
            self.advance(position, details);
        }
        if self.may_name_a_type.remove(&id) && self.may_name_a_type.is_empty() {
            self.ask_for_new_types(details);
        }
    }

    fn ask_for_new_types(&mut self, details: &mut Details) {
        details.ask_for_gathered_types();
        self.ask_for_types_at = None;
        for position in mem::take(&mut self.with_a_new_type) {
            self.advance(position, details);
        }
    }

    fn advance(&mut self, position: usize, details: &mut Details) {
        let group = &self.groups[&position];
        match details.next_awaited(group) {
            Some(awaited) => self.file_under(awaited, position, details),
            None => {
                self.complete.insert(position, details.add_to(group));
                self.groups.remove(&position);
            }
        }
    }

    fn file_under(&mut self, awaited: Awaited, position: usize, details: &Details) {
        match awaited {
            Awaited::Read(id) => self.by_read.entry(id).or_default().push(position),
            Awaited::TemplateThatMayNameAType(id) => {
                self.by_read.entry(id).or_default().push(position);
                self.may_name_a_type.insert(id);
            }
            Awaited::TypesToBeAskedFor => {
                self.with_a_new_type.push(position);
                // A command waits for every group, so it gains nothing by asking early.
                if details.reads.ever_gives_up() {
                    self.ask_for_types_at
                        .get_or_insert(Instant::now() + PATIENCE);
                }
            }
        }
    }
}
