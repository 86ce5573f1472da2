//! The Events in which Cluster Autoscaler says that it will add no node for a pod.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::{
    Client,
    api::{ListParams, ObjectMeta},
};
use nodegroup_tagger_core::report::Read;

use super::calls::{self, LARGE_PAGE};

const REFUSED: &str = "NotTriggerScaleUp";
const ACCEPTED: &str = "TriggeredScaleUp";
/// The autoscaler repeats its Event well within this time, for as long as it refuses the pod.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

struct Decision {
    at: Timestamp,
    pod_uid: Option<String>,
    /// The Event's message, if the decision was a refusal.
    refusal: Option<String>,
}

/// The autoscaler's recent decisions, by the pod's namespace and name.
#[derive(Default)]
pub struct Refusals(HashMap<(String, String), Vec<Decision>>);

impl Refusals {
    /// Reads those of one namespace, or else of all.
    pub async fn read(client: &Client, namespace: Option<&str>) -> Read<Self> {
        let api = calls::within_namespace(client, namespace);
        let now = Timestamp::now();
        let mut refusals = Self::default();
        for reason in [REFUSED, ACCEPTED] {
            let parameters = ListParams::default()
                .fields(&format!("reason={reason}"))
                .limit(LARGE_PAGE);
            let listed = calls::list(&api, parameters, |event| refusals.add(event, now)).await;
            listed.map_err(|failure| failure.problem("list Events"))?;
        }
        Ok(refusals)
    }

    fn add(&mut self, event: Event, now: Timestamp) {
        let Some(at) = last_seen(&event).filter(|at| now.duration_since(*at) <= RECENT) else {
            return;
        };
        let is_refusal = event.reason.as_deref() == Some(REFUSED);
        let pod = event.involved_object;
        let namespace = pod.namespace.or(event.metadata.namespace);
        let key = (namespace.unwrap_or_default(), pod.name.unwrap_or_default());
        self.0.entry(key).or_default().push(Decision {
            at,
            pod_uid: pod.uid,
            refusal: is_refusal.then(|| event.message.unwrap_or_default()),
        });
    }

    /// The autoscaler's words, if its latest decision on the pod was a recent refusal.
    pub fn of(&self, pod: &ObjectMeta) -> Option<String> {
        let decisions = self.0.get(&(pod.namespace.clone()?, pod.name.clone()?))?;
        // A StatefulSet's pod has the name of an earlier one.
        let own = decisions
            .iter()
            .filter(|it| it.pod_uid.is_none() || it.pod_uid == pod.uid);
        own.max_by_key(|it| it.at)?.refusal.clone()
    }
}

/// Which of its times an Event has depends on the API through which it was written.
fn last_seen(event: &Event) -> Option<Timestamp> {
    let in_series = event
        .series
        .as_ref()
        .and_then(|it| it.last_observed_time.as_ref());
    let times = [
        in_series.map(|time| time.0),
        event.last_timestamp.as_ref().map(|time| time.0),
        event.event_time.as_ref().map(|time| time.0),
        event
            .metadata
            .creation_timestamp
            .as_ref()
            .map(|time| time.0),
    ];
    times.into_iter().flatten().next()
}
