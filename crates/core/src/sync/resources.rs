//! Tagging one ASG's instances, volumes and network interfaces. These need no record, and fail apart from the ASG.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use super::{
    backoff::{Backoff, Timing},
    call::{Call, Failure, MadeChanges, Outcome},
    refusals::{Refusals, halves},
    repairs::Repairs,
};
use crate::{
    api::ResourceKind,
    inventory::{AsgId, Resource, Resources, Texts},
    plan::{AsgPlan, ResourceChanges},
    report::{Change, Problem},
};

/// EC2 takes 1,000, and advises fewer.
const IDS_PER_CALL: usize = 250;
/// Of one call's changes, which may be thousands.
const MOST_NAMED: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct ResourceSync {
    /// The last read with our writes since, and when a new read can be trusted to show them.
    assumed: Option<(Resources, Instant)>,
    /// IAM treats each kind apart.
    failures: BTreeMap<ResourceKind, KindFailures>,
    /// By id: what was last written there. To have to write it again is a repair.
    written: HashMap<String, Arc<[Change]>>,
    repairs: BTreeMap<String, Repairs>,
    queue: VecDeque<Batch>,
    in_flight: Option<Batch>,
}

#[derive(Clone, Debug, Default)]
struct KindFailures {
    refusals: Refusals,
    backoff: Option<Backoff>,
}

/// One call: the same tags for resources of one kind.
#[derive(Clone, Debug)]
struct Batch {
    kind: ResourceKind,
    tags: Vec<Change>,
    resources: Vec<ResourceChanges>,
}

impl Batch {
    fn keys_and_values(&self) -> BTreeMap<String, String> {
        self.tags
            .iter()
            .filter_map(|it| Some((it.key.clone(), it.want.clone()?.value)))
            .collect()
    }
}

impl ResourceSync {
    pub fn is_writing(&self) -> bool {
        self.in_flight.is_some() || !self.queue.is_empty()
    }

    pub fn assumed(&self) -> Option<&Resources> {
        self.assumed.as_ref().map(|(resources, _)| resources)
    }

    pub fn read(&mut self, read: &Resources) {
        let is_unsettled = |(_, settles_at): &(_, Instant)| {
            read.read_began.is_some_and(|began| began < *settles_at)
        };
        if self.is_writing() || self.assumed.as_ref().is_some_and(is_unsettled) {
            return;
        }
        self.assumed = None;
        if !self.written.is_empty() && read.by_kind.values().all(Result::is_ok) {
            let live: HashSet<_> = read
                .by_kind
                .values()
                .flatten()
                .flat_map(|all| all.iter().map(|it| &it.id))
                .collect();
            self.written.retain(|id, _| live.contains(id));
            self.repairs.retain(|id, _| live.contains(id));
        }
    }

    /// Says in the report why changes are not made, and takes out those that another tool would undo at once.
    pub fn review(
        &mut self,
        AsgPlan {
            changes, report, ..
        }: &mut AsgPlan,
        now: Instant,
        timing: Timing,
    ) {
        for (kind, failures) in &mut self.failures {
            let wanted = || {
                changes
                    .on_resources
                    .iter()
                    .filter(|it| it.kind == *kind)
                    .flat_map(|it| &*it.changes)
            };
            failures.refusals.review(wanted(), report, now, timing);
            failures.backoff.take_if(|_| wanted().next().is_none());
            if let Some(backoff) = &failures.backoff {
                let policies = wanted()
                    .map(|change| &change.policy)
                    .collect::<BTreeSet<_>>();
                for policy in policies {
                    report.add_finding(policy, backoff.problem.clone());
                }
            }
        }
    }

