//! One pass over the whole cluster: snapshot, plan, apply, report.

use std::{collections::BTreeMap, time::Instant};

use futures::{StreamExt, stream};
use nodegroup_tagger_aws::{Aws, IN_FLIGHT, Needs, Reader};
use nodegroup_tagger_core::{
    ledger::Change,
    pacing::{Pacing, Timing},
    plan::Plan,
    reason::Problem,
    state,
};

use super::{
    Process,
    outcome::{Outcome, Write},
    schedule::Latest,
};
use crate::{
    policies::PolicySet,
    snapshot::{Snapshot, Subject, asgs_with_state},
    states::{Listed, States},
};

/// While some ASGs are being written, as many again are being recorded.
const ASGS_AT_ONCE: usize = 2 * IN_FLIGHT;

/// What one leader carries from pass to pass.
pub struct Passes<'a> {
    process: &'a Process,
    timing: Timing,
    took_over: Instant,
    reader: Reader,
    states: States,
    /// By state name.
    pacing: BTreeMap<String, Pacing>,
}

/// What all ASGs of one pass share.
struct Pass<'a> {
    aws: &'a Aws,
    states: &'a States,
    snapshot: &'a Snapshot<'a>,
    set: &'a PolicySet,
    latest: &'a Latest,
    timing: Timing,
    read_began: Instant,
}

/// One ASG on its way through a pass.
struct Turn<'a> {
    subject: Subject<'a>,
    pacing: Pacing,
    plan: Plan,
    /// The plan rests on a read that shows all our writes, and on policies that still stand.
    current: bool,
    done: Vec<Change>,
}

impl<'a> Passes<'a> {
    pub fn new(process: &'a Process) -> Self {
        let timing = Timing::new(process.options.poll_interval, process.options.resync_interval);
        let reader = Reader::new(&process.options.target.cluster_name, timing);
        let states = States::new(&process.client);
        Self { process, timing, took_over: Instant::now(), reader, states, pacing: BTreeMap::new() }
    }

    pub fn forget_what_was_read(&mut self) {
        self.reader.outdate();
        self.states.distrust();
        self.pacing.values_mut().for_each(|pacing| pacing.retry_now(Instant::now()));
    }

    /// When the last write that a read begun at `began` could have missed will have settled.
    pub fn settles_after(&self, began: Instant) -> Option<Instant> {
        self.pacing.values().filter_map(Pacing::settles_at).filter(|settles_at| *settles_at > began).max()
    }

    pub async fn run(&mut self, set: &PolicySet, latest: &Latest) -> Result<Outcome, Problem> {
        let Self { process, timing, took_over, reader, states, pacing } = self;
        let aws = process.aws.as_ref().map_err(Clone::clone)?;

        let read_began = Instant::now();
        states.list_unless_trusted(&reader.cluster(aws).await?).await?;
        let needs = Needs { policies: &set.policies, asgs_with_state: states.with(asgs_with_state) };
        let snapshot = Snapshot { policies: &set.policies, fleet: reader.read(aws, needs).await? };
        let (subjects, mut reports) = states.with(|listing| snapshot.sort(listing));

        let pass = Pass { aws, states, snapshot: &snapshot, set, latest, timing: *timing, read_began };
        let applying = subjects.into_iter().map(|subject| {
            let inherited = || {
                states.with(|listing| match listing.get(&subject.state_name) {
                    Some(Listed::Ours(object)) => Pacing::inherited(&object.spec.ledger, *took_over, *timing),
                    _ => Pacing::default(),
                })
            };
            let pacing = pacing.remove(&subject.state_name).unwrap_or_else(inherited);
            pass.apply(pass.plan(subject, pacing))
        });
        let turns: Vec<_> = stream::iter(applying).buffer_unordered(ASGS_AT_ONCE).collect().await;

        let mut reporting = stream::iter(turns).map(|turn| pass.report(turn)).buffer_unordered(IN_FLIGHT);
        let (mut writes, mut paced) = (Vec::new(), BTreeMap::new());
        while let Some(Turn { subject, pacing, plan, done, .. }) = reporting.next().await {
            process.health.progress();
            writes.extend((!done.is_empty()).then(|| Write { node_group: subject.group.name.clone(), changes: done }));
            reports.push(plan.report);
            paced.insert(subject.state_name, pacing);
        }
        pass.delete_states_of_lost_asgs().await;
        // An ASG that could not be read this time keeps its pacing for as long as it has a state.
        states.with(|listing| pacing.retain(|name, _| listing.contains_key(name)));
        pacing.append(&mut paced);

        reports.sort_by(|a, b| (&a.node_group, &a.asg).cmp(&(&b.node_group, &b.asg)));
        let owners = states.is_trusted().then(|| states.with(|listing| snapshot.owners(listing)));
        Ok(Outcome { reports, writes, owners })
    }
}

