//! Takes a snapshot with as few calls as will do, and overlaps them wherever it can.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::try_join};
use jiff::Timestamp;
use nodegroup_tagger_core::{
    inventory::{Cluster, Observed, Priorities, Snapshot, States},
    policy::Need,
    report::{OptionalRead, Read},
    sync::{BackgroundReads, FleetRead, GroupRead, ReadRequest, Timing},
};
use tokio::time::timeout_at;

use super::{
    asgs::Asgs,
    cached::Cached,
    cluster::ClusterIdentity,
    details::{BareGroup, Details},
    groups::Groups,
    in_flight::InFlight,
    scope::{Needs, ReadScope},
    sources::{NodesAndPods, Sources},
    waiting::WaitingGroups,
};
use crate::kubernetes::{csi_drivers, priorities};

/// The controller waits this long for reads that keep being answered, or for one poll interval if
/// that is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Reader<'a> {
    sources: Sources<'a>,
    scope: ReadScope,
    identity: ClusterIdentity,
    has_listed_states: bool,
    /// The reads of `groups`, `priorities` and `csi_drivers`, for which the whole fleet waits.
    fleet_reads: InFlight<'a>,
    groups: Groups<'a>,
    priorities: Cached<Priorities>,
    csi_drivers: Cached<Vec<String>>,
    details: Details<'a>,
    waiting: WaitingGroups,
}

/// What is kept only for the length of one [`Reader::read`].
struct Pass<'a> {
    request: &'a ReadRequest,
    began: Instant,
    needs: Needs<'a>,
    asgs: Asgs<'a>,
}

impl<'a> Reader<'a> {
    pub fn for_controller(sources: Sources<'a>, timing: Timing) -> Self {
        let longest_wait = LONGEST_WAIT.max(timing.poll);
        Self::new(sources, ReadScope::default(), timing, Some(longest_wait))
    }

    /// A command waits for every read, and does not try a failed one again.
    pub fn for_command(sources: Sources<'a>, scope: ReadScope) -> Self {
        let never = Duration::from_hours(1);
        let timing = Timing {
            poll: never,
            settle: never,
            resync: never,
        };
        Self::new(sources, scope, timing, None)
    }

    fn new(
        sources: Sources<'a>,
        scope: ReadScope,
        timing: Timing,
        longest_wait: Option<Duration>,
    ) -> Self {
        Self {
            sources,
            identity: ClusterIdentity::default(),
            has_listed_states: false,
            fleet_reads: InFlight::new(timing, longest_wait),
            groups: Groups::new(sources.aws, sources.cluster_name, scope.clone()),
            priorities: Cached::default(),
            csi_drivers: Cached::default(),
            details: Details::new(&sources.aws.ec2, InFlight::new(timing, longest_wait)),
            waiting: WaitingGroups::default(),
            scope,
        }
    }

    /// Sets whether the next reads cover the node of every group, whatever the policies select.
    pub fn read_every_node_model(&mut self, is_wanted: bool) {
        self.scope.node_models = is_wanted;
    }

    /// Returns once the lists and the ASGs are read. The groups that still wait for their details
    /// then come from [`Self::next_groups`].
    ///
    /// It fails only if the cluster, its node groups or the states cannot be listed, because
    /// everything needs those.
    pub async fn read(&mut self, request: &ReadRequest, given: NodesAndPods) -> Read<FleetRead> {
        let mut pass = self.begin_pass(request);

        // A problem with the cluster ends the read at once, and is reported before any other.
        let mut identity = self.identity.clone();
        let cluster_read = identity.read(self.sources, request);
        let groups_read = self.read_groups(&mut pass).map(Ok);
        let both = try_join(cluster_read, groups_read).await;
        self.identity = identity;
        let (cluster, listing) = match both {
            Ok((cluster_and_states, Ok(()))) => cluster_and_states,
            Ok((_, Err(problem))) | Err(problem) => {
                self.fleet_reads.clear_late_news();
                self.details.reads.clear_late_news();
                return Err(problem);
            }
        };
        self.has_listed_states |= listing.is_some();
        let states = match &listing {
            Some(listing) => &listing.states,
            None => &request.states,
        };

        self.start_reading_csi_drivers(request, &cluster);
        self.read_remaining_asgs(&mut pass, states).await;
        let asgs_of_states = pass.asgs.identities(&cluster.name);
        let asgs_read_began = pass.asgs.read_began();
        let groups = self.start_reading_details(pass, states);
        let snapshot = Snapshot {
            cluster,
            groups,
            self_managed_problem: self.groups.self_managed_problem(),
            asgs_of_states,
            asgs_read_began,
            instance_types: self.details.instance_types(),
            nodes: given.nodes,
            pending_pods: given.pending_pods,
            csi_drivers: self.last_csi_drivers(),
            knows_states: self.has_listed_states,
            priorities: match self.sources.kubernetes {
                Some(_) => self.priorities.get("The priority ConfigMap"),
                None => Ok(Priorities::default()),
            },
            priorities_read_began: self.priorities.began(),
            now: Timestamp::now(),
        };
        Ok(FleetRead {
            snapshot,
            listing,
            incomplete: self.waiting.positions(),
        })
    }

