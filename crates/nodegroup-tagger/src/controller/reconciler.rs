//! Watches the policies, hands them to the passes, and writes their finalizer, status and Events from the latest one.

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
    policy::Policies,
    report::Problem,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::{
    events::Events,
    untold::{self, PassResult, Untold},
};
use crate::kubernetes::{
    calls::{self, ApiFailure, CONTROLLER, limited},
    policies, watching,
};

const RETRY: Duration = Duration::from_secs(3);
const POLICIES_AT_ONCE: u16 = 8;

pub struct Reconciler {
    events: Events,
    api: Api<DynamicObject>,
    queue: mpsc::UnboundedSender<String>,
    untold: Mutex<BTreeMap<String, Untold>>,
}

fn kind() -> ApiResource {
    ApiResource::erase::<NodeGroupTagPolicy>(&())
}

impl Reconciler {
    /// Nothing happens until the future is polled. `policies` stays `None` until they are all listed.
    pub fn start(
        client: &Client,
        policies: watch::Sender<Option<Policies>>,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let api = calls::untyped::<NodeGroupTagPolicy>(client);
        let controller = Arc::new(Self {
            events: Events::new(client),
            api,
            queue,
            untold: Mutex::default(),
        });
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
            tokio::join!(
                this.watch(cache, policies),
                reconciling.for_each(|_| future::ready(()))
            );
        };
        (controller, running)
    }

    fn untold(&self) -> MutexGuard<'_, BTreeMap<String, Untold>> {
        self.untold.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(&self, name: &str) {
        // The receiver lives as long as anything that could send.
        let _ = self.queue.send(name.to_owned());
    }

    async fn watch(
        &self,
        mut cache: Writer<DynamicObject>,
        policies: watch::Sender<Option<Policies>>,
    ) {
        let events = watching::watch(
            self.api.clone(),
            watcher::Config::default(),
            "NodeGroupTagPolicies",
        );
        let (mut events, mut listed) = (pin!(events), Policies::default());
        while let Some(event) = events.next().await {
            let Ok(mut event) = event else { continue };
            if let Event::Apply(policy) | Event::InitApply(policy) = &mut event {
                policy.metadata.managed_fields = None;
            }
            cache.apply_watcher_event(&event);
            match event {
                Event::Init => listed = Policies::default(),
                Event::InitApply(policy) => drop(policies::put(&mut listed, &policy)),
                Event::InitDone => {
                    for name in listed.0.keys() {
                        self.enqueue(name);
                    }
                    policies.send_replace(Some(std::mem::take(&mut listed)));
                }
                Event::Apply(policy) => {
                    policies.send_if_modified(|set| {
                        set.as_mut().is_some_and(|set| policies::put(set, &policy))
                    });
                    self.enqueue(&policy.name_any());
                }
                Event::Delete(policy) => {
                    policies.send_if_modified(|set| {
                        set.as_mut()
                            .is_some_and(|set| set.0.remove(&policy.name_any()).is_some())
                    });
                }
            }
        }
    }

    pub fn publish(&self, result: PassResult) {
        for name in &untold::take_in(&mut self.untold(), result) {
            self.enqueue(name);
        }
    }

    async fn reconcile(&self, policy: &DynamicObject) -> Result<Action, Problem> {
        let result = self.bring_up_to_date(policy).await;
        self.untold()
            .entry(policy.name_any())
            .or_default()
            .logged
            .set(result.as_ref().err());
        result.map(|()| Action::await_change())
    }

    /// Makes at most one write to the policy. The watch then brings the new version, and with it the next step.
    async fn bring_up_to_date(&self, policy: &DynamicObject) -> Result<(), Problem> {
        let (name, stored) = (policy.name_any(), policies::stored(policy));
        let added = if stored.awaits_finalizer() {
            Some(self.set_finalizer(policy, true).await)
        } else {
            None
        };
        if added == Some(Ok(())) {
            return Ok(());
        }
        let status = self.write_status(policy).await;
        let notices = self
            .untold()
            .get_mut(&name)
            .map(|untold| std::mem::take(&mut untold.notices));
        self.events
            .publish(&policy.object_ref(&kind()), notices.unwrap_or_default())
            .await;

        let may_own_tags = !self
            .untold()
            .get(&name)
            .is_some_and(|untold| untold.has_released(&policies::edition(policy)));
        if stored.has_finalizer && !stored.wants_finalizer(may_own_tags) && status != Ok(true) {
            self.set_finalizer(policy, false).await?;
        }
        added.unwrap_or(Ok(())).and(status.map(drop))
    }

    /// Returns whether `policy` is now out of date.
    async fn write_status(&self, policy: &DynamicObject) -> Result<bool, Problem> {
        let (name, edition) = (policy.name_any(), policies::edition(policy));
        let before = PolicyStatus::deserialize(&policy.data["status"]).unwrap_or_default();
        let after = self
            .untold()
            .get(&name)
            .and_then(|untold| untold.status(&edition, &before));
        let Some(after) = after.filter(|after| *after != before) else {
            return Ok(false);
        };
        let mut updated = policy.clone();
        updated.data["status"] = json!(after);
        let parameters = PostParams {
            field_manager: Some(CONTROLLER.to_owned()),
            ..PostParams::default()
        };
        let reply = limited(self.api.replace_status(&name, &parameters, &updated)).await;
        if let (Ok(_), Some(untold)) = (&reply, self.untold().get_mut(&name)) {
            untold.status_was_written(&name, &before, &after);
        }
        unless_overtaken(reply, &format!("write the status of policy {name}")).map(|()| true)
    }

    async fn set_finalizer(&self, policy: &DynamicObject, on: bool) -> Result<(), Problem> {
        let others = policy
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(on.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": policy.resource_version(), "finalizers": finalizers}});
        let parameters = PatchParams {
            field_manager: Some(CONTROLLER.to_owned()),
            ..PatchParams::default()
        };
        let reply = limited(
            self.api
                .patch(&policy.name_any(), &parameters, &Patch::Merge(patch)),
        )
        .await;
        unless_overtaken(
            reply,
            &format!("change the finalizer of policy {}", policy.name_any()),
        )
    }
}

/// A policy that changed under a write comes by again through the watch.
fn unless_overtaken<T>(reply: Result<T, ApiFailure>, doing: &str) -> Result<(), Problem> {
    match reply {
        Err(failure) if !failure.is_overtaken() => Err(failure.problem(doing)),
        _ => Ok(()),
    }
}
