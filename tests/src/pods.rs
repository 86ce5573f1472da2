//! Pods in the namespace `default`. Unless a test starts the scheduler, it plays that part itself.

use serde_json::{Value, json};

use crate::Kubernetes;

impl Kubernetes {
    pub const PODS: &str = "/api/v1/namespaces/default/pods";

    /// The API server refuses a pod whose service account is missing, and the sandbox runs no
    /// controller that would make the default one.
    pub fn allow_pods(&self) {
        let path = "/api/v1/namespaces/default/serviceaccounts";
        let account = json!({"metadata": {"name": "default"}});
        // The request fails if the account is there already. Any other failure shows with the pod.
        let _ = self.request("POST", path, "application/json", &account);
    }

    /// A spec without containers is given one.
    pub fn add_pod(&self, name: &str, mut spec: Value) {
        if spec["containers"].is_null() {
            spec["containers"] = json!([{"name": "c", "image": "none"}]);
        }
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        self.send("POST", Self::PODS, &pod);
    }

    pub fn mark_unschedulable(&self, name: &str) {
        self.set_unschedulable("default", name, Value::Null);
    }

    /// As if the scheduler had given up on the pod long ago.
    pub fn mark_long_unschedulable(&self, namespace: &str, name: &str) {
        self.set_unschedulable(namespace, name, json!("2020-01-01T00:00:00Z"));
    }

    fn set_unschedulable(&self, namespace: &str, name: &str, since: Value) {
        let condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "lastTransitionTime": since,
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
        self.send(
            "PATCH",
            &path,
            &json!({"status": {"conditions": [condition]}}),
        );
    }

    pub fn add_unschedulable_pod(&self, name: &str, spec: Value) {
        self.add_pod(name, spec);
        self.mark_unschedulable(name);
    }

    pub fn bind_pod(&self, name: &str, node: &str) {
        let binding = json!({"metadata": {"name": name}, "target": {"name": node}});
        self.send("POST", &format!("{}/{name}/binding", Self::PODS), &binding);
    }
}
