//! Works out why no node comes for the pods that have waited long.

use std::{collections::HashSet, sync::Arc};

use nodegroup_tagger_core::{
    explain::{Answer, Question, SchedulingObjects, UnservedPod, WaitingPod},
    plan::KnownFleet,
    report::Problem,
};
use tokio::task::spawn_blocking;

use super::process::Process;
use crate::{
    kubernetes::{
        autoscaler::{self, Search},
        placed_pods, scheduling,
    },
    snapshot::activities,
};

#[derive(Default)]
pub struct Findings {
    /// Whether some group would serve each of the pods.
    pub are_all_served: bool,
    pub unserved: Vec<UnservedPod>,
    /// The first read that failed.
    pub problem: Option<Problem>,
    /// IAM's refusal of the ASGs' activities, if they were asked for and refused.
    pub activities_denial: Option<Problem>,
}

/// `known_denial` is IAM's recent refusal of the activities, which are then not asked for again.
pub async fn explain(
    process: &Process,
    fleet: KnownFleet,
    mut pods: Vec<Arc<WaitingPod>>,
    known_denial: Option<Problem>,
) -> Findings {
    // Pods with the same needs share a computation only while they follow each other closely.
    pods.sort_unstable_by(|a, b| a.workload.spec.cmp(&b.workload.spec));
    let client = &process.client;
    let workloads: Vec<_> = pods.iter().map(|pod| &pod.workload).collect();
    let mut objects = SchedulingObjects::default();
    let problems = scheduling::read_objects(Some(client), &workloads, &mut objects).await;
    objects.placed_pods = placed_pods::read_needed(client, &workloads).await;
    let search = Search::OnlyIn(&process.autoscaler_namespace);
    let settings =
        autoscaler::read(Some(client), &process.cluster_name, search, &mut Vec::new()).await;
    let activities = match (&process.aws, &known_denial) {
        (Err(problem), _) | (_, Some(problem)) => activities::all_failed(&fleet.snapshot, problem),
        // One call at a time keeps a write from queueing behind them at the rate limit.
        (Ok(aws), None) => activities::read(aws, &fleet.snapshot, 1).await,
    };

    let activities_problem = activities::first_problem(&activities);
    let other_problem = problems.first().or(objects.placed_pods.problem());
    let mut findings = Findings {
        are_all_served: true,
        unserved: Vec::new(),
        problem: match activities_problem {
            Some(problem) => Some(
                problem.if_denied_costs("Events on pending pods cannot mention a failed launch"),
            ),
            None => other_problem.map(|problem| problem.prefixed("some pods get no Event")),
        },
        activities_denial: activities_problem
            .filter(|it| it.is_denial() && known_denial.is_none())
            .cloned(),
    };

    // Thousands of pods can take seconds, and tagging must not wait for that.
    let judging = spawn_blocking(move || {
        let question = Question {
            plan: fleet.plan(),
            objects: &objects,
            settings: &settings,
            activities: &activities,
        };
        judge(question, &pods, &mut findings);
        findings
    });
    judging.await.unwrap_or_default()
}

fn judge(question: Question, pods: &[Arc<WaitingPod>], findings: &mut Findings) {
    // A self-managed group that could not be listed might serve any pod.
    let knows_every_group = question.plan.snapshot.self_managed_problem.is_none();
    let mut notes: HashSet<Arc<str>> = HashSet::new();
    question.with_judge(|judge| {
        for pod in pods {
            let answer = Answer::new(&judge.verdicts(&pod.workload));
            findings.are_all_served &= answer.is_served;
            let Some(mut unserved) = UnservedPod::new(pod, &answer).filter(|_| knows_every_group)
            else {
                continue;
            };
            match notes.get(&unserved.note) {
                Some(shared) => unserved.note = shared.clone(),
                None => _ = notes.insert(unserved.note.clone()),
            }
            findings.unserved.push(unserved);
        }
    });
}
