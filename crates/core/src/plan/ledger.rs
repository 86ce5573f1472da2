//! The ownership rules: what should happen to each tag key of one ASG.
//!
//! The **ledger** has an entry for each key that the controller owns on the ASG. An entry holds the
//! owning policy, the writes that the controller made or was about to make, and the **previous
//! tag**: the last tag seen at that key that was not the controller's, which may be no tag at all.
//! To **release** a key is to put its previous tag back and drop the entry.
//!
//! For example, an ASG has `Team=old` and a policy wants `Team=ml`. The key is taken: its new entry
//! has `old` as the previous tag, and the goal is to own `ml`. When no policy wants `Team` any
//! longer, the key is released, and the goal is `old` again.
//!
//! Three things decide a key's goal: its entry, its **live** tag, which is the one on the ASG now,
//! and the **claim** of the policy that won the key. Nothing here writes to AWS.
//!
//! What may happen to an owned key depends on what its owner does now:
//! - **Active**: the owner enforces. The key goes to whoever wins it, or else is released.
//! - **Retained**: the owner left under `Retain`. The key goes to whoever wins it, or else stays.
//! - **Frozen**: the owner is in Audit, invalid or waiting for approval. Nobody changes the tag or
//!   takes the key.
//!
//! When a policy takes a retained key, the entry keeps what was left there. Releasing the key then
//! **hands it back**: the retained tag returns in place of the previous one, and is retained again.
//!
//! `docs/internals/ownership.md` states these rules. Each is there because a simpler one lost a tag
//! in the simulation, so run `cargo xtask simulate` after changing one.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    freeze::FreezeCause,
    key_plan::{Goal, KeyPlan, confirm},
    roles::{Ownership, Roles},
    winners::Winners,
};
use crate::{
    api::{Entry, KeyHistory, Owner, Source, StateSpec, Tag, Written},
    inventory::{Group, GroupFacts, Tags, keys},
    policy::{Claim, Want, is_explicit, is_inherited},
    report::{Problem, Reason, Report},
};

pub(super) type Ledger = BTreeMap<String, Entry>;

/// Brings the ledger up to date with the ASG's live tags, before any goal is chosen.
///
/// `acknowledged` holds the writes that AWS has accepted since the ledger was stored.
pub(super) fn take_in_live_tags(
    ledger: &mut Ledger,
    live_tags: &Tags,
    acknowledged: &BTreeMap<String, Written>,
    group: &Group,
) {
    for (key, entry) in ledger {
        if let Some(written) = acknowledged.get(key)
            && entry.unconfirmed.contains(written)
        {
            confirm(entry, written.clone());
        }
        // If someone else has changed or deleted the tag, that is what a release must put back. The
        // live tag, or its absence, counts as ours if it equals a write that the entry records.
        let live = live_tags.get(key);
        if !entry.is_ours(live) && entry.previous.as_ref() != live {
            entry.previous = live.cloned();
            // This mark keeps a tag that `prune` found wrong from coming back. It was about the
            // earlier tag.
            entry.pruned_by = None;
        }
        if live.is_some() && !entry.is_ours(live) {
            entry.retained = None;
        }
        // This is never unset, so that a release can tell that the label or taint has left.
        if group.has_label_or_taint_of(key) {
            entry.on_node_group = true;
        }
    }
}

/// Brings the ledger up to date with what its owners do now, before any goal is chosen.
pub(super) fn take_in_roles(state: &mut Cow<StateSpec>, roles: &Roles) {
    // `dormant` is the stored name for a tag that its policy left behind under `Retain`.
    let is_dormant = |entry: &Entry| roles.ownership(&entry.owner) == Ownership::Retained;
    let is_no_longer_retained = |entry: &Entry| {
        let retained = entry.retained.as_ref();
        retained.is_some_and(|retained| !roles.still_retains(&retained.policy))
    };
    let is_up_to_date =
        |entry: &Entry| entry.owner.dormant == is_dormant(entry) && !is_no_longer_retained(entry);
    if state.ledger.values().all(is_up_to_date) {
        return;
    }
    for entry in state.to_mut().ledger.values_mut() {
        entry.owner.dormant = is_dormant(entry);
        if is_no_longer_retained(entry) {
            entry.retained = None;
        }
    }
}

