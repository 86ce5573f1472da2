//! Reads the fleet once, for a command, and says what could not be known.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use kube::{Client, ResourceExt, api::ListParams};
use nodegroup_tagger_aws::{Aws, Observer, Settings};
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    autoscaler::{AutoscalerSettings, SimilarGroups},
    inventory::{Nodes, Observed, Snapshot, States},
    plan::FleetPlan,
    policy::{Globs, Policies, Policy, StoredPolicy},
    report::{Problem, Read, Reason, counted, some_of},
    sync::Timing,
};
use tokio::time::sleep;

use super::{
    flags::ReadFlags,
    input::manifest::Found,
    place::{self, Place, WITHOUT},
};
use crate::{
    kubernetes::{autoscaler, calls, nodes, policies},
    snapshot::{Reader, Request, Sources},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// What a command reads the fleet for.
pub enum Scope {
    /// What the policies need. Those from files replace the cluster's of the same name.
    Policies(Vec<Found>),
    /// Also all that can be known of every group's nodes. What Kubernetes will not give is only a note.
    Survey,
}

pub struct Fleet {
    pub policies: Policies,
    pub snapshot: Snapshot,
    pub states: States,
    similar_groups: SimilarGroups,
    pub notes: Vec<String>,
}

pub struct Connection<'a> {
    flags: &'a ReadFlags,
    cluster_name: String,
    aws: Settings,
    pub client: Option<Client>,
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

impl<'a> Connection<'a> {
    pub async fn open(flags: &'a ReadFlags) -> Result<Self> {
        let Place {
            cluster_name,
            aws,
            client,
        } = place::find(flags).await?;
        Ok(Self {
            flags,
            cluster_name,
            aws,
            client,
        })
    }

    pub async fn autoscaler(&self, fleet: &mut Fleet) -> AutoscalerSettings {
        let namespace = &self.flags.target.autoscaler_namespace;
        autoscaler::read(
            self.client.as_ref(),
            &fleet.snapshot.cluster.name,
            namespace,
            &mut fleet.notes,
        )
        .await
    }

    pub async fn read(&self, scope: Scope) -> Result<Fleet> {
        let calls = Arc::new(AtomicUsize::new(0));
        let progress = async {
            loop {
                sleep(PROGRESS_EVERY).await;
                anstream::eprintln!(
                    "Still reading: {} so far",
                    counted(calls.load(Relaxed), "AWS call")
                );
            }
        };
        let counter = calls.clone();
        tokio::select! {
            fleet = self.read_quietly(scope, Arc::new(move |_, _| _ = counter.fetch_add(1, Relaxed))) => fleet,
            never = progress => never,
        }
    }

    async fn read_quietly(&self, scope: Scope, observer: Observer) -> Result<Fleet> {
        let (target, is_survey, mut notes) = (
            &self.flags.target,
            matches!(scope, Scope::Survey),
            Vec::new(),
        );
        let aws = Aws::new(self.aws.clone(), target.rate_limit(), observer).await?;
        let (mut policies, nodes) = self.policies_and_nodes(is_survey, &mut notes).await?;
        if let Scope::Policies(from_files) = scope {
            for Found {
                policy,
                notes: blanks,
                releases_retained,
                ..
            } in from_files
            {
                notes.extend(blanks);
                // Applying a file leaves an annotation that was added by hand.
                let by_hand = policies
                    .0
                    .get(&policy.name)
                    .is_some_and(|it| it.edition.releases_retained);
                let (name, mut stored) = (policy.name.clone(), StoredPolicy::from(policy));
                stored.edition.releases_retained = releases_retained || by_hand;
                policies.0.insert(name, stored);
            }
        }
        // The controller would put the finalizer on before anything else.
        for stored in policies.0.values_mut() {
            stored.has_finalizer |= stored.awaits_finalizer();
        }

        let sources = Sources {
            aws: &aws,
            cluster_name: &self.cluster_name,
            allow_other_cluster: target.allow_other_cluster,
            kubernetes: self.client.as_ref(),
            autoscaler_namespace: &target.autoscaler_namespace,
        };
        let mut reader = Reader::new(
            sources,
            Timing {
                settle: Duration::from_hours(1),
                resync: Duration::from_hours(1),
            },
            None,
        );
        let (surveying, none) = (
            is_survey.then(|| policies.clone().with(Policy::survey())),
            States::new(),
        );
        let request = |list_states| Request {
            policies: surveying.as_ref().unwrap_or(&policies),
            nodes: nodes.clone().into(),
            states: &none,
            list_states,
            is_poll: true,
        };
        let (mut snapshot, listing) = match reader.read(request(true)).await {
            Err(problem) if problem.reason == Reason::KubernetesError && is_survey => {
                notes.push(format!(
                    "Which tags the controller owns, and what it learned, is not known: {problem}"
                ));
                reader.read(request(false)).await?
            }
            Err(problem) if problem.reason == Reason::KubernetesError => {
                bail!("{problem} {WITHOUT}")
            }
            read => read?,
        };
        let states = listing.map(|listing| listing.states).unwrap_or_default();
        if !states.is_empty() && states.values().all(|state| state.spec.is_err()) {
            notes.push("No NodeGroupTagState is of this EKS cluster. Check that kubectl's current context is the same cluster.".to_owned());
        }
        notes.extend(narrow(&mut snapshot, &self.flags.node_groups)?);
        if is_survey {
            notes.extend(gaps(&snapshot));
        }
        Ok(Fleet {
            similar_groups: SimilarGroups::new(
                states.values().filter_map(|it| it.usable()?.learned()),
            ),
            policies,
            snapshot,
            states,
            notes,
        })
    }

    async fn policies_and_nodes(
        &self,
        is_survey: bool,
        notes: &mut Vec<String>,
    ) -> Result<(Policies, Read<Nodes>)> {
        // A plan goes on without nodes, and a survey must know that it lacks them.
        let without_nodes = |problem| {
            if is_survey {
                Err(problem)
            } else {
                Ok(Nodes::default())
            }
        };
        let Some(client) = &self.client else {
            let note = "Kubernetes was not read, so this knows no installed policy, no node and no priority ConfigMap, \
                        nor which tags the controller already owns.";
            notes.push(note.to_owned());
            return Ok((
                Policies::default(),
                without_nodes(Problem::new(
                    Reason::KubernetesError,
                    "Kubernetes was not read.",
                )),
            ));
        };
        let api = calls::untyped::<NodeGroupTagPolicy>(client);
        let (listed, nodes) = tokio::join!(
            calls::list(&api, ListParams::default(), |it| (
                it.name_any(),
                policies::stored(&it)
            )),
            nodes::list(client)
        );
        let listed = listed.or_else(|failure| {
            let problem = failure.problem("list NodeGroupTagPolicies");
            notes.push(match () {
                () if failure.is_not_found() => {
                    "The CRDs are not installed, so there are no other policies, and the controller owns no tag yet."
                        .to_owned()
                }
                () if is_survey => format!("The policies are not known: {problem}"),
                () => bail!("{problem} {WITHOUT}"),
            });
            Ok(Vec::new())
        })?;
        let nodes = nodes.or_else(|failure| {
            notes.push(format!(
                "Nothing new is learned from nodes: {}",
                failure.problem("list them")
            ));
            without_nodes(failure.problem("list nodes"))
        });
        Ok((Policies(listed.into_iter().collect()), nodes))
    }
}

/// Keeps the groups of `--node-group`, and returns a note if that leaves any out.
fn narrow(snapshot: &mut Snapshot, patterns: &[String]) -> Result<Option<String>> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let (globs, all) = (Globs::new(patterns), snapshot.groups.len());
    let names = || snapshot.groups.iter().map(Observed::name);
    ensure!(
        names().any(|name| globs.matches(name)),
        "--node-group matches no node group. The cluster has: {}",
        some_of(names())
    );
    snapshot.groups.retain(|group| globs.matches(group.name()));
    let left_out = all - snapshot.groups.len();
    Ok((left_out > 0).then(|| {
        format!(
            "--node-group leaves out {}.",
            counted(left_out, "node group")
        )
    }))
}

/// One note for each kind of read that failed in AWS.
fn gaps(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let launch_template = snapshot.groups.iter().find_map(|observed| match observed {
        Observed::Read { group, asg } => {
            group
                .launch_template_problem()
                .or(asg.launch_template.as_ref()?.as_ref().err())
        }
        _ => None,
    });
    let instance_type = snapshot
        .instance_types
        .values()
        .find_map(|read| read.as_ref().err());
    [
        snapshot.self_managed_problem.as_ref(),
        launch_template,
        instance_type,
    ]
    .into_iter()
    .flatten()
    .map(|it| format!("Not all could be read: {it}"))
}
