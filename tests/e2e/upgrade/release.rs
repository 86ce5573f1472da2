//! Loads a release's fixtures into a sandbox.

use std::{fs, path::PathBuf};

use sandbox::{Controller, Kubernetes, Sandbox, condition, output, repository, wait_until};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::compare::assert_holds;
use crate::assert_mentions;

pub struct Release {
    commit: &'static str,
    /// The file with the IAM policy that its controller ran under.
    role: &'static str,
}

pub const RELEASE_2C5D66F: Release = Release {
    commit: "2c5d66f",
    role: "iam-policy-self-managed.json",
};

pub const RELEASE_755F55D: Release = Release {
    commit: "755f55d",
    role: "iam-policy.json",
};

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

impl Release {
    pub fn path(&self, file: &str) -> PathBuf {
        repository().join(format!("tests/fixtures/release-{}/{file}", self.commit))
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> T {
        serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap()
    }

    /// Makes the node groups that `file` describes, and limits every caller to the release's role.
    pub fn make_fleet(&self, sandbox: &Sandbox, file: &str) {
        for call in self.json::<Vec<Value>>(file) {
            let verb = call["verb"].as_str().unwrap();
            sandbox.aws.tell(verb, call["args"].clone());
        }
        let policy: Value = self.json(self.role);
        sandbox.aws.tell("role", json!({"policy": policy}));
    }

    /// Puts AWS and the cluster as the release's controller left them.
    pub fn restore(&self, sandbox: &Sandbox) {
        self.make_fleet(sandbox, "fleet.json");
        let kube = &sandbox.kube;
        for policy in self.json::<Vec<Value>>("policies.json") {
            let stored = kube.send("POST", Kubernetes::POLICIES, &policy);
            assert_holds(&stored["spec"], &policy["spec"]);
            let path = format!("{}/{}/status", Kubernetes::POLICIES, name_of(&policy));
            kube.send("PATCH", &path, &json!({"status": policy["status"]}));
        }
        for state in self.json::<Vec<Value>>("states.json") {
            let stored = kube.send("POST", Kubernetes::STATES, &state);
            assert_eq!(stored["spec"], state["spec"], "the CRD changes a state");
            assert_holds(&stored["status"], &state["status"]);
        }
        let config_maps = "/api/v1/namespaces/kube-system/configmaps";
        kube.send("POST", config_maps, &self.json("priorities.json"));
    }

    /// Starts today's controller with only the release's IAM role and RBAC, and waits until every
    /// policy is Ready. This installs RBAC, so the sandbox must not be a shared one.
    pub fn upgrade(&self, sandbox: &Sandbox) -> Controller {
        self.restore(sandbox);
        let kubeconfig = released_service_account(sandbox);
        let controller = sandbox.launch().env("KUBECONFIG", kubeconfig).start();
        for policy in self.json::<Vec<Value>>("policies.json") {
            let name = name_of(&policy);
            // The restored status looks current, so it proves nothing until a requested pass ends.
            sandbox.kube.refresh(name);
            let status = sandbox.kube.wait_for_reason(name, ready_reason(&policy));
            assert_eq!(condition(&status, "Ready")["status"], "True", "{name}");
            if policy["spec"]["autoscaler"]["nodeTemplate"].is_object() {
                assert_eq!(status["watchingPods"], false, "{name}");
                assert_mentions(
                    &status["findings"],
                    &["MissingPermission", "cannot watch pods"],
                );
            }
        }
        controller
    }
}

/// A policy that was Ready keeps its reason, and any other comes into sync.
fn ready_reason(policy: &Value) -> &str {
    let ready = condition(&policy["status"], "Ready");
    if ready["status"] == "True" {
        ready["reason"].as_str().unwrap()
    } else {
        "InSync"
    }
}

/// Installs the RBAC, which is the same in both releases, and returns its account's kubeconfig.
fn released_service_account(sandbox: &Sandbox) -> PathBuf {
    let rbac = RELEASE_755F55D.path("rbac.yaml");
    output(sandbox.kubectl().args(["apply", "-f"]).arg(rbac));
    let path = "/api/v1/namespaces/default/serviceaccounts/nodegroup-tagger/token";
    let reply = sandbox.kube.send("POST", path, &json!({"spec": {}}));
    let token = reply["status"]["token"].as_str().unwrap();
    let kubeconfig = sandbox.kubeconfig_for(None, Some(token), "default");

    let is_allowed = |request: [&str; 2]| {
        let mut kubectl = sandbox.kubectl();
        kubectl.env("KUBECONFIG", &kubeconfig);
        kubectl.args(["auth", "can-i"]).args(request);
        kubectl.output().unwrap().status.success()
    };
    wait_until("the RBAC to apply", || is_allowed(["list", "nodes"]));
    assert!(!is_allowed(["list", "pods"]), "the account has more rights");
    kubeconfig
}