/// The ASG's tags as they would be had the controller never run.
pub(super) fn tags_without_ours(ledger: &Ledger, live_tags: &Tags) -> Tags {
    let mut tags = live_tags.clone();
    for (key, entry) in ledger {
        if entry.is_ours(live_tags.get(key)) {
            tags.set(key, entry.previous.clone());
        }
    }
    tags
}

/// Chooses the goal for every key that has a ledger entry or a winning claim.
pub(super) fn plan_keys<'a>(
    facts: GroupFacts<'a>,
    winners: &'a Winners,
    roles: &Roles,
    report: &mut Report,
) -> Vec<KeyPlan<'a>> {
    let ledger = &facts.state.ledger;
    let new_keys = winners
        .claims
        .keys()
        .filter(|key| !ledger.contains_key(*key));
    let mut plans = Vec::new();
    for key in ledger.keys().chain(new_keys) {
        let rules = KeyRules {
            key,
            live: facts.tags.get(key),
            history: facts.state.history.get(key),
            group: facts.group,
            winners,
            roles,
        };
        rules.report_if_protected(report);
        let plan = match ledger.get(key) {
            Some(entry) => rules.plan_owned_key(entry.clone(), report),
            None => rules.plan_new_key(report),
        };
        plans.extend(plan);
    }
    plans
}

/// What the rules need to know about one key.
struct KeyRules<'a, 'b> {
    key: &'a str,
    live: Option<&'a Tag>,
    history: Option<&'b KeyHistory>,
    group: &'b Group,
    winners: &'b Winners<'b>,
    roles: &'b Roles<'b>,
}

