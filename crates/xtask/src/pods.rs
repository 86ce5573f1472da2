//! Puts pending pods into the sandbox, for `explain`.

use sandbox::Sandbox;
use serde_json::{Value, json};

/// The API server refuses a pod whose service account is missing, and the sandbox runs no
/// controller that would make the default one.
pub fn add_service_account(sandbox: &Sandbox) {
    let path = "/api/v1/namespaces/default/serviceaccounts";
    let account = json!({"metadata": {"name": "default"}});
    // The request fails if the account is there already. Any other failure shows with the pod.
    let _ = sandbox
        .kube
        .request("POST", path, "application/json", &account);
}

pub fn add(sandbox: &Sandbox, name: &str, spec: Value) {
    let pod = json!({"metadata": {"name": name}, "spec": spec});
    sandbox
        .kube
        .send("POST", "/api/v1/namespaces/default/pods", &pod);
}
