//! The ownership rules: what may happen to one key, given its ledger entry, its live tag and who wants it.
//!
//! `docs/ownership.md` states them for users. Change one only with the simulation in `tests/planner/simulation` on your side.

use std::collections::BTreeMap;

use super::{
    precedence::Winners,
    stance::{Stances, Tenure},
};
use crate::{
    api::{Entry, ExistingTags, Owner, Source, Tag, Written},
    inventory::{Group, Tags, keys},
    policy::{Claim, Want},
    report::{Change, Problem, Purpose, Reason, Report},
};

pub type Ledger = BTreeMap<String, Entry>;

/// Bounds an entry whose writes keep failing while its value keeps changing.
const MOST_UNCONFIRMED: usize = 16;

/// Takes in a read that began well after the last write. `arrived` is the writes that AWS acknowledged.
pub(crate) fn observe(
    ledger: &mut Ledger,
    live: &Tags,
    arrived: &BTreeMap<String, Written>,
    group: &Group,
) {
    for (key, entry) in ledger {
        if let Some(written) = arrived
            .get(key)
            .filter(|written| entry.unconfirmed.contains(written))
        {
            confirm(entry, written.clone());
        }
        if !entry.is_ours(live.get(key)) {
            entry
                .pruned_by
                .take_if(|_| entry.previous.as_ref() != live.get(key));
            entry.previous = live.get(key).cloned();
        }
        entry.on_node_group |= group.has_label_or_taint_of(key);
    }
}

/// The ASG's tags as they would be had the controller never run.
pub(crate) fn without_ours(ledger: &Ledger, live: &Tags) -> Tags {
    let mut tags = live.clone();
    for (key, entry) in ledger
        .iter()
        .filter(|(key, entry)| entry.is_ours(live.get(*key)))
    {
        tags.set(key, entry.previous.clone());
    }
    tags
}

fn confirm(entry: &mut Entry, written: Written) {
    entry.confirmed = Some(written);
    entry.unconfirmed.clear();
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Goal {
    /// Write nothing, and keep the entry as it is.
    Leave,
    /// Make the key hold this, and own it.
    Own(Option<Tag>),
    /// Make the key hold this, and then forget it.
    Release(Option<Tag>),
}

/// One key on its way through a plan.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub key: String,
    pub live: Option<Tag>,
    pub entry: Entry,
    pub goal: Goal,
    /// AWS refuses to delete it, so its slot is not free for another.
    pub is_stuck: bool,
}

/// The goal for every key that has an entry or a winner.
pub(crate) fn steps(
    ledger: &Ledger,
    live: &Tags,
    winners: &Winners,
    stances: &Stances,
    group: &Group,
    report: &mut Report,
) -> Vec<Step> {
    let unowned = winners
        .claims
        .keys()
        .filter(|key| !ledger.contains_key(*key));
    let step = |key: &String| {
        let live = live.get(key);
        let claim = winners.claims.get(key);
        let acting =
            claim.filter(|claim| claim.want != Want::AsIs && stances.may_write(&claim.policy.name));
        let (entry, goal) = match ledger.get(key).cloned() {
            None => take(acting?, live, winners.pruned.get(key), group, report)?,
            Some(mut entry) => {
                let tenure = stances.tenure(&entry.owner);
                entry.owner.dormant = tenure == Tenure::Dormant;
                let unsure =
                    claim.is_some() || (winners.incomplete && !keys::is_for_autoscaler(key));
                match (tenure, acting) {
                    (Tenure::Frozen(why), _) => {
                        if let Some(claim) =
                            acting.filter(|claim| wanted(claim, live).as_ref() != live)
                        {
                            report.add_finding(
                                &claim.policy.name,
                                frozen(&format!("tag {key:?}"), &entry.owner, why),
                            );
                        }
                        (entry, Goal::Leave)
                    }
                    (_, Some(claim)) if claim.want == Want::Theirs => release(
                        key,
                        Entry {
                            owner: owner(claim),
                            ..entry
                        },
                        live,
                        group,
                    ),
                    // A retained tag is the user's now, and is what comes back.
                    (Tenure::Dormant, Some(claim))
                        if claim.source == Source::Removed && live.is_some() =>
                    {
                        hand_over(
                            Entry {
                                previous: live.cloned(),
                                pruned_by: None,
                                ..entry
                            },
                            claim,
                            live,
                        )
                    }
                    (_, Some(claim)) => hand_over(
                        Entry {
                            pruned_by: winners.pruned.get(key).cloned(),
                            ..entry
                        },
                        claim,
                        live,
                    ),
                    // With the tag gone there is nothing left to hand over or to put back.
                    (Tenure::Dormant, None) if live.is_none() && entry.previous.is_none() => {
                        return None;
                    }
                    (Tenure::Dormant, None) => (entry, Goal::Leave),
                    (Tenure::Open, None) if unsure => (entry, Goal::Leave),
                    (Tenure::Open, None) => release(key, entry, live, group),
                }
            }
        };
        Some(Step {
            key: key.clone(),
            live: live.cloned(),
            entry,
            goal,
            is_stuck: false,
        })
    };
    ledger.keys().chain(unowned).filter_map(step).collect()
}

fn owner(claim: &Claim) -> Owner {
    Owner {
        policy: claim.policy.name.clone(),
        dormant: false,
    }
}

