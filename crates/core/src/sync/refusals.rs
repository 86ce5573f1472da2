//! The changes that AWS refused on one target. They stay out of later calls, so that they hold up
//! no other change, until the fleet gives one of them a turn to be tried again.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::Tag,
    report::{Change, Problem, Reason, Report, named},
};

/// What is known about a wanted change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    /// AWS has not refused it.
    Untried,
    /// It was in a batch that AWS refused, perhaps because of another key.
    Suspected,
    /// AWS refused it when it was sent alone.
    Refused,
    /// It is suspected or refused, and is to be sent alone now.
    DueForRetry,
}

#[derive(Clone, Debug)]
struct Refusal {
    /// The tag that was to be written. Another value gets a fresh try.
    want: Option<Tag>,
    problem: Problem,
    was_sent_alone: bool,
    is_due: bool,
    retries: u64,
    /// Whether the last plan still had this change.
    is_wanted: bool,
}

/// The refusals of one key. Writing and deleting are separate permissions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct RefusedKey {
    key: String,
    is_deletion: bool,
}

impl RefusedKey {
    fn of(change: &Change) -> Self {
        Self {
            key: change.key.clone(),
            is_deletion: change.want.is_none(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Refusals(BTreeMap<RefusedKey, Refusal>);

impl Refusals {
    pub fn standing(&self, change: &Change) -> Standing {
        if self.0.is_empty() {
            return Standing::Untried;
        }
        match self.0.get(&RefusedKey::of(change)) {
            None => Standing::Untried,
            Some(refusal) if refusal.want != change.want => Standing::Untried,
            Some(refusal) if refusal.is_due => Standing::DueForRetry,
            Some(refusal) if refusal.was_sent_alone => Standing::Refused,
            Some(_) => Standing::Suspected,
        }
    }

    /// Notes that a batch with these changes was refused.
    pub fn add(&mut self, changes: &[Change], problem: &Problem) {
        for change in changes {
            let key = RefusedKey::of(change);
            let refusal = Refusal {
                want: change.want.clone(),
                problem: problem.clone(),
                was_sent_alone: changes.len() == 1,
                is_due: false,
                retries: self.0.get(&key).map_or(0, |earlier| earlier.retries),
                is_wanted: true,
            };
            self.0.insert(key, refusal);
        }
    }

    /// Notes that a change was accepted. Returns whether it was a retry of a refused one.
    pub fn accepted(&mut self, change: &Change) -> bool {
        let was_retry = self.standing(change) == Standing::DueForRetry;
        if was_retry {
            // The cause may be gone for the other keys too.
            self.0.clear();
        } else if !self.0.is_empty() {
            self.0.remove(&RefusedKey::of(change));
        }
        was_retry
    }

    /// Each refused key, with how often it has been tried again.
    pub fn keys(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0
            .iter()
            .map(|(refused, it)| (refused.key.as_str(), it.retries))
    }

    pub fn make_due(&mut self, key: &str) {
        for (refused, refusal) in &mut self.0 {
            if refused.key == key {
                refusal.is_due = true;
                refusal.retries += 1;
            }
        }
    }

    /// Makes the key due that has been tried again least often.
    pub fn make_next_due(&mut self) {
        if let Some((key, _)) = self.keys().min_by_key(|(_, retries)| *retries) {
            let key = key.to_owned();
            self.make_due(&key);
        }
    }

    /// The keys whose slots a plan must not count on.
    ///
    /// A plan may delete a tag only to make room for another. Once it knows that the deletion is
    /// refused, it no longer asks for it. So when such a deletion is due for a retry, it is left
    /// out here, and the plan asks for it again.
    pub fn undeletable_keys(&self) -> BTreeSet<&str> {
        let mut keys = BTreeSet::new();
        for (refused, refusal) in &self.0 {
            let is_offered_again = refusal.is_due && !refusal.is_wanted;
            if refused.is_deletion && refusal.was_sent_alone && !is_offered_again {
                keys.insert(refused.key.as_str());
            }
        }
        keys
    }

    /// Forgets the refusals of what is no longer wanted, and tells each policy of its own.
    pub fn review<'a>(&mut self, wanted: impl Iterator<Item = &'a Change>, report: &mut Report) {
        if self.0.is_empty() {
            return;
        }
        let mut policy_by_key = BTreeMap::new();
        let mut wants_a_deletion = false;
        for change in wanted {
            wants_a_deletion |= change.want.is_none();
            if self.standing(change) != Standing::Untried {
                policy_by_key.insert(RefusedKey::of(change), change.policy.as_str());
            }
        }
        self.0.retain(|refused, refusal| {
            // A plan that deletes another tag instead comes back to this one if that is refused.
            let was_offered_again = refusal.is_due && !refusal.is_wanted;
            let is_no_longer_needed = was_offered_again && !wants_a_deletion;
            refusal.is_wanted = policy_by_key.contains_key(refused);
            // See `undeletable_keys` for why a deletion is remembered while it is not wanted.
            let is_undeletable = refused.is_deletion && refusal.was_sent_alone;
            refusal.is_wanted || (is_undeletable && !is_no_longer_needed)
        });

        let mut findings = BTreeMap::<(&str, Reason), (&Problem, Vec<&str>)>::new();
        for (refused, policy) in &policy_by_key {
            let problem = &self.0[refused].problem;
            let (_, keys) = findings
                .entry((policy, problem.reason))
                .or_insert((problem, Vec::new()));
            keys.push(&refused.key);
        }
        for ((policy, _), (problem, keys)) in findings {
            report.add_finding(policy, problem.prefixed(named("tag", &keys)));
        }
    }
}