impl<'a> KeyRules<'a, '_> {
    /// The winning claim, if it can be acted on now. It cannot if its value depends on a read that
    /// failed, or if its policy is new and has not been given its finalizer yet.
    fn claim_to_act_on(&self) -> Option<&Claim<'_>> {
        let claim = self.winners.claims.get(self.key)?;
        let can_act = claim.want != Want::AsIs && self.roles.may_write(&claim.policy.name);
        (can_act && self.protector().is_none()).then_some(claim)
    }

    /// The policy that kept others away from the key, if its new spec waits for approval. The key
    /// is then frozen like those that the policy owns.
    fn protector(&self) -> Option<&str> {
        self.roles.held_protector(self.history?)
    }

    fn report_if_protected(&self, report: &mut Report) {
        if let Some(protector) = self.protector()
            && let Some(claim) = self.winners.claims.get(self.key)
            && tag_that_satisfies(claim, self.live).as_ref() != self.live
        {
            let finding =
                FreezeCause::AwaitsApproval.finding(&format!("tag {:?}", self.key), protector);
            report.add_finding(&claim.policy.name, finding);
        }
    }

    /// The policy whose `prune` found someone else's tag at this key to be wrong.
    fn pruned_by(&self) -> Option<String> {
        self.winners.pruned.get(self.key).cloned()
    }

    /// Takes a key that has no entry yet. Returns `None` if the key is not taken.
    fn plan_new_key(&self, report: &mut Report) -> Option<KeyPlan<'a>> {
        let claim = self.claim_to_act_on()?;
        let wanted = tag_that_satisfies(claim, self.live);
        let pruned_by = self.pruned_by();

        // `prune` and `removeTags` take someone else's tag even under `Keep`.
        let is_to_go = pruned_by.is_some() || claim.source == Source::Removed;
        if let Some(theirs) = self.live
            && !is_to_go
        {
            let is_content_with_theirs =
                matches!(claim.want, Want::Present(_) | Want::YieldToExisting);
            if is_content_with_theirs {
                return None;
            }
            if claim.policy.keeps_existing_tags() && wanted.as_ref() != Some(theirs) {
                let finding = kept_existing(self.key, theirs, wanted.as_ref());
                report.add_finding(&claim.policy.name, finding);
                return None;
            }
        }

        let entry = Entry {
            owner: owner_of(claim),
            source: claim.source,
            confirmed: None,
            unconfirmed: Vec::new(),
            previous: self.live.cloned(),
            on_node_group: self.group.has_label_or_taint_of(self.key),
            pruned_by,
            retained: None,
            succeeded_by: self.successors(claim, &[]),
            outgoing_default: None,
        };
        Some(self.plan(entry, Goal::Own(wanted)))
    }

    /// Plans a key that has an entry. Returns `None` to drop the entry with no write.
    fn plan_owned_key(&self, entry: Entry, report: &mut Report) -> Option<KeyPlan<'a>> {
        match (self.roles.ownership(&entry.owner), self.claim_to_act_on()) {
            (Ownership::Frozen(why), claim) => {
                if let Some(claim) = claim
                    && tag_that_satisfies(claim, self.live).as_ref() != self.live
                {
                    let finding = why.finding(&format!("tag {:?}", self.key), &entry.owner.policy);
                    report.add_finding(&claim.policy.name, finding);
                }
                Some(self.plan(entry, Goal::Leave))
            }
            (Ownership::Active | Ownership::Retained, Some(claim)) => {
                Some(self.hand_to_winner(entry, claim))
            }
            (Ownership::Retained, None) => {
                let nothing_is_left = self.live.is_none() && entry.previous.is_none();
                if nothing_is_left {
                    return None;
                }
                Some(self.plan(entry, Goal::Leave))
            }
            (Ownership::Active, None) if self.may_still_be_wanted() => {
                Some(self.plan(entry, Goal::Leave))
            }
            (Ownership::Active, None) => Some(self.release_unless_protected(entry, report)),
        }
    }

    fn release_unless_protected(&self, entry: Entry, report: &mut Report) -> KeyPlan<'a> {
        let mut plan = self.release(entry);
        if let Some(protector) = self.protector()
            && plan.change().is_some()
        {
            let finding =
                FreezeCause::AwaitsApproval.finding(&format!("tag {:?}", self.key), protector);
            report.add_finding(plan.policy(), finding);
            plan.goal = Goal::Leave;
        }
        plan
    }

    /// Whether a policy that cannot act now may want the key. A failed read must never cause a
    /// release, so such a key is left alone.
    fn may_still_be_wanted(&self) -> bool {
        // `inherit` never copies the autoscaler's keys, so those are known not to be inherited.
        let may_be_inherited =
            self.winners.inherited_keys_are_unknown && !keys::is_for_autoscaler(self.key);
        self.winners.claims.contains_key(self.key) || may_be_inherited
    }

    /// Gives the entry to the winning policy, which may be its owner already. The entry keeps its
    /// history, so that the tag changes hands with no gap and the previous tag is not lost. A
    /// winner that is content with someone else's tag lets go of the key instead.
    fn hand_to_winner(&self, mut entry: Entry, claim: &Claim) -> KeyPlan<'a> {
        entry.retained = entry.left_behind(self.live).map(Box::new);
        entry.owner = owner_of(claim);
        entry.succeeded_by = self.successors(claim, &entry.succeeded_by);

        // The winner has only an estimate, for example, which never replaces someone else's tag.
        if claim.want == Want::YieldToExisting {
            return self.release(entry);
        }
        if self.keeps_previous_tag_again(&entry, claim) {
            entry.retained = None;
            return self.release(entry);
        }
        note_outgoing_default(&mut entry, claim);
        entry.source = claim.source;
        entry.pruned_by = self.pruned_by();

        let has_their_tag = self.live.is_some() && !entry.is_ours(self.live);
        if matches!(claim.want, Want::Present(_)) && has_their_tag {
            // Any tag will do and someone else has put one there, so there is nothing to own.
            return self.plan(entry, Goal::Release(self.live.cloned()));
        }
        // If `discovery: Enabled` follows `Disabled`, the tag that we removed comes back as it was.
        let existing = self.live.or(entry.previous.as_ref());
        let wanted = tag_that_satisfies(claim, existing);
        self.plan(entry, Goal::Own(wanted))
    }

    /// Whether a `Keep` policy wins a key back from a policy that changed the tag which it had
    /// kept.
    fn keeps_previous_tag_again(&self, entry: &Entry, claim: &Claim) -> bool {
        let Some(previous) = &entry.previous else {
            return false;
        };
        let wants_another_tag = match &claim.want {
            Want::Tag(wanted) => wanted != previous,
            Want::Absent => claim.source == Source::Discovery,
            _ => false,
        };
        let was_kept = self
            .history
            .is_some_and(|it| it.kept.as_ref() == Some(previous));
        let may_keep = claim.policy.keeps_existing_tags() && self.pruned_by().is_none();
        was_kept && may_keep && wants_another_tag
    }

    /// The required keys that take this key's place while it is removed, or is not back yet.
    fn successors(&self, claim: &Claim, recorded: &[String]) -> Vec<String> {
        if claim.source != Source::Removed && self.live.is_some() {
            return Vec::new();
        }
        let mut successors = recorded.to_vec();
        if claim.source == Source::Removed {
            for (_, required) in self.roles.selection.requirements() {
                if required.has_alias(self.key) && !successors.contains(&required.key) {
                    successors.push(required.key.clone());
                }
            }
        }
        successors
    }

    fn release(&self, entry: Entry) -> KeyPlan<'a> {
        // If the key stands for a label or taint that has left the node group, putting back the
        // previous or the retained tag would mislead the autoscaler. Our tag is deleted instead.
        let has_left_the_group = entry.on_node_group && !self.group.has_label_or_taint_of(self.key);
        let goal = if has_left_the_group && entry.is_ours(self.live) {
            Goal::Release(None)
        } else if let Some(retained) = entry.retained.as_deref()
            && !has_left_the_group
            && !self.is_no_longer_to_be_copied(&entry)
        {
            Goal::HandBack(retained.clone())
        } else {
            Goal::Release(entry.previous.clone())
        };
        self.plan(entry, goal)
    }

    /// Whether the owner still copies tags of this kind, and this one has left its source or has
    /// been excluded. An older copy of it would be just as wrong, so that is not handed back.
    fn is_no_longer_to_be_copied(&self, entry: &Entry) -> bool {
        let Some(owner) = self.roles.selection.policy(&entry.owner.policy) else {
            return false;
        };
        if self.winners.claims.contains_key(self.key) {
            return false;
        }
        let is_about_the_node = keys::is_for_autoscaler(self.key) && !is_explicit(entry.source);
        (is_inherited(entry.source) && owner.inherits())
            || (is_about_the_node
                && entry.source != Source::Removed
                && owner.node_template.is_some())
    }

    fn plan(&self, entry: Entry, goal: Goal) -> KeyPlan<'a> {
        KeyPlan {
            key: self.key,
            live: self.live,
            entry,
            goal,
            request: self
                .winners
                .claims
                .get(self.key)
                .and_then(|claim| claim.request),
        }
    }
}