    /// The next incomplete groups of the last [`Self::read`] whose own reads are answered or no
    /// longer waited for. Returns `None` once every one was given. It is safe to cancel.
    pub async fn next_groups(&mut self) -> Option<GroupRead> {
        while !self.waiting.any_is_complete() {
            if !self.waiting.any_is_waiting() {
                return None;
            }
            let deadline = self.waiting.next_deadline(&self.details);
            if !self.is_answered_before(deadline).await {
                self.waiting.deadline_passed(&mut self.details);
            }
        }
        // Answers that came together are handed over together.
        while self.next_answer().now_or_never().is_some() {}
        Some(GroupRead {
            groups: self.waiting.take_complete(),
            instance_types: self.details.instance_types(),
        })
    }

    /// Like [`Self::read`], but also waits for the details of every group.
    pub async fn read_whole(
        &mut self,
        request: &ReadRequest,
        given: NodesAndPods,
    ) -> Read<FleetRead> {
        let mut read = self.read(request, given).await?;
        while let Some(next) = self.next_groups().await {
            read.snapshot.instance_types = next.instance_types;
            for (position, observed) in next.groups {
                read.snapshot.groups[position] = observed;
                read.incomplete.remove(&position);
            }
        }
        Ok(read)
    }

    /// The names of the groups that the scope kept out of the last snapshot.
    pub fn left_out(&self) -> Vec<String> {
        self.groups.left_out()
    }

    pub fn background_reads(&self) -> BackgroundReads {
        BackgroundReads {
            any_in_flight: !self.fleet_reads.is_empty() || !self.details.reads.is_empty(),
            is_describing: self.groups.is_describing(),
            has_news: self.fleet_reads.has_late_news() || self.details.reads.has_late_news(),
        }
    }

    /// Drives the reads until one is answered. It is safe to cancel, and never returns while
    /// nothing is in flight.
    pub async fn next_answer(&mut self) {
        tokio::select! {
            id = self.fleet_reads.next_answer() => self.groups.read_was_answered(id),
            id = self.details.reads.next_answer() => self.waiting.read_ended(id, &mut self.details),
        }
    }

