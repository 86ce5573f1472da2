//! The API server, as its administrator.

use std::path::Path;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{wait_for, wait_until};

pub struct Kubernetes {
    client: Client,
    runtime: Runtime,
}

/// One condition of a policy, or null.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}

impl Kubernetes {
    pub const POLICIES: &str = "/apis/nodegroup-tagger.dev/v1alpha1/nodegrouptagpolicies";
    pub const STATES: &str = "/apis/nodegroup-tagger.dev/v1alpha1/nodegrouptagstates";
    pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    pub const EVENTS: &str = "/apis/events.k8s.io/v1/namespaces/default/events";
    pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    pub const NODES: &str = "/api/v1/nodes";
    pub const PRIORITIES: &str =
        "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-priority-expander";

    pub(crate) fn new(kubeconfig: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .unwrap();
            config.proxy_url = None;
            Client::try_from(config).unwrap()
        });
        Self { client, runtime }
    }

    /// The reply, or the API server's message.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, String> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type);
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        self.runtime
            .block_on(self.client.request(request.body(body).unwrap()))
            .map_err(|error| match error {
                kube::Error::Api(status) => status.message,
                error => error.to_string(),
            })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        self.request(method, path, content_type, body).unwrap()
    }

    /// `None` if there is no such object.
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.request("GET", path, "application/json", &Value::Null) {
            Err(message) if message.contains("not found") || message.contains("could not find") => {
                None
            }
            reply => Some(reply.unwrap()),
        }
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.send("GET", path, &Value::Null)["items"].take()).unwrap()
    }

    pub fn delete(&self, path: &str) {
        self.send("DELETE", path, &Value::Null);
    }

    /// Server-side apply, which refuses unknown fields as `kubectl apply` does.
    pub fn try_apply(&self, path: &str, object: &Value) -> Result<Value, String> {
        let path = format!("{path}?fieldManager=tests&force=true&fieldValidation=Strict");
        self.request("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// Applies the CRDs or the policies in YAML text.
    #[track_caller]
    pub fn apply_all(&self, yaml: &str) {
        for object in serde_saphyr::from_multiple::<Value>(yaml).unwrap() {
            let collection = if object["kind"] == "CustomResourceDefinition" {
                Self::CRDS
            } else {
                Self::POLICIES
            };
            self.try_apply(
                &format!(
                    "{collection}/{}",
                    object["metadata"]["name"].as_str().unwrap()
                ),
                &object,
            )
            .unwrap();
        }
    }

    pub fn wait_for_crds(&self) {
        wait_until("the CRDs", || {
            self.get(Self::POLICIES).is_some() && self.get(Self::STATES).is_some()
        });
    }

    /// The whole object for a spec that is given in YAML.
    #[track_caller]
    pub fn manifest(name: &str, spec: &str) -> Value {
        let (version, spec) = (
            "nodegroup-tagger.dev/v1alpha1",
            serde_saphyr::from_str::<Value>(spec).unwrap(),
        );
        json!({"apiVersion": version, "kind": "NodeGroupTagPolicy", "metadata": {"name": name}, "spec": spec})
    }

    /// Applies a policy whose spec is given in YAML.
    #[track_caller]
    pub fn apply(&self, name: &str, spec: &str) {
        self.try_apply(
            &format!("{}/{name}", Self::POLICIES),
            &Self::manifest(name, spec),
        )
        .unwrap();
    }

    pub fn policy(&self, name: &str) -> Option<Value> {
        self.get(&format!("{}/{name}", Self::POLICIES))
    }

    pub fn delete_policy(&self, name: &str) {
        self.delete(&format!("{}/{name}", Self::POLICIES));
    }

    /// Waits for a status of the current generation that `holds`.
    #[track_caller]
    pub fn status_when(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let look = std::panic::AssertUnwindSafe(|| {
            wait_for(&format!("policy {name}: {what}"), || {
                last = self.policy(name)?;
                let current =
                    last["status"]["observedGeneration"] == last["metadata"]["generation"];
                (current && holds(&last["status"])).then(|| last["status"].clone())
            })
        });
        let Ok(status) = std::panic::catch_unwind(look) else {
            panic!("its last status was {:#}", last["status"])
        };
        status
    }

    /// Waits for the Ready condition to have this reason, and returns the status.
    #[track_caller]
    pub fn wait_for_reason(&self, name: &str, reason: &str) -> Value {
        self.status_when(name, reason, |status| {
            condition(status, "Ready")["reason"] == reason
        })
    }

    /// Asks for everything to be read afresh, and waits until it has been.
    #[track_caller]
    pub fn refresh(&self, name: &str) -> Value {
        let token = format!("{:?}", std::time::Instant::now());
        let patch = json!({"metadata": {"annotations": {nodegroup_tagger_api::RECONCILE_REQUESTED_AT: token}}});
        self.send("PATCH", &format!("{}/{name}", Self::POLICIES), &patch);
        self.status_when(name, "the requested pass", |status| {
            status["lastHandledReconcileAt"] == *token
        })
    }

    pub fn state(&self, node_group: &str) -> Option<Value> {
        self.list(Self::STATES)
            .into_iter()
            .find(|state| state["spec"]["nodeGroup"] == node_group)
    }

    /// Each as `Type Reason: note`, sorted.
    pub fn events(&self) -> Vec<String> {
        let text = |event: &Value| {
            let [kind, reason, note] =
                ["type", "reason", "note"].map(|field| event[field].as_str().unwrap_or_default());
            format!("{kind} {reason}: {note}")
        };
        let ours = self
            .list(Self::EVENTS)
            .into_iter()
            .filter(|event| event["regarding"]["kind"] == "NodeGroupTagPolicy");
        let mut events: Vec<_> = ours.map(|event| text(&event)).collect();
        events.sort();
        events
    }

    /// Removes all that a controller or a test may have made, but for CRDs and RBAC.
    pub fn reset(&self) {
        for policy in self.list(Self::POLICIES) {
            let path = format!(
                "{}/{}",
                Self::POLICIES,
                policy["metadata"]["name"].as_str().unwrap()
            );
            self.send("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
        }
        for all in &[
            Self::POLICIES,
            Self::STATES,
            Self::EVENTS,
            Self::LEASES,
            Self::NODES,
            Self::PODS,
        ] {
            self.delete(all);
        }
        if self.get(Self::PRIORITIES).is_some() {
            self.delete(Self::PRIORITIES);
        }
    }
}