/// The entry's source is about to become the claim's, while the ASG may keep the default for as
/// long as writes fail. Without this note, the default would then pass for a real value.
fn note_outgoing_default(entry: &mut Entry, claim: &Claim) {
    if entry.source != Source::Default || entry.outgoing_default.is_some() {
        return;
    }
    let Some(default) = entry.latest_tag() else {
        return;
    };
    let stays = claim.source == Source::Default
        && matches!(&claim.want, Want::Tag(tag) if tag.value == default.value);
    if !stays {
        entry.outgoing_default = Some(default.value.clone());
    }
}

fn owner_of(claim: &Claim) -> Owner {
    Owner {
        policy: claim.policy.name.clone(),
        dormant: false,
    }
}

/// The tag that the claim asks for, given the existing one. `None` is no tag.
fn tag_that_satisfies(claim: &Claim, existing: Option<&Tag>) -> Option<Tag> {
    match &claim.want {
        Want::Tag(tag) => Some(tag.clone()),
        Want::Present(fallback) => Some(existing.unwrap_or(fallback).clone()),
        Want::Absent => None,
        Want::AsIs | Want::YieldToExisting => existing.cloned(),
    }
}

fn kept_existing(key: &str, theirs: &Tag, wanted: Option<&Tag>) -> Problem {
    let remedy = if wanted.is_some_and(|wanted| wanted.value == theirs.value) {
        "Only its propagation differs. To change that, set existingTags: Overwrite."
    } else {
        "Remove it from the ASG, or set existingTags: Overwrite."
    };
    let message = format!(
        "tag {key:?} was already there as {:?} (PropagateAtLaunch={}), and is kept. {remedy}",
        theirs.value, theirs.propagate
    );
    Problem::new(Reason::KeptExisting, message)
}
