//! One client's own way to the API server, which a test can watch and break.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Sandbox, wait_until};

pub struct Proxy<'a> {
    sandbox: &'a Sandbox,
    id: Value,
    pub server: String,
}

impl<'a> Proxy<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let reply = sandbox.aws.tell("kube-proxy", json!({}));
        Self {
            sandbox,
            id: reply["id"].clone(),
            server: reply["server"].as_str().unwrap().to_owned(),
        }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.sandbox
            .kubeconfig_for(Some(&self.server), None, "default")
    }

    #[track_caller]
    pub fn fault(&self, mut fault: Value) {
        fault["id"] = self.id.clone();
        self.sandbox.aws.tell("kube-fault", fault);
    }

    #[track_caller]
    pub fn wait_until_holding(&self) {
        wait_until("a held request", || {
            self.sandbox
                .aws
                .ask::<u32>("kube-held", json!({"id": self.id}))
                > 0
        });
    }

    /// Each with its `method`, `path`, `started` and `status`.
    pub fn calls(&self) -> Vec<Value> {
        self.sandbox.aws.ask("kube-calls", json!({"id": self.id}))
    }
}