/// The tag that would satisfy a claim, given what is there.
fn wanted(claim: &Claim, there: Option<&Tag>) -> Option<Tag> {
    match &claim.want {
        Want::Tag(tag) => Some(tag.clone()),
        Want::Present(default) => Some(there.unwrap_or(default).clone()),
        Want::Absent => None,
        Want::AsIs | Want::Theirs => there.cloned(),
    }
}

fn take(
    claim: &Claim,
    live: Option<&Tag>,
    pruned_by: Option<&String>,
    group: &Group,
    report: &mut Report,
) -> Option<(Entry, Goal)> {
    let want = wanted(claim, live);
    if let Some(found) = live.filter(|_| pruned_by.is_none() && claim.source != Source::Removed) {
        if matches!(claim.want, Want::Present(_) | Want::Theirs) {
            return None;
        }
        if want.as_ref() != live && claim.policy.spec.existing_tags == ExistingTags::Keep {
            let remedy = match want.filter(|want| want.value == found.value) {
                Some(_) => {
                    "Only its propagation differs. To change that, set existingTags: Overwrite."
                }
                None => "Remove it from the ASG, or set existingTags: Overwrite.",
            };
            let message = format!(
                "tag {:?} was already there as {:?} (PropagateAtLaunch={}), and is kept. {remedy}",
                claim.key, found.value, found.propagate
            );
            report.add_finding(
                &claim.policy.name,
                Problem::new(Reason::KeptExisting, message),
            );
            return None;
        }
    }
    let entry = Entry {
        owner: owner(claim),
        source: claim.source,
        confirmed: None,
        unconfirmed: Vec::new(),
        previous: live.cloned(),
        on_node_group: group.has_label_or_taint_of(&claim.key),
        pruned_by: pruned_by.cloned(),
    };
    Some((entry, Goal::Own(want)))
}

/// The winner, who may be the owner already, gets the entry with its history.
fn hand_over(mut entry: Entry, claim: &Claim, live: Option<&Tag>) -> (Entry, Goal) {
    (entry.owner, entry.source) = (owner(claim), claim.source);
    let goal = match claim.want {
        Want::Present(_) if live.is_some() && !entry.is_ours(live) => Goal::Release(live.cloned()),
        // If we removed the key ourselves, what we removed is better than the default.
        _ => Goal::Own(wanted(claim, live.or(entry.previous.as_ref()))),
    };
    (entry, goal)
}

fn release(key: &str, entry: Entry, live: Option<&Tag>, group: &Group) -> (Entry, Goal) {
    // Putting back the tag of a label or taint that is gone would mislead the autoscaler.
    let left_the_group = entry.on_node_group && !group.has_label_or_taint_of(key);
    let back = if left_the_group && entry.is_ours(live) {
        None
    } else {
        entry.previous.clone()
    };
    (entry, Goal::Release(back))
}

/// For a policy that would change `what`, if its owner allowed.
pub(crate) fn frozen(what: &str, Owner { policy, .. }: &Owner, why: &str) -> Problem {
    let message = format!(
        "{what} is not changed: it belongs to policy {policy}, which {why}. Make that policy enforce again, or delete it."
    );
    Problem::new(Reason::Frozen, message)
}

impl Step {
    /// What the key holds once the goal is reached.
    pub fn target(&self) -> Option<&Tag> {
        match &self.goal {
            Goal::Leave => self.live.as_ref(),
            Goal::Own(tag) | Goal::Release(tag) => tag.as_ref(),
        }
    }

    /// The write that reaches the goal, if it takes one.
    pub fn change(&self) -> Option<Change> {
        let (found, want) = (self.live.as_ref(), self.target());
        let restores = self
            .entry
            .confirmed
            .as_ref()
            .is_some_and(|written| written.tag.as_ref() == want);
        let purpose = match self.goal {
            Goal::Release(_) => Purpose::Release,
            _ if restores && !self.entry.is_ours(found) => Purpose::Repair,
            _ => Purpose::Apply,
        };
        (found != want).then(|| Change {
            resource: None,
            key: self.key.clone(),
            policy: self.entry.owner.policy.clone(),
            source: self.entry.source,
            found: found.cloned(),
            want: want.cloned(),
            purpose,
        })
    }

    /// The entry to store before the write is made; `None` forgets the key.
    pub fn record(self) -> Option<(String, Entry)> {
        let Self {
            key,
            live,
            mut entry,
            goal,
            ..
        } = self;
        match goal {
            Goal::Leave if entry.confirmed.is_none() && entry.unconfirmed.is_empty() => {
                return None;
            }
            Goal::Leave => {}
            Goal::Release(tag) if tag == live => return None,
            // Unconfirmed, so that a new leader does not trust a read that may predate the write.
            Goal::Release(_) => {
                let confirmed = entry
                    .confirmed
                    .take()
                    .filter(|written| !entry.unconfirmed.contains(written));
                entry.unconfirmed.extend(confirmed);
            }
            Goal::Own(tag) if tag == live => confirm(&mut entry, Written { tag }),
            Goal::Own(tag) => {
                let written = Written { tag };
                if !entry.unconfirmed.contains(&written) {
                    if entry.unconfirmed.len() >= MOST_UNCONFIRMED {
                        entry
                            .unconfirmed
                            .remove(usize::from(entry.unconfirmed[0].tag == live));
                    }
                    entry.unconfirmed.push(written);
                }
            }
        }
        Some((key, entry))
    }
}
