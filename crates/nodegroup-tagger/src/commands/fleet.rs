//! Reads the fleet once, for a command, and says what could not be known.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, bail};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use nodegroup_tagger_aws::{Aws, Observer, Settings};
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    autoscaler::{AutoscalerSettings, SimilarGroups},
    inventory::{Nodes, Observed, Snapshot, States, all_learned, pod::PendingPods},
    plan::FleetPlan,
    policy::{Globs, Policies, StoredPolicy},
    report::{OptionalRead, Problem, Reason, counted, suggestion},
    sync::{FleetRead, ReadRequest},
};
use tokio::time::sleep;

use super::{
    flags::ReadFlags,
    input::manifest::Found,
    place::{self, Place, WITHOUT},
};
use crate::{
    kubernetes::{
        autoscaler::{self, Search},
        calls, nodes, pods, policies,
    },
    snapshot::{NodesAndPods, ReadScope, Reader, Sources},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// What a command reads the fleet for.
pub enum Scope {
    /// What the policies need. Policies from files replace the cluster's of the same name.
    Policies(Vec<Found>),
    /// The same, and also which instances each ASG has.
    PoliciesAndInstances(Vec<Found>),
    /// What the cluster's policies need, and all that can be known of every group's nodes. If
    /// Kubernetes refuses a read, that is only a note.
    Survey,
}

/// `--node-group` leaves out every group. The text suggests other names.
#[derive(Debug, thiserror::Error)]
#[error("--node-group matches no node group. {0}")]
pub struct NoGroupMatches(String);

pub struct Fleet {
    pub policies: Policies,
    pub snapshot: Snapshot,
    pub states: States,
    similar_groups: SimilarGroups,
    pub notes: Vec<String>,
    /// The client that the fleet was read with.
    pub aws: Aws,
}

impl Fleet {
    pub fn plan(&self) -> FleetPlan<'_> {
        FleetPlan {
            policies: &self.policies,
            snapshot: &self.snapshot,
            states: &self.states,
            similar_groups: &self.similar_groups,
        }
    }
}

pub struct Connection<'a> {
    flags: &'a ReadFlags,
    cluster_name: String,
    aws: Settings,
    pub client: Option<Client>,
}

impl<'a> Connection<'a> {
    pub async fn open(flags: &'a ReadFlags) -> Result<Self> {
        Ok(Self::to(place::find(flags).await?, flags))
    }

    pub fn to(place: Place, flags: &'a ReadFlags) -> Self {
        let Place {
            cluster_name,
            aws,
            client,
            ..
        } = place;
        Self {
            flags,
            cluster_name,
            aws,
            client,
        }
    }

    pub async fn autoscaler(&self, fleet: &mut Fleet) -> AutoscalerSettings {
        let search = Search::EverywhereOr(&self.flags.target.autoscaler_namespace);
        autoscaler::read(
            self.client.as_ref(),
            &fleet.snapshot.cluster.name,
            search,
            &mut fleet.notes,
        )
        .await
    }

    /// Prints its progress if it takes long.
    pub async fn read(&self, scope: Scope) -> Result<Fleet> {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let count_call: Observer = Arc::new(move |_, _| {
            counter.fetch_add(1, Relaxed);
        });
        let print_progress = async {
            loop {
                sleep(PROGRESS_EVERY).await;
                let so_far = counted(calls.load(Relaxed), "AWS call");
                anstream::eprintln!("Still reading: {so_far} so far");
            }
        };
        tokio::select! {
            fleet = self.read_quietly(scope, count_call) => fleet,
            never = print_progress => never,
        }
    }

