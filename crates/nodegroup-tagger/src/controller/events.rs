//! An Event on the policy, and a log line, for each change and each new problem.
//!
//! kube's recorder is not used: it merges Events that differ only in their note, as most of these do.

use std::{collections::BTreeMap, num::NonZeroU32};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, Client, api::PostParams};
use nodegroup_tagger_core::{
    api::{Drift, Finding, PolicyStatus},
    report::{Change, Purpose, Reason, clip_advice, counted, printable},
    sync::MadeChanges,
};

use crate::kubernetes::calls::{CONTROLLER, limited};

/// Events at a time for one policy. A policy over a thousand groups must not flood the API server.
const MOST_AT_ONCE: usize = 20;
/// More new problems of one reason than this make one Event.
const MOST_OF_A_REASON: usize = 3;
/// Nor must hundreds of policies: past this many Events, all of them together get [`PER_MINUTE`].
const BURST: NonZeroU32 = NonZeroU32::new(700).unwrap();
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).unwrap();
const LONGEST_NOTE: usize = 1024;

pub struct Notice {
    warning: bool,
    reason: String,
    note: String,
}

/// One policy's share of the changes that a call made.
pub struct PolicyChanges {
    pub policy: String,
    pub notice: Notice,
    pub repairs: Vec<Drift>,
}

impl Notice {
    fn new(warning: bool, reason: &str, note: &str) -> Self {
        Self {
            warning,
            reason: reason.to_owned(),
            note: clip_advice(&printable(note), LONGEST_NOTE),
        }
    }

    /// Logs the problems that are in `after` and were not in `before`, and returns the Events for them.
    pub fn of_new_problems(policy: &str, before: &PolicyStatus, after: &PolicyStatus) -> Vec<Self> {
        let known = problems(before);
        let new = problems(after)
            .into_iter()
            .filter(|problem| !known.contains(problem))
            .collect::<Vec<_>>();
        let mut notices = Vec::new();
        for alike in new.chunk_by(|a, b| a.0 == b.0) {
            let (reason, first) = &alike[0];
            for (_, note) in alike {
                tracing::warn!(policy, reason, problem = note, "found a problem");
            }
            match alike.len() - 1 {
                more @ MOST_OF_A_REASON.. => notices.push(Self::new(
                    true,
                    reason,
                    &format!("This and {more} more like it: {first}"),
                )),
                _ => notices.extend(alike.iter().map(|(_, note)| Self::new(true, reason, note))),
            }
        }
        notices
    }
}

/// Call it as soon as the changes are made: the process may never get to their Events.
pub fn log_changes(
    MadeChanges {
        node_group,
        changes,
        unnamed,
    }: MadeChanges,
) -> Vec<PolicyChanges> {
    let mut by_policy: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in &changes {
        by_policy.entry(&change.policy).or_default().push(change);
    }
    let of_policy = |(policy, changes): (&String, Vec<&Change>)| {
        let all = |purpose| changes.iter().all(|change| change.purpose == purpose);
        let reason = match () {
            () if all(Purpose::Release) => "Released",
            () if all(Purpose::Repair) => "Repaired",
            () => "Tagged",
        };
        let texts = changes
            .iter()
            .map(ToString::to_string)
            .chain(unnamed.get(policy).map(|it| format!("and {it} more")));
        let text = texts.collect::<Vec<_>>().join(", ");
        tracing::info!(
            policy,
            node_group = printable(&node_group),
            reason,
            changes = text,
            "changed tags"
        );
        let repairs = changes
            .iter()
            .filter(|change| change.purpose == Purpose::Repair);
        PolicyChanges {
            policy: policy.clone(),
            notice: Notice::new(false, reason, &format!("node group {node_group}: {text}")),
            repairs: repairs.map(|change| change.as_drift(&node_group)).collect(),
        }
    };
    by_policy.into_iter().map(of_policy).collect()
}

/// The findings that do not pass by themselves, or else what is wrong with the policy as a whole.
fn problems(status: &PolicyStatus) -> Vec<(&str, String)> {
    let note = |it: &Finding| format!("node group {}: {}", printable(&it.node_group), it.message);
    let findings = status
        .findings
        .iter()
        .map(|finding| (finding.reason.as_str(), note(finding)));
    let failing = status
        .conditions
        .iter()
        .filter(|c| c.type_ == "Ready" && c.status == "False");
    let of_policy = failing.filter(|c| status.findings.iter().all(|it| it.reason != c.reason));
    let all = findings.chain(of_policy.map(|c| (c.reason.as_str(), c.message.clone())));
    all.filter(|(reason, _)| {
        ![Reason::Pending, Reason::Progressing]
            .map(<&str>::from)
            .contains(reason)
    })
    .collect()
}

pub struct Events {
    api: Api<Event>,
    limit: DefaultDirectRateLimiter,
}

impl Events {
    pub fn new(client: &Client) -> Self {
        // The API server wants the Events of a cluster-scoped object here.
        let api = Api::namespaced(client.clone(), "default");
        Self {
            api,
            limit: RateLimiter::direct(Quota::per_minute(PER_MINUTE).allow_burst(BURST)),
        }
    }

    /// Events are a courtesy: the status and the log hold the same facts, so none is retried or waited for.
    pub async fn publish(&self, policy: &ObjectReference, mut notices: Vec<Notice>) {
        if notices.len() > MOST_AT_ONCE {
            notices.sort_by_key(|notice| !notice.warning);
            let rest = notices.split_off(MOST_AT_ONCE - 1);
            let note = format!(
                "{} left out; the controller's log has them.",
                counted(rest.len(), "more Event")
            );
            notices.push(Notice::new(rest[0].warning, "MoreEvents", &note));
        }
        for Notice {
            warning,
            reason,
            note,
        } in notices
            .into_iter()
            .take_while(|_| self.limit.check().is_ok())
        {
            let event = Event {
                metadata: ObjectMeta {
                    generate_name: Some(format!("{CONTROLLER}-")),
                    ..ObjectMeta::default()
                },
                regarding: Some(policy.clone()),
                type_: Some(if warning { "Warning" } else { "Normal" }.to_owned()),
                action: Some("Reconcile".to_owned()),
                reason: Some(reason),
                note: Some(note),
                event_time: Some(MicroTime(Timestamp::now())),
                reporting_controller: Some(CONTROLLER.to_owned()),
                reporting_instance: Some(CONTROLLER.to_owned()),
                ..Event::default()
            };
            if let Err(failure) = limited(self.api.create(&PostParams::default(), &event)).await {
                return tracing::warn!(problem = %failure.problem("write an Event"), "dropped Events");
            }
        }
    }
}
