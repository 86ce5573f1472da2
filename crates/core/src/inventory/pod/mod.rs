//! What pods need of a node, by Kubernetes' own rules.

pub(crate) mod claims;
pub(crate) mod label_selector;
mod needs;
pub(crate) mod neighbours;
mod pending;
pub(crate) mod ports;
pub(crate) mod requests;
pub(crate) mod selection;
pub(crate) mod spec;
pub(crate) mod tolerations;

pub use self::{
    label_selector::Labels,
    needs::PodNeeds,
    pending::{PendingPodIndex, PendingPods},
    spec::SchedulingSpec,
};
