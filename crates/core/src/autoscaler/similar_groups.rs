//! Resource amounts for the node-template tags of a group that has never run a node of its instance
//! type. They are borrowed from nodes that ran elsewhere. If a group lists several types, the one
//! that counts is the first, because Cluster Autoscaler assumes that one.
//!
//! Some amounts cannot be worked out, because a plugin decides them. Say that `gpu-blue` runs
//! g5.xlarge nodes whose one GPU is time-sliced into `nvidia.com/gpu: 4`. Its replacement,
//! `gpu-green`, starts at zero. Cluster Autoscaler assumes one GPU there, so a pod that asks for
//! two would never get a node, and nothing would ever be learned.
//!
//! There are two places to borrow from, the better one first:
//!
//! 1. **A similar group** has the same instance type, AMI type, disks, max pods and user data. A
//!    hash of those five is the group's *fingerprint*. `gpu-green` has the fingerprint of
//!    `gpu-blue`, so it takes `gpu-blue`'s amounts. They are copied into `gpu-green`'s own
//!    state, and so they stay when `gpu-blue` is deleted.
//! 2. **Another instance type of the same group**, such as the one that it had before an edit.
//!    That type has another size, so it lends only what does not follow from the type.
//!
//! Where lenders disagree, the largest amount is taken. Too high an amount costs one wasted
//! scale-up, and too low an amount leaves the group stuck at zero. Borrowing ends as soon as the
//! group has learned from a node of its own type.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::{
    disks,
    fact::Estimate,
    names::{STORAGE, is_derivable},
    sources::largest_amounts,
};
use crate::{
    api::{Learned, Shared, limits},
    inventory::{ACCELERATORS, Amount, GroupFacts, NVIDIA_GPU, short_hash},
};

/// Amounts by resource name.
type Amounts = BTreeMap<String, Amount>;

/// The largest amounts that the groups of the fleet have learned, by fingerprint and then by
/// instance type. It is built once for each snapshot, so that a lookup never scans the fleet.
#[derive(Clone, Debug, Default)]
pub struct SimilarGroups(HashMap<String, HashMap<String, Amounts>>);

impl SimilarGroups {
    pub fn new<'a>(fleet: impl IntoIterator<Item = &'a Learned>) -> Self {
        let mut index = Self::default();
        for learned in fleet {
            // States store the fingerprint under the name `likeness`.
            let Some(fingerprint) = &learned.likeness else {
                continue;
            };
            let by_type = index.0.entry(fingerprint.clone()).or_default();
            for (instance_type, stored) in &learned.resources {
                let largest = by_type.entry(instance_type.clone()).or_default();
                raise_to(largest, largest_amounts([stored]));
            }
        }
        index
    }

    fn amounts(&self, fingerprint: &str, instance_type: &str) -> Option<&Amounts> {
        self.0.get(fingerprint)?.get(instance_type)
    }
}

/// Raises each of `amounts` to what `others` has of it, and adds those that it lacks.
fn raise_to(amounts: &mut Amounts, others: BTreeMap<&str, Amount>) {
    for (name, other) in others {
        let amount = amounts.entry(name.to_owned()).or_insert(other);
        *amount = other.max(*amount);
    }
}

/// A hash that is the same for groups whose nodes would be alike. It is `None` if the group names
/// no instance type, or while the user's launch template or EKS's copy of it is not read.
///
/// States store this hash, so what goes into it must not change.
pub(super) fn fingerprint(facts: GroupFacts) -> Option<String> {
    let ingredients = json!([
        facts.assumed_type_name()?,
        facts.group.ami_type,
        disks::describe(facts.group)?,
        facts.merged_user_data().ok()?.max_pods,
        facts.own_user_data().ok()?.hash,
    ]);
    Some(short_hash(ingredients.to_string()))
}

