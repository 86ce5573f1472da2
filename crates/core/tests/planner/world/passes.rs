//! Drives the rules for writing as the controller does, and answers their calls.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodegroup_tagger_core::{
    api::StateSpec,
    inventory::{
        AsgId, Cluster, NamedAsg, Priorities, Snapshot, States, Tags, index_states, short_hash,
    },
    plan::FleetPlan,
    report::{Change, Reason},
    sync::{Call, Failure, FleetSync, Outcome, StateListing},
};

use super::{
    POLL, TIMING, World, instance_types,
    site::{Ailment, Site, problem},
};

/// A call is given up after this long.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// What goes wrong in one pass, on the first site. A number counts its writes from 0: to AWS, or to its state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mishap {
    #[default]
    None,
    CrashBeforeCall(usize),
    CrashAfterCall(usize),
    Fails(usize),
    HalfDone(usize),
    ReplyLost(usize),
    Hangs(usize),
    ArrivesAndHangs(usize),
    StoreFails(usize),
    StoreReplyLost(usize),
    /// It arrives and is answered only in the next pass.
    StoreIsSlow(usize),
    ConfigMapReplyLost,
}

/// Hears of each step on the first site before it takes effect.
pub trait Witness {
    fn asks(&mut self, _world: &World, _call: &Call) {}
    fn stores(&mut self, _world: &World, _read: &Tags, _state: &StateSpec) {}
    fn writes(&mut self, _world: &World, _change: &Change) {}
}

impl Witness for () {}

#[derive(Clone)]
pub struct LateCall {
    call: Call,
    ends_at: Duration,
    /// For one that is only slow: the read that it rests on.
    arrives: Option<Tags>,
}

#[expect(clippy::large_enum_variant)]
enum Ending {
    Now(Outcome),
    Later { arrives: bool },
    Crash,
}

fn failed(reason: Reason) -> Outcome {
    Err(Failure::Failed(problem(reason)))
}

impl World {
    /// A new leader takes over.
    pub fn restart(&mut self) {
        (self.sync, self.lists_at, self.late_calls) = (
            FleetSync::new(TIMING, self.instant()),
            Duration::ZERO,
            Vec::new(),
        );
    }

    pub fn add_finalizers(&mut self) {
        for stored in self.policies.0.values_mut() {
            stored.has_finalizer |= stored.awaits_finalizer();
        }
    }

    /// With `read` as the first site's tags.
    pub fn snapshot(&self, read: &Tags) -> Snapshot {
        let now = self.instant();
        let tags = [read]
            .into_iter()
            .chain(self.sites[1..].iter().map(|site| &site.asg.tags));
        let named = |site: &Site| {
            (site.ailment != Ailment::Gone).then(|| NamedAsg {
                arn: site.asg.arn.clone(),
                is_in_cluster: true,
            })
        };
        let priorities = self
            .config_map
            .as_ref()
            .map(|text| Priorities::ours(text.clone(), Some(short_hash(text))));
        Snapshot {
            cluster: Cluster {
                name: "prod".to_owned(),
                arn: "arn:aws:eks:eu-west-1:1:cluster/prod".to_owned(),
                issuer: None,
            },
            groups: self
                .sites
                .iter()
                .zip(tags)
                .filter_map(|(site, tags)| site.observe(tags, now))
                .collect(),
            self_managed_problem: self.self_managed_problem.clone(),
            asgs_of_states: self
                .sites
                .iter()
                .map(|site| (site.asg.name.clone(), Ok(named(site))))
                .collect(),
            asgs_read_began: now,
            instance_types: instance_types::catalogue(self.instance_types_problem.as_ref()),
            nodes: self
                .nodes_problem
                .clone()
                .map_or_else(
                    || {
                        Ok(self
                            .sites
                            .iter()
                            .flat_map(Site::registered_nodes)
                            .map(Arc::new)
                            .collect())
                    },
                    Err,
                )
                .into(),
            knows_states: true,
            priorities: self
                .config_map_problem
                .clone()
                .map_or(Ok(priorities.unwrap_or_default()), Err),
            priorities_read_began: Some(now),
            now: self.now(),
        }
    }

    pub fn states(&self) -> States {
        index_states(self.sites.iter().filter_map(Site::object).map(|object| {
            Arc::new(nodegroup_tagger_core::inventory::StoredState::new(
                object,
                &mut Default::default(),
            ))
        }))
    }

    /// What a command would plan now.
    pub fn plan<T>(&self, look: impl FnOnce(FleetPlan) -> T) -> T {
        look(FleetPlan {
            policies: &self.policies,
            snapshot: &self.snapshot(&self.asg.tags),
            states: &self.states(),
            similar_groups: &nodegroup_tagger_core::autoscaler::SimilarGroups::new(
                self.sites
                    .iter()
                    .filter_map(|site| site.state.as_ref()?.learned.as_ref()),
            ),
        })
    }

