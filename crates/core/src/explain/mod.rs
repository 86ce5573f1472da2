//! Why no node comes for a pod: the node that Cluster Autoscaler imagines, what is known of the real one,
//! and whether the pod fits on each.

mod cause;
mod group;
mod imagined;
mod labels;
mod needs;
mod objects;
mod real;
mod remedy;
mod requests;
mod resources;
mod selection;
mod settings;
mod taints;
mod verdict;
mod volumes;

pub use self::{
    cause::*,
    group::{GroupModel, TagInfo},
    imagined::{ImaginedNode, Origin},
    needs::Workload,
    objects::*,
    real::RealNode,
    settings::*,
    verdict::*,
};
