//! Watches the policies and hands them to the control loop. Writes each policy's finalizer, status
//! and Events from what the loop last published.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{StreamExt, stream};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
    runtime::{
        applier,
        controller::{Action, Config},
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use nodegroup_tagger_core::{
    api::{FINALIZER, NodeGroupTagPolicy, PolicyStatus},
    policy::Policies,
    report::Problem,
    sync::Publication,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::{
    events::{Events, PolicyChanges},
    process::Process,
    updates::PendingUpdates,
};
use crate::kubernetes::{
    calls::{self, ApiFailure, CONTROLLER, limited},
    policies, watching,
};

const RETRY_AFTER: Duration = Duration::from_secs(3);
const POLICIES_AT_ONCE: u16 = 8;

/// It holds `None` until all the policies are listed.
type PolicySender = watch::Sender<Option<Arc<Policies>>>;

pub struct Reconciler {
    events: Events,
    api: Api<DynamicObject>,
    max_changed_groups: Option<usize>,
    /// The names of the policies that may need a write.
    queue: mpsc::UnboundedSender<String>,
    updates: Mutex<PendingUpdates>,
}

#[derive(PartialEq)]
enum StatusWrite {
    NotNeeded,
    /// The policy now has a newer version, which the watch will bring.
    Sent,
}

fn kind() -> ApiResource {
    ApiResource::erase::<NodeGroupTagPolicy>(&())
}

impl Reconciler {
    /// Nothing happens until the returned future is polled.
    pub fn start(
        process: &Process,
        policies: PolicySender,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let client = &process.client;
        let (queue, queued) = mpsc::unbounded_channel();
        let reconciler = Arc::new(Self {
            events: Events::new(client),
            api: calls::untyped::<NodeGroupTagPolicy>(client),
            max_changed_groups: process.max_changed_groups,
            queue,
            updates: Mutex::default(),
        });
        let this = reconciler.clone();
        let running = async move {
            let cache = Writer::new(kind());
            let reconciling = this.reconcile_queued(queued, cache.as_reader());
            tokio::join!(this.watch(cache, policies), reconciling);
        };
        (reconciler, running)
    }

    pub fn publish(&self, publication: Publication, changes: Vec<PolicyChanges>) {
        let with_news = self.updates().take_in(publication, changes);
        for name in with_news {
            self.enqueue(name);
        }
    }

    fn updates(&self) -> MutexGuard<'_, PendingUpdates> {
        self.updates.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(&self, name: String) {
        // The receiver lives as long as anything that could send.
        let _ = self.queue.send(name);
    }

    async fn watch(&self, mut cache: Writer<DynamicObject>, sender: PolicySender) {
        let config = watcher::Config::default();
        let mut events = pin!(watching::watch(
            self.api.clone(),
            config,
            "NodeGroupTagPolicies"
        ));
        let mut known = Policies::default();
        while let Some(event) = events.next().await {
            // The watch logs its own failures, and tries again.
            let Ok(mut event) = event else { continue };
            if let Event::Apply(policy) | Event::InitApply(policy) = &mut event {
                policy.metadata.managed_fields = None;
            }
            cache.apply_watcher_event(&event);
            if self.take_in(event, &mut known) {
                sender.send_replace(Some(Arc::new(known.clone())));
            }
        }
    }

    /// Returns whether the control loop must hear of the change. It hears nothing during a listing.
    fn take_in(&self, event: Event<DynamicObject>, known: &mut Policies) -> bool {
        match event {
            Event::Init => {
                known.0.clear();
                false
            }
            Event::InitApply(policy) => {
                policies::put(known, &policy, self.max_changed_groups);
                false
            }
            Event::InitDone => {
                for name in known.0.keys() {
                    self.enqueue(name.clone());
                }
                true
            }
            Event::Apply(policy) => {
                self.enqueue(policy.name_any());
                policies::put(known, &policy, self.max_changed_groups)
            }
            Event::Delete(policy) => known.0.remove(&policy.name_any()).is_some(),
        }
    }

    async fn reconcile_queued(
        self: &Arc<Self>,
        mut queued: mpsc::UnboundedReceiver<String>,
        cache: Store<DynamicObject>,
    ) {
        let names = stream::poll_fn(move |task| queued.poll_recv(task));
        let mut results = pin!(applier(
            |policy, this: Arc<Self>| Box::pin(async move { this.reconcile(&policy).await }),
            |_, _: &Problem, _| Action::requeue(RETRY_AFTER),
            self.clone(),
            cache,
            names.map(|name| Ok::<_, Infallible>(ObjectRef::new_with(&name, kind()))),
            Config::default().concurrency(POLICIES_AT_ONCE),
        ));
        // Each failure has been logged where it happened.
        while results.next().await.is_some() {}
    }

    async fn reconcile(&self, policy: &DynamicObject) -> Result<Action, Problem> {
        let result = self.bring_up_to_date(policy).await;
        let problem = result.as_ref().err();
        self.updates()
            .of(&policy.name_any())
            .write_problem
            .set(problem);
        result.map(|()| Action::await_change())
    }

    /// Changes the policy at most once. The watch then brings the new version, and the next step.
    async fn bring_up_to_date(&self, policy: &DynamicObject) -> Result<(), Problem> {
        let name = policy.name_any();
        let stored = policies::stored(policy);
        let mut finalizer_write = Ok(());
        if stored.awaits_finalizer() {
            finalizer_write = self.write_finalizers(policy, Some(FINALIZER)).await;
            // If the finalizer cannot be added, the status is still worth writing.
            if finalizer_write.is_ok() {
                return Ok(());
            }
        }

        let status_write = self.write_status(policy).await;
        let events = std::mem::take(&mut self.updates().of(&name).events);
        self.events
            .publish(&policy.object_ref(&kind()), events)
            .await;

        let may_own_tags = !self
            .updates()
            .of(&name)
            .has_nothing_to_release(&stored.revision);
        let has_a_needless_finalizer =
            stored.has_finalizer && !stored.wants_finalizer(may_own_tags);
        if has_a_needless_finalizer && status_write != Ok(StatusWrite::Sent) {
            self.write_finalizers(policy, None).await?;
        }
        finalizer_write?;
        status_write?;
        Ok(())
    }

    async fn write_status(&self, policy: &DynamicObject) -> Result<StatusWrite, Problem> {
        let name = policy.name_any();
        let revision = policies::revision(policy);
        let stored = PolicyStatus::deserialize(&policy.data["status"]).unwrap_or_default();
        let Some(new) = self.updates().of(&name).new_status(&revision, &stored) else {
            return Ok(StatusWrite::NotNeeded);
        };

        let mut updated = policy.clone();
        updated.data["status"] = json!(new.status);
        let parameters = PostParams {
            field_manager: Some(CONTROLLER.to_owned()),
            ..PostParams::default()
        };
        let reply = limited(self.api.replace_status(&name, &parameters, &updated)).await;
        if reply.is_ok() {
            self.updates().of(&name).status_was_written(&name, &new);
        }
        unless_overtaken(reply, &format!("write the status of policy {name}"))?;
        Ok(StatusWrite::Sent)
    }

    /// Other tools' finalizers stay. `ours` is added to them.
    async fn write_finalizers(
        &self,
        policy: &DynamicObject,
        ours: Option<&str>,
    ) -> Result<(), Problem> {
        let name = policy.name_any();
        let mut finalizers: Vec<_> = policy.finalizers().iter().map(String::as_str).collect();
        finalizers.retain(|finalizer| *finalizer != FINALIZER);
        finalizers.extend(ours);
        let metadata =
            json!({"resourceVersion": policy.resource_version(), "finalizers": finalizers});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let parameters = PatchParams {
            field_manager: Some(CONTROLLER.to_owned()),
            ..PatchParams::default()
        };
        let reply = limited(self.api.patch(&name, &parameters, &patch)).await;
        unless_overtaken(reply, &format!("change the finalizer of policy {name}"))
    }
}

/// It is no failure if the policy changed during a write, because the watch brings it by again.
fn unless_overtaken<T>(reply: Result<T, ApiFailure>, doing: &str) -> Result<(), Problem> {
    match reply {
        Err(failure) if !failure.is_overtaken() => Err(failure.problem(doing)),
        _ => Ok(()),
    }
}
