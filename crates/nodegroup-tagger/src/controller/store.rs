//! The leader's copy of the states, and the only way to change one. It never comes from a watch cache: the states are
//! listed, and after that the replies to our own writes are trusted.

use std::sync::{Mutex, MutexGuard, PoisonError};

use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use nodegroup_tagger_core::{
    api::{NodeGroupTagState, StateSpec, StateStatus},
    inventory::Cluster,
    report::{Problem, Reason},
};

use crate::kubernetes::{
    calls::{CONTROLLER, Failure, limited},
    states::{Listed, Listing, slim},
};

pub struct Store {
    client: Client,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    listing: Listing,
    /// False until the first list, and after a write that failed: it may have arrived all the same.
    trusted: bool,
}

impl Store {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(&self, look: impl FnOnce(&Listing) -> T) -> T {
        look(&self.known().listing)
    }

    pub fn is_trusted(&self) -> bool {
        self.known().trusted
    }

    pub fn distrust(&self) {
        self.known().trusted = false;
    }

    pub async fn list_unless_trusted(&self, cluster: &Cluster) -> Result<(), Problem> {
        if !self.is_trusted() {
            let listing = crate::kubernetes::states::list(&self.client, cluster)
                .await
                .map_err(|error| error.problem("list NodeGroupTagStates"))?;
            *self.known() = Known { listing, trusted: true };
        }
        Ok(())
    }

    pub fn spec(&self, name: &str) -> Option<StateSpec> {
        self.known().listing.get(name)?.spec().cloned()
    }

    fn object(&self, name: &str) -> Option<NodeGroupTagState> {
        match self.known().listing.get(name)? {
            Listed::Ours(object) => Some((**object).clone()),
            Listed::Unusable { .. } => None,
        }
    }

    /// Always asks the API server, even with nothing new: only its answer proves that the record is still there.
    pub async fn record(&self, name: &str, spec: StateSpec) -> Result<(), Problem> {
        let mut object = self.object(name).unwrap_or_else(|| NodeGroupTagState::new(name, StateSpec::default()));
        object.spec = spec;
        self.write(object).await
    }

    /// Writes only if something differs. Without `spec`, a state that exists keeps its own and no other is made.
    pub async fn update(&self, name: &str, spec: Option<StateSpec>, status: StateStatus) -> Result<(), Problem> {
        let old = self.object(name);
        let Some(spec) = spec.or_else(|| Some(old.as_ref()?.spec.clone())) else { return Ok(()) };
        let metadata = match old {
            Some(old) if old.spec == spec && old.status.as_ref() == Some(&status) => return Ok(()),
            Some(old) => old.metadata,
            None => ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
        };
        self.write(NodeGroupTagState { metadata, spec, status: Some(status) }).await
    }

    async fn write(&self, mut object: NodeGroupTagState) -> Result<(), Problem> {
        let (api, name) = (Api::<NodeGroupTagState>::all(self.client.clone()), object.name_any());
        let parameters = PostParams { field_manager: Some(CONTROLLER.to_owned()), ..PostParams::default() };
        let reply = match object.metadata.resource_version {
            None => limited(api.create(&parameters, &object)).await,
            Some(_) => limited(api.replace(&name, &parameters, &object)).await,
        };
        let reply = reply.map_err(|error| self.failed(&error, "write", &name))?;
        if reply.spec != object.spec {
            self.distrust();
            let message = format!(
                "the API server changed NodeGroupTagState {name} as it stored it. Upgrade the CRDs to this release's."
            );
            return Err(Problem::new(Reason::KubernetesError, message));
        }
        object.metadata = slim(reply.metadata);
        self.known().listing.insert(name, Listed::Ours(Box::new(object)));
        Ok(())
    }

    pub async fn delete(&self, name: &str) -> Result<(), Problem> {
        let Some(object) = self.object(name) else { return Ok(()) };
        let preconditions = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let api = Api::<NodeGroupTagState>::all(self.client.clone());
        match limited(api.delete(name, &DeleteParams::default().preconditions(preconditions))).await {
            Err(error) if !error.is_not_found() => Err(self.failed(&error, "delete", name)),
            _ => {
                self.known().listing.remove(name);
                Ok(())
            }
        }
    }

    fn failed(&self, error: &Failure, verb: &str, name: &str) -> Problem {
        self.distrust();
        error.problem(&format!("{verb} NodeGroupTagState {name}"))
    }
}
