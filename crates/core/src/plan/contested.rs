//! Tags that another tool keeps changing back. Repairing them at every poll would only spend the
//! account's request budget, so they are repaired once per resync interval.
//!
//! The same rule serves an ASG's own tags and those of its instances, volumes and interfaces.

use std::collections::BTreeMap;

use super::key_plan::{Goal, KeyPlan};
use crate::report::{Problem, Purpose, Reason, Report, some_of};

/// This many repairs of one tag within an hour mean that another tool is fighting over it.
pub(crate) const CONTESTED_AFTER: usize = 5;

/// The contested tags of one ASG and its resources. A `resource` of `None` is the ASG itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct ContestedTags<'a> {
    is_repair_due: BTreeMap<(Option<&'a str>, &'a str), bool>,
}

impl<'a> ContestedTags<'a> {
    pub fn insert(&mut self, resource: Option<&'a str>, key: &'a str, is_repair_due: bool) {
        self.is_repair_due.insert((resource, key), is_repair_due);
    }

    pub(super) fn contains(&self, resource: Option<&str>, key: &str) -> bool {
        self.is_repair_due.contains_key(&(resource, key))
    }

    pub(super) fn must_wait(&self, resource: Option<&str>, key: &str) -> bool {
        self.is_repair_due.get(&(resource, key)) == Some(&false)
    }

    /// The keys of the ASG whose removal is contested and must wait. Their slots are not free.
    pub(super) fn waiting_deletions<'k>(&self, plans: &[KeyPlan<'k>]) -> Vec<&'k str> {
        plans
            .iter()
            .filter(|plan| plan.goal == Goal::Own(None) && self.must_wait(None, plan.key))
            .map(|plan| plan.key)
            .collect()
    }

    /// Reports a contested tag of the ASG, and holds back its repair unless that is due.
    pub(super) fn slow_down(&self, plan: &mut KeyPlan, report: &mut Report) {
        if !self.contains(None, plan.key) || !matches!(plan.goal, Goal::Own(_)) {
            return;
        }
        let tag = format!("tag {:?}", plan.key);
        report.add_finding(
            plan.policy(),
            finding(&tag, "CreateOrUpdateTags, DeleteTags"),
        );
        if let Some(change) = plan.change()
            && change.purpose == Purpose::Repair
            && self.must_wait(None, plan.key)
        {
            report.add_drift(&change);
            plan.goal = Goal::Leave;
        }
    }
}

pub(super) fn finding_for_resources(key: &str, ids: &[&str]) -> Problem {
    let tag = format!("tag {key:?} on {}", some_of(ids));
    finding(&tag, "CreateTags, DeleteTags")
}

/// `calls` names the AWS calls by which another tool could be changing the tag.
fn finding(tag: &str, calls: &str) -> Problem {
    let message = format!(
        "{tag} was repaired {CONTESTED_AFTER} times in an hour, so it is now repaired only once \
         per resync interval. Find the tool that changes it in CloudTrail ({calls}), and make \
         that tool ignore the key."
    );
    Problem::new(Reason::Contested, message)
}
