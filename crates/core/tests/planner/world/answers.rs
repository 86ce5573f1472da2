//! How AWS and the API server answer the controller's writes, and what can go wrong with one.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodegroup_tagger_core::{
    api::StateSpec,
    inventory::{AsgId, PriorityLines, Tags, short_hash},
    report::{Change, Reason},
    sync::{Call, Failure, Outcome},
};

use super::{Ailment, World, problem};

/// This is just within the time limit of a write.
const LATE_ARRIVAL: Duration = Duration::from_secs(8);

/// What goes wrong in one pass, on the first site. A number picks one of that site's writes to its
/// ASG, or one of those to its state, counting from 0.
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
    /// The write takes effect after 8 seconds, even if its sender is gone by then.
    ArrivesLateAndHangs(usize),
    StoreFails(usize),
    StoreReplyLost(usize),
    /// The state is stored, and that is answered, only when the next pass begins.
    StoreIsSlow(usize),
    ConfigMapReplyLost,
    /// The site's launch template is read only after the other sites have been written.
    TemplateIsReadLater,
}

/// A mishap, and how far the pass has got towards it.
#[derive(Clone, Copy, Default)]
pub(super) struct PendingMishap {
    pub mishap: Mishap,
    pub tag_writes: usize,
    pub state_writes: usize,
}

/// Hears of each step on the first site before that step takes effect.
pub trait Witness {
    fn reads(&mut self, _world: &World) {}
    fn asks(&mut self, _world: &World, _call: &Call) {}
    fn stores(&mut self, _world: &World, _read: &Tags, _state: &StateSpec) {}
    fn writes(&mut self, _world: &World, _change: &Change) {}
    /// A change that [`Self::writes`] heard of earlier takes effect only now.
    fn arrives_late(&mut self, _world: &World, _change: &Change) {}
}

impl Witness for () {}

#[expect(clippy::large_enum_variant)]
pub(super) enum Answer {
    Prompt(Outcome),
    /// The call ends at its time limit.
    Hangs,
    /// The call has not taken effect yet.
    Slow,
    Crash,
}

/// A write to the first site's ASG that is still on its way.
#[derive(Clone)]
pub(super) struct LateWrite {
    pub arrives_at: Duration,
    pub changes: Vec<Change>,
}

pub(super) fn failed(reason: Reason) -> Outcome {
    Err(Failure::Failed(problem(reason)))
}

fn denied() -> Outcome {
    Err(Failure::Refused(problem(Reason::AccessDenied)))
}

impl World {
    /// The priority ConfigMap counts as the first site's.
    fn site_of(&self, call: &Call) -> usize {
        let of_state = |metadata: &ObjectMeta| AsgId::of_state(metadata.name.as_ref().unwrap());
        let id = match call {
            Call::StoreState(state) => of_state(&state.metadata),
            Call::DeleteState(metadata) => of_state(metadata),
            Call::WriteTags { asg, .. } | Call::TagResources { asg, .. } => asg.clone(),
            Call::WritePriorities { .. } => return 0,
        };
        self.sites
            .iter()
            .position(|site| site.asg.id() == id)
            .unwrap()
    }

    pub(super) fn answer(&mut self, call: &Call, witness: &mut impl Witness) -> Answer {
        let site = self.site_of(call);
        if site == 0 {
            witness.asks(self, call);
        }
        match call {
            Call::StoreState(_) | Call::DeleteState(_) => self.answer_state_write(call, witness),
            Call::WriteTags { changes, .. } => {
                let keys = changes.iter().map(|change| change.key.clone()).collect();
                self.refusal(site, keys)
                    .unwrap_or_else(|| self.write_tags(site, changes, witness))
            }
            Call::TagResources { ids, tags, .. } => {
                if let Some(refusal) = self.refusal(site, tags.keys().cloned().collect()) {
                    return refusal;
                }
                self.sites[site].tag_resources(ids, tags);
                Answer::Prompt(Ok(None))
            }
            Call::WritePriorities { lines, version } => {
                Answer::Prompt(self.write_priorities(lines, version.as_deref()))
            }
        }
    }

    /// What a lasting ailment or a denied key does to a write of these keys.
    fn refusal(&mut self, site: usize, keys: Vec<String>) -> Option<Answer> {
        let site = &mut self.sites[site];
        let has_a_denied_key = keys.iter().any(|key| site.denied_keys.contains(key));
        site.attempts.push(keys);
        if site.ailment == Ailment::EveryWriteHangs {
            return Some(Answer::Hangs);
        }
        let is_denied = has_a_denied_key || site.ailment == Ailment::EveryWriteIsDenied;
        is_denied.then(|| Answer::Prompt(denied()))
    }

    fn write_priorities(&mut self, lines: &PriorityLines, version: Option<&str>) -> Outcome {
        if version != self.config_map.as_ref().map(short_hash).as_deref() {
            return failed(Reason::KubernetesError);
        }
        let text = self.config_map.insert(lines.to_string());
        if self.pending.mishap == Mishap::ConfigMapReplyLost {
            return failed(Reason::KubernetesError);
        }
        Ok(Some(ObjectMeta {
            resource_version: Some(short_hash(&*text)),
            ..ObjectMeta::default()
        }))
    }

