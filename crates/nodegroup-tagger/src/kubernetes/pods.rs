//! The pods that the scheduler has found no node for.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream::LocalBoxStream};
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    runtime::watcher::{Config, Event},
};
use nodegroup_tagger_core::{
    explain::{WaitingPod, WaitingPods},
    inventory::pod::{PendingPodIndex, PendingPods, PodNeeds},
    report::{OptionalRead, Read},
};

use super::{
    calls::{self, ApiFailure},
    watching::{self, WatchHealth},
    wire_pod::WirePod,
};

/// The API server reports a pod as deleted once it has a node.
const WITHOUT_A_NODE: &str = "spec.nodeName=,status.phase=Pending";

/// Returns the pod's kind if that is new.
fn put_in(index: &mut PendingPodIndex, pod: &WaitingPod) -> Option<Arc<PodNeeds>> {
    // A DaemonSet's pod is meant for a node that exists already, so it asks for no label.
    if pod.workload.state.is_of_a_daemon_set {
        index.remove(&pod.uid);
        return None;
    }
    index.put(pod.uid.clone(), pod.workload.spec.needs().clone())
}

pub async fn list(client: &Client) -> Result<PendingPods, ApiFailure> {
    let api = Api::<WirePod>::all(client.clone());
    let parameters = ListParams::default().fields(WITHOUT_A_NODE);
    let mut index = PendingPodIndex::default();
    let keep = |pod: WirePod| {
        if let Some(waiting) = pod.into_waiting() {
            put_in(&mut index, &waiting);
        }
    };
    calls::list(&api, parameters, keep).await?;
    Ok(index.kinds())
}

/// What the control loop must hear of.
pub enum PodNews {
    /// The first list has succeeded or failed, or has succeeded after failing.
    Listed,
    NewKind(Arc<PodNeeds>),
    /// A pod is waiting, and none was before.
    FirstIsWaiting,
}

/// Dropping this ends the watch.
pub struct PodWatch {
    events: LocalBoxStream<'static, Read<Event<WirePod>>>,
    index: PendingPodIndex,
    pub waiting: WaitingPods,
    /// The uids that the list in progress has had so far.
    listed: HashSet<String>,
    pub health: WatchHealth,
}

impl PodWatch {
    /// Nothing happens until [`Self::next_news`] is awaited.
    pub fn new(client: &Client) -> Self {
        let api = Api::<WirePod>::all(client.clone());
        let config = Config::default().fields(WITHOUT_A_NODE);
        let cost = "labels that pending pods ask for get no tag, and those pods get no Event";
        Self {
            events: watching::watch_if_allowed(api, config, "pods", cost).boxed_local(),
            index: PendingPodIndex::default(),
            waiting: WaitingPods::default(),
            listed: HashSet::new(),
            health: WatchHealth::default(),
        }
    }

    pub fn read(&self) -> OptionalRead<PendingPods> {
        match self.health.problem() {
            Some(problem) => OptionalRead::Failed(problem.clone()),
            None if self.health.is_listed() => OptionalRead::Done(self.index.kinds()),
            None => OptionalRead::Skipped,
        }
    }

    /// Keeps the watch going until there is news. It is safe to cancel.
    pub async fn next_news(&mut self) -> Option<PodNews> {
        loop {
            let event = self.events.next().await?;
            let before = (self.health.is_listed(), self.health.has_answer());
            let had_none_waiting = self.waiting.is_empty();
            let new_kind = self.apply(event);
            if (self.health.is_listed(), self.health.has_answer()) != before {
                return Some(PodNews::Listed);
            }
            if let Some(kind) = new_kind.filter(|_| self.health.is_listed()) {
                return Some(PodNews::NewKind(kind));
            }
            if had_none_waiting && !self.waiting.is_empty() {
                return Some(PodNews::FirstIsWaiting);
            }
        }
    }

    fn apply(&mut self, event: Read<Event<WirePod>>) -> Option<Arc<PodNeeds>> {
        match event {
            Ok(Event::Init) => self.listed.clear(),
            Ok(Event::InitApply(pod)) => {
                self.listed.extend(pod.uid());
                return self.put(pod);
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut self.listed);
                self.index.retain(|uid| listed.contains(uid));
                self.waiting.retain(|uid| listed.contains(uid));
                self.health.list_was_completed();
            }
            Ok(Event::Apply(pod)) => return self.put(pod),
            Ok(Event::Delete(pod)) => self.remove(&pod.uid().unwrap_or_default()),
            Err(problem) => self.health.failed(problem),
        }
        None
    }

    /// Returns the pod's kind if that is new.
    fn put(&mut self, pod: WirePod) -> Option<Arc<PodNeeds>> {
        let uid = pod.uid().unwrap_or_default();
        let Some(pod) = pod.into_waiting() else {
            self.remove(&uid);
            return None;
        };
        let new_kind = put_in(&mut self.index, &pod);
        if pod.workload.state.nominated_node.is_some() {
            // The scheduler is making room for the pod, so there is nothing to warn of.
            self.waiting.remove(&uid);
        } else {
            self.waiting.put(pod);
        }
        new_kind
    }

    fn remove(&mut self, uid: &str) {
        self.index.remove(uid);
        self.waiting.remove(uid);
    }
}
