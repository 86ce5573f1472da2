//! An Event on the policy, and a log line, for each change and each new problem.
//!
//! kube's recorder is not used: it merges Events that differ only in their note, as most of these do.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use nodegroup_tagger_core::{
    api::PolicyStatus,
    report::{Change, Purpose, Reason, clip, counted},
};

use crate::kubernetes::calls::{CONTROLLER, limited};

/// Events at a time for one policy. A policy over a thousand groups must not flood the API server.
const MOST_AT_ONCE: usize = 20;
/// Enough for every change to an ASG, which come first. Those to its instances may be thousands.
const MOST_NAMED: usize = 100;
const LONGEST_NOTE: usize = 1024;

pub struct Notice {
    warning: bool,
    reason: String,
    note: String,
}

impl Notice {
    /// For one policy's changes to one group.
    pub fn of_changes(node_group: &str, changes: &[&Change]) -> Self {
        let (reason, changes) = describe(changes);
        Self { warning: false, reason: reason.to_owned(), note: format!("node group {node_group}: {changes}") }
    }

    /// Logs the problems that are in `after` and were not in `before`, and returns the Events for them.
    pub fn of_new_problems(policy: &str, before: &PolicyStatus, after: &PolicyStatus) -> Vec<Self> {
        let passes_by_itself =
            |reason: &str| [Reason::Pending, Reason::Progressing].map(<&str>::from).contains(&reason);
        let known = problems(before);
        let new =
            problems(after).into_iter().filter(|problem| !known.contains(problem) && !passes_by_itself(problem.0));
        let notice = |(reason, note): (&str, String)| {
            tracing::warn!(policy, reason, problem = note, "found a problem");
            Self { warning: true, reason: reason.to_owned(), note }
        };
        new.map(notice).collect()
    }
}

pub fn by_policy(changes: &[Change]) -> BTreeMap<&str, Vec<&Change>> {
    let mut by_policy: BTreeMap<_, Vec<_>> = BTreeMap::new();
    changes.iter().for_each(|change| by_policy.entry(change.policy.as_str()).or_default().push(change));
    by_policy
}

/// Call it as soon as the changes are made: their pass may never get to its Events.
pub fn log_changes(node_group: &str, changes: &[Change]) {
    for (policy, changes) in by_policy(changes) {
        let (reason, changes) = describe(&changes);
        tracing::info!(policy, node_group, reason, changes, "changed tags");
    }
}

/// The reason and the text.
fn describe(changes: &[&Change]) -> (&'static str, String) {
    let all = |purpose| changes.iter().all(|change| change.purpose == purpose);
    let reason = match () {
        () if all(Purpose::Release) => "Released",
        () if all(Purpose::Repair) => "Repaired",
        () => "Tagged",
    };
    let mut texts: Vec<_> = changes.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    texts.extend((changes.len() > MOST_NAMED).then(|| format!("and {} more", changes.len() - MOST_NAMED)));
    (reason, texts.join(", "))
}

/// The findings, or else what is wrong with the policy as a whole.
fn problems(status: &PolicyStatus) -> Vec<(&str, String)> {
    let findings =
        status.findings.iter().map(|f| (f.reason.as_str(), format!("node group {}: {}", f.node_group, f.message)));
    let failing = status.conditions.iter().filter(|c| c.type_ == "Ready" && c.status == "False");
    let of_policy = failing.filter(|_| status.findings.is_empty()).map(|c| (c.reason.as_str(), c.message.clone()));
    findings.chain(of_policy).collect()
}

/// Events are a courtesy: the status and the log hold the same facts, so a failure is not retried.
pub async fn publish(client: &Client, policy: &ObjectReference, mut notices: Vec<Notice>) {
    if notices.len() > MOST_AT_ONCE {
        notices.sort_by_key(|notice| !notice.warning);
        let rest = notices.split_off(MOST_AT_ONCE - 1);
        let note = format!("{} left out; the controller's log has them.", counted(rest.len(), "more Event"));
        notices.push(Notice { warning: rest[0].warning, reason: "MoreEvents".to_owned(), note });
    }
    // The API server wants the Events of a cluster-scoped object here.
    let api = Api::<Event>::namespaced(client.clone(), "default");
    for Notice { warning, reason, note } in notices {
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{CONTROLLER}-")), ..ObjectMeta::default() },
            regarding: Some(policy.clone()),
            type_: Some(if warning { "Warning" } else { "Normal" }.to_owned()),
            action: Some("Reconcile".to_owned()),
            reason: Some(reason),
            note: Some(clip(&note, LONGEST_NOTE)),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(CONTROLLER.to_owned()),
            reporting_instance: Some(CONTROLLER.to_owned()),
            ..Event::default()
        };
        if let Err(failure) = limited(api.create(&PostParams::default(), &event)).await {
            return tracing::warn!(problem = %failure.problem("write an Event"), "dropped Events");
        }
    }
}
