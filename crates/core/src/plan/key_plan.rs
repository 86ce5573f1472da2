//! The plan for one key of one ASG, and the two things that follow from it: the write to make, and
//! the ledger entry to store before that write.

use crate::{
    api::{Entry, Owner, RetainedTag, Tag, Written},
    policy::LabelRequest,
    report::{Change, Purpose},
};

/// Without a bound, an entry would grow for ever if its writes kept failing while its wanted value
/// kept changing.
const MOST_UNCONFIRMED: usize = 16;

/// In `Own` and `Release`, `None` means that the ASG should have no tag with the key.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Goal {
    /// Write nothing, and keep the ledger entry as it is.
    Leave,
    /// Make the ASG have this, and go on owning the key.
    Own(Option<Tag>),
    /// Make the ASG have this, and then drop the key from the ledger.
    Release(Option<Tag>),
    /// Make the ASG have what a `Retain` policy had left at the key, and then give the entry back
    /// to that policy.
    HandBack(RetainedTag),
}

#[derive(Clone, Debug)]
pub(super) struct KeyPlan<'a> {
    pub key: &'a str,
    /// The tag that the ASG has now.
    pub live: Option<&'a Tag>,
    pub entry: Entry,
    pub goal: Goal,
    pub request: Option<LabelRequest>,
}

impl KeyPlan<'_> {
    pub fn policy(&self) -> &str {
        &self.entry.owner.policy
    }

    /// The tag that the ASG has once the goal is reached.
    pub fn target(&self) -> Option<&Tag> {
        match &self.goal {
            Goal::Leave => self.live,
            Goal::Own(tag) | Goal::Release(tag) => tag.as_ref(),
            Goal::HandBack(retained) => retained.tag.as_ref(),
        }
    }

    /// Whether the owner gives the key up.
    pub fn is_let_go(&self) -> bool {
        matches!(self.goal, Goal::Release(_) | Goal::HandBack(_))
    }

    pub fn changes_the_value(&self) -> bool {
        self.live.map(|tag| &tag.value) != self.target().map(|tag| &tag.value)
    }

    /// Whether the key had a tag before its owner took it, which a release would put back.
    pub fn has_a_tag_to_put_back(&self) -> bool {
        let retained = self.entry.retained.as_ref();
        self.entry.previous.is_some() || retained.is_some_and(|retained| retained.tag.is_some())
    }

    /// The write that reaches the goal, if it takes one.
    pub fn change(&self) -> Option<Change> {
        if self.live == self.target() {
            return None;
        }
        Some(Change {
            resource: None,
            key: self.key.to_owned(),
            policy: self.policy().to_owned(),
            source: self.entry.source,
            found: self.live.cloned(),
            want: self.target().cloned(),
            purpose: self.purpose(),
        })
    }

    fn purpose(&self) -> Purpose {
        if self.is_let_go() {
            return Purpose::Release;
        }
        let confirmed = self.entry.confirmed.as_ref();
        let had_the_target = confirmed.is_some_and(|it| it.tag.as_ref() == self.target());
        if had_the_target && !self.entry.is_ours(self.live) {
            Purpose::Repair
        } else {
            Purpose::Apply
        }
    }

    /// The entry to store before the write is made. `None` drops the key from the ledger.
    pub fn into_entry(self) -> Option<Entry> {
        let mut entry = self.entry;
        match self.goal {
            Goal::Leave => {
                let was_ever_written = entry.confirmed.is_some() || !entry.unconfirmed.is_empty();
                if !was_ever_written {
                    return None;
                }
            }
            Goal::Release(tag) if tag.as_ref() == self.live => return None,
            Goal::Release(_) => {
                // An unconfirmed write tells a new leader that its first read may be out of date.
                if let Some(confirmed) = entry.confirmed.take()
                    && !entry.unconfirmed.contains(&confirmed)
                {
                    entry.unconfirmed.push(confirmed);
                }
            }
            Goal::HandBack(retained) if retained.tag.as_ref() == self.live => {
                entry.owner = Owner {
                    policy: retained.policy,
                    dormant: true,
                };
                entry.source = retained.source;
                entry.retained = None;
                confirm(&mut entry, Written { tag: retained.tag });
            }
            Goal::HandBack(RetainedTag { tag, .. }) => {
                add_unconfirmed(&mut entry, Written { tag }, self.live);
            }
            Goal::Own(tag) if tag.as_ref() == self.live => confirm(&mut entry, Written { tag }),
            Goal::Own(tag) => add_unconfirmed(&mut entry, Written { tag }, self.live),
        }
        Some(entry)
    }
}

/// Notes that a write arrived. Any earlier write is then overwritten, and can be forgotten.
pub(super) fn confirm(entry: &mut Entry, written: Written) {
    entry.confirmed = Some(written);
    entry.unconfirmed = Vec::new();
    entry.outgoing_default = None;
}

fn add_unconfirmed(entry: &mut Entry, written: Written, live: Option<&Tag>) {
    if entry.unconfirmed.contains(&written) {
        return;
    }
    if entry.unconfirmed.len() >= MOST_UNCONFIRMED {
        // The oldest write is forgotten, unless it is the one on the ASG, which would then look
        // like someone else's tag.
        let oldest_is_live = entry.unconfirmed[0].tag.as_ref() == live;
        entry.unconfirmed.remove(if oldest_is_live { 1 } else { 0 });
    }
    entry.unconfirmed.push(written);
}
