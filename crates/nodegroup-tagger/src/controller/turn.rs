//! One ASG's way through a pass. The simulation in `crates/core/tests` takes the same steps.

use std::{collections::BTreeSet, time::Instant};

use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::{
    plan::Plan,
    report::{Change, Problem},
    sync::{Pacing, Timing},
};

use super::{events, schedule::Latest, store::Store};
use crate::{
    kubernetes::policies::PolicySet,
    snapshot::{Snapshot, Subject},
};

/// What all turns of one pass share.
pub struct Pass<'a> {
    pub aws: &'a Aws,
    pub states: &'a Store,
    pub snapshot: &'a Snapshot<'a>,
    pub set: &'a PolicySet,
    pub latest: &'a Latest,
    pub timing: Timing,
    pub read_began: Instant,
}

impl Pass<'_> {
    /// A long pass must not go on writing for a policy that has since been paused, changed or deleted.
    pub fn still_stands(&self, policy: &str) -> bool {
        self.latest.borrow().as_ref().is_some_and(|latest| latest.editions.get(policy) == self.set.editions.get(policy))
    }

    fn plan(&self, subject: &Subject, pacing: &Pacing) -> Plan {
        let (tags, recent) = (pacing.assume(&subject.asg.tags), pacing.recent(Instant::now(), self.timing));
        self.states.with(|listing| self.snapshot.plan(subject, tags, listing, &recent))
    }
}

/// The ASG and its EC2 resources back off apart, so that one cannot hold up the other.
pub struct Memory {
    pub asg: Pacing,
    pub resources: Pacing,
}

pub struct Turn<'a> {
    pass: &'a Pass<'a>,
    pub subject: Subject<'a>,
    pub memory: Memory,
    pub plan: Plan,
    /// The plan rests on a read that shows all our writes, and on policies that still stand.
    current: bool,
    pub done: Vec<Change>,
}

impl<'a> Turn<'a> {
    pub fn plan(pass: &'a Pass<'a>, subject: Subject<'a>, mut memory: Memory) -> Self {
        let current = memory.asg.accept_read(pass.read_began);
        Self { pass, plan: pass.plan(&subject, &memory.asg), subject, memory, current, done: Vec::new() }
    }

    pub fn made(&mut self, changes: Vec<Change>) {
        events::log_changes(&self.subject.group.name, &changes);
        self.done.extend(changes);
    }

    /// For the report, now that something has been written.
    pub fn plan_again(&mut self) {
        self.plan = self.pass.plan(&self.subject, &self.memory.asg);
    }

    fn policies_still_stand(&self) -> bool {
        self.plan.all_changes().all(|change| self.pass.still_stands(&change.policy))
    }

    /// Whether the stored state names the plan's owner of the priority, so that it may be written.
    pub fn rank_is_recorded(&self) -> bool {
        self.pass
            .states
            .spec(&self.subject.state_name)
            .is_some_and(|it| it.priority_owner == self.plan.state.priority_owner)
    }

    pub async fn apply(mut self) -> Self {
        self.current &= self.policies_still_stand();
        let has_writes = !self.plan.changes.is_empty() || (self.plan.rank.is_some() && !self.rank_is_recorded());
        if self.current && !has_writes {
            self.memory.asg.ended(Ok(()), Instant::now(), self.pass.timing);
        } else if self.current && self.memory.asg.may_write(Instant::now()) {
            let result = self.record_and_write().await;
            self.memory.asg.ended(result, Instant::now(), self.pass.timing);
            self.current = false;
            self.plan_again();
        }
        if self.plan.on_resources.is_empty() {
            self.memory.resources.ended(Ok(()), Instant::now(), self.pass.timing);
        } else if self.memory.resources.may_write(Instant::now()) && self.policies_still_stand() {
            let result = self.tag_resources().await;
            self.memory.resources.ended(result, Instant::now(), self.pass.timing);
            self.plan_again();
        }
        self
    }

    /// No record, no write. The read of a later pass confirms.
    async fn record_and_write(&mut self) -> Result<(), Problem> {
        let Pass { aws, states, timing, .. } = self.pass;
        states.record(&self.subject.state_name, self.plan.state.clone()).await?;
        self.memory.asg.recorded();
        if self.plan.changes.is_empty() {
            return Ok(());
        }
        let (done, result) = aws.write(&self.subject.asg.name, &self.plan).await;
        self.memory.asg.attempted(&self.subject.asg.tags, &done, Instant::now(), *timing);
        self.made(done);
        result
    }

    async fn tag_resources(&mut self) -> Result<(), Problem> {
        let changes = std::mem::take(&mut self.plan.on_resources);
        let (tagged, gone, result) = self.pass.aws.tag_resources(&changes).await;
        let tagged = BTreeSet::from_iter(tagged);
        let done: Vec<_> =
            changes.into_iter().filter(|it| it.resource.as_ref().is_some_and(|id| tagged.contains(id))).collect();
        self.subject.resources.to_mut().assume(&done, &gone);
        self.made(done);
        result
    }

    pub async fn report(mut self) -> Self {
        let Self { pass, subject, memory, plan, current, .. } = &mut self;
        if let Some(problem) = memory.asg.problem() {
            plan.report.held_up(plan.changes.iter().chain(&plan.rank), problem);
        }
        if let Some(problem) = memory.resources.problem() {
            plan.report.held_up(&plan.on_resources, problem);
        }
        let stored = if *current && !plan.needs_state() {
            pass.states.delete(&subject.state_name).await
        } else {
            pass.states.update(&subject.state_name, current.then(|| plan.state.clone()), plan.report.status()).await
        };
        match stored {
            Ok(()) if *current => memory.asg.recorded(),
            Ok(()) => {}
            Err(problem) => plan.report.tell_all(&problem),
        }
        self
    }
}
