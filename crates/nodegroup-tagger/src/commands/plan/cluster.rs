//! What Kubernetes can add to a plan, and what it means when it cannot.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use kube::{Client, ResourceExt};
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    inventory::{Cluster, Node},
    policy::Policies,
};

use crate::kubernetes::{
    calls::{self, Failure},
    nodes,
    priorities::{self, Priorities},
    states::{self, Listing, ours},
};

const WITHOUT: &str = "To plan from AWS and files alone, add --no-cluster.";

#[derive(Default)]
pub struct InCluster {
    client: Option<Client>,
    pub policies: Policies,
    pub states: Listing,
    pub nodes: Vec<Arc<Node>>,
    /// What could not be known.
    pub notes: Vec<String>,
}

impl InCluster {
    pub fn unread() -> Self {
        let note = "Kubernetes was not read, so this plan knows no installed policy, no node and no priority ConfigMap, \
                    nor which tags the controller already owns.";
        Self { notes: vec![note.to_owned()], ..Self::default() }
    }

    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let client = Client::try_default()
            .await
            .with_context(|| format!("no Kubernetes cluster was found. {WITHOUT} The cause"))?;
        let (mut known, api) = (Self::default(), calls::untyped::<NodeGroupTagPolicy>(&client));
        let (listed, states, nodes) = tokio::join!(
            calls::list(&api, |policy| (policy.name_any(), crate::kubernetes::policies::stored(&policy))),
            states::list(&client, cluster),
            nodes::list(&client),
        );
        let failed = |failure: Failure, doing| anyhow!("{} {WITHOUT}", failure.problem(doing));
        if listed.as_ref().is_err_and(Failure::is_not_found) {
            known.note(
                "The CRDs are not installed, so there are no other policies, and the controller owns no tag yet.",
            );
        } else {
            known.policies.0.extend(listed.map_err(|failure| failed(failure, "list NodeGroupTagPolicies"))?);
            known.states = states.map_err(|failure| failed(failure, "list NodeGroupTagStates"))?;
        }
        if !known.states.is_empty() && ours(&known.states).next().is_none() {
            known.note("No NodeGroupTagState is of this EKS cluster. Check that kubectl's current context is the same cluster.");
        }
        match nodes {
            Ok(nodes) => known.nodes.extend(nodes.into_values()),
            Err(failure) => known.note(&format!("Nothing new is learned from nodes: {}", failure.problem("list them"))),
        }
        Ok(Self { client: Some(client), ..known })
    }

    fn note(&mut self, note: &str) {
        self.notes.push(note.to_owned());
    }

    pub async fn priorities(&self, namespace: &str) -> Priorities {
        match &self.client {
            Some(client) if priorities::are_in_use(&self.policies, &self.states) => {
                Priorities::read(client, namespace).await
            }
            _ => Priorities::none(),
        }
    }
}