    fn begin_pass<'p>(&mut self, request: &'p ReadRequest) -> Pass<'p>
    where
        'a: 'p,
    {
        self.waiting = WaitingGroups::default();
        if request.describes_every_group {
            self.groups.outdate_all();
            self.details.outdate_for_resync();
        }
        if request.is_poll {
            self.priorities.outdate_if_idle();
            self.csi_drivers.outdate_if_idle();
            self.details.outdate_for_poll();
        }
        let needs = Needs::new(&request.policies, &self.scope);
        Pass {
            request,
            began: Instant::now(),
            asgs: Asgs::new(&self.sources.aws.autoscaling, needs.instance_ids),
            needs,
        }
    }

    /// Lists and describes the groups. Meanwhile it reads their ASGs, if that takes no extra call.
    async fn read_groups(&mut self, pass: &mut Pass<'_>) -> Read<()> {
        let Sources {
            aws, cluster_name, ..
        } = self.sources;
        let request = pass.request;
        self.start_reading_priorities(request, &request.states);
        if request.is_poll {
            let list = aws.eks.list_node_groups(cluster_name);
            let names = self.alongside(list).await?;
            self.groups.take_in_list(names);
        }

        let with_self_managed = pass.needs.self_managed;
        self.fleet_reads.begin_wait();
        self.groups
            .start_reads(with_self_managed, &mut self.fleet_reads);
        if self.groups.knows_every_asg_name(with_self_managed) {
            self.describe_missing_asgs(pass, &request.states).await;
        } else if self.groups.are_all_new_and_few() && !with_self_managed {
            // A larger fleet's describes wait for the rate limit, and its ASGs would grow stale.
            let describe = pass.asgs.describe_managed(cluster_name);
            self.alongside(describe).await;
        }
        self.wait_for_fleet_reads(pass).await;
        Ok(())
    }

    async fn read_remaining_asgs(&mut self, pass: &mut Pass<'_>, states: &States) {
        self.start_reading_priorities(pass.request, states);
        self.describe_missing_asgs(pass, states).await;

        // This second round catches up with every late answer so far.
        self.fleet_reads.clear_late_news();
        self.groups
            .outdate_those_that_lost_an_asg(&pass.asgs, pass.began);
        self.groups
            .start_reads(pass.needs.self_managed, &mut self.fleet_reads);
        self.wait_for_fleet_reads(pass).await;
        self.describe_missing_asgs(pass, states).await;
    }

    async fn describe_missing_asgs(&mut self, pass: &mut Pass<'_>, states: &States) {
        let mut names = self.groups.asg_names();
        names.extend(self.scope.asg_names_in(states));
        self.alongside(pass.asgs.describe_missing(names)).await;
    }

    fn start_reading_priorities(&mut self, request: &ReadRequest, states: &States) {
        let namespace = self.sources.autoscaler_namespace;
        match self.sources.kubernetes {
            Some(client) if request.policies.need_priorities(states) => {
                let read = || priorities::read(client, namespace);
                self.fleet_reads
                    .start_if_due(&self.priorities, Need::Required, read);
            }
            _ => self.priorities = Cached::default(),
        }
    }

    fn start_reading_csi_drivers(&mut self, request: &ReadRequest, cluster: &Cluster) {
        match self.sources.kubernetes {
            Some(client) if request.policies.need_nodes() && cluster.needs_csi_driver_tag() => {
                let read = || csi_drivers::list_names(client);
                self.fleet_reads
                    .start_if_due(&self.csi_drivers, Need::Optional, read);
            }
            _ => self.csi_drivers = Cached::default(),
        }
    }

    fn last_csi_drivers(&self) -> OptionalRead<Vec<String>> {
        match self.csi_drivers.began() {
            Some(_) => self.csi_drivers.get("The CSI drivers").into(),
            None => OptionalRead::Skipped,
        }
    }

    async fn wait_for_fleet_reads(&mut self, pass: &mut Pass<'_>) {
        while self.fleet_reads.awaits_any() {
            self.start_templates_of_newly_described(pass);
            let deadline = self.fleet_reads.next_deadline();
            if !self.is_answered_before(deadline).await {
                self.fleet_reads.give_up_on_overdue();
            }
        }
    }

    /// A group's launch templates need not wait until the other groups are described.
    fn start_templates_of_newly_described(&mut self, pass: &mut Pass<'_>) {
        for description in self.groups.take_newly_described() {
            let needs = pass.needs.of(&description.group);
            self.details
                .start_reading_template(&description.launch_template, needs.launch_template);
            for asg_name in &description.asg_names {
                if let Some(asg) = pass.asgs.get(asg_name) {
                    self.details
                        .start_reading_template(&asg.launch_template, needs.launch_template_of_asg);
                }
            }
        }
    }

    /// Returns every group, with the details that are known so far.
    fn start_reading_details(&mut self, mut pass: Pass<'_>, states: &States) -> Vec<Observed> {
        let paired = self.groups.pair_with(pass.asgs.into_map());
        let mut bare_groups = Vec::new();
        for (description, asg) in paired.with_asg {
            let needs = pass.needs.of(&description.group);
            bare_groups.push(BareGroup::new(description, asg, needs, states));
        }
        // A group that could not be read may still be using any of the launch templates.
        if paired.without_asg.is_empty() {
            self.details.keep_only_templates_of(&bare_groups);
        }
        self.details.reads.clear_late_news();
        self.details.reads.begin_wait();
        self.details.start_reads(&bare_groups);

        let mut groups = paired.without_asg;
        for bare in bare_groups {
            let position = groups.len();
            groups.push(self.details.add_to(&bare));
            self.waiting.add(position, bare, &mut self.details);
        }
        groups
    }

    /// Drives the reads until one is answered, and returns false if the deadline comes first.
    async fn is_answered_before(&mut self, deadline: Option<Instant>) -> bool {
        let Some(deadline) = deadline else {
            self.next_answer().await;
            return true;
        };
        timeout_at(deadline.into(), self.next_answer())
            .await
            .is_ok()
    }

    /// Awaits `work`, and drives the reads meanwhile.
    async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                // The work is sent first, so that it does not queue behind many small reads.
                biased;
                done = &mut work => return done,
                () = self.next_answer() => {}
            }
        }
    }
}