    pub async fn read_quietly(&self, scope: Scope, observer: Observer) -> Result<Fleet> {
        let target = &self.flags.target;
        let aws = Aws::new(self.aws.clone(), target.rate_limit(), observer).await?;
        let is_survey = matches!(scope, Scope::Survey);
        let read_scope = ReadScope {
            node_models: is_survey,
            instance_ids: matches!(scope, Scope::PoliciesAndInstances(_)),
            node_groups: Globs::new(&self.flags.node_groups),
        };

        let uses_labels = !matches!(scope, Scope::PoliciesAndInstances(_));

        let mut notes = Vec::new();
        let (mut policies, nodes) = self.policies_and_nodes(is_survey, &mut notes).await?;
        let pods_can_ask = !policies.report_that_pods_are_not_watched();
        if let Scope::Policies(from_files) | Scope::PoliciesAndInstances(from_files) = scope {
            apply_files(&mut policies, from_files, &mut notes);
        }
        // The controller would put the finalizer on before anything else.
        for stored in policies.0.values_mut() {
            stored.has_finalizer |= stored.awaits_finalizer();
        }

        let mut given = NodesAndPods {
            nodes,
            ..NodesAndPods::default()
        };
        if uses_labels && pods_can_ask && policies.need_nodes() {
            given.pending_pods = self.pending_pods(&mut notes).await;
        }

        let sources = Sources {
            aws: &aws,
            cluster_name: &self.cluster_name,
            kubernetes: self.client.as_ref(),
            autoscaler_namespace: &target.autoscaler_namespace,
            allow_other_cluster: target.allow_other_cluster,
        };
        let mut reader = Reader::for_command(sources, read_scope.clone());
        let FleetRead {
            snapshot, listing, ..
        } = read_fleet(&mut reader, &policies, given, is_survey, &mut notes).await?;

        let mut states = listing.map(|listing| listing.states).unwrap_or_default();
        if !states.is_empty() && states.values().all(|state| state.spec.is_err()) {
            let note = "No NodeGroupTagState belongs to this EKS cluster. Check that kubectl's \
                        current context is the same cluster.";
            notes.push(note.to_owned());
        }
        // A group can learn from a similar one that --node-group leaves out.
        let similar_groups = SimilarGroups::new(all_learned(&states));
        if !read_scope.node_groups.is_empty() {
            notes.extend(note_on_left_out(
                &reader.left_out(),
                &self.flags.node_groups,
                &snapshot,
            )?);
            drop_states_of_left_out(&mut states, &snapshot, &read_scope);
        }
        if is_survey {
            for problem in failed_aws_reads(&snapshot) {
                notes.push(format!("A read from AWS failed: {problem}"));
            }
        }
        drop(reader);
        Ok(Fleet {
            aws,
            policies,
            snapshot,
            states,
            similar_groups,
            notes,
        })
    }

    async fn pending_pods(&self, notes: &mut Vec<String>) -> OptionalRead<PendingPods> {
        let Some(client) = &self.client else {
            return OptionalRead::Skipped;
        };
        match pods::list(client).await {
            Ok(pods) => OptionalRead::Done(pods),
            Err(failure) => {
                let problem = failure.problem("list them");
                notes.push(format!(
                    "Labels that pending pods ask for are left out: {problem}"
                ));
                OptionalRead::Skipped
            }
        }
    }

    async fn policies_and_nodes(
        &self,
        is_survey: bool,
        notes: &mut Vec<String>,
    ) -> Result<(Policies, OptionalRead<Nodes>)> {
        let Some(client) = &self.client else {
            let note = "Kubernetes was not read. So this leaves out the installed policies, the \
                        nodes, the priority ConfigMap, and which tags the controller already \
                        owns.";
            notes.push(note.to_owned());
            let problem = Problem::new(Reason::KubernetesError, "Kubernetes was not read.");
            return Ok((Policies::default(), without_nodes(problem, is_survey)));
        };
        let (policies, nodes) =
            tokio::join!(list_policies(client, is_survey, notes), nodes::list(client));
        let nodes = match nodes {
            Ok(nodes) => OptionalRead::Done(nodes),
            Err(failure) => {
                let problem = failure.problem("list them");
                notes.push(format!("Nothing new is learned from nodes: {problem}"));
                without_nodes(failure.problem("list nodes"), is_survey)
            }
        };
        Ok((policies?, nodes))
    }
}

/// A survey says why it lacks the nodes. A plan is complete without them, and a problem here would
/// make it exit with an error.
fn without_nodes(problem: Problem, is_survey: bool) -> OptionalRead<Nodes> {
    if is_survey {
        OptionalRead::Failed(problem)
    } else {
        OptionalRead::Skipped
    }
}

