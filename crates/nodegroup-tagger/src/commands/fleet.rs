//! Reads the fleet once, for a command, and says what could not be known.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use kube::{Client, ResourceExt};
use nodegroup_tagger_aws::{Aws, Observer};
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    inventory::{Nodes, Snapshot, States},
    plan::FleetPlan,
    policy::Policies,
    report::{Reason, counted},
    sync::Timing,
};
use tokio::time::sleep;

use super::{flags::Target, input::manifest::Found};
use crate::{
    kubernetes::{calls, nodes, policies},
    snapshot::{Reader, Request, Sources},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const WITHOUT: &str = "To read only AWS and files, add --no-cluster.";

pub struct Fleet {
    pub policies: Policies,
    pub snapshot: Snapshot,
    pub states: States,
    pub notes: Vec<String>,
}

impl Fleet {
    /// The policies in `from_files` replace the cluster's of the same name.
    pub async fn read(target: &Target, no_cluster: bool, from_files: Vec<Found>) -> Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let progress = async {
            loop {
                sleep(PROGRESS_EVERY).await;
                anstream::eprintln!("Still reading: {} so far", counted(calls.load(Relaxed), "AWS call"));
            }
        };
        let counter = calls.clone();
        tokio::select! {
            fleet = read(target, no_cluster, from_files, Arc::new(move |_, _| _ = counter.fetch_add(1, Relaxed))) => fleet,
            never = progress => never,
        }
    }

    pub fn plan(&self) -> FleetPlan<'_> {
        FleetPlan { policies: &self.policies, snapshot: &self.snapshot, states: &self.states }
    }
}

async fn read(target: &Target, no_cluster: bool, from_files: Vec<Found>, observer: Observer) -> Result<Fleet> {
    let aws = Aws::from_environment(target.rate_limit(), observer).await?;
    let (mut policies, mut nodes, mut notes, mut client) = (Policies::default(), Nodes::default(), Vec::new(), None);
    if no_cluster {
        let note = "Kubernetes was not read, so this plan knows no installed policy, no node and no priority ConfigMap, \
                    nor which tags the controller already owns.";
        notes.push(note.to_owned());
    } else {
        let found = Client::try_default()
            .await
            .with_context(|| format!("no Kubernetes cluster was found. {WITHOUT} The cause"))?;
        (policies, nodes) = read_policies_and_nodes(client.insert(found), &mut notes).await?;
    }
    for Found { policy, notes: blanks, .. } in from_files {
        notes.extend(blanks);
        policies.0.insert(policy.name.clone(), policy.into());
    }
    // The controller would put the finalizer on before anything else.
    policies.0.values_mut().for_each(|stored| stored.has_finalizer |= stored.awaits_finalizer());

    let Target { cluster_name, autoscaler_namespace, .. } = target;
    let sources = Sources { aws: &aws, cluster_name, kubernetes: client.as_ref(), autoscaler_namespace };
    let request =
        Request { policies: &policies, nodes: Ok(nodes), states: &States::new(), list_states: true, is_poll: true };
    let once = Timing { settle: Duration::from_hours(1), resync: Duration::from_hours(1) };
    let (snapshot, listing) =
        Reader::new(sources, once, None).read(request).await.map_err(|problem| match problem.reason {
            Reason::KubernetesError => anyhow!("{problem} {WITHOUT}"),
            _ => problem.into(),
        })?;
    let states = listing.map(|listing| listing.states).unwrap_or_default();
    if !states.is_empty() && states.values().all(|state| state.spec.is_err()) {
        notes.push(
            "No NodeGroupTagState is of this EKS cluster. Check that kubectl's current context is the same cluster."
                .to_owned(),
        );
    }
    Ok(Fleet { policies, snapshot, states, notes })
}

async fn read_policies_and_nodes(client: &Client, notes: &mut Vec<String>) -> Result<(Policies, Nodes)> {
    let api = calls::untyped::<NodeGroupTagPolicy>(client);
    let (listed, nodes) =
        tokio::join!(calls::list(&api, calls::PAGE, |it| (it.name_any(), policies::stored(&it))), nodes::list(client));
    let listed = match listed {
        Err(failure) if failure.is_not_found() => {
            notes.push(
                "The CRDs are not installed, so there are no other policies, and the controller owns no tag yet."
                    .to_owned(),
            );
            Vec::new()
        }
        listed => listed.map_err(|failure| anyhow!("{} {WITHOUT}", failure.problem("list NodeGroupTagPolicies")))?,
    };
    let nodes = nodes.unwrap_or_else(|failure| {
        notes.push(format!("Nothing new is learned from nodes: {}", failure.problem("list them")));
        Nodes::default()
    });
    Ok((Policies(listed.into_iter().collect()), nodes))
}
