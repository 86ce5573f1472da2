//! One pass over the whole cluster: snapshot, plan, apply, report.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use nodegroup_tagger_aws::{IN_FLIGHT, Needs, Reader};
use nodegroup_tagger_core::{
    inventory::{Cluster, state},
    report::{Problem, Reason},
    sync::{Pacing, Timing},
};
use tokio::{
    sync::{OnceCell, watch},
    time::timeout,
};

use super::{
    outcome::{Outcome, Write},
    ranking,
    schedule::Latest,
    store::Store,
    turn::{Memory, Pass, Turn},
};
use crate::{
    commands::run::Process,
    kubernetes::{
        nodes::Nodes,
        policies::PolicySet,
        priorities::{self, Priorities},
        states::ours,
    },
    snapshot::{Snapshot, asgs_with_state},
};

/// While some ASGs are being written, as many again are being recorded.
const ASGS_AT_ONCE: usize = 2 * IN_FLIGHT;
const NODE_LIST_WAIT: Duration = Duration::from_secs(30);

/// What one leader carries from pass to pass.
pub struct Passes<'a> {
    process: &'a Process,
    nodes: watch::Receiver<Option<Nodes>>,
    timing: Timing,
    took_over: Instant,
    cluster: OnceCell<Cluster>,
    reader: Reader,
    states: Store,
    /// By state name.
    memories: BTreeMap<String, Memory>,
}

impl<'a> Passes<'a> {
    pub fn new(process: &'a Process, nodes: watch::Receiver<Option<Nodes>>) -> Self {
        let timing = Timing::new(process.options.poll_interval, process.options.resync_interval);
        let reader = Reader::new(&process.options.target.cluster_name, timing);
        let states = Store::new(&process.client);
        Self {
            process,
            nodes,
            timing,
            took_over: Instant::now(),
            cluster: OnceCell::new(),
            reader,
            states,
            memories: BTreeMap::new(),
        }
    }

    pub fn forget_what_was_read(&mut self) {
        self.reader.outdate();
        self.states.distrust();
        for pacing in self.memories.values_mut().flat_map(|memory| [&mut memory.asg, &mut memory.resources]) {
            pacing.retry_now(Instant::now());
        }
    }

    /// When the last write that a read begun at `began` could have missed will have settled.
    pub fn settles_after(&self, began: Instant) -> Option<Instant> {
        self.memories.values().filter_map(|memory| memory.asg.settles_at()).filter(|at| *at > began).max()
    }

    pub async fn run(&mut self, set: &PolicySet, latest: &Latest) -> Result<Outcome, Problem> {
        let Self { process, nodes, timing, took_over, cluster, reader, states, memories } = self;
        let (aws, policies) = (process.aws.as_ref().map_err(Clone::clone)?, &set.policies);

        let _ = timeout(NODE_LIST_WAIT, nodes.wait_for(Option::is_some)).await;
        let nodes = nodes.borrow().as_ref().map(|nodes| Vec::from_iter(nodes.values().cloned()));
        let unlisted = "The nodes have not been listed yet. If this lasts, the controller's log says why.";
        let nodes = nodes.ok_or_else(|| Problem::new(Reason::KubernetesError, unlisted))?;
        let read_began = Instant::now();
        let needs = async {
            let cluster =
                cluster.get_or_try_init(|| aws.describe_cluster(&process.options.target.cluster_name)).await?;
            states.list_unless_trusted(cluster).await?;
            Ok(Needs { cluster: cluster.clone(), asgs_with_state: states.with(asgs_with_state) })
        };
        let fleet = reader.read(aws, policies, needs).await?;
        let priorities = match states.with(|listing| priorities::are_in_use(policies, listing)) {
            true => Priorities::read(&process.client, &process.options.target.autoscaler_namespace).await,
            false => Priorities::none(),
        };
        let snapshot = Snapshot::new(policies, fleet, &nodes, priorities);
        let (subjects, mut reports) = states.with(|listing| snapshot.sort(listing));

        let pass = Pass { aws, states, snapshot: &snapshot, set, latest, timing: *timing, read_began };
        let applying = subjects.into_iter().map(|subject| {
            let memory = memories.remove(&subject.state_name).unwrap_or_else(|| {
                let inherited =
                    states.spec(&subject.state_name).map(|it| Pacing::inherited(&it.ledger, *took_over, *timing));
                Memory { asg: inherited.unwrap_or_default(), resources: Pacing::default() }
            });
            Turn::plan(&pass, subject, memory).apply()
        });
        let mut turns: Vec<_> = stream::iter(applying).buffer_unordered(ASGS_AT_ONCE).collect().await;
        ranking::apply(process, &pass, &mut turns).await;

        let mut reporting = stream::iter(turns).map(Turn::report).buffer_unordered(IN_FLIGHT);
        let (mut writes, mut remembered) = (Vec::new(), BTreeMap::new());
        while let Some(Turn { subject, memory, plan, done, .. }) = reporting.next().await {
            process.health.progress();
            writes.extend((!done.is_empty()).then(|| Write { node_group: subject.group.name.clone(), changes: done }));
            reports.push(plan.report);
            remembered.insert(subject.state_name, memory);
        }
        delete_states_of_lost_asgs(&pass).await;
        // An ASG that could not be read this time is remembered for as long as it has a state.
        states.with(|listing| memories.retain(|name, _| listing.contains_key(name)));
        memories.append(&mut remembered);

        reports.sort_by(|a, b| (&a.node_group, &a.asg).cmp(&(&b.node_group, &b.asg)));
        let owners = states.is_trusted().then(|| states.with(|listing| snapshot.owners(listing)));
        Ok(Outcome { reports, writes, owners })
    }
}

async fn delete_states_of_lost_asgs(Pass { states, snapshot, .. }: &Pass<'_>) {
    let lost: Vec<_> = states.with(|listing| {
        ours(listing).filter(|(_, it)| state::asg_is_gone(it, &snapshot.fleet)).map(|(name, _)| name.clone()).collect()
    });
    let delete = async |name: String| {
        if let Err(problem) = states.delete(&name).await {
            tracing::warn!(%problem, "the state of an ASG that is gone stays until the next pass");
        }
    };
    stream::iter(lost).for_each_concurrent(IN_FLIGHT, delete).await;
}
