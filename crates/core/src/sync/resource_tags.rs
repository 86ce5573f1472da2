//! What is special about tagging an ASG's instances, volumes or network interfaces: one call serves
//! many resources, and there is no ledger to remember what was written.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use super::{
    call::{MadeChanges, Outcome, Target},
    fleet_refusals::FleetRefusals,
    places::Lane,
    repairs::Repairs,
    timing::Timing,
    writer::{Batch, CallResult, Writer},
};
use crate::{
    api::ResourceKind,
    inventory::{Resource, Resources, Texts},
    plan::ResourceChanges,
    policy::Policies,
    report::Change,
};

/// EC2 takes 1,000 ids in a call, and advises fewer.
const IDS_PER_CALL: usize = 250;
/// One call can make thousands of changes. The log names this many of them.
const MOST_NAMED: usize = 100;

#[derive(Clone, Debug)]
pub(super) struct ResourceTags {
    timing: Timing,
    /// A kind gets its writer when it first needs a change.
    pub writers: BTreeMap<ResourceKind, Writer>,
    assumed: Option<AssumedResources>,
    /// What was last written to each resource, by id. To write the same again is a repair.
    written: HashMap<String, Arc<[Change]>>,
}

/// The last read of the resources, with our writes since then applied to it.
#[derive(Clone, Debug)]
struct AssumedResources {
    resources: Resources,
    /// A read that began before this time may not show those writes.
    settles_at: Instant,
}

impl ResourceTags {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            writers: BTreeMap::new(),
            assumed: None,
            written: HashMap::new(),
        }
    }

    pub fn writer(&mut self, kind: ResourceKind) -> &mut Writer {
        let new = || Writer::new(Target::Resources(kind), self.timing);
        self.writers.entry(kind).or_insert_with(new)
    }

    /// What to plan from in place of the snapshot's resources, if those may be out of date.
    pub fn assumed(&self) -> Option<&Resources> {
        self.assumed.as_ref().map(|assumed| &assumed.resources)
    }

    pub fn take_in(&mut self, read: &Resources) {
        let is_too_early = match (&self.assumed, read.read_began) {
            (Some(assumed), Some(read_began)) => read_began < assumed.settles_at,
            _ => false,
        };
        if is_too_early || self.writers.values().any(Writer::is_in_a_round) {
            return;
        }
        self.assumed = None;

        let is_complete = read.by_kind.values().all(Result::is_ok);
        if is_complete && !self.written.is_empty() {
            let live: HashSet<&String> = read
                .by_kind
                .values()
                .flatten()
                .flat_map(|resources| resources.iter().map(|resource| &resource.id))
                .collect();
            self.written.retain(|id, _| live.contains(id));
        }
    }

    /// `wanted` are all of one kind. `read` is what they were planned from.
    pub fn begin_round(
        &mut self,
        wanted: &[ResourceChanges],
        read: &Resources,
        lane: Lane,
        policies: &Arc<Policies>,
        now: Instant,
    ) {
        let Some(first) = wanted.first() else {
            return;
        };
        self.assumed.get_or_insert_with(|| AssumedResources {
            resources: read.clone(),
            settles_at: now,
        });
        self.writer(first.kind)
            .begin(batches(wanted), lane, policies);
    }

    /// Returns the changes that the call made.
    pub fn call_ended(
        &mut self,
        kind: ResourceKind,
        outcome: Outcome,
        fleet: &mut FleetRefusals,
        repairs: &mut Repairs,
        now: Instant,
    ) -> Vec<ResourceChanges> {
        match self.writer(kind).call_ended(outcome, fleet, now) {
            CallResult::NothingWritten => Vec::new(),
            CallResult::ResourceIsGone(id) => {
                if let Some(resources) = self.assume_changed(kind, now) {
                    resources.retain(|resource| resource.id != id);
                }
                Vec::new()
            }
            CallResult::Written(batch) => {
                self.assume_written(kind, &batch, now);
                self.count_repairs(&batch, repairs, now);
                changes_made_by(batch)
            }
        }
    }

    /// The assumed resources of one kind, for the caller to change.
    fn assume_changed(&mut self, kind: ResourceKind, now: Instant) -> Option<&mut Vec<Resource>> {
        let assumed = self.assumed.as_mut()?;
        assumed.settles_at = now + self.timing.settle;
        let resources = assumed.resources.by_kind.get_mut(&kind)?.as_mut().ok()?;
        Some(Arc::make_mut(resources))
    }

    fn assume_written(&mut self, kind: ResourceKind, batch: &Batch, now: Instant) {
        let Some(resources) = self.assume_changed(kind, now) else {
            return;
        };
        let tags = Texts::default().pairs(&keys_and_values(batch));
        let ids: HashSet<_> = batch.resources.iter().map(|it| &it.id).collect();
        for resource in resources {
            if ids.contains(&resource.id) {
                resource.tags = resource.tags.merged(&tags);
            }
        }
    }

    fn count_repairs(&mut self, batch: &Batch, repairs: &mut Repairs, now: Instant) {
        let shared: Arc<[Change]> = batch.changes.as_slice().into();
        for ResourceChanges { id, .. } in &batch.resources {
            let earlier = self.written.get(id).map_or(&[][..], |earlier| earlier);
            let mut has_a_new_tag = false;
            for change in &batch.changes {
                let is_same = |it: &Change| it.key == change.key && it.want == change.want;
                if earlier.iter().any(is_same) {
                    repairs.add(Some(id), &change.key, now);
                } else {
                    has_a_new_tag = true;
                }
            }
            if has_a_new_tag {
                self.written.insert(id.clone(), shared.clone());
            }
        }
    }
}

/// Resources that need the same keys are tagged in one call.
fn batches(wanted: &[ResourceChanges]) -> Vec<Batch> {
    let mut by_keys = BTreeMap::<Vec<&str>, Vec<ResourceChanges>>::new();
    for resource in wanted {
        let keys = resource.changes.iter().map(|it| it.key.as_str()).collect();
        by_keys.entry(keys).or_default().push(resource.clone());
    }
    by_keys
        .values()
        .flat_map(|resources| resources.chunks(IDS_PER_CALL))
        .map(|resources| Batch {
            changes: resources[0].changes.to_vec(),
            resources: resources.to_vec(),
        })
        .collect()
}

pub(super) fn keys_and_values(batch: &Batch) -> BTreeMap<String, String> {
    let mut tags = BTreeMap::new();
    for change in &batch.changes {
        if let Some(tag) = &change.want {
            tags.insert(change.key.clone(), tag.value.clone());
        }
    }
    tags
}

/// Each resource with its own changes, which know the value that it had, for the batch's keys.
fn changes_made_by(batch: Batch) -> Vec<ResourceChanges> {
    let is_in_batch = |change: &&Change| batch.changes.iter().any(|it| it.key == change.key);
    let mut resources = batch.resources;
    for resource in &mut resources {
        if resource.changes.len() != batch.changes.len() {
            resource.changes = resource
                .changes
                .iter()
                .filter(is_in_batch)
                .cloned()
                .collect();
        }
    }
    resources
}

/// Names the first changes to these resources, and counts the rest.
pub(super) fn describe(node_group: &str, resources: &[ResourceChanges]) -> MadeChanges {
    let mut made = MadeChanges::new(node_group, Vec::new());
    for change in resources.iter().flat_map(ResourceChanges::each) {
        if made.changes.len() < MOST_NAMED {
            made.changes.push(change);
        } else {
            *made.unnamed.entry(change.policy).or_default() += 1;
        }
    }
    made
}