impl<'a> Pass<'a> {
    fn plan(&self, subject: Subject<'a>, mut pacing: Pacing) -> Turn<'a> {
        let current = pacing.accept_read(self.read_began);
        Turn { plan: self.best_plan(&subject, &pacing), subject, pacing, current, done: Vec::new() }
    }

    fn best_plan(&self, subject: &Subject, pacing: &Pacing) -> Plan {
        let (tags, recent) = (pacing.assume(&subject.asg.tags), pacing.recent(Instant::now(), self.timing));
        self.states.with(|listing| self.snapshot.plan(subject, tags, listing, &recent))
    }

    /// A long pass must not go on writing for a policy that has since been paused, changed or deleted.
    fn policies_still_stand(&self, changes: &[Change]) -> bool {
        let latest = self.latest.borrow();
        let stands =
            |name| latest.as_ref().is_some_and(|latest| latest.editions.get(name) == self.set.editions.get(name));
        changes.iter().all(|change| stands(&change.policy))
    }

    /// Record first, write second. The read of a later pass confirms.
    async fn apply(&self, mut turn: Turn<'a>) -> Turn<'a> {
        let Turn { subject, pacing, plan, current, done } = &mut turn;
        *current &= self.policies_still_stand(&plan.changes);
        if *current && plan.changes.is_empty() {
            pacing.ended(Ok(()), Instant::now(), self.timing);
        } else if *current && pacing.may_write(Instant::now()) {
            let mut result = self.states.record(&subject.state_name, plan.state.clone()).await;
            if result.is_ok() {
                pacing.recorded();
                (*done, result) = self.aws.write(&subject.asg.name, plan).await;
                pacing.attempted(&subject.asg.tags, done, Instant::now(), self.timing);
            }
            pacing.ended(result, Instant::now(), self.timing);
            (*plan, *current) = (self.best_plan(subject, pacing), false);
        }
        turn
    }

    async fn report(&self, mut turn: Turn<'a>) -> Turn<'a> {
        let Turn { subject, pacing, plan, current, .. } = &mut turn;
        if let Some(problem) = pacing.problem() {
            plan.report.held_up(&plan.changes, problem);
        }
        let stored = if *current && !plan.needs_state() {
            self.states.delete(&subject.state_name).await
        } else {
            self.states.update(&subject.state_name, current.then(|| plan.state.clone()), plan.report.status()).await
        };
        match stored {
            Ok(()) if *current => pacing.recorded(),
            Ok(()) => {}
            Err(problem) => plan.report.tell_all(&problem),
        }
        turn
    }

    async fn delete_states_of_lost_asgs(&self) {
        let is_lost =
            |listed: &Listed| matches!(listed, Listed::Ours(o) if state::asg_is_gone(&o.spec, &self.snapshot.fleet));
        let lost: Vec<_> = self.states.with(|listing| {
            listing.iter().filter(|(_, listed)| is_lost(listed)).map(|(name, _)| name.clone()).collect()
        });
        let delete = async |name: String| {
            if let Err(problem) = self.states.delete(&name).await {
                tracing::warn!(%problem, "the state of an ASG that is gone stays until the next pass");
            }
        };
        stream::iter(lost).for_each_concurrent(IN_FLIGHT, delete).await;
    }
}
