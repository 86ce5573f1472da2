//! Finds the cluster, checks that Kubernetes is that same cluster, and lists its states.

use std::time::{Duration, Instant};

use nodegroup_tagger_core::{
    inventory::Cluster,
    report::{Problem, Read, Reason, clip},
    sync::{ReadRequest, StateListing},
};

use super::sources::Sources;
use crate::kubernetes::{issuer, states};

/// A cluster that is upgraded may come to need the tag `csi-driver`. That is noticed within this
/// time.
const VERSION_LASTS: Duration = Duration::from_hours(1);

/// Only the cluster's version ever changes, so all else is read only until it is known.
#[derive(Clone, Default)]
pub struct ClusterIdentity {
    /// The cluster, and when it was last asked for.
    in_eks: Option<(Cluster, Instant)>,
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
        let cluster = self.describe(sources, request).await?;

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

    async fn describe(&mut self, sources: Sources<'_>, request: &ReadRequest) -> Read<Cluster> {
        let describe = || sources.aws.eks.describe_cluster(sources.cluster_name);
        let Some((cluster, asked_at)) = &mut self.in_eks else {
            let cluster = describe().await?;
            self.in_eks = Some((cluster.clone(), Instant::now()));
            return Ok(cluster);
        };
        let version_matters = request.policies.need_nodes() && !cluster.needs_csi_driver_tag();
        if version_matters && asked_at.elapsed() >= VERSION_LASTS {
            *asked_at = Instant::now();
            // If this fails, the pass goes on with the version that is known.
            if let Ok(described) = describe().await {
                cluster.minor = described.minor;
            }
        }
        Ok(cluster.clone())
    }
}

pub fn wrong_cluster(cluster: &Cluster, issuer: &str) -> Problem {
    let message = format!(
        "This Kubernetes cluster is not {}: its token issuer is {:?}. Correct --cluster-name \
         (the chart value clusterName), the region or the context. If this is intended, set \
         --allow-other-cluster.",
        cluster.arn,
        clip(issuer, 200)
    );
    Problem::new(Reason::WrongCluster, message)
}
