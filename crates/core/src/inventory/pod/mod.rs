//! What pods need of a node, by Kubernetes' own rules.

mod needs;
mod pending;
pub(crate) mod requests;
pub(crate) mod selection;
pub(crate) mod tolerations;

pub use self::{
    needs::PodNeeds,
    pending::{PendingPodIndex, PendingPods},
};
