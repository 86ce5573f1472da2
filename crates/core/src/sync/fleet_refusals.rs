//! What the whole fleet learns from refusals, so that each ASG need not find it out for itself.
//!
//! AWS does not say which key made it refuse a batch. Splitting the batch finds out, and is called
//! a search here. A search is worth its calls if one key is denied, and a waste of the account's
//! request budget if the role may write no tags at all. So once searches on two ASGs have had
//! nothing accepted, no other ASG searches until some write is accepted again.
//!
//! Refused keys are tried again for the fleet as a whole, two after each back-off.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    places::MOST_SEARCHES,
    timing::{Backoff, Timing},
};
use crate::inventory::AsgId;

const RETRIES_PER_BACKOFF: usize = 2;

/// A key that is refused on one ASG.
#[derive(Clone, Debug)]
pub(super) struct RefusedOnAsg {
    pub asg: AsgId,
    pub key: String,
    pub retries: u64,
}

/// There is one of these for each target.
#[derive(Clone, Debug, Default)]
pub(super) struct FleetRefusals {
    /// The ASGs whose search had nothing accepted, since the last write that was accepted anywhere.
    fruitless_searches: BTreeSet<AsgId>,
    backoff: Option<Backoff>,
    /// The number of the retry in which each refused key last had its turn, or 0.
    last_turn_of_key: BTreeMap<String, u64>,
    last_turn_of_asg: BTreeMap<AsgId, u64>,
    turns: u64,
    /// Keys that were refused and have now been accepted on some ASG.
    allowed_again: BTreeSet<String>,
}

impl FleetRefusals {
    pub fn searches_left(&self) -> usize {
        MOST_SEARCHES.saturating_sub(self.fruitless_searches.len())
    }

    pub fn search_was_fruitless(&mut self, asg: &AsgId) {
        self.fruitless_searches.insert(asg.clone());
    }

    pub fn refused(&mut self, key: &str, now: Instant, timing: Timing) {
        // A key that is new here starts with a short wait, however long others have been refused.
        if !self.last_turn_of_key.contains_key(key) {
            self.last_turn_of_key.insert(key.to_owned(), 0);
            self.backoff = Some(Backoff::after(None, now, timing));
        }
    }

    pub fn write_was_accepted(&mut self) {
        self.fruitless_searches.clear();
    }

    pub fn retry_was_accepted(&mut self, key: &str, now: Instant, timing: Timing) {
        self.allowed_again.insert(key.to_owned());
        self.backoff = Some(Backoff::after(None, now, timing));
    }

    /// Someone edited a policy, perhaps after removing the cause.
    pub fn cut_backoff_short(&mut self, now: Instant) {
        if let Some(backoff) = &mut self.backoff {
            backoff.cut_short(now);
        }
    }

    /// Of all that is refused, chooses what to try again now.
    pub fn choose_retries(
        &mut self,
        refused: Vec<RefusedOnAsg>,
        now: Instant,
        timing: Timing,
    ) -> Vec<RefusedOnAsg> {
        self.forget_all_but(&refused);
        let allowed_again = std::mem::take(&mut self.allowed_again);
        let (mut chosen, mut others): (Vec<_>, Vec<_>) = refused
            .into_iter()
            .partition(|refusal| allowed_again.contains(&refusal.key));
        if self.backoff.is_some_and(|backoff| !backoff.is_over(now)) || others.is_empty() {
            return chosen;
        }
        self.backoff = Some(Backoff::after(self.backoff, now, timing));
        for _ in 0..RETRIES_PER_BACKOFF {
            chosen.extend(self.take_next_in_turn(&mut others));
        }
        chosen
    }

    /// Keys take turns first, so that a key which is refused on every ASG counts as one cause.
    fn take_next_in_turn(&mut self, refused: &mut Vec<RefusedOnAsg>) -> Option<RefusedOnAsg> {
        let (index, _) = refused.iter().enumerate().min_by_key(|(_, refusal)| {
            let key_turn = self.last_turn_of_key.get(&refusal.key);
            let asg_turn = self.last_turn_of_asg.get(&refusal.asg);
            (key_turn, refusal.retries, asg_turn)
        })?;
        let next = refused.remove(index);
        self.turns += 1;
        self.last_turn_of_key.insert(next.key.clone(), self.turns);
        self.last_turn_of_asg.insert(next.asg.clone(), self.turns);
        Some(next)
    }

    fn forget_all_but(&mut self, refused: &[RefusedOnAsg]) {
        let keys: BTreeSet<_> = refused.iter().map(|refusal| &refusal.key).collect();
        let asgs: BTreeSet<_> = refused.iter().map(|refusal| &refusal.asg).collect();
        self.last_turn_of_key.retain(|key, _| keys.contains(key));
        self.last_turn_of_asg.retain(|asg, _| asgs.contains(asg));
        self.fruitless_searches.retain(|asg| asgs.contains(asg));
    }
}
