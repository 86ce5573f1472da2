//! Pending pods for a world.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use nodegroup_tagger_core::inventory::pod::PodNeeds;

use super::World;

/// With the members of the spec, in YAML's flow style.
pub fn pod_spec(members: &str) -> PodSpec {
    serde_saphyr::from_str(&format!("{{{members}}}")).unwrap()
}

impl World {
    /// A pod with these members in its spec becomes unschedulable.
    pub fn pod(&mut self, members: &str) -> &mut Self {
        let kind = Arc::new(PodNeeds::of(&pod_spec(members)));
        self.pods.push(kind.clone());
        let now = self.instant();
        self.leader.control_loop.pod_became_pending(kind, now);
        self
    }

    pub fn without_pods(&mut self) -> &mut Self {
        self.pods.clear();
        self
    }
}