    fn answer_state_write(&mut self, call: &Call, witness: &mut impl Witness) -> Answer {
        let site = self.site_of(call);
        self.sites[site].state_writes += 1;
        match self.sites[site].ailment {
            Ailment::StateWritesHang => return Answer::Hangs,
            Ailment::StateIsUnwritable => return Answer::Prompt(failed(Reason::KubernetesError)),
            _ => {}
        }
        if site != 0 {
            return Answer::Prompt(self.write_state(call, witness));
        }
        let number = self.pending.state_writes;
        self.pending.state_writes += 1;
        match self.pending.mishap {
            Mishap::StoreIsSlow(at) if at == number => Answer::Slow,
            Mishap::StoreFails(at) if at == number => {
                Answer::Prompt(failed(Reason::KubernetesError))
            }
            Mishap::StoreReplyLost(at) if at == number => {
                let _lost = self.write_state(call, witness);
                Answer::Prompt(failed(Reason::KubernetesError))
            }
            _ => Answer::Prompt(self.write_state(call, witness)),
        }
    }

    pub(super) fn write_state(&mut self, call: &Call, witness: &mut impl Witness) -> Outcome {
        let index = self.site_of(call);
        match call {
            Call::StoreState(state) if self.sites[index].has_version(&state.metadata) => {
                if index == 0 {
                    witness.stores(self, &self.last_read, &state.spec);
                }
                let site = &mut self.sites[index];
                site.state = Some(state.spec.clone());
                site.status.clone_from(&state.status);
                site.state_metadata.clone_from(&state.metadata);
            }
            Call::DeleteState(metadata) if self.sites[index].has_version(metadata) => {
                self.sites[index].state = None;
            }
            _ => return failed(Reason::KubernetesError),
        }
        Ok(self.sites[index].object().map(|object| object.metadata))
    }

    fn write_tags(
        &mut self,
        site: usize,
        changes: &[Change],
        witness: &mut impl Witness,
    ) -> Answer {
        let mut mishap = Mishap::None;
        let number = self.pending.tag_writes;
        if site == 0 {
            mishap = self.pending.mishap;
            self.pending.tag_writes += 1;
        }
        if self.sites[site].would_overflow(changes) {
            return Answer::Prompt(failed(Reason::AwsError));
        }
        let error = Answer::Prompt(failed(Reason::AwsError));
        let (arriving, answer) = match mishap {
            Mishap::CrashBeforeCall(at) if at == number => (&[][..], Answer::Crash),
            Mishap::CrashAfterCall(at) if at == number => (changes, Answer::Crash),
            Mishap::Fails(at) if at == number => (&[][..], error),
            Mishap::HalfDone(at) if at == number => (&changes[..changes.len() / 2], error),
            Mishap::ReplyLost(at) if at == number => (changes, error),
            Mishap::Hangs(at) if at == number => (&[][..], Answer::Hangs),
            Mishap::ArrivesAndHangs(at) if at == number => (changes, Answer::Hangs),
            Mishap::ArrivesLateAndHangs(at) if at == number => {
                self.send_slowly(changes, witness);
                return Answer::Hangs;
            }
            _ => (changes, Answer::Prompt(Ok(None))),
        };
        self.take_effect(site, arriving, |world, change| {
            if site == 0 {
                witness.writes(world, change);
            }
        });
        answer
    }

    fn send_slowly(&mut self, changes: &[Change], witness: &mut impl Witness) {
        for change in changes {
            witness.writes(self, change);
        }
        self.late_writes.push(LateWrite {
            arrives_at: self.elapsed + LATE_ARRIVAL,
            changes: changes.to_vec(),
        });
    }

    /// Moves the clock, while the controller does nothing. Writes that are on their way arrive.
    pub fn wait(&mut self, time: Duration, witness: &mut impl Witness) {
        let until = self.elapsed + time;
        self.note_the_tags();
        while self
            .late_writes
            .first()
            .is_some_and(|it| it.arrives_at <= until)
        {
            let write = self.late_writes.remove(0);
            self.elapsed = write.arrives_at;
            if !self.would_overflow(&write.changes) {
                self.take_effect(0, &write.changes, |world, it| {
                    witness.arrives_late(world, it);
                });
            }
        }
        self.elapsed = until;
    }

    fn take_effect(
        &mut self,
        site: usize,
        changes: &[Change],
        mut before_each: impl FnMut(&Self, &Change),
    ) {
        for change in changes {
            // AWS deletes a tag only if it has the value that the call names.
            let named_value = change.found.as_ref().map(|tag| tag.value.as_str());
            if change.want.is_some() || self.sites[site].tag(&change.key) == named_value {
                before_each(self, change);
                self.sites[site].asg.tags.apply(change);
            }
        }
        if !changes.is_empty() {
            self.sites[site].calls.push(changes.to_vec());
        }
        self.note_the_tags();
    }

    fn note_the_tags(&mut self) {
        if self
            .past_tags
            .last()
            .is_none_or(|(_, tags)| *tags != self.asg.tags)
        {
            self.past_tags.push((self.elapsed, self.asg.tags.clone()));
        }
    }

    /// The first site's tags as they were this long ago.
    pub fn tags_as_of(&mut self, ago: Duration) -> Tags {
        self.note_the_tags();
        let time = self.elapsed.saturating_sub(ago);
        let then = self.past_tags.iter().rfind(|(since, _)| *since <= time);
        then.expect("the past starts at 0").1.clone()
    }
}
