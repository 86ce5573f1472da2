//! Pods in the namespace `default`. The sandbox runs no scheduler, so tests play its part.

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
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let path = format!("{}/{name}/status", Self::PODS);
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