    /// One pass, from `read` as the first site's tags.
    pub fn pass(&mut self, read: &Tags, mishap: Mishap, witness: &mut impl Witness) {
        let (ended, late) = std::mem::take(&mut self.late_calls)
            .into_iter()
            .partition(|it| it.ends_at <= self.elapsed);
        self.late_calls = late;
        for LateCall { call, arrives, .. } in Vec::from_iter::<Vec<_>>(ended) {
            let outcome = arrives.map_or(failed(Reason::Unreachable), |read| {
                self.write_state(&call, &read, witness)
            });
            self.sync.ended(call, outcome, self.instant());
        }
        let lists = self.lists_at <= self.elapsed || self.sync.needs_listing();
        let listing = lists.then(|| StateListing {
            states: self.states(),
            began: self.instant(),
        });
        self.lists_at = if lists {
            self.elapsed + TIMING.resync
        } else {
            self.lists_at
        };
        self.sync
            .read(self.policies.clone(), self.snapshot(read), listing);

        let (mut calls, mut counts) = (VecDeque::new(), [0, 0]);
        for _ in 0..1000 {
            calls.extend(self.sync.next_calls(&self.policies, self.instant()));
            let Some(call) = calls.pop_front() else {
                return self.remove_finalizers();
            };
            match self.answer(&call, read, mishap, &mut counts, witness) {
                Ending::Now(outcome) => drop(self.sync.ended(call, outcome, self.instant())),
                Ending::Later { arrives } => {
                    let ends_at = self.elapsed + if arrives { Duration::ZERO } else { TIME_LIMIT };
                    self.late_calls.push(LateCall {
                        call,
                        ends_at,
                        arrives: arrives.then(|| read.clone()),
                    });
                }
                Ending::Crash => return self.restart(),
            }
        }
        panic!("a pass makes calls without end: {calls:?}");
    }

    fn remove_finalizers(&mut self) {
        let released = self.sync.released();
        self.policies.0.retain(|name, stored| {
            stored.has_finalizer &= stored.wants_finalizer(!released.contains(name));
            !stored.deleting || stored.has_finalizer
        });
    }

    fn site_of(&self, call: &Call) -> Option<usize> {
        let id = match call {
            Call::StoreState(state) => AsgId::of_state(state.metadata.name.as_ref()?),
            Call::DeleteState(metadata) => AsgId::of_state(metadata.name.as_ref()?),
            Call::WriteTags { asg, .. } | Call::TagResources { asg, .. } => asg.clone(),
            Call::WritePriorities { .. } => return None,
        };
        self.sites.iter().position(|site| site.asg.id() == id)
    }

    fn answer(
        &mut self,
        call: &Call,
        read: &Tags,
        mishap: Mishap,
        counts: &mut [usize; 2],
        witness: &mut impl Witness,
    ) -> Ending {
        let site = self.site_of(call).unwrap_or_default();
        let (mishap, ailment) = (
            if site == 0 { mishap } else { Mishap::None },
            self.sites[site].ailment,
        );
        let mut count = |kind: usize| {
            counts[kind] += usize::from(site == 0);
            counts[kind].wrapping_sub(1)
        };
        if site == 0 {
            witness.asks(self, call);
        }
        Ending::Now(match call {
            Call::StoreState(_) | Call::DeleteState(_) => match (mishap, count(0)) {
                _ if ailment == Ailment::StateWritesHang => {
                    return Ending::Later { arrives: false };
                }
                _ if ailment == Ailment::StateIsUnwritable => failed(Reason::KubernetesError),
                (Mishap::StoreIsSlow(at), n) if at == n => return Ending::Later { arrives: true },
                (Mishap::StoreFails(at), n) if at == n => failed(Reason::KubernetesError),
                (Mishap::StoreReplyLost(at), n) if at == n => self
                    .write_state(call, read, witness)
                    .and(failed(Reason::KubernetesError)),
                _ => self.write_state(call, read, witness),
            },
            _ if ailment == Ailment::EveryWriteHangs
                && !matches!(call, Call::WritePriorities { .. }) =>
            {
                return Ending::Later { arrives: false };
            }
            Call::WriteTags { changes, .. } => {
                return self.write_tags(site, changes, mishap, count(1), witness);
            }
            Call::TagResources { ids, tags, .. } => {
                if self.sites[site].denies(tags.keys().cloned().collect()) {
                    Err(Failure::Refused(problem(Reason::AccessDenied)))
                } else {
                    self.sites[site].tag_resources(ids, tags);
                    Ok(None)
                }
            }
            Call::WritePriorities { version, .. }
                if *version != self.config_map.as_ref().map(short_hash) =>
            {
                failed(Reason::KubernetesError)
            }
            Call::WritePriorities { text, .. } => {
                self.config_map = Some(text.clone());
                let stored = ObjectMeta {
                    resource_version: Some(short_hash(text)),
                    ..ObjectMeta::default()
                };
                if mishap == Mishap::ConfigMapReplyLost {
                    failed(Reason::KubernetesError)
                } else {
                    Ok(Some(stored))
                }
            }
        })
    }