/// The copy of similar groups' amounts that this group's state should hold from now on.
pub(super) fn copy_to_store(facts: GroupFacts, similar: &SimilarGroups) -> Option<Shared> {
    if facts.has_run_assumed_type() {
        return None;
    }
    let earlier_copy = facts.state.shared.as_ref();
    let Some(fingerprint) = fingerprint(facts) else {
        // Nothing shows that the group has changed, so the copy stays.
        return earlier_copy.cloned();
    };

    let lent = similar.amounts(&fingerprint, facts.assumed_type_name()?);
    let mut amounts = lent.cloned().unwrap_or_default();
    // The groups that the earlier copy came from may be gone. It counts for as long as this
    // group's fingerprint is the one that it was made for.
    if let Some(copy) = earlier_copy
        && copy.likeness == fingerprint
    {
        raise_to(&mut amounts, largest_amounts([&copy.resources]));
    }
    if amounts.is_empty() {
        return None;
    }

    // A state has room for only so many, which is far more than a real node has.
    let mut resources = BTreeMap::new();
    for (name, amount) in amounts.iter().take(limits::LIST) {
        resources.insert(name.clone(), amount.format(name));
    }
    Some(Shared {
        likeness: fingerprint,
        resources,
    })
}

/// All that the group borrows. A resource may come twice, and then the first one is the better.
/// An amount that depends on a failed read is `UNREAD`, which leaves any tag for it as it is.
///
/// `is_storage_derived` says whether the group's storage can be worked out from its disks.
pub(super) fn borrowed_amounts(
    facts: GroupFacts<'_>,
    is_storage_derived: bool,
) -> Vec<(&str, Estimate)> {
    if facts.has_run_assumed_type() {
        return Vec::new();
    }
    let mut borrowed = Vec::new();
    if let Some(copy) = &facts.state.shared {
        for (name, amount) in largest_amounts([&copy.resources]) {
            borrowed.push((name, from_similar_group(facts, name, amount)));
        }
    }
    borrowed.extend(from_other_types(facts, is_storage_derived));
    borrowed
}

/// The lender's node may have had a broken accelerator, so the instance type's count is a minimum.
fn from_similar_group(facts: GroupFacts, resource: &str, amount: Amount) -> Estimate {
    if !ACCELERATORS.contains(&resource) {
        return Estimate::Is(amount);
    }
    let Ok(instance_type) = facts.assumed_type() else {
        return Estimate::UNREAD;
    };
    let count = instance_type.and_then(|it| it.count_of(resource));
    Estimate::Is(amount.max(Amount::whole(count.unwrap_or(0))))
}

/// What the group borrows from the other instance types that it has run.
fn from_other_types(facts: GroupFacts<'_>, is_storage_derived: bool) -> BTreeMap<&str, Estimate> {
    let mut borrowed = BTreeMap::new();
    let Some(learned) = facts.learned() else {
        return borrowed;
    };
    for (other_type, stored) in &learned.resources {
        for (name, amount) in largest_amounts([stored]) {
            let follows_from_type = is_derivable(name) && (name != STORAGE || is_storage_derived);
            let estimate = if name.starts_with("nvidia.com/") {
                nvidia_amount_from(other_type, facts, name, amount)
            } else if follows_from_type {
                None
            } else {
                Some(Estimate::Is(amount))
            };
            if let Some(estimate) = estimate {
                let so_far = borrowed.entry(name).or_insert(estimate);
                *so_far = so_far.or_larger(estimate);
            }
        }
    }
    borrowed
}

/// Whether an NVIDIA resource carries over from `other_type` depends on the two types' GPUs.
fn nvidia_amount_from(
    other_type: &str,
    facts: GroupFacts,
    resource: &str,
    amount: Amount,
) -> Option<Estimate> {
    let (Ok(ours), Ok(theirs)) = (facts.assumed_type(), facts.instance_type_named(other_type))
    else {
        // After an edit from one GPU to four, the old count must not stay just because EC2 could
        // not be read. Without a tag, the autoscaler counts the new type's GPUs by itself.
        let listed_types = facts.group.known_instance_types().unwrap_or_default();
        if resource == NVIDIA_GPU && !listed_types.iter().any(|name| name == other_type) {
            return None;
        }
        return Some(Estimate::UNREAD);
    };
    // A type that EC2 does not know has no count.
    let our_gpus = ours.map(|it| it.nvidia_gpus);
    let their_gpus = theirs.map(|it| it.nvidia_gpus);
    let carries_over = match our_gpus {
        Some(0) => false,
        // The count holds only for a type with just as many GPUs.
        _ if resource == NVIDIA_GPU => our_gpus.is_some() && our_gpus == their_gpus,
        // A resource such as `nvidia.com/gpu.shared` carries over to any type that may have a GPU.
        _ => true,
    };
    carries_over.then_some(Estimate::Is(amount))
}
