//! The sandbox's control API: arranges the AWS account as EKS and other tools would, and watches
//! and disturbs calls.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// An ASG's tags: the value and PropagateAtLaunch, by key.
pub type Tags = BTreeMap<String, (String, bool)>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub service: String,
    pub action: String,
    pub access_key: String,
    /// Seconds since the epoch.
    pub started: f64,
    pub ended: Option<f64>,
    pub status: Option<u16>,
    pub params: BTreeMap<String, String>,
}

impl Call {
    pub fn is_write(&self) -> bool {
        !["Describe", "List", "Assume", "Get"]
            .iter()
            .any(|verb| self.action.starts_with(verb))
    }
}

pub struct Aws {
    pub url: String,
}

/// Ignores the caller's proxy settings.
pub(crate) fn loopback_client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .into()
}

impl Aws {
    pub(crate) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
        }
    }

    /// The verbs are the methods of the `*Verbs` classes under `sandbox/`, in kebab case.
    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&self, verb: &str, arguments: Value) -> T {
        let mut reply = loopback_client()
            .post(format!("{}/_sandbox/{verb}", self.url))
            .send_json(arguments)
            .unwrap();
        let body = reply
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_string()
            .unwrap();
        assert_eq!(reply.status(), 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    pub fn tell(&self, verb: &str, arguments: Value) -> Value {
        self.ask(verb, arguments)
    }

    pub fn reset(&self) {
        self.tell("reset", json!({}));
        self.tell("put-node-groups", json!({"groups": []}));
    }

    /// Makes a node group, or changes the fields that are given. Returns its ASG's name, once it
    /// has one.
    #[track_caller]
    pub fn put_group(&self, group: Value) -> Option<String> {
        let names: BTreeMap<String, Option<String>> =
            self.ask("put-node-groups", json!({"groups": [group]}));
        names.into_values().next().flatten()
    }

    pub fn add_groups<T: AsRef<str>>(&self, names: impl IntoIterator<Item = T>) {
        let groups: Vec<_> = names
            .into_iter()
            .map(|name| json!({"name": name.as_ref()}))
            .collect();
        self.tell("put-node-groups", json!({"groups": groups}));
    }

    pub fn tags(&self, group: &str) -> Tags {
        self.ask::<Option<Tags>>("tags", json!({"group": group}))
            .unwrap_or_default()
    }

    pub fn all_tags(&self) -> BTreeMap<String, Tags> {
        self.ask("all-tags", json!({}))
    }

    /// Without the five that EKS puts on every managed group.
    pub fn added_tags(&self, group: &str) -> Tags {
        let from_eks = |key: &str| {
            key.starts_with("eks:")
                || key.starts_with("kubernetes.io/cluster/")
                || key
                    .strip_prefix("k8s.io/cluster-autoscaler/")
                    .is_some_and(|rest| !rest.contains('/'))
        };
        self.tags(group)
            .into_iter()
            .filter(|(key, _)| !from_eks(key))
            .collect()
    }

    pub fn value(&self, group: &str, key: &str) -> Option<String> {
        self.tags(group).remove(key).map(|(value, _)| value)
    }

    /// As another tool would, propagated.
    pub fn set_tag(&self, group: &str, key: &str, value: &str) {
        self.tell("set-tags", json!({"group": group, "tags": {key: value}}));
    }

    pub fn delete_tag(&self, group: &str, key: &str) {
        self.tell("delete-tags", json!({"group": group, "keys": [key]}));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.ask("calls", json!({}))
    }

    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(Call::is_write).collect()
    }

    pub fn count(&self, action: &str) -> usize {
        self.calls()
            .iter()
            .filter(|call| call.action == action)
            .count()
    }

    pub fn clear_calls(&self) {
        self.tell("clear-calls", json!({}));
    }

    #[track_caller]
    pub fn fault(&self, fault: Value) {
        self.tell("fault", fault);
    }

    pub fn clear_faults(&self) {
        self.tell("clear-faults", json!({}));
    }
}
