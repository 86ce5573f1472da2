//! What all calls to the API server share: a time limit, and failures that say what to do.

use std::{error::Error, fmt::Debug, time::Duration};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    core::{NamespaceResourceScope, Status},
};
use nodegroup_tagger_core::report::{Problem, Reason, clip};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// The controller's name as a field manager and as the source of Events, and the name of its Lease.
pub const CONTROLLER: &str = "nodegroup-tagger";

/// The number of objects in one page of a list. A whole page is in memory while it is parsed.
pub const PAGE: u32 = 100;

/// The same for objects that are small, or are cut down as they are parsed.
pub const LARGE_PAGE: u32 = 500;

/// The time limit of one call. kube's client has none, and retries some failures many times.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The API server's own message is cut to this length.
const LONGEST_QUOTE: usize = 600;

#[derive(Debug, thiserror::Error)]
pub enum ApiFailure {
    #[error("the API server did not answer in time.")]
    TimedOut,
    #[error("{}", describe(.0))]
    Failed(kube::Error),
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

    /// Whether someone else has written or deleted the object since we read it.
    pub fn is_overtaken(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    /// `doing` completes the words "cannot ...", as "write the Lease" does.
    pub fn problem(&self, doing: &str) -> Problem {
        Problem::new(Reason::KubernetesError, format!("cannot {doing}: {self}"))
    }

    /// For a read that the RBAC of an earlier release does not allow. If it is forbidden, the
    /// result says that this costs `what`, and leaves the policy Ready.
    pub fn problem_that_costs(&self, doing: &str, what: &str) -> Problem {
        if self.code() != Some(403) {
            return self.problem(doing);
        }
        Problem::new(
            Reason::MissingPermission,
            format!("{what}: cannot {doing}: {self}"),
        )
    }
}

fn describe(error: &kube::Error) -> String {
    let kube::Error::Api(status) = error else {
        let cause = root_cause(error);
        return format!("the API server cannot be reached or understood ({cause}).");
    };
    let message = clip(status.message.trim().trim_end_matches('.'), LONGEST_QUOTE);
    match remedy(status) {
        Some(remedy) => format!("{message}. {remedy}"),
        None => format!("{message}."),
    }
}

fn root_cause(mut error: &dyn Error) -> &dyn Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

fn remedy(status: &Status) -> Option<&'static str> {
    // A 404 for a missing object names the object. A 404 for a missing CRD names nothing.
    let details = status.details.as_ref();
    let names_an_object = details.is_some_and(|details| !details.name.is_empty());
    match status.code {
        401 => Some("Renew the credentials."),
        403 => Some(
            "Grant that permission. To use the command line, bind your user to the chart's \
             ClusterRole <release>-viewer, such as nodegroup-tagger-viewer. The controller gets \
             its roles from the chart.",
        ),
        404 if !names_an_object => {
            Some("Install the CRDs, with the chart or from manifests/crds.yaml.")
        }
        _ => None,
    }
}

/// Makes a call under the usual [`TIME_LIMIT`].
pub async fn limited<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiFailure> {
    within(TIME_LIMIT, call).await
}

/// Makes a call under a time limit of its own.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiFailure> {
    match timeout(limit, call).await {
        Ok(reply) => reply.map_err(ApiFailure::Failed),
        Err(_) => Err(ApiFailure::TimedOut),
    }
}

/// Returns an API that leaves the objects of kind `K` as JSON, so that one object which does not
/// deserialize cannot fail a whole list or watch.
pub fn untyped<K: Resource<DynamicType = ()>>(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<K>(&()))
}

/// An API for one namespace, or else for all.
pub fn within_namespace<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}

/// Lists page by page. To save memory, it keeps only what `keep` makes of each object.
pub async fn list<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    mut parameters: ListParams,
    mut keep: impl FnMut(K) -> T,
) -> Result<Vec<T>, ApiFailure> {
    let mut kept = Vec::new();
    parameters.limit.get_or_insert(PAGE);
    loop {
        let page = limited(api.list(&parameters)).await?;
        for object in page.items {
            kept.push(keep(object));
        }
        match page.metadata.continue_ {
            Some(token) if !token.is_empty() => parameters.continue_token = Some(token),
            _ => return Ok(kept),
        }
    }
}