async fn list_policies(
    client: &Client,
    is_survey: bool,
    notes: &mut Vec<String>,
) -> Result<Policies> {
    let api = calls::untyped::<NodeGroupTagPolicy>(client);
    let parse = |object: DynamicObject| (object.name_any(), policies::stored(&object));
    let failure = match calls::list(&api, ListParams::default(), parse).await {
        Ok(listed) => return Ok(Policies(listed.into_iter().collect())),
        Err(failure) => failure,
    };
    let problem = failure.problem("list NodeGroupTagPolicies");
    if failure.is_not_found() {
        let note = "The CRDs are not installed, so there are no other policies, \
                    and the controller owns no tag yet.";
        notes.push(note.to_owned());
    } else if is_survey {
        notes.push(format!("The policies are not known: {problem}"));
    } else {
        bail!("{problem} {WITHOUT}");
    }
    Ok(Policies::default())
}

/// Changes the policies as `kubectl apply` of the files would.
fn apply_files(policies: &mut Policies, from_files: Vec<Found>, notes: &mut Vec<String>) {
    for found in from_files {
        notes.extend(found.notes);
        let name = found.policy.name.clone();
        let mut stored = StoredPolicy::from(found.policy);
        stored.revision.releases_retained = found.releases_retained;
        stored.revision.approved_code = found.approved_code;
        // Applying a file keeps the status, and an annotation that was added by hand.
        if let Some(in_cluster) = policies.0.remove(&name) {
            let revision = &mut stored.revision;
            revision.releases_retained |= in_cluster.revision.releases_retained;
            if revision.approved_code.is_none() {
                revision.approved_code = in_cluster.revision.approved_code;
            }
            stored.let_through = in_cluster.let_through;
        }
        policies.0.insert(name, stored);
    }
}

/// If the states cannot be listed, a survey reads again without them.
async fn read_fleet(
    reader: &mut Reader<'_>,
    policies: &Policies,
    given: NodesAndPods,
    is_survey: bool,
    notes: &mut Vec<String>,
) -> Result<FleetRead> {
    let mut request = ReadRequest {
        policies: Arc::new(policies.clone()),
        states: States::new(),
        is_poll: true,
        describes_every_group: false,
        lists_states: true,
    };
    let problem = match reader.read_whole(&request, given.clone()).await {
        Err(problem) if problem.reason == Reason::KubernetesError => problem,
        read => return Ok(read?),
    };
    if !is_survey {
        bail!("{problem} {WITHOUT}");
    }
    notes.push(format!(
        "This leaves out which tags the controller owns, and what it has learned from nodes: \
         {problem}"
    ));
    request.lists_states = false;
    Ok(reader.read_whole(&request, given).await?)
}

/// Says how many groups `--node-group` leaves out, and fails if it leaves out all of them.
fn note_on_left_out(
    left_out: &[String],
    globs: &[String],
    snapshot: &Snapshot,
) -> Result<Option<String>> {
    if snapshot.groups.is_empty() {
        let names: Vec<_> = left_out.iter().map(String::as_str).collect();
        bail!(NoGroupMatches(suggestion(&globs[0], &names)));
    }
    if left_out.is_empty() {
        return Ok(None);
    }
    let groups = counted(left_out.len(), "node group");
    Ok(Some(format!("--node-group leaves out {groups}.")))
}

/// These states would otherwise look as if their groups were gone.
fn drop_states_of_left_out(states: &mut States, snapshot: &Snapshot, scope: &ReadScope) {
    // The state of a renamed group may still hold the old name.
    let mut read_asgs = BTreeSet::new();
    for observed in &snapshot.groups {
        if let Observed::Read { asg, .. } = observed {
            read_asgs.insert(asg.id());
        }
    }
    states.retain(|id, state| {
        let spec = state.usable();
        read_asgs.contains(id) || spec.is_some_and(|spec| scope.includes(spec.node_group()))
    });
}

/// One problem for each kind of read that failed in AWS.
fn failed_aws_reads(snapshot: &Snapshot) -> Vec<&Problem> {
    let mut instance_types = snapshot.instance_types.values();
    let problems = [
        snapshot.self_managed_problem.as_ref(),
        snapshot.groups.iter().find_map(launch_template_problem),
        instance_types.find_map(|read| read.as_ref().err()),
    ];
    problems.into_iter().flatten().collect()
}

fn launch_template_problem(observed: &Observed) -> Option<&Problem> {
    let Observed::Read { group, asg } = observed else {
        return None;
    };
    if let Some(problem) = group.launch_template_problem() {
        return Some(problem);
    }
    asg.launch_template.as_ref()?.as_ref().err()
}
