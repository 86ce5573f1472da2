//! Calls to the API server: each has a time limit, and a failure says what to do about it.

use std::{error::Error, fmt::Debug, time::Duration};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
};
use nodegroup_tagger_core::report::{Problem, Reason, clip};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// Names the controller as a field manager, as the source of Events and as its Lease.
pub const CONTROLLER: &str = "nodegroup-tagger";

/// Objects in one page of a list. A page is held whole while it is parsed.
pub const PAGE: u32 = 100;

/// kube's client retries some failures many times, and has no limit of its own.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ApiFailure {
    #[error("the API server did not answer in time.")]
    TimedOut,
    #[error("{}", explain(.0))]
    Failed(kube::Error),
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            let remedy = match status.code {
                401 => " Renew the credentials.",
                403 => " Grant it: the chart's RBAC has what is needed.",
                // A missing object is named in the details; a missing kind is not.
                404 if status
                    .details
                    .as_ref()
                    .is_none_or(|details| details.name.is_empty()) =>
                {
                    " Install the CRDs, with the chart or from manifests/crds.yaml."
                }
                _ => "",
            };
            format!(
                "{}.{remedy}",
                clip(status.message.trim().trim_end_matches('.'), 600)
            )
        }
        error => {
            let root =
                std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
            format!(
                "the API server cannot be reached or understood ({}).",
                root.unwrap_or(error)
            )
        }
    }
}

impl ApiFailure {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Someone else wrote or deleted the object since it was read.
    pub fn is_overtaken(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    pub fn problem(&self, doing: &str) -> Problem {
        Problem::new(Reason::KubernetesError, format!("cannot {doing}: {self}"))
    }
}

pub async fn limited<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiFailure> {
    within(TIME_LIMIT, call).await
}

pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiFailure> {
    timeout(limit, call)
        .await
        .map_err(|_| ApiFailure::TimedOut)?
        .map_err(ApiFailure::Failed)
}

/// Untyped, so that one object which does not deserialize cannot fail a whole list or watch.
pub fn untyped<K: Resource<DynamicType = ()>>(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<K>(&()))
}

/// Lists page by page, and keeps only what `keep` makes of each object.
pub async fn list<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    mut parameters: ListParams,
    mut keep: impl FnMut(K) -> T,
) -> Result<Vec<T>, ApiFailure> {
    let mut kept = Vec::new();
    parameters.limit.get_or_insert(PAGE);
    loop {
        let page = limited(api.list(&parameters)).await?;
        kept.extend(page.items.into_iter().map(&mut keep));
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(kept);
        }
    }
}
