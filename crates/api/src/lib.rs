//! The two custom resources: `NodeGroupTagPolicy`, which users write, and `NodeGroupTagState`,
//! which the controller writes.
//!
//! The doc comments of their types and fields go into the CRDs, line breaks included, and become
//! the text of `kubectl explain`.

// Clippy takes the printer columns of one `#[kube]` attribute for duplicates.
#![allow(clippy::duplicated_attributes)]

mod learned;
pub mod limits;
mod policy;
mod schema;
mod state;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use learned::*;
pub use policy::*;
pub use state::*;
pub use status::*;

/// This finalizer keeps a policy with `deletionPolicy: Delete` until its tags are released.
pub const FINALIZER: &str = "nodegroup-tagger.dev/release-tags";

/// A new value in this annotation of a policy makes the controller read everything afresh.
pub const RECONCILE_REQUESTED_AT: &str = "nodegroup-tagger.dev/reconcile-requested-at";

/// While this annotation is `"true"`, an enforcing policy releases the tags that it left on groups
/// that it no longer selects.
pub const RELEASE_RETAINED: &str = "nodegroup-tagger.dev/release-retained";

/// This annotation holds the approval code of a spec. It lets that spec through, however many
/// groups it changes.
pub const APPROVE: &str = "nodegroup-tagger.dev/approve";

/// The label that names a state's node group, if the name is a valid label value.
pub const NODE_GROUP_LABEL: &str = "nodegroup-tagger.dev/node-group";

/// Returns the CRDs of both resources, ready to install.
pub fn crds() -> [CustomResourceDefinition; 2] {
    let mut policy = NodeGroupTagPolicy::crd();
    schema::default_the_status(&mut policy);
    let mut state = NodeGroupTagState::crd();
    // The controller is the only writer, so one request may carry both the ledger and the report.
    for version in &mut state.spec.versions {
        version.subresources = None;
    }
    [policy, state]
}
