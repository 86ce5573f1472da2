//! Finds the cluster, checks that Kubernetes is that same cluster, and lists its states.

use nodegroup_tagger_core::{
    inventory::Cluster,
    report::{Problem, Read, Reason, clip},
    sync::{ReadRequest, StateListing},
};

use super::sources::Sources;
use crate::kubernetes::{issuer, states};

/// Neither of these ever changes, so each is read only until it is known.
#[derive(Clone, Default)]
pub struct ClusterIdentity {
    in_eks: Option<Cluster>,
    /// The issuer of the API server's service account tokens.
    issuer: Option<String>,
}

impl ClusterIdentity {
    /// Returns the cluster, and its states if the request asks for them.
    pub async fn read(
        &mut self,
        sources: Sources<'_>,
        request: &ReadRequest,
    ) -> Read<(Cluster, Option<StateListing>)> {
        let cluster = match &self.in_eks {
            Some(cluster) => cluster.clone(),
            None => {
                sources
                    .aws
                    .eks
                    .describe_cluster(sources.cluster_name)
                    .await?
            }
        };
        self.in_eks = Some(cluster.clone());

        let client = sources.kubernetes.filter(|_| request.lists_states);
        if let Some(client) = client
            && self.issuer.is_none()
            && !sources.allow_other_cluster
        {
            self.issuer = issuer::read(client).await;
        }
        if let Some(issuer) = &self.issuer
            && cluster.is_other_than(issuer)
        {
            return Err(wrong_cluster(&cluster, issuer));
        }

        let Some(client) = client else {
            return Ok((cluster, None));
        };
        let listing = states::list(client, &cluster, &request.states).await?;
        Ok((cluster, Some(listing)))
    }
}

fn wrong_cluster(cluster: &Cluster, issuer: &str) -> Problem {
    let message = format!(
        "This Kubernetes cluster is not {}: its token issuer is {:?}. Correct --cluster-name \
         (the chart value clusterName), the region or the context. If this is intended, set \
         --allow-other-cluster.",
        cluster.arn,
        clip(issuer, 200)
    );
    Problem::new(Reason::WrongCluster, message)
}