    pub fn add_contested<'a>(
        &'a self,
        all: &mut crate::plan::ContestedTags<'a>,
        now: Instant,
        timing: Timing,
    ) {
        for (id, repairs) in &self.repairs {
            repairs.add_contested(Some(id), all, now, timing);
        }
    }

    pub fn has_work(&self, changes: &[ResourceChanges], now: Instant) -> bool {
        changes.iter().any(|resource| {
            let Some(KindFailures { refusals, backoff }) = self.failures.get(&resource.kind) else {
                return !resource.changes.is_empty();
            };
            backoff.as_ref().is_none_or(|backoff| backoff.is_over(now))
                && resource
                    .changes
                    .iter()
                    .any(|change| !refusals.holds(change) || refusals.retry_is_due(now))
        })
    }

    pub fn begin(
        &mut self,
        changes: &[ResourceChanges],
        read: &Resources,
        now: Instant,
        timing: Timing,
    ) {
        self.assumed.get_or_insert_with(|| (read.clone(), now));
        for of_kind in changes.chunk_by(|a, b| a.kind == b.kind) {
            let kind = of_kind[0].kind;
            let KindFailures { refusals, backoff } = self.failures.entry(kind).or_default();
            if backoff
                .as_ref()
                .is_some_and(|backoff| !backoff.is_over(now))
            {
                continue;
            }
            let (retries, mut alike) = (refusals.take_retries(now, timing), BTreeMap::new());
            for resource in of_kind {
                let (refused, others): (Vec<_>, Vec<_>) =
                    resource.changes.iter().partition(|it| refusals.holds(it));
                let alone = refused
                    .into_iter()
                    .filter(|it| retries.contains(&it.key))
                    .map(|it| vec![it]);
                for tags in [others]
                    .into_iter()
                    .chain(alone)
                    .filter(|tags| !tags.is_empty())
                {
                    let keys = tags.iter().map(|change| &change.key).collect::<Vec<_>>();
                    alike
                        .entry(keys)
                        .or_insert((tags, Vec::new()))
                        .1
                        .push(resource.clone());
                }
            }
            for (tags, resources) in alike.into_values() {
                let batch = |some: &[_]| Batch {
                    kind,
                    tags: tags.iter().copied().cloned().collect(),
                    resources: some.to_vec(),
                };
                self.queue.extend(resources.chunks(IDS_PER_CALL).map(batch));
            }
        }
    }

    pub fn stop_unless(&mut self, stands: impl Fn(&Change) -> bool) {
        self.queue.retain(|batch| batch.tags.iter().all(&stands));
    }

    pub fn next_call(&mut self, asg: &AsgId) -> Option<Call> {
        if self.in_flight.is_some() {
            return None;
        }
        let batch = self.in_flight.insert(self.queue.pop_front()?);
        let ids = batch
            .resources
            .iter()
            .map(|resource| resource.id.clone())
            .collect();
        Some(Call::TagResources {
            asg: asg.clone(),
            ids,
            tags: batch.keys_and_values(),
        })
    }

    pub fn call_ended(
        &mut self,
        outcome: Outcome,
        made: &mut MadeChanges,
        now: Instant,
        timing: Timing,
    ) {
        let Some(batch) = self.in_flight.take() else {
            return;
        };
        let (kind, failures) = (batch.kind, self.failures.entry(batch.kind).or_default());
        let mut back_off = |problem| {
            failures.backoff = Some(Backoff::after(
                failures.backoff.as_ref(),
                problem,
                now,
                timing,
            ));
        };
        match outcome {
            Err(Failure::Refused(problem)) if batch.tags.len() == 1 => {
                failures
                    .refusals
                    .refused(&batch.tags[0], problem, now, timing);
                let others = self.queue.iter_mut().filter(|other| other.kind == kind);
                for other in others {
                    other.tags.retain(|it| it.key != batch.tags[0].key);
                }
                self.queue.retain(|other| !other.tags.is_empty());
            }
            Err(Failure::Refused(_)) => {
                for tags in halves(batch.tags).into_iter().rev() {
                    self.queue.push_front(Batch {
                        kind,
                        tags,
                        resources: batch.resources.clone(),
                    });
                }
            }
            Err(Failure::BadResource(_)) if batch.resources.len() > 1 => {
                for resources in halves(batch.resources) {
                    self.queue.push_front(Batch {
                        kind,
                        tags: batch.tags.clone(),
                        resources,
                    });
                }
            }
            Err(Failure::BadResource(Some(full))) => back_off(Problem::new(
                full.reason,
                format!("{}: {full}", batch.resources[0].id),
            )),
            Err(Failure::BadResource(None)) => self.assume(kind, now + timing.settle, |all| {
                all.retain(|it| it.id != batch.resources[0].id);
            }),
            Err(Failure::Failed(problem)) => {
                back_off(problem);
                self.queue.retain(|other| other.kind != kind);
            }
            Ok(_) => {
                for change in &batch.tags {
                    failures.refusals.accepted(change);
                }
                self.arrived(&batch, made, now, timing);
            }
        }
    }

    fn assume(
        &mut self,
        kind: ResourceKind,
        settles_at: Instant,
        change: impl FnOnce(&mut Vec<Resource>),
    ) {
        let Some((resources, until)) = &mut self.assumed else {
            return;
        };
        *until = settles_at;
        if let Some(Ok(all)) = resources.by_kind.get_mut(&kind) {
            change(Arc::make_mut(all));
        }
    }

    fn arrived(&mut self, batch: &Batch, made: &mut MadeChanges, now: Instant, timing: Timing) {
        let tags = Texts::default().pairs(&batch.keys_and_values());
        let ids: HashSet<_> = batch
            .resources
            .iter()
            .map(|resource| &resource.id)
            .collect();
        self.assume(batch.kind, now + timing.settle, |all| {
            for it in all.iter_mut().filter(|it| ids.contains(&it.id)) {
                it.tags = it.tags.merged(&tags);
            }
        });
        let shared = Arc::<[Change]>::from(batch.tags.as_slice());
        for ResourceChanges { id, changes, .. } in &batch.resources {
            let mut is_all_repair = true;
            for change in changes
                .iter()
                .filter(|change| tags.get(&change.key).is_some())
            {
                let is_same =
                    |earlier: &Change| (&earlier.key, &earlier.want) == (&change.key, &change.want);
                if self
                    .written
                    .get(id)
                    .is_some_and(|earlier| earlier.iter().any(is_same))
                {
                    self.repairs
                        .entry(id.clone())
                        .or_default()
                        .add(&change.key, now);
                } else {
                    is_all_repair = false;
                }
                if made.changes.len() < MOST_NAMED {
                    made.changes.push(Change {
                        resource: Some(id.clone()),
                        ..change.clone()
                    });
                } else {
                    *made.unnamed.entry(change.policy.clone()).or_default() += 1;
                }
            }
            if !is_all_repair {
                self.written.insert(id.clone(), shared.clone());
            }
        }
    }

    pub fn retry_now(&mut self, now: Instant) {
        for KindFailures { refusals, backoff } in self.failures.values_mut() {
            for backoff in backoff.iter_mut() {
                backoff.cut_short(now);
            }
            refusals.retry_now(now);
        }
    }
}