    fn write_state(&mut self, call: &Call, read: &Tags, witness: &mut impl Witness) -> Outcome {
        let n = self.site_of(call).unwrap();
        match call {
            Call::StoreState(state) if self.sites[n].has_version(&state.metadata) => {
                if n == 0 {
                    witness.stores(self, read, &state.spec);
                }
                let site = &mut self.sites[n];
                (site.state, site.status, site.state_name) = (
                    Some(state.spec.clone()),
                    state.status.clone(),
                    state.metadata.name.clone(),
                );
            }
            Call::DeleteState(metadata) if self.sites[n].has_version(metadata) => {
                self.sites[n].state = None;
            }
            _ => return failed(Reason::KubernetesError),
        }
        Ok(self.sites[n].object().map(|object| object.metadata))
    }

    fn write_tags(
        &mut self,
        site: usize,
        changes: &[Change],
        mishap: Mishap,
        n: usize,
        witness: &mut impl Witness,
    ) -> Ending {
        if self.sites[site].denies(changes.iter().map(|change| change.key.clone()).collect()) {
            return Ending::Now(Err(Failure::Refused(problem(Reason::AccessDenied))));
        }
        let is = |kinds: &[fn(usize) -> Mishap]| kinds.iter().any(|kind| kind(n) == mishap);
        let overflows = self.sites[site].would_overflow(changes);
        let arriving = match () {
            () if overflows || is(&[Mishap::CrashBeforeCall, Mishap::Fails, Mishap::Hangs]) => &[],
            () if is(&[Mishap::HalfDone]) => &changes[..changes.len() / 2],
            () => changes,
        };
        for change in arriving {
            let matches_by_value = self.sites[site].tag(&change.key)
                == change.found.as_ref().map(|tag| tag.value.as_str());
            if change.want.is_some() || matches_by_value {
                if site == 0 {
                    witness.writes(self, change);
                }
                self.sites[site].asg.tags.apply(change);
            }
        }
        self.sites[site]
            .calls
            .extend((!arriving.is_empty()).then(|| arriving.to_vec()));
        match () {
            () if is(&[Mishap::CrashBeforeCall, Mishap::CrashAfterCall]) => Ending::Crash,
            () if is(&[Mishap::Hangs, Mishap::ArrivesAndHangs]) => Ending::Later { arrives: false },
            () if overflows || is(&[Mishap::Fails, Mishap::HalfDone, Mishap::ReplyLost]) => {
                Ending::Now(failed(Reason::AwsError))
            }
            () => Ending::Now(Ok(None)),
        }
    }

    /// One good pass, after this long.
    pub fn poll_after(&mut self, wait: Duration, witness: &mut impl Witness) -> &mut Self {
        self.elapsed += wait;
        self.add_finalizers();
        self.pass(&self.asg.tags.clone(), Mishap::None, witness);
        self
    }

    pub fn poll(&mut self) -> &mut Self {
        self.poll_after(POLL, &mut ())
    }

    /// Polls until a pass changes nothing, and fails if none does.
    #[track_caller]
    pub fn settle_every(&mut self, wait: Duration, witness: &mut impl Witness) -> &mut Self {
        let all = |world: &Self| {
            let sites = world
                .sites
                .iter()
                .map(|site| (site.calls.len(), site.state.clone()))
                .collect::<Vec<_>>();
            (
                sites,
                world.config_map.clone(),
                world.policies.0.len(),
                world.late_calls.len(),
            )
        };
        self.lists_at = Duration::ZERO;
        for _ in 0..10 {
            let before = all(self);
            if all(self.poll_after(wait, witness)) == before && !self.is_waiting() {
                return self;
            }
        }
        panic!("it does not settle: {:#?}", self.calls.last());
    }

    /// For a write to settle, on a site that is well.
    fn is_waiting(&self) -> bool {
        self.sites.iter().all(|site| site.ailment == Ailment::None)
            && self.sync.settles_at().is_some()
    }

    #[track_caller]
    pub fn settle(&mut self) -> &mut Self {
        self.settle_every(POLL, &mut ())
    }
}
