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
//!
//! A group whose launch template has `CpuOptions` neither lends nor borrows `cpu`.
//!
//! A similar group also lends the labels that describe its hardware. Those are borrowed until a
//! node of this group has fully started, since operators add them late.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::{
    contradictions::is_fully_started,
    disks,
    fact::Estimate,
    learned_names::MOST_LABELS,
    names::{CPU, STORAGE, is_derivable, is_hardware_label},
    sources::largest_amounts,
};
use crate::{
    api::{Learned, Shared, limits},
    inventory::{ACCELERATORS, Amount, CpuOptions, GroupFacts, NVIDIA_GPU, short_hash},
};

/// Amounts by resource name.
type Amounts = BTreeMap<String, Amount>;

/// What the groups of the fleet have learned, by fingerprint and then by instance type. It is built
/// once for each snapshot, so that a lookup never scans the fleet.
#[derive(Clone, Debug, Default)]
pub struct SimilarGroups(HashMap<String, HashMap<String, Loan>>);

#[derive(Clone, Debug, Default)]
struct Loan {
    /// The largest amount of each resource.
    amounts: Amounts,
    /// The value of each hardware label, or `None` if the groups disagree on it.
    labels: BTreeMap<String, Option<String>>,
}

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
                let loan = by_type.entry(instance_type.clone()).or_default();
                let mut amounts = largest_amounts([stored]);
                if learned.cpu_options.is_some() {
                    amounts.remove(CPU);
                }
                raise_to(&mut loan.amounts, amounts);
                // A group that has run several types does not know which one its labels are of.
                if learned.resources.len() == 1 {
                    loan.add_hardware_labels(&learned.labels);
                }
            }
        }
        index
    }

    fn loan(&self, fingerprint: &str, instance_type: &str) -> Option<&Loan> {
        self.0.get(fingerprint)?.get(instance_type)
    }
}

impl Loan {
    fn add_hardware_labels(&mut self, labels: &BTreeMap<String, String>) {
        for (name, value) in labels.iter().filter(|(name, _)| is_hardware_label(name)) {
            let lent = self.labels.entry(name.clone());
            lent.or_insert_with(|| Some(value.clone()))
                .take_if(|other| other != value);
        }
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

/// The copy of what similar groups learned that this group's state should hold from now on.
pub(super) fn copy_to_store(facts: GroupFacts, similar: &SimilarGroups) -> Option<Shared> {
    let mut copy = facts.state.shared.clone();
    // Without a fingerprint, nothing shows that the group has changed, so the copy stays.
    if let Some(fingerprint) = fingerprint(facts) {
        // The groups that the earlier copy came from may be gone. It counts for as long as this
        // group's fingerprint is the one that it was made for.
        copy.take_if(|copy| copy.likeness != fingerprint);
        if !facts.has_run_assumed_type()
            && let Some(loan) = similar.loan(&fingerprint, facts.assumed_type_name()?)
        {
            let copy = copy.get_or_insert(Shared {
                likeness: fingerprint,
                resources: BTreeMap::new(),
                labels: BTreeMap::new(),
            });
            add_to_copy(copy, loan);
        }
    }

    let mut copy = copy?;
    if facts.cpu_options().is_some_and(CpuOptions::are_set) {
        copy.resources.remove(CPU);
    }
    if facts.has_run_assumed_type() {
        copy.resources.clear();
        let mut nodes = facts.nodes.unwrap_or_default().iter();
        if nodes.any(|node| is_fully_started(node, facts)) {
            copy.labels.clear();
        }
    }
    (!copy.resources.is_empty() || !copy.labels.is_empty()).then_some(copy)
}

fn add_to_copy(copy: &mut Shared, loan: &Loan) {
    let mut amounts = loan.amounts.clone();
    raise_to(&mut amounts, largest_amounts([&copy.resources]));
    // A state has room for only so many, which is far more than a real node has.
    let amounts = amounts.iter().take(limits::LIST);
    copy.resources = amounts
        .map(|(name, it)| (name.clone(), it.format(name)))
        .collect();

    for (name, value) in &loan.labels {
        copy.labels.remove(name);
        if let Some(value) = value
            && copy.labels.len() < MOST_LABELS
        {
            copy.labels.insert(name.clone(), value.clone());
        }
    }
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
