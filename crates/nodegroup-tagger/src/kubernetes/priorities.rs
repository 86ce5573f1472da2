//! Cluster Autoscaler's priority ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use nodegroup_tagger_core::{
    plan::priority::{CONFIG_MAP, KEY, Line, MANAGED, Ranks},
    policy::Policies,
    report::Problem,
};
use serde_json::json;

use super::{
    calls::{CONTROLLER, limited},
    states::{Listing, ours},
};

pub enum Priorities {
    /// Also when there is no ConfigMap, or no need to look.
    Ours(Content),
    /// With its namespace.
    Foreign(String),
    Unreadable(Problem),
}

#[derive(Default)]
pub struct Content {
    pub ranks: Ranks,
    pub text: String,
    /// `None` if there is no ConfigMap.
    pub version: Option<String>,
}

pub fn are_in_use(policies: &Policies, states: &Listing) -> bool {
    policies.active().any(|policy| policy.expander_priority().is_some())
        || ours(states).any(|(_, state)| state.priority_owner.is_some())
}

impl Priorities {
    pub fn none() -> Self {
        Self::Ours(Content::default())
    }

    pub async fn read(client: &Client, namespace: &str) -> Self {
        match limited(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(CONFIG_MAP)).await {
            Err(failure) => Self::Unreadable(failure.problem(&format!("read ConfigMap {namespace}/{CONFIG_MAP}"))),
            Ok(None) => Self::none(),
            Ok(Some(map)) if map.annotations().get(MANAGED).is_none_or(|it| it != "true") => {
                Self::Foreign(namespace.to_owned())
            }
            Ok(Some(map)) => {
                let text = map.data.and_then(|mut data| data.remove(KEY)).unwrap_or_default();
                Self::Ours(Content { ranks: Ranks::parse(&text), text, version: map.metadata.resource_version })
            }
        }
    }

    pub fn line(&self, asg: &str) -> Line {
        match self {
            Self::Ours(content) => Line::Read(content.ranks.of(asg)),
            Self::Foreign(namespace) => Line::Foreign(namespace.clone()),
            Self::Unreadable(problem) => Line::Unreadable(problem.clone()),
        }
    }
}

impl Content {
    /// Fails if someone changed or made the ConfigMap since it was read. Its other keys stay.
    pub async fn replace(&self, client: &Client, namespace: &str, ranks: &Ranks) -> Result<(), Problem> {
        let metadata = json!({"name": CONFIG_MAP, "resourceVersion": self.version, "annotations": {MANAGED: "true"}});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: ranks.to_string()}});
        let parameters = PatchParams { force: self.version.is_some(), ..PatchParams::apply(CONTROLLER) };
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let reply = limited(api.patch(CONFIG_MAP, &parameters, &Patch::Apply(map))).await;
        reply.map(drop).map_err(|failure| failure.problem(&format!("write ConfigMap {namespace}/{CONFIG_MAP}")))
    }
}
