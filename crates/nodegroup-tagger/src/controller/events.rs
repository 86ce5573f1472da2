//! An Event on the policy, and a log line, for each change and each new problem. Also the Event on
//! a pod that no node group would serve.
//!
//! kube's recorder is not used, because it merges Events that differ only in their note, as most of
//! these do.

use std::{collections::BTreeMap, num::NonZeroU32};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, Client, api::PostParams};
use nodegroup_tagger_core::{
    api::Drift,
    explain::UnservedPod,
    report::{Change, Problem, Purpose, Read, clip, counted, printable},
    sync::MadeChanges,
};

use crate::kubernetes::calls::{CONTROLLER, limited};

/// One policy gets at most this many Events at a time, however many groups it selects.
const MOST_AT_ONCE: usize = 20;
/// More new problems of one reason than this are summed up in one Event.
const MOST_OF_ONE_REASON: usize = 3;
/// After this many Events, all policies together get only [`PER_MINUTE`].
const BURST: NonZeroU32 = NonZeroU32::new(700).unwrap();
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).unwrap();
/// The API server refuses a note of more bytes.
const LONGEST_NOTE: usize = 1024;

pub struct EventDraft {
    is_warning: bool,
    reason: String,
    note: String,
}

/// One policy's share of the changes that a call made.
pub struct PolicyChanges {
    pub policy: String,
    pub event: EventDraft,
    pub repairs: Vec<Drift>,
}

impl EventDraft {
    fn warning(problem: &Problem) -> Self {
        Self {
            is_warning: true,
            reason: problem.reason.to_string(),
            note: problem.message_within(LONGEST_NOTE),
        }
    }

    fn regarding(self, object: &ObjectReference) -> Event {
        let kind = if self.is_warning { "Warning" } else { "Normal" };
        Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{CONTROLLER}-")),
                ..ObjectMeta::default()
            },
            regarding: Some(object.clone()),
            type_: Some(kind.to_owned()),
            action: Some("Reconcile".to_owned()),
            reason: Some(self.reason),
            note: Some(self.note),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(CONTROLLER.to_owned()),
            reporting_instance: Some(CONTROLLER.to_owned()),
            ..Event::default()
        }
    }
}

/// Logs each of a policy's new problems, and returns the Events for them.
pub fn log_problems(policy: &str, problems: &[Problem]) -> Vec<EventDraft> {
    for problem in problems {
        let reason = problem.reason;
        tracing::warn!(policy, %reason, problem = problem.message(), "found a problem");
    }
    let mut events = Vec::new();
    for same_reason in problems.chunk_by(|one, next| one.reason == next.reason) {
        if same_reason.len() > MOST_OF_ONE_REASON {
            let prefix = format!(
                "The log has {} more like this problem",
                same_reason.len() - 1
            );
            events.push(EventDraft::warning(&same_reason[0].prefixed(prefix)));
        } else {
            events.extend(same_reason.iter().map(EventDraft::warning));
        }
    }
    events
}

/// Call this as soon as the changes are made, because the process may end before their Events.
pub fn log_changes(made: &MadeChanges) -> Vec<PolicyChanges> {
    let mut by_policy = BTreeMap::<&str, Vec<&Change>>::new();
    for change in &made.changes {
        by_policy.entry(&change.policy).or_default().push(change);
    }
    by_policy
        .into_iter()
        .map(|(policy, changes)| log_changes_of(policy, &changes, made))
        .collect()
}

fn log_changes_of(policy: &str, changes: &[&Change], made: &MadeChanges) -> PolicyChanges {
    let all_are = |purpose| changes.iter().all(|change| change.purpose == purpose);
    let reason = if all_are(Purpose::Release) {
        "Released"
    } else if all_are(Purpose::Repair) {
        "Repaired"
    } else {
        "Tagged"
    };
    let mut texts: Vec<_> = changes.iter().map(ToString::to_string).collect();
    if let Some(count) = made.unnamed.get(policy) {
        texts.push(format!("and {count} more"));
    }
    let text = texts.join(", ");
    let node_group = printable(&made.node_group);
    tracing::info!(policy, node_group, reason, changes = text, "changed tags");

    let note = printable(&format!("node group {node_group}: {text}"));
    let repairs = changes.iter().filter(|it| it.purpose == Purpose::Repair);
    PolicyChanges {
        policy: policy.to_owned(),
        event: EventDraft {
            is_warning: false,
            reason: reason.to_owned(),
            note: clip(&note, LONGEST_NOTE),
        },
        repairs: repairs.map(|it| it.as_drift(&made.node_group)).collect(),
    }
}

pub async fn put_on_pod(client: &Client, unserved: &UnservedPod) -> Read<()> {
    let pod = &unserved.pod.workload;
    // `kubectl describe` shows only the Events that have the pod's uid.
    let reference = ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        namespace: Some(pod.namespace.clone()),
        name: Some(pod.name.clone()),
        uid: Some(unserved.pod.uid.clone()),
        ..ObjectReference::default()
    };
    let draft = EventDraft {
        is_warning: true,
        reason: "NoNodeGroup".to_owned(),
        note: unserved.note.to_string(),
    };
    let api = Api::namespaced(client.clone(), &pod.namespace);
    match limited(api.create(&PostParams::default(), &draft.regarding(&reference))).await {
        Ok(_) => Ok(()),
        Err(failure) => {
            Err(failure
                .problem_that_costs("write an Event", "pending pods get no Event that says why"))
        }
    }
}

pub struct Events {
    api: Api<Event>,
    limit: DefaultDirectRateLimiter,
}

impl Events {
    pub fn new(client: &Client) -> Self {
        Self {
            // The API server wants the Events of a cluster-scoped object in this namespace.
            api: Api::namespaced(client.clone(), "default"),
            limit: RateLimiter::direct(Quota::per_minute(PER_MINUTE).allow_burst(BURST)),
        }
    }

    /// The status and the log hold the same facts, so an Event is never retried or waited for.
    pub async fn publish(&self, policy: &ObjectReference, events: Vec<EventDraft>) {
        for event in most_important(events) {
            if self.limit.check().is_err() {
                return;
            }
            let event = event.regarding(policy);
            if let Err(failure) = limited(self.api.create(&PostParams::default(), &event)).await {
                tracing::warn!(problem = %failure.problem("write an Event"), "dropped Events");
                return;
            }
        }
    }
}

/// If there are too many Events, warnings go first and the last one says how many are left out.
fn most_important(mut events: Vec<EventDraft>) -> Vec<EventDraft> {
    if events.len() <= MOST_AT_ONCE {
        return events;
    }
    events.sort_by_key(|event| !event.is_warning);
    let left_out = events.split_off(MOST_AT_ONCE - 1);
    let count = counted(left_out.len(), "more Event");
    events.push(EventDraft {
        is_warning: left_out[0].is_warning,
        reason: "MoreEvents".to_owned(),
        note: format!("{count} left out; the controller's log has them."),
    });
    events
}
