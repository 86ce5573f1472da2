//! The kube-runtime controller on the policies. It hands them to the pass, and writes their finalizer, status and
//! Events from the pass's latest outcome.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{StreamExt, future, stream};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
    runtime::{
        applier,
        controller::{Action, Config},
        reflector::{ObjectRef, store::Writer},
        watcher::{self, Event},
    },
};
use nodegroup_tagger_core::{
    api::{FINALIZER, NodeGroupTagPolicy, PolicyStatus},
    plan::Summary,
    report::Problem,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::{
    events,
    outcome::Outcome,
    untold::{self, News},
};
use crate::kubernetes::{
    calls::{self, CONTROLLER, Failure, limited},
    policies::{self, Edition, PolicySet},
};

const RETRY: Duration = Duration::from_secs(3);
const POLICIES_AT_ONCE: u16 = 8;

pub struct Controller {
    client: Client,
    api: Api<DynamicObject>,
    queue: mpsc::UnboundedSender<String>,
    news: Mutex<BTreeMap<String, News>>,
}

fn kind() -> ApiResource {
    ApiResource::erase::<NodeGroupTagPolicy>(&())
}

impl Controller {
    /// Nothing happens until the future is polled. `policies` stays `None` until they are all listed.
    pub fn start(client: &Client, policies: watch::Sender<Option<PolicySet>>) -> (Arc<Self>, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let api = calls::untyped::<NodeGroupTagPolicy>(client);
        let controller = Arc::new(Self { client: client.clone(), api, queue, news: Mutex::default() });
        let (cache, this) = (Writer::new(kind()), controller.clone());
        let running = async move {
            let names = stream::poll_fn(move |task| queued.poll_recv(task));
            let reconciling = applier(
                |policy, this: Arc<Self>| Box::pin(async move { this.reconcile(&policy).await }),
                |_, _: &Problem, _| Action::requeue(RETRY),
                this.clone(),
                cache.as_reader(),
                names.map(|name| Ok::<_, Infallible>(ObjectRef::new_with(&name, kind()))),
                Config::default().concurrency(POLICIES_AT_ONCE),
            );
            tokio::join!(this.watch(cache, policies), reconciling.for_each(|_| future::ready(())));
        };
        (controller, running)
    }

    fn news(&self) -> MutexGuard<'_, BTreeMap<String, News>> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(&self, name: &str) {
        // The receiver lives as long as anything that could send.
        let _ = self.queue.send(name.to_owned());
    }

    async fn watch(&self, mut cache: Writer<DynamicObject>, policies: watch::Sender<Option<PolicySet>>) {
        let events = calls::watch(self.api.clone(), watcher::Config::default(), "NodeGroupTagPolicies");
        let (mut events, mut listed) = (pin!(events), PolicySet::default());
        while let Some(mut event) = events.next().await {
            if let Event::Apply(policy) | Event::InitApply(policy) = &mut event {
                policy.metadata.managed_fields = None;
            }
            cache.apply_watcher_event(&event);
            match event {
                Event::Init => listed = PolicySet::default(),
                Event::InitApply(policy) => drop(listed.put(&policy)),
                Event::InitDone => {
                    listed.editions.keys().for_each(|name| self.enqueue(name));
                    policies.send_replace(Some(std::mem::take(&mut listed)));
                }
                Event::Apply(policy) => {
                    policies.send_if_modified(|set| set.as_mut().is_some_and(|set| set.put(&policy)));
                    self.enqueue(&policy.name_any());
                }
                Event::Delete(policy) => {
                    policies.send_if_modified(|set| set.as_mut().is_some_and(|set| set.remove(&policy.name_any())));
                }
            }
        }
    }

    /// Takes the outcome of a pass over `set`.
    pub fn publish(&self, set: &PolicySet, summaries: BTreeMap<String, Summary>, outcome: &Outcome) {
        untold::take_in(&mut self.news(), set, summaries, outcome).iter().for_each(|name| self.enqueue(name));
    }

    async fn reconcile(&self, policy: &DynamicObject) -> Result<Action, Problem> {
        let result = self.bring_up_to_date(policy).await;
        let mut news = self.news();
        let complaint = &mut news.entry(policy.name_any()).or_default().complaint;
        match &result {
            Ok(()) => complaint.clear(),
            Err(problem) => complaint.raise(problem),
        }
        result.map(|()| Action::await_change())
    }

    /// Makes at most one write to the policy. The watch then brings the new version, and with it the next step.
    async fn bring_up_to_date(&self, policy: &DynamicObject) -> Result<(), Problem> {
        let (name, stored) = (policy.name_any(), policies::stored(policy));
        let added = if stored.awaits_finalizer() { Some(self.set_finalizer(policy, true).await) } else { None };
        if added == Some(Ok(())) {
            return Ok(());
        }
        let status = self.write_status(policy).await;
        let notices = self.news().get_mut(&name).map(|news| std::mem::take(&mut news.notices));
        events::publish(&self.client, &policy.object_ref(&kind()), notices.unwrap_or_default()).await;

        let may_own_tags = !self.news().get(&name).is_some_and(|news| news.has_released(&Edition::of(policy)));
        if stored.has_finalizer && !stored.wants_finalizer(may_own_tags) && status != Ok(true) {
            self.set_finalizer(policy, false).await?;
        }
        added.unwrap_or(Ok(())).and(status.map(drop))
    }

    /// Returns whether `policy` is now out of date.
    async fn write_status(&self, policy: &DynamicObject) -> Result<bool, Problem> {
        let (name, edition) = (policy.name_any(), Edition::of(policy));
        let before = PolicyStatus::deserialize(&policy.data["status"]).unwrap_or_default();
        let after = self.news().get(&name).and_then(|news| news.status(&edition, &before));
        let Some(after) = after.filter(|after| *after != before) else { return Ok(false) };
        let mut updated = policy.clone();
        updated.data["status"] = json!(after);
        let parameters = PostParams { field_manager: Some(CONTROLLER.to_owned()), ..PostParams::default() };
        let reply = limited(self.api.replace_status(&name, &parameters, &updated)).await;
        if let (Ok(_), Some(news)) = (&reply, self.news().get_mut(&name)) {
            news.status_was_written(&name, &before, &after);
        }
        unless_overtaken(reply, &format!("write the status of policy {name}")).map(|()| true)
    }

    async fn set_finalizer(&self, policy: &DynamicObject, on: bool) -> Result<(), Problem> {
        let others = policy.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(on.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": policy.resource_version(), "finalizers": finalizers}});
        let parameters = PatchParams { field_manager: Some(CONTROLLER.to_owned()), ..PatchParams::default() };
        let reply = limited(self.api.patch(&policy.name_any(), &parameters, &Patch::Merge(patch))).await;
        unless_overtaken(reply, &format!("change the finalizer of policy {}", policy.name_any()))
    }
}

/// A policy that changed under a write comes by again through the watch.
fn unless_overtaken<T>(reply: Result<T, Failure>, doing: &str) -> Result<(), Problem> {
    match reply {
        Err(failure) if !failure.is_overtaken() => Err(failure.problem(doing)),
        _ => Ok(()),
    }
}
