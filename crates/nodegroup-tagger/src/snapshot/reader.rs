//! Takes a snapshot with as few calls as will do.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;
use nodegroup_tagger_aws::{Aws, GroupDescription};
use nodegroup_tagger_core::{
    inventory::{Cluster, Nodes, Priorities, Snapshot, States},
    policy::{Need, Policies},
    report::{OptionalRead, Problem, Read, Reason, clip},
    sync::{StateListing, Timing},
};

use super::{
    asgs::{self, Asgs, describe_missing},
    details::Details,
    groups::Groups,
    in_flight::{Cached, InFlight},
};
use crate::kubernetes::{issuer, priorities, states};

/// Where a snapshot comes from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub aws: &'a Aws,
    pub cluster_name: &'a str,
    pub kubernetes: Option<&'a Client>,
    pub autoscaler_namespace: &'a str,
    /// Whether `kubernetes` may be another EKS cluster than the named one.
    pub allow_other_cluster: bool,
}

/// What one snapshot is for.
pub struct Request<'a> {
    pub policies: &'a Policies,
    pub nodes: OptionalRead<Nodes>,
    /// Their ASGs are described, whether or not a node group still names them.
    pub states: &'a States,
    pub list_states: bool,
    /// False to take in late answers, without asking anew what a poll asks.
    pub is_poll: bool,
}

pub struct Reader<'a> {
    sources: Sources<'a>,
    pub reads: InFlight<'a>,
    cluster: Option<Cluster>,
    /// The API server's, once it has said.
    issuer: Option<String>,
    groups: Groups<'a>,
    details: Details<'a>,
    priorities: Cached<Priorities>,
}

impl<'a> Reader<'a> {
    /// Without a `longest_wait`, every read is waited for.
    pub fn new(sources: Sources<'a>, timing: Timing, longest_wait: Option<Duration>) -> Self {
        Self {
            sources,
            reads: InFlight::new(timing, longest_wait),
            cluster: None,
            issuer: None,
            groups: Groups::new(sources.aws, sources.cluster_name),
            details: Details::new(&sources.aws.ec2),
            priorities: Cached::default(),
        }
    }

    /// Makes the next read describe every node group afresh.
    pub fn outdate(&self) {
        self.groups.outdate();
        self.details.outdate();
    }

    /// Whether every node group has been described since they were last outdated.
    pub fn is_current(&self) -> bool {
        self.groups.are_current() && !self.reads.has_late_news
    }

    /// Fails only if the cluster, its node groups or the states cannot be listed, since everything needs those.
    pub async fn read(&mut self, request: Request<'_>) -> Read<(Snapshot, Option<StateListing>)> {
        let (policies, began) = (request.policies, Instant::now());
        let (cluster, listing) = self.read_lists(&request).await?;
        let states = listing
            .as_ref()
            .map_or(request.states, |listing| &listing.states);

        let asgs_read_began = Instant::now();
        let asgs = self.read_asgs(policies, states, began).await;
        let asgs_of_states = asgs::identify(&asgs, &cluster.name);
        let (read, mut groups) = self.groups.pair_with(asgs);

        self.start_reading_priorities(policies.need_priorities(states), request.is_poll);
        self.details
            .read(&read, !groups.is_empty(), policies, states, &mut self.reads)
            .await;
        groups.extend(read.into_iter().map(|pair| self.details.add_to(pair)));
        let snapshot = Snapshot {
            cluster,
            groups,
            self_managed_problem: self.groups.self_managed_problem(),
            asgs_of_states,
            asgs_read_began,
            instance_types: self.details.instance_types.all(),
            nodes: request.nodes,
            knows_states: true,
            priorities: match self.sources.kubernetes {
                Some(_) => self.priorities.get("The priority ConfigMap"),
                None => Ok(Priorities::default()),
            },
            priorities_read_began: self.priorities.began(),
            now: Timestamp::now(),
        };
        Ok((snapshot, listing))
    }

    async fn read_lists(&mut self, request: &Request<'_>) -> Read<(Cluster, Option<StateListing>)> {
        let Self {
            sources,
            reads,
            cluster,
            issuer,
            groups,
            details,
            ..
        } = self;
        let cluster_and_states = async {
            let cluster = match cluster {
                Some(cluster) => cluster,
                None => cluster.insert(
                    sources
                        .aws
                        .eks
                        .describe_cluster(sources.cluster_name)
                        .await?,
                ),
            };
            let asks = issuer.is_none() && request.list_states && !sources.allow_other_cluster;
            if let Some(client) = sources.kubernetes.filter(|_| asks) {
                *issuer = issuer::read(client).await;
            }
            if let Some(issuer) = issuer
                .as_ref()
                .filter(|issuer| cluster.is_other_than(issuer))
            {
                return Err(wrong_cluster(cluster, issuer));
            }
            let listing = match sources.kubernetes.filter(|_| request.list_states) {
                Some(client) => Some(states::list(client, cluster, request.states).await?),
                None => None,
            };
            Ok((cluster.clone(), listing))
        };
        let node_groups = async {
            if request.is_poll {
                details.poll();
                groups.poll(reads).await?;
            }
            groups.start_reads(request.policies.need_self_managed(), reads);
            reads.wait_a_while().await;
            Ok(())
        };
        let (cluster_and_states, listed): (Read<_>, Read<_>) =
            tokio::join!(cluster_and_states, node_groups);
        reads.has_late_news = false;
        cluster_and_states.and_then(|it| listed.map(|()| it))
    }

    async fn read_asgs(
        &mut self,
        policies: &Policies,
        states: &States,
        pass_began: Instant,
    ) -> Asgs {
        let (
            Self {
                sources,
                reads,
                groups,
                ..
            },
            mut asgs,
        ) = (self, Asgs::new());
        let of_states = states
            .values()
            .filter_map(|state| Some(state.usable()?.asg_name().to_owned()));
        let with_instances = policies.need_nodes();
        reads
            .alongside(describe_missing(
                sources.aws,
                groups.asg_names().chain(of_states),
                with_instances,
                &mut asgs,
            ))
            .await;

        // A group that lost its ASG may have been made again under its name.
        let lost_its_asg = |it: &GroupDescription| {
            it.asg_names
                .iter()
                .any(|name| matches!(asgs.get(name), Some(Ok(None))))
        };
        groups.outdate_where(|described, description| {
            described < Some(pass_began) && description.is_some_and(lost_its_asg)
        });
        groups.start_reads(policies.need_self_managed(), reads);
        reads.wait_a_while().await;
        reads
            .alongside(describe_missing(
                sources.aws,
                groups.asg_names(),
                with_instances,
                &mut asgs,
            ))
            .await;
        asgs
    }

    fn start_reading_priorities(&mut self, needed: bool, is_poll: bool) {
        let Sources {
            kubernetes,
            autoscaler_namespace,
            ..
        } = self.sources;
        let Some(client) = kubernetes.filter(|_| needed) else {
            return self.priorities = Cached::default();
        };
        if is_poll && self.priorities.is_current() {
            self.priorities.outdate();
        }
        self.reads
            .start_if_due(&self.priorities, Need::Required, || {
                priorities::read(client, autoscaler_namespace)
            });
    }
}

fn wrong_cluster(cluster: &Cluster, issuer: &str) -> Problem {
    let message = format!(
        "This Kubernetes cluster is not {}: its token issuer is {:?}. Correct --cluster-name (the chart value \
         clusterName), the region or the context. If this is intended, set --allow-other-cluster.",
        cluster.arn,
        clip(issuer, 200)
    );
    Problem::new(Reason::WrongCluster, message)
}
